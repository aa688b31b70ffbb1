//! The kcp half, on the real kcp and on the stand-in.

/// Makes a test of each scenario for the real kcp, and one for the stand-in. A scenario is an async
/// function of a `Flavour`.
macro_rules! on_both {
    ($($(#[$attribute:meta])* $scenario:ident;)+) => {$(
        mod $scenario {
            use platform_mesh_e2e::kcp::Flavour;

            #[tokio::test]
            $(#[$attribute])*
            async fn on_the_stand_in() -> anyhow::Result<()> {
                Box::pin(super::$scenario(Flavour::StandIn)).await
            }

            #[tokio::test]
            #[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
            async fn on_real_kcp() -> anyhow::Result<()> {
                Box::pin(super::$scenario(Flavour::Real)).await
            }
        }
    )+};
}

mod connections;
mod content;
mod permissions;
mod prerequisites;
mod providers;
mod reference;
mod refusals;
mod takeover;
mod tokens;
mod trouble;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_e2e::kcp::{Flavour, Kcp, NAMESPACE, Outage, SYSTEM_WORKSPACE};
use platform_mesh_e2e::kinds::{Kind, PLATFORM_MESH, SECRET};
use platform_mesh_e2e::{
    Cluster, Controllers, Crds, Launch, Operator, Platform, eventually, parse_yaml, repository,
};
use serde_json::{Value, json};

const NAME: &str = "platform-mesh";
const SETUP: &str = "KcpsetupSubroutine";
const SECRETS: &str = "ProvidersecretSubroutine";
const CORE: &str = "core.platform-mesh.io";
const TOUR: &str = "feature-enable-getting-started";
const FRONT: &str = "https://frontproxy-front-proxy.platform-mesh-system:8443";
const CONTENT: Kind =
    Kind::new("ui.platform-mesh.io/v1alpha1", "ContentConfiguration", "contentconfigurations");
const VALIDATING_WEBHOOK: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);

const INPUT: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: platform-mesh-system}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: platform-mesh-profile, namespace: platform-mesh-system}
data:
  profile.yaml: |
    components:
      ocm: {repo: {name: repo}, component: {name: platform}}
      services: {portal: {enabled: true}}
---
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata: {name: platform-mesh, namespace: platform-mesh-system}
spec: {}
";

/// A platform with a kcp that is not installed yet.
struct Scene<C = Platform> {
    kcp: Kcp,
    platform: C,
    workspace_dir: PathBuf,
}

impl Scene {
    /// With one service, and a copy of the example manifests that the test may edit.
    async fn example(flavour: Flavour) -> Result<Self> {
        let scene = Self::on(
            Platform::start().await?,
            flavour,
            Crds::Small,
            &repository().join("examples/kcp"),
        )
        .await?;
        scene.platform.apply(INPUT).await?;
        Ok(scene)
    }

    /// The example, once it is Ready.
    async fn settled(flavour: Flavour) -> Result<(Self, Operator)> {
        let mut scene = Self::example(flavour).await?;
        scene.kcp.install().await?;
        let operator = scene.operator().start().await?;
        scene.ready().await?;
        Ok((scene, operator))
    }
}

impl<C: Controllers> Scene<C> {
    async fn on(platform: C, flavour: Flavour, crds: Crds, manifests: &Path) -> Result<Self> {
        let kcp = Kcp::start(platform.plane(), flavour, crds).await?;
        Ok(Self { workspace_dir: kcp.copy_manifests(manifests)?, kcp, platform })
    }

    fn operator(&self) -> Launch {
        self.platform.plane().operator().args(self.kcp.flags(&self.workspace_dir))
    }

    fn manifest(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace_dir.join("manifests").join(path)
    }

    async fn edit(&self, spec: Value) -> Result<Value> {
        self.platform.patch(PLATFORM_MESH, NAMESPACE, NAME, json!({"spec": spec})).await
    }

    async fn approve_revocation(&self) -> Result<Value> {
        let mesh = self.shows("PlanSubroutine", "AwaitingApproval", "the plan revokes").await?;
        self.edit(json!({"approval": {"approvePlan": mesh["status"]["plan"]["id"]}})).await
    }

    /// In one step, as the kubelet replaces a mounted file. The operator may read it at any time.
    fn replace(&self, file: &Path, text: &str) -> Result<()> {
        let draft = self.workspace_dir.join("draft");
        std::fs::write(&draft, text)?;
        Ok(std::fs::rename(draft, file)?)
    }

    async fn ready(&self) -> Result<Value> {
        self.platform.wait_ready(NAMESPACE, NAME).await
    }

    async fn shows(&self, type_: &str, reason: &str, text: &str) -> Result<Value> {
        self.platform.wait_condition(NAMESPACE, NAME, type_, reason, text).await
    }

    async fn secret(&self, name: &str, key: &str) -> Result<String> {
        decoded(&self.platform.get(SECRET, NAMESPACE, name).await?["data"][key])
    }

    async fn kubeconfig(&self, name: &str) -> Result<Value> {
        parse_yaml(&self.secret(name, "kubeconfig").await?)?.pop().context("it is empty")
    }

    /// The CA that a Secret's kubeconfig trusts.
    async fn trusted(&self, name: &str) -> Result<String> {
        decoded(
            &self.kubeconfig(name).await?["clusters"][0]["cluster"]["certificate-authority-data"],
        )
    }

    /// Uses a Secret's kubeconfig as a Pod would, but for the host's name.
    async fn log_in(&self, name: &str) -> Result<Cluster> {
        let server = self.kubeconfig(name).await?["clusters"][0]["cluster"]["server"].take();
        self.log_in_at(
            name,
            server.as_str().and_then(|it| it.strip_prefix(FRONT)).context("another server")?,
        )
        .await
    }

    /// No write on any server, neither while idle nor after a restart.
    async fn assert_silent(&self, operator: &mut Operator) -> Result<()> {
        let (mark, before) = (self.platform.plane().audit.mark(), self.kcp.writes().await?);
        tokio::time::sleep(Duration::from_secs(2)).await;
        operator.restart().await?;
        let labels = [("type", "Ready"), ("status", "True")];
        let passed = || async {
            let ready = operator.metrics().await?.sum("platform_mesh_operator_condition", &labels);
            ensure!(ready == Some(1.0));
            Ok(())
        };
        eventually("the new process has made a pass", passed).await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        let new: Vec<_> =
            self.kcp.writes().await?.into_iter().filter(|it| !before.contains(it)).collect();
        assert_eq!(self.kcp.writes().await?.len(), before.len(), "{new:#?}");
        self.platform.plane().audit.assert_silent_since(mark).await
    }

    /// A restart of kcp causes no write to it. The conditions may tell of the outage.
    async fn assert_silent_across_a_restart_of_kcp(&self) -> Result<()> {
        let before = self.kcp.writes().await?;
        self.kcp.restart().await?;
        // The longest pause between two attempts of a watch, and a little.
        tokio::time::sleep(Duration::from_secs(8)).await;
        self.ready().await?;
        assert_eq!(self.kcp.writes().await?, before);
        Ok(())
    }

    /// Uses a Secret's credentials at another path of kcp.
    async fn log_in_at(&self, name: &str, path: &str) -> Result<Cluster> {
        connect_at(&self.secret(name, "kubeconfig").await?, &format!("{}{path}", self.kcp.url()))
            .await
    }
}

/// Connects with the inline credentials of a kubeconfig.
async fn connect_at(kubeconfig: &str, server: &str) -> Result<Cluster> {
    let mut kubeconfig = parse_yaml(kubeconfig)?.pop().context("it is empty")?;
    kubeconfig["users"][0]["user"].as_object_mut().context("it has no user")?.remove("tokenFile");
    kubeconfig["clusters"][0]["cluster"]["server"] = server.into();
    Cluster::connect(&kubeconfig.to_string()).await
}

fn connections(entries: Value) -> Value {
    json!({"kcp": {"providerConnections": entries}})
}

fn scoped(secret: &str, export: &str) -> Value {
    json!({"secret": secret, "path": SYSTEM_WORKSPACE, "apiExportNames": [export]})
}

fn decoded(value: &Value) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(value.as_str().context("it is absent")?)?)?)
}

fn toggles(names: &[&str]) -> Value {
    json!({"featureToggles": Vec::from_iter(names.iter().map(|name| json!({"name": name})))})
}

/// Waits until listing `kind` gives this HTTP status. Authorizers and authenticators cache.
async fn answers(cluster: &Cluster, kind: Kind, code: u16) -> Result<()> {
    let check = || async {
        let found =
            cluster.list(kind, "").await.map_or_else(|it| Cluster::refusal(&it), |_| Some(200));
        ensure!(found == Some(code), "it gives {found:?}");
        Ok(())
    };
    eventually(&format!("listing {} gives {code}", kind.plural), check).await
}
