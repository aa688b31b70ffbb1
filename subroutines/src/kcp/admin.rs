//! Reading and writing in kcp's workspaces, as its admin.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use serde_json::Value;

use super::Session;
use super::clients::Clients;
use crate::base::Digest;
use crate::model::kcp::rbac::Export;
use crate::model::kcp::{Address, WorkspacePath};
use crate::object::{DesiredObject, Kind, Live, ObjectRef};
use crate::runtime::cluster::{Cluster, Failure, Fault, Scope};
use crate::runtime::{Blocked, Category};

/// No watch tells when a kind begins to be served. The longer that takes, the less often we ask.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_DISCOVERY_INTERVAL: Duration = Duration::from_secs(60);

/// kcp's admission asks caches that lag, so it can refuse an object whose prerequisite exists.
const ADMISSION_LAG: Duration = Duration::from_secs(60);
const EARLY_REFUSALS: [&str; 4] = [
    "no permission to bind to export",
    "not yet ready to handle request",
    "type cannot be resolved",
    "Internal error occurred: workspacetype",
];

/// A kcp that answers.
pub(crate) struct Admin<'a> {
    pub session: Session<'a>,
    pub(super) clients: Arc<Clients>,
}

impl<'a> Session<'a> {
    /// The admin, once kcp is up.
    pub async fn admin(self) -> Result<Admin<'a>, Blocked> {
        self.kcp_is_available().await?;
        self.admin_unchecked().await
    }

    /// The admin, without waiting for kcp's operator to report that kcp is up.
    pub async fn admin_unchecked(self) -> Result<Admin<'a>, Blocked> {
        let admin = Admin { session: self, clients: self.clients().await? };
        // Every pass reads this watch. While the watch fails, a pass sends nothing and ends at once.
        let root = admin.cluster(&WorkspacePath::root())?;
        let probe = self.applier.reader.list(&root, Scope::all(Kind::API_EXPORT), None);
        self.reading(probe.map_err(waiting)).await?;
        Ok(admin)
    }
}

/// An outage is waited for, and so is a front proxy that has not yet heard of a new workspace.
fn waiting(failure: Failure) -> Blocked {
    // An unknown workspace gives a 403 like any other, and only the text tells it apart.
    let is_unknown_workspace = failure.message.contains("workspace access not permitted");
    if failure.is_transient() || is_unknown_workspace {
        Blocked::waiting(failure.message)
    } else {
        failure.into()
    }
}

impl Admin<'_> {
    fn cluster(&self, path: &WorkspacePath) -> Result<Arc<Cluster>, Blocked> {
        self.clients.workspace(self.origin(), path)
    }

    /// The scheme, host and port of kcp's URL.
    pub fn origin(&self) -> &str {
        &self.clients.origin
    }

    /// When kcp last came back after an outage.
    pub(super) fn last_outage_ended(&self) -> Option<Instant> {
        self.cluster(&WorkspacePath::root()).ok()?.last_outage_ended()
    }

    /// The phase of a workspace as its parent shows it, or `None` if it does not exist.
    pub async fn phase(&self, path: &WorkspacePath) -> Result<Option<String>, Blocked> {
        let mut phase = "Ready".to_owned();
        for step in path.lineage() {
            let Some((parent, name)) = step.split() else { continue };
            if phase != "Ready" {
                return Err(Blocked::waiting(format!("workspace {parent} is {phase}")));
            }
            let target = ObjectRef::new(Kind::WORKSPACE, "", name);
            let Some(live) = self.read(&self.cluster(&parent)?, &target).await? else {
                return Ok(None);
            };
            let workspace: Value = live.decode_named(format_args!("workspace {step}"))?;
            phase = workspace["status"]["phase"].as_str().unwrap_or("Scheduling").into();
        }
        Ok(Some(phase))
    }

    /// Whether kcp is deleting the workspace with this id. A shard that lacks the workspace says no.
    pub async fn is_being_deleted(&self, id: &str) -> Result<bool, Blocked> {
        let kind = Kind::new("core.kcp.io/v1alpha1", "LogicalCluster", "logicalclusters", false);
        let cluster = self.cluster(&WorkspacePath::parse(id).map_err(Blocked::invalid)?)?;
        let found = cluster.fetch(&ObjectRef::new(kind, "", "cluster")).await?;
        Ok(found.is_some_and(|live| live.deleting))
    }

    /// A workspace, once it is Ready. Before that kcp would refuse every request.
    pub async fn enter(&self, path: &WorkspacePath) -> Result<Arc<Cluster>, Blocked> {
        match self.phase(path).await?.as_deref() {
            Some("Ready") => self.cluster(path),
            phase => Err(Blocked::waiting(match phase {
                Some(phase) => format!("workspace {path} is {phase}"),
                None => format!("workspace {path} does not exist yet"),
            })),
        }
    }

    /// The workspace and the kind of an object, unless the kind is not served there.
    async fn discover(&self, address: &Address) -> Result<Option<(Arc<Cluster>, Kind)>, Blocked> {
        let cluster = self.enter(&address.workspace).await?;
        let discovery = async {
            match cluster.discover(&address.api_version, &address.kind).await {
                Err(Failure { fault: Fault::NotInstalled, .. }) => Ok(None),
                found => found.map(Some).map_err(waiting),
            }
        };
        let kind = self.session.reading(discovery).await;
        match kind {
            Ok(Some(_)) => drop(self.session.memory.unserved.lock().remove(address)),
            Ok(None) => {}
            Err(_) => self.discover_again(address),
        }
        Ok(kind?.map(|kind| (cluster, kind)))
    }

    fn discover_again(&self, address: &Address) {
        let mut unserved = self.session.memory.unserved.lock();
        let waited = unserved.entry(address.clone()).or_insert_with(Instant::now).elapsed();
        self.session.wake_in((waited / 10).clamp(DISCOVERY_INTERVAL, LONGEST_DISCOVERY_INTERVAL));
    }

    /// Whether kcp serves an object's kind just now. A shard that is starting serves none, so
    /// `false` does not prove that the object is gone.
    pub async fn serves(&self, address: &Address) -> Result<bool, Blocked> {
        let Some((cluster, kind)) = self.discover(address).await? else { return Ok(false) };
        let target = address.target(kind);
        let read = self.session.applier.reader.get(&cluster, &target);
        let read = self.session.reading(async { Ok(read.await) }).await?;
        Ok(!matches!(read, Err(Failure { fault: Fault::NotInstalled, .. })))
    }

    /// The workspace and the kind of an object, once the workspace serves that kind.
    pub async fn locate(&self, address: &Address) -> Result<(Arc<Cluster>, ObjectRef), Blocked> {
        let Some((cluster, kind)) = self.discover(address).await? else {
            self.discover_again(address);
            return Err(Blocked::waiting(format!(
                "{address} waits for an APIBinding that serves its kind"
            )));
        };
        Ok((cluster, address.target(kind)))
    }

    /// An object, or `None` if kcp says that it does not exist. A kind that is not served is a wait.
    pub async fn find(&self, address: &Address) -> Result<Option<Arc<Live>>, Blocked> {
        let (cluster, target) = self.locate(address).await?;
        self.read(&cluster, &target).await
    }

    /// An object. The result is a wait until the object exists.
    pub async fn get(&self, address: &Address) -> Result<Arc<Live>, Blocked> {
        self.find(address)
            .await?
            .ok_or_else(|| Blocked::waiting(format!("{address} does not exist yet")))
    }

    pub async fn find_json(&self, address: &Address) -> Result<Option<Value>, Blocked> {
        Ok(self.find(address).await?.map(|live| live.decode_named(address)).transpose()?)
    }

    /// An APIExport. The result is a wait until the export exists.
    pub async fn export(&self, path: &WorkspacePath, name: &str) -> Result<Export, Blocked> {
        let address = Address::new(path, Kind::API_EXPORT, "", name);
        Ok(self.get(&address).await?.decode_named(&address)?)
    }

    /// Makes an object what is desired, once its kind is served.
    pub async fn apply(&self, address: &Address, body: &Value) -> Result<(), Blocked> {
        let (cluster, target) = self.locate(address).await?;
        let live = self.read(&cluster, &target).await?;
        let place = (address.workspace.clone(), target.kind.name(), target.key.clone());
        let object = DesiredObject::stamped(target, body.clone());
        // Two desired states would take turns for ever, and each would look new to the loop breaker.
        if *self.session.pass.desired.lock().entry(place).or_insert(object.digest())
            != object.digest()
        {
            return Err(Blocked::invalid(format!(
                "{address} is desired twice, with different content"
            )));
        }
        let apply = self.session.applier.apply(&cluster, &object);
        let applied = if live.is_some_and(|live| live.satisfies(object.digest())) {
            self.session.reading(apply).await
        } else {
            self.session.writing(apply).await
        };
        let applied = self.allowing_for_lag(address, applied.map(drop));
        applied.map_err(|blocked| within(&address.workspace, blocked))
    }

    fn allowing_for_lag(
        &self,
        address: &Address,
        applied: Result<(), Blocked>,
    ) -> Result<(), Blocked> {
        let mut lagging = self.session.memory.lagging.lock();
        let Err(blocked) = applied else {
            lagging.remove(address);
            return Ok(());
        };
        let is_early = blocked.category == Category::Error
            && EARLY_REFUSALS.iter().any(|text| blocked.message.contains(text))
            && lagging.entry(address.clone()).or_insert_with(Instant::now).elapsed()
                < ADMISSION_LAG;
        Err(if is_early { Blocked::waiting(blocked.message) } else { blocked })
    }

    /// Creates an object that is never changed, unless it exists. Someone who deletes each new object
    /// must meet the loop breaker though the names differ, so the breaker counts the object as `series`.
    pub async fn create(
        &self,
        address: &Address,
        body: Value,
        series: &Address,
    ) -> Result<(), Blocked> {
        let (cluster, target) = self.locate(address).await?;
        if self.read(&cluster, &target).await?.is_some() {
            return Ok(());
        }
        let (series, digest) = (series.target(target.kind), Digest::of("create"));
        let object = DesiredObject::stamped(target, body);
        let created =
            self.session.writing(self.session.applier.create(&cluster, &object, &series, digest));
        created.await.map(drop).map_err(|blocked| within(&address.workspace, blocked))
    }

    /// Creates the namespace of an object, unless the namespace exists.
    pub async fn create_namespace_of(&self, address: &Address) -> Result<(), Blocked> {
        let namespace = Address::new(&address.workspace, Kind::NAMESPACE, "", &address.namespace);
        if self.find(&namespace).await?.is_none() {
            self.apply(&namespace, &serde_json::json!({})).await?;
        }
        Ok(())
    }

    /// Deletes an object, whoever has made it. The result is a wait until the object is really gone.
    pub async fn delete(&self, address: &Address) -> Result<(), Blocked> {
        let ((cluster, target), applier) = (self.locate(address).await?, self.session.applier);
        let Some(live) = self.read(&cluster, &target).await? else { return Ok(()) };
        applier.check_not_paused(target.kind, &live, false)?;
        let deleted = self.session.writing(applier.delete_and_wait(&cluster, target.kind, &live));
        deleted.await.map_err(|blocked| within(&address.workspace, blocked))
    }

    /// Deletes an object if it is ours. The result is a wait until the object is really gone.
    pub async fn remove(&self, address: &Address) -> Result<(), Blocked> {
        let (cluster, target) = self.locate(address).await?;
        let removed = self.session.writing(self.session.applier.remove(&cluster, &target)).await;
        removed.map_err(|blocked| within(&address.workspace, blocked))
    }

    async fn read(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
    ) -> Result<Option<Arc<Live>>, Blocked> {
        self.session
            .reading(self.session.applier.reader.get(cluster, target).map_err(waiting))
            .await
    }
}

fn within(workspace: &WorkspacePath, blocked: Blocked) -> Blocked {
    Blocked::new(blocked.category, format!("in {workspace}, {}", blocked.message))
}
