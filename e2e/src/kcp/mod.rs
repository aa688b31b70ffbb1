//! kcp, real or as a stand-in, with stand-ins for what runs around it.

pub mod kinds;
mod real;
mod stand_in;
pub(crate) mod surroundings;
mod webhooks;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use self::real::RealKcp;
pub use self::stand_in::{Outage, StandIn, Trouble};
use self::surroundings::Surroundings;
use crate::control_plane::pki::{Authority, Login, kubeconfig};
use crate::kinds::{POD, SECRET};
use crate::stand_in::follow::signal;
use crate::{Cluster, ControlPlane, Crds, Sandbox};

/// The namespace in which kcp runs.
pub const NAMESPACE: &str = "platform-mesh-system";

/// The workspace of the platform's own exports.
pub const SYSTEM_WORKSPACE: &str = "root:platform-mesh-system";

/// The group that may do anything in any workspace.
const ADMINS: &str = "system:kcp:admin";

/// How long the stand-ins take to react.
const DELAY: Duration = Duration::from_millis(200);

/// Which kcp to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    /// One API server for each workspace, behind a proxy.
    StandIn,
    /// The program `kcp` of `CONTROLLER_BINARIES`, as one shard with no front proxy.
    Real,
}

/// kcp, and the stand-ins for cert-manager, kcp's operator and security-operator.
pub struct Kcp {
    tasks: JoinSet<()>,
    backend: Backend,
    surroundings: Arc<Surroundings>,
    authority: Authority,
    sandbox: Arc<Sandbox>,
    crds: Crds,
}

enum Backend {
    StandIn(StandIn),
    Real(Box<RealKcp>),
}

impl Kcp {
    /// Starts a kcp that has only `root`. The platform sees nothing of it before [`Self::install`].
    pub async fn start(plane: &ControlPlane, flavour: Flavour, crds: Crds) -> Result<Self> {
        let (authority, sandbox) = (Authority::new("kcp")?, plane.sandbox.clone());
        let backend = match flavour {
            Flavour::StandIn => Backend::StandIn(StandIn::start(plane, &authority, crds).await?),
            Flavour::Real => Backend::Real(Box::new(RealKcp::start(&sandbox, &authority).await?)),
        };
        let surroundings =
            Arc::new(Surroundings::new(plane.admin.as_manager("kcp-stand-in")).await?);
        Ok(Self { tasks: JoinSet::new(), backend, surroundings, authority, sandbox, crds })
    }

    /// Puts on the platform what the releases of cert-manager and kcp would, and starts the
    /// stand-ins around kcp.
    pub async fn install(&mut self) -> Result<()> {
        let (surroundings, changed) = (self.surroundings.clone(), Arc::new(Notify::new()));
        let runtime = &surroundings.cluster;
        runtime.install_crds(&kinds::around_kcp(self.crds)?).await?;
        surroundings.install(&self.authority, &self.kubeconfig("root")?).await?;
        for kind in [SECRET, POD, kinds::CERTIFICATE] {
            self.tasks.spawn(signal(runtime, kind, &changed));
        }
        let system: Box<dyn Fn() -> Option<Cluster> + Send> = match &self.backend {
            Backend::StandIn(stand_in) => Box::new(stand_in.follow_system_workspace(&changed)),
            Backend::Real(_) => {
                let system = self.workspace(SYSTEM_WORKSPACE).await?;
                self.tasks.spawn(signal(&system, kinds::IDENTITY_PROVIDER, &changed));
                Box::new(move || Some(system.clone()))
            }
        };
        self.tasks.spawn(async move {
            loop {
                changed.notified().await;
                tokio::time::sleep(DELAY).await;
                let system = system();
                if let Err(error) = surroundings.step(system).await {
                    eprintln!("The stand-ins around kcp try again: {error:#}");
                    changed.notify_one();
                }
            }
        });
        Ok(())
    }

    /// Its URL.
    pub fn url(&self) -> String {
        match &self.backend {
            Backend::StandIn(stand_in) => stand_in.url(),
            Backend::Real(real) => real.url(),
        }
    }

    /// Its CA, as PEM.
    pub fn ca(&self) -> String {
        self.authority.certificate()
    }

    /// The text of a kubeconfig for kcp's admin in a workspace.
    pub fn kubeconfig(&self, path: &str) -> Result<String> {
        let admin = self.authority.issue("admin", ADMINS)?;
        Ok(kubeconfig(
            &format!("{}/clusters/{path}", self.url()),
            &self.ca(),
            Login::Certificate(&admin),
        ))
    }

    /// Copies a folder that has `manifests/`. In the copy, each webhook and OIDC issuer is a server
    /// on loopback, which allows everything.
    pub fn copy_manifests(&self, workspace_dir: &Path) -> Result<PathBuf> {
        let copy = self.sandbox.path("workspace");
        self.surroundings.webhooks.copy_manifests(workspace_dir, &copy)?;
        Ok(copy)
    }

    /// The flags that switch the operator's kcp half on, with the manifests of `workspace_dir`.
    pub fn flags(&self, workspace_dir: &Path) -> [String; 6] {
        [
            format!("--kcp-url={}", self.url()),
            format!("--workspace-dir={}", workspace_dir.display()),
            "--subroutines-kcp-setup-enabled=true".into(),
            "--subroutines-provider-secret-enabled=true".into(),
            "--subroutines-feature-toggles-enabled=true".into(),
            "--subroutines-deployment-enable-istio=false".into(),
        ]
    }

    /// An admin's view of a workspace. Its requests are not among [`Self::writes`].
    pub async fn workspace(&self, path: &str) -> Result<Cluster> {
        match &self.backend {
            Backend::StandIn(stand_in) => stand_in.workspace(path),
            Backend::Real(_) => Cluster::connect(&self.kubeconfig(path)?).await,
        }
    }

    /// Every write of the operator's, from the audit log.
    pub async fn writes(&self) -> Result<Vec<String>> {
        match &self.backend {
            Backend::StandIn(stand_in) => stand_in.writes().await,
            Backend::Real(real) => {
                Ok(real.writes().await?.iter().map(|it| format!("{it:?}")).collect())
            }
        }
    }

    /// The writes that kcp has refused.
    pub async fn refusals(&self) -> Result<Vec<String>> {
        match &self.backend {
            Backend::StandIn(stand_in) => Ok(stand_in.refusals()),
            Backend::Real(real) => {
                let refused =
                    real.writes().await?.into_iter().filter(|it| matches!(it.code, 403 | 500));
                Ok(refused.map(|it| format!("{it:?}")).collect())
            }
        }
    }

    /// Begins or ends an outage. The real kcp is killed, and started again.
    pub async fn set_outage(&self, outage: Option<Outage>) -> Result<()> {
        match (&self.backend, outage) {
            (Backend::StandIn(stand_in), _) => stand_in.set_outage(outage),
            (Backend::Real(real), None) => real.resume().await?,
            (Backend::Real(real), Some(Outage::Down)) => real.stop(),
            (Backend::Real(_), Some(Outage::Silent)) => bail!("only the stand-in can go silent"),
        }
        Ok(())
    }

    /// Closes every connection, and waits until kcp answers again.
    pub async fn restart(&self) -> Result<()> {
        self.set_outage(Some(Outage::Down)).await?;
        // The stand-in's connections each close when their task next runs.
        tokio::time::sleep(DELAY).await;
        self.set_outage(None).await
    }

    /// Restarts it with a new key for signing tokens, and without the old one.
    pub async fn replace_signing_key(&self) -> Result<()> {
        match &self.backend {
            Backend::StandIn(stand_in) => stand_in.replace_signing_key()?,
            Backend::Real(real) => real.discard_signing_key()?,
        }
        self.restart().await
    }

    /// For the faults that only the stand-in can be told to have.
    pub fn stand_in(&self) -> Result<&StandIn> {
        match &self.backend {
            Backend::StandIn(stand_in) => Some(stand_in),
            Backend::Real(_) => None,
        }
        .context("this needs the stand-in")
    }

    /// Issues a certificate's Secret again from a new CA, and returns that CA as PEM.
    pub async fn rotate(&self, secret: &str) -> Result<String> {
        self.surroundings.issue(secret).await
    }

    /// Issues the admin's certificate in `kubeconfig-kcp-admin` again.
    pub async fn renew_admin_kubeconfig(&self) -> Result<()> {
        self.surroundings.publish_admin_kubeconfig(&self.kubeconfig("root")?).await
    }

    /// While they are held, kcp's new Pods do not become Ready.
    pub async fn hold_pods(&self, are_held: bool) -> Result<()> {
        self.surroundings.hold_pods(are_held).await
    }
}
