//! Reading and writing in kcp's workspaces, as its admin.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use platform_mesh_api::Reason;
use serde_json::Value;

use super::kubeconfig::{self, Kubeconfig};
use super::rbac::Export;
use super::{Address, Session, WorkspacePath};
use crate::apply::Halt;
use crate::cluster::{Cluster, Failure, Fault, REQUEST_DEADLINE, Scope, connect};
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
    /// Set when a request ran into its deadline. Waiting that out for each object would hold
    /// back the next edit for minutes.
    stalled: Mutex<Option<Halt>>,
}

impl<'a> Session<'a> {
    /// The admin, once kcp is up.
    pub async fn admin(self) -> Result<Admin<'a>, Halt> {
        self.kcp_is_available().await?;
        self.admin_regardless().await
    }

    /// The admin, whatever kcp's operator says.
    pub(super) async fn admin_regardless(self) -> Result<Admin<'a>, Halt> {
        let admin =
            Admin { session: self, clients: self.clients().await?, stalled: Mutex::default() };
        // One watch that every pass reads. While it fails, a pass sends nothing and ends at once.
        let root = admin.cluster(&WorkspacePath::root())?;
        self.applier
            .reader
            .list(&root, Scope::all(Kind::API_EXPORT), None)
            .await
            .map_err(waiting)?;
        Ok(admin)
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
    /// The CAs that the admin trusts, as PEM.
    pub fn authorities(&self) -> impl Iterator<Item = String> {
        self.clients.kubeconfig.authorities()
    }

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
            let Some(live) = self.read(&self.cluster(&parent)?, Kind::WORKSPACE, "", name).await?
            else {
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

    /// Where an object is served, or `None` while its kind is not.
    pub async fn locate(
        &self,
        address: &Address,
    ) -> Result<Option<(Arc<Cluster>, ObjectRef)>, Halt> {
        let cluster = self.enter(&address.workspace).await?;
        let discovery = async {
            match cluster.discover(&address.api_version, &address.kind).await {
                Err(Failure { fault: Fault::NotInstalled, .. }) => Ok(None),
                found => found.map(Some).map_err(waiting),
            }
        };
        let kind = self
            .guarded(discovery)
            .await
            .inspect_err(|_| self.session.wake_in(DISCOVERY_INTERVAL))?;
        Ok(kind.map(|kind| {
            let namespace = match address.namespace.as_str() {
                _ if !kind.is_namespaced() => "",
                "" => "default",
                namespace => namespace,
            };
            (cluster, ObjectRef::new(kind, namespace, &address.name))
        }))
    }

    /// An object, if it exists and its kind is served.
    pub async fn find(&self, address: &Address) -> Result<Option<Arc<Live>>, Halt> {
        let Some((cluster, target)) = self.locate(address).await? else { return Ok(None) };
        self.read(&cluster, target.kind, target.key.namespace(), target.key.name()).await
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
        let Some((cluster, target)) = self.locate(address).await? else {
            self.session.wake_in(DISCOVERY_INTERVAL);
            return Err(Halt::waiting(format!("{address} waits until its kind is bound there")));
        };
        self.read(&cluster, target.kind, target.key.namespace(), target.key.name()).await?;
        let place = (address.workspace.clone(), target.kind.name(), target.key.clone());
        let object = Object::stamped(target, body.clone());
        // Two wishes would take turns for ever, and each would look new to the loop breaker.
        if *self.session.wishes.lock().entry(place).or_insert(object.digest()) != object.digest() {
            return Err(Halt::invalid(format!(
                "{address} is wanted twice, with different content"
            )));
        }
        let applied = self.guarded(self.session.applier.apply(&cluster, &object)).await;
        applied.map(drop).map_err(|halt| within(&address.workspace, halt))
    }

    /// Deletes an object if it is ours. It is a wait until the object is really gone.
    pub async fn remove(&self, address: &Address) -> Result<(), Halt> {
        let Some((cluster, target)) = self.locate(address).await? else { return Ok(()) };
        let removed = self.guarded(self.session.applier.remove(&cluster, &target)).await;
        removed.map_err(|halt| within(&address.workspace, halt))
    }

    async fn read(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Live>>, Halt> {
        let target = ObjectRef::new(kind, namespace, name);
        self.guarded(async {
            match self.session.applier.reader.get(cluster, &target).await {
                Err(Failure { fault: Fault::NotInstalled, .. }) => Ok(None),
                found => found.map_err(waiting),
            }
        })
        .await
    }

    pub(super) async fn guarded<T>(
        &self,
        request: impl Future<Output = Result<T, Halt>>,
    ) -> Result<T, Halt> {
        if let Some(halt) = self.stalled.lock().clone() {
            return Err(halt);
        }
        let started = Instant::now();
        request.await.inspect_err(|halt| {
            // A connection has less time than a request.
            if started.elapsed() > REQUEST_DEADLINE / 3 {
                *self.stalled.lock() = Some(halt.clone());
                self.session.wake_in(DISCOVERY_INTERVAL);
            }
        })
    }
}

fn within(workspace: &WorkspacePath, halt: Halt) -> Halt {
    Halt::new(halt.reason, format!("in {workspace}, {}", halt.message))
}
