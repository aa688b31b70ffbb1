//! Using an API server for one test after another, because starting it costs more than most tests.
//!
//! A server serves one test at a time. Before the next, what the last one added is deleted straight
//! from etcd, where no finalizer or webhook stands in the way.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::OPERATOR_USER;
use super::etcd::Revisions;
use super::server::ApiServer;
use crate::kinds::CRD;
use crate::{Cluster, Sandbox, eventually};

/// A server that nobody asks for still takes memory and some CPU time.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

const CRDS: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions/";

/// The server itself keeps writing these.
const OWN_KEYS: [&str; 2] = ["/registry/leases/kube-system/", "/registry/apiregistration.k8s.io/"];

/// The server goes on enforcing a deleted policy for a moment, and nothing tells when it has stopped.
const ADMISSION_POLICIES: &str = "/registry/validatingadmissionpolic";

/// It is never dropped. Each server's sandbox ends it when this process exits.
static POOL: Mutex<Vec<Pooled>> = Mutex::new(Vec::new());

struct Pooled {
    server: Arc<ApiServer>,
    flags: Vec<String>,
    crds: Vec<Value>,
    /// What etcd had before the first test.
    initial: Revisions,
    /// Every process of a test keeps that test's sandbox alive, and so the server taken.
    user: Weak<Sandbox>,
    last_used: Instant,
}

/// A server with these flags and CRDs and nothing else, for as long as `user` exists.
pub async fn take(flags: &[&str], crds: &[Value], user: &Arc<Sandbox>) -> Result<Arc<ApiServer>> {
    let mut pooled = loop {
        match remove_free(flags, crds) {
            Some(used) if used.empty().await? => break used,
            Some(_) => {}
            None => break Pooled::start(flags, crds).await?,
        }
    };
    (pooled.user, pooled.last_used) = (Arc::downgrade(user), Instant::now());
    let server = pooled.server.clone();
    POOL.lock().push(pooled);
    Ok(server)
}

fn remove_free(flags: &[&str], crds: &[Value]) -> Option<Pooled> {
    let mut pool = POOL.lock();
    for taken in pool.iter_mut().filter(|it| !it.is_free()) {
        taken.last_used = Instant::now();
    }
    let found = pool.iter().rposition(|it| it.is_free() && it.flags == flags && it.crds == crds);
    let found = found.map(|index| pool.remove(index));
    pool.retain(|it| it.last_used.elapsed() < LONGEST_IDLE);
    found
}

impl Pooled {
    async fn start(flags: &[&str], crds: &[Value]) -> Result<Self> {
        let server = ApiServer::start(flags, crds).await?;
        Ok(Self {
            initial: server.etcd.revisions().await?,
            server,
            flags: flags.iter().map(|&flag| flag.into()).collect(),
            crds: crds.into(),
            user: Weak::new(),
            last_used: Instant::now(),
        })
    }

    fn is_free(&self) -> bool {
        self.user.strong_count() == 0
    }

    /// Deletes what the last test has added. Returns false, and leaves it at that, if the test has
    /// left the server stopped, changed something that it started with, or left an admission policy.
    async fn empty(&self) -> Result<bool> {
        if !self.server.is_running() {
            return Ok(false);
        }
        let (admin, now) = (self.server.admin().await?, self.server.etcd.revisions().await?);
        let is_own = |key: &str| OWN_KEYS.iter().any(|prefix| key.starts_with(prefix));
        if self.initial.iter().any(|(key, it)| !is_own(key) && now.get(key) != Some(it))
            || now.keys().any(|key| key.starts_with(ADMISSION_POLICIES))
        {
            return Ok(false);
        }
        let mut added_crds = Vec::new();
        for key in now.keys().filter(|key| !self.initial.contains_key(*key)) {
            if let Some(name) = key.strip_prefix(CRDS) {
                added_crds.extend(admin.find(CRD, "", name).await?);
            }
        }
        self.server.etcd.delete_all_but(self.initial.keys()).await?;
        eventually("the server has noticed", || has_forgotten(&admin, &added_crds)).await?;
        self.server.audit.clear()?;
        Ok(true)
    }
}

/// Discovery and authorization go by caches, which follow etcd a moment later.
async fn has_forgotten(admin: &Cluster, crds: &[Value]) -> Result<()> {
    for crd in crds {
        ensure!(!admin.discovers(crd).await?, "{} is still listed", crd["metadata"]["name"]);
    }
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {"user": OPERATOR_USER, "resourceAttributes": {"verb": "list", "resource": "secrets"}},
    });
    let answer = admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await?;
    ensure!(answer["status"]["allowed"] == false, "the operator still has its rights");
    Ok(())
}
