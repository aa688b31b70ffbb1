//! The clients for kcp, made from the admin's Secret.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::config::AuthInfo;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::model::kcp::kubeconfig::Kubeconfig;
use crate::model::kcp::{CLUSTER_ANNOTATION, WorkspacePath};
use crate::object::Kind;
use crate::runtime::Blocked;
use crate::runtime::cluster::{CachePolicy, Cluster, Failure, connect};

/// While a workspace's OIDC issuer is away, a shard holds every request to that workspace for 10 s.
pub(super) const DEADLINE: Duration = Duration::from_secs(15);

/// A workspace has few objects of most kinds, and the manifests read most of them.
const ONE_WORKSPACE: CachePolicy = CachePolicy {
    is_watched_whole: |kind| !matches!(kind, Kind::SECRET | Kind::CONFIG_MAP | Kind::WORKSPACE),
    ..CachePolicy::DEFAULT
};
const ALL_WORKSPACES: CachePolicy =
    CachePolicy { cluster_annotation: Some(CLUSTER_ANNOTATION), ..CachePolicy::DEFAULT };

/// The clients for one set of credentials.
pub(super) struct Clients {
    pub kubeconfig: Kubeconfig,
    pub config: kube::Config,
    /// The scheme, host and port of kcp's URL.
    pub origin: String,
    /// The workspaces by their URL.
    pub workspaces: Mutex<HashMap<String, Arc<Cluster>>>,
}

impl Clients {
    /// `base` is the URL of kcp, or of a virtual workspace.
    pub fn workspace(&self, base: &str, path: &WorkspacePath) -> Result<Arc<Cluster>, Blocked> {
        let (mut workspaces, url) = (self.workspaces.lock(), format!("{base}{}", path.url_path()));
        if let Some(cluster) = workspaces.get(&url) {
            return Ok(cluster.clone());
        }
        // Providers' workspaces come and go.
        workspaces.retain(|_, cluster| Arc::strong_count(cluster) > 1);
        let cluster = connect_to(
            self.config.clone(),
            &url,
            format!("{path} of kcp at {base}"),
            &ONE_WORKSPACE,
        )?;
        Ok(workspaces.entry(url).or_insert(Arc::new(cluster)).clone())
    }

    /// A client for all workspaces that a virtual workspace shows.
    pub fn all_workspaces(&self, base: &str) -> Result<Cluster, Blocked> {
        connect_to(self.config.clone(), &format!("{base}/clusters/*"), base.into(), &ALL_WORKSPACES)
    }

    /// A workspace as the bearer of a token sees it.
    pub fn as_bearer(&self, path: &WorkspacePath, token: &str) -> Result<Cluster, Blocked> {
        let mut config = self.config.clone();
        config.auth_info = AuthInfo { token: Some(token.to_owned().into()), ..AuthInfo::default() };
        connect_to(
            config,
            &(self.origin.clone() + &path.url_path()),
            path.to_string(),
            &ONE_WORKSPACE,
        )
    }
}

fn connect_to(
    mut config: kube::Config,
    url: &str,
    name: String,
    policy: &'static CachePolicy,
) -> Result<Cluster, Blocked> {
    config.cluster_url = url.parse().map_err(|_| not_a_url(url))?;
    let client = watch::channel(connect(config).map_err(Failure::from)?).1;
    Ok(Cluster::new(name, client, policy).waiting(DEADLINE))
}

pub(super) fn origin(url: String) -> Result<String, Blocked> {
    let parts = url.parse::<http::Uri>().ok().map(http::Uri::into_parts);
    let origin = parts.and_then(|parts| Some(format!("{}://{}", parts.scheme?, parts.authority?)));
    origin.ok_or_else(|| not_a_url(&url))
}

fn not_a_url(url: &str) -> Blocked {
    Blocked::invalid(format!("kcp's address {url:?} is not a URL"))
}
