//! Reading and writing in kcp's workspaces, as its admin.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use parking_lot::Mutex;
use platform_mesh_api::Reason;
use serde_json::Value;

use super::kubeconfig::{self, Kubeconfig};
use super::rbac::Export;
use super::{Address, Session, WorkspacePath};
use crate::apply::Halt;
use crate::cluster::{Cluster, Failure, Fault, Scope, connect};
use crate::object::{Kind, Live, Object, ObjectRef};

/// No watch tells when a kind begins to be served.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(1);

/// The clients for one set of credentials.
pub(super) struct Clients {
    kubeconfig: Kubeconfig,
    config: kube::Config,
    origin: String,
    workspaces: Mutex<HashMap<WorkspacePath, Arc<Cluster>>>,
}

/// A kcp that answers.
pub(crate) struct Admin<'a> {
    pub session: Session<'a>,
    clients: Arc<Clients>,
}

impl<'a> Session<'a> {
    /// The admin, once kcp is up.
    pub async fn admin(self) -> Result<Admin<'a>, Halt> {
        self.kcp_is_available().await?;
        self.admin_regardless().await
    }

    /// The admin, whatever kcp's operator says.
    pub(super) async fn admin_regardless(self) -> Result<Admin<'a>, Halt> {
        let admin = Admin { session: self, clients: self.clients().await? };
        // One watch that every pass reads. While it fails, a pass sends nothing and ends at once.
        let root = admin.cluster(&WorkspacePath::root())?;
        let probe = self.applier.reader.list(&root, Scope::all(Kind::API_EXPORT), None);
        self.reading(probe.map_err(waiting)).await?;
        Ok(admin)
    }

    /// The CAs that the admin trusts, as PEM. This needs no answer from kcp.
    pub async fn authorities(self) -> Result<Vec<String>, Halt> {
        Ok(self.clients().await?.kubeconfig.authorities().collect())
    }

    async fn clients(self) -> Result<Arc<Clients>, Halt> {
        let flags = self.flags();
        let origin = origin(flags.url.clone().unwrap_or_else(|| flags.front_proxy_url()))?;
        let secret = self.secret(&flags.namespace, &flags.cluster_admin_secret_name).await?;
        let kubeconfig = match secret.find(kubeconfig::KEY) {
            Some(_) => secret.kubeconfig()?.with_server(&origin),
            None => Kubeconfig::with_certificate(
                &origin,
                &secret.text("tls.crt")?,
                &secret.text("tls.key")?,
            )
            .with_ca(&secret.text("ca.crt")?),
        };
        let known = self.memory.clients.lock().clone();
        if let Some(clients) = known.filter(|clients| clients.kubeconfig == kubeconfig) {
            return Ok(clients);
        }
        if kubeconfig.reaches_outside() {
            return Err(secret.invalid("must hold its credentials inline, with no plugin or file"));
        }
        let unusable = || secret.invalid("has no usable current context, certificate or key");
        let parsed =
            kube::config::Kubeconfig::from_yaml(&kubeconfig.to_yaml()).map_err(|_| unusable())?;
        let config = kube::Config::from_custom_kubeconfig(parsed, &Default::default()).await;
        let config =
            config.ok().filter(|config| connect(config.clone()).is_ok()).ok_or_else(unusable)?;
        let clients =
            Arc::new(Clients { kubeconfig, config, origin, workspaces: Mutex::default() });
        Ok(self.memory.clients.lock().insert(clients).clone())
    }
}

/// Scheme, host and port.
fn origin(url: String) -> Result<String, Halt> {
    let parts = url.parse::<http::Uri>().ok().map(http::Uri::into_parts);
    let origin = parts.and_then(|parts| Some(format!("{}://{}", parts.scheme?, parts.authority?)));
    origin.ok_or_else(|| Halt::invalid(format!("kcp's address {url:?} is not a URL")))
}

/// An outage is waited for, and so is a front proxy that has not yet heard of a new workspace.
fn waiting(failure: Failure) -> Halt {
    match failure.is_transient() || failure.message.contains("workspace access not permitted") {
        true => Halt::waiting(failure.message),
        false => failure.into(),
    }
}

impl Admin<'_> {
    fn cluster(&self, path: &WorkspacePath) -> Result<Arc<Cluster>, Halt> {
        let Clients { config, origin, workspaces, .. } = &*self.clients;
        let mut workspaces = workspaces.lock();
        if let Some(cluster) = workspaces.get(path) {
            return Ok(cluster.clone());
        }
        let mut config = config.clone();
        config.cluster_url = (origin.clone() + &path.url_path()).parse().unwrap_or_default();
        let client = connect(config).map_err(Failure::from)?;
        let cluster = Cluster::workspace(format!("{path} of kcp at {origin}"), client);
        Ok(workspaces.entry(path.clone()).or_insert(Arc::new(cluster)).clone())
    }

    /// The phase of a workspace as its parent shows it, or `None` if it does not exist.
    pub async fn phase(&self, path: &WorkspacePath) -> Result<Option<String>, Halt> {
        let mut phase = "Ready".to_owned();
        for step in path.lineage() {
            let Some((parent, name)) = step.split() else { continue };
            if phase != "Ready" {
                return Err(Halt::waiting(format!("workspace {parent} is {phase}")));
            }
            let target = ObjectRef::new(Kind::WORKSPACE, "", name);
            let Some(live) = self.read(&self.cluster(&parent)?, &target).await? else {
                return Ok(None);
            };
            let workspace: Value = live.decode().unwrap_or_default();
            phase = workspace["status"]["phase"].as_str().unwrap_or("Scheduling").into();
        }
        Ok(Some(phase))
    }

    /// A workspace, once it is Ready. Before that kcp would refuse every request.
    pub async fn enter(&self, path: &WorkspacePath) -> Result<Arc<Cluster>, Halt> {
        match self.phase(path).await?.as_deref() {
            Some("Ready") => self.cluster(path),
            phase => Err(Halt::waiting(match phase {
                Some(phase) => format!("workspace {path} is {phase}"),
                None => format!("workspace {path} does not exist yet"),
            })),
        }
    }

    /// The workspace and the kind of an object, unless the kind is not served there.
    async fn discover(&self, address: &Address) -> Result<Option<(Arc<Cluster>, Kind)>, Halt> {
        let cluster = self.enter(&address.workspace).await?;
        let discovery = async {
            match cluster.discover(&address.api_version, &address.kind).await {
                Err(Failure { fault: Fault::NotInstalled, .. }) => Ok(None),
                found => found.map(Some).map_err(waiting),
            }
        };
        let kind = self.session.reading(discovery).await;
        let kind = kind.inspect_err(|_| self.session.wake_in(DISCOVERY_INTERVAL))?;
        Ok(kind.map(|kind| (cluster, kind)))
    }

    /// Whether kcp serves an object's kind just now. A shard that is starting serves none, so
    /// `false` does not prove that the object is gone.
    pub async fn serves(&self, address: &Address) -> Result<bool, Halt> {
        let Some((cluster, kind)) = self.discover(address).await? else { return Ok(false) };
        let target = address.target(kind);
        let read = self.session.applier.reader.get(&cluster, &target);
        let read = self.session.reading(async { Ok(read.await) }).await?;
        Ok(!matches!(read, Err(Failure { fault: Fault::NotInstalled, .. })))
    }

    async fn locate(&self, address: &Address) -> Result<(Arc<Cluster>, ObjectRef), Halt> {
        let Some((cluster, kind)) = self.discover(address).await? else {
            self.session.wake_in(DISCOVERY_INTERVAL);
            return Err(Halt::waiting(format!("{address} waits until its kind is bound there")));
        };
        Ok((cluster, address.target(kind)))
    }

    /// An object, or `None` if kcp says that it does not exist. A kind that is not served is a wait.
    pub async fn find(&self, address: &Address) -> Result<Option<Arc<Live>>, Halt> {
        let (cluster, target) = self.locate(address).await?;
        self.read(&cluster, &target).await
    }

    /// An object that is waited for.
    pub async fn get(&self, address: &Address) -> Result<Arc<Live>, Halt> {
        self.find(address)
            .await?
            .ok_or_else(|| Halt::waiting(format!("{address} does not exist yet")))
    }

    /// An APIExport that is waited for.
    pub async fn export(&self, path: &WorkspacePath, name: &str) -> Result<Export, Halt> {
        let address = Address::new(path, Kind::API_EXPORT, "", name);
        let export = self.get(&address).await?.decode();
        export.map_err(|why| Halt::new(Reason::Error, format!("cannot read {address}: {why}")))
    }

    /// Makes an object what is wanted, once its kind is served.
    pub async fn apply(&self, address: &Address, body: &Value) -> Result<(), Halt> {
        let (cluster, target) = self.locate(address).await?;
        let live = self.read(&cluster, &target).await?;
        let place = (address.workspace.clone(), target.kind.name(), target.key.clone());
        let object = Object::stamped(target, body.clone());
        // Two wishes would take turns for ever, and each would look new to the loop breaker.
        if *self.session.wishes.lock().entry(place).or_insert(object.digest()) != object.digest() {
            return Err(Halt::invalid(format!(
                "{address} is wanted twice, with different content"
            )));
        }
        let apply = self.session.applier.apply(&cluster, &object);
        let applied = match live.is_some_and(|live| live.satisfies(object.digest())) {
            true => self.session.reading(apply).await,
            false => self.session.writing(apply).await,
        };
        applied.map(drop).map_err(|halt| within(&address.workspace, halt))
    }

    /// Deletes an object if it is ours. It is a wait until the object is really gone.
    pub async fn remove(&self, address: &Address) -> Result<(), Halt> {
        let (cluster, target) = self.locate(address).await?;
        let removed = self.session.writing(self.session.applier.remove(&cluster, &target)).await;
        removed.map_err(|halt| within(&address.workspace, halt))
    }

    async fn read(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
    ) -> Result<Option<Arc<Live>>, Halt> {
        self.session
            .reading(self.session.applier.reader.get(cluster, target).map_err(waiting))
            .await
    }
}

fn within(workspace: &WorkspacePath, halt: Halt) -> Halt {
    Halt::new(halt.reason, format!("in {workspace}, {}", halt.message))
}
