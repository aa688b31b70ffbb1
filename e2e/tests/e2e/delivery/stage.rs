//! A platform with one component for each kind of source.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{APPLICATION, HELM_RELEASE, PLATFORM_MESH};
use platform_mesh_e2e::{
    Artifact, Content, Controllers, Credentials, Installed, Launch, Operator, Recorder, Source,
    condition, eventually, eventually_within,
};
use serde_json::{Value, json};

use crate::command_line::CommandLine;
use crate::scene::{Mesh, NAME, assert_quiet, profile, service};

/// Each is named after where its chart is.
pub const SERVICES: [(&str, Source); 3] =
    [("git", Source::Git), ("helm", Source::Helm), ("oci", Source::Oci)];
/// The infra entry with plain manifests from git. Under Flux it is a Kustomization.
pub const MANIFESTS: &str = "manifests";
pub const COMPONENTS: [&str; 4] = ["git", "helm", MANIFESTS, "oci"];

/// Real Argo CD retries a sync for five minutes.
const UNTIL_IT_GIVES_UP: Duration = Duration::from_secs(600);

/// For several steps on the real controllers.
const FOR_A_ROLLOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub enum Technology {
    Flux,
    ArgoCd,
}

impl Technology {
    pub fn name(self) -> &'static str {
        match self {
            Self::Flux => "fluxcd",
            Self::ArgoCd => "argocd",
        }
    }
}

pub struct Stage<'a, C: Controllers> {
    pub controllers: &'a C,
    pub technology: Technology,
    pub mesh: Mesh<'a, C>,
    pub operator: Operator,
    /// How many component versions have been published.
    published: u32,
}

impl<'a, C: Controllers> Stage<'a, C> {
    /// The operator and the profile, with no PlatformMesh and nothing published yet.
    pub async fn prepare(controllers: &'a C, technology: Technology) -> Result<Self> {
        Self::with_operator(controllers, technology, controllers.plane().operator()).await
    }

    pub async fn with_operator(
        controllers: &'a C,
        technology: Technology,
        launch: Launch,
    ) -> Result<Self> {
        let mut services = json!({});
        for (name, source) in SERVICES {
            services[name] = service(json!({"greeting": "hello"}));
            services[name]["helmRepo"] = (source == Source::Helm).into();
            services[name]["gitRepo"] = (source == Source::Git).into();
        }
        services["git"]["path"] = "chart".into();
        // The short interval makes Flux run it again and again, which must not show in our status.
        let manifests = json!({
            "enabled": true, "name": MANIFESTS, "ocmResourceName": "manifests",
            "kustomization": {"interval": "2s", "path": "manifests"},
        });
        let profile = json!({
            "infra": {"deploymentTechnology": technology.name(), "gatewayApi": manifests},
            "components": {"deploymentTechnology": technology.name(), "services": services},
        });
        controllers.apply("{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}").await?;
        let mesh = Mesh::prepare(controllers, profile).await?;
        let operator = launch.args(["--settle-time=2s"]).start().await?;
        Ok(Self { controllers, technology, mesh, operator, published: 0 })
    }

    pub fn is_real(&self) -> bool {
        C::ARE_REAL
    }

    /// Installs version 1.0.0 of everything, as revision 1.
    pub async fn install(&mut self) -> Result<()> {
        self.publish(&self.artifacts("1.0.0", "1.0.0")).await?;
        self.mesh.set_spec(json!({})).await?;
        self.ready_at(1).await.map(drop)
    }

    /// Installs only the service `db`, which has a claim and a workload. Returns its installation id.
    pub async fn install_database(&mut self, settings: Value) -> Result<String> {
        self.mesh.set_profile(profile(json!({"db": database(settings)}))).await?;
        self.publish(&database_artifacts("1.0.0")).await?;
        self.mesh.set_spec(json!({})).await?;
        self.ready_at(1).await?;
        self.id_of("db").await?.context("db is not installed")
    }

    /// The UIDs of what the release `name` has installed.
    pub async fn id_of(&self, name: &str) -> Result<Option<String>> {
        self.controllers.installation_id(&self.mesh.namespace, name).await
    }

    /// Waits until a component has failed with a message that has `cause`.
    pub async fn failed_with(&self, name: &str, cause: &str) -> Result<Value> {
        eventually(&format!("{name} has failed with {cause}"), || async {
            let entry = self.mesh.state(name, "Failed").await?;
            ensure!(entry["message"].to_string().contains(cause), "{entry}");
            Ok(entry)
        })
        .await
    }

    /// The charts and manifests at one version, and the images at another.
    pub fn artifacts(&self, charts: &str, images: &str) -> Vec<Artifact> {
        let namespace = self.mesh.namespace.clone();
        let manifests = Content::Manifests { namespace };
        let mut all = vec![Artifact::new(&[MANIFESTS], "manifests", MANIFESTS, charts, manifests)];
        for (name, source) in SERVICES {
            all.extend([Artifact::chart(name, source, charts), Artifact::image(name, images)]);
        }
        all
    }

    /// The same, where the API server refuses what the charts and manifests hold.
    pub fn broken_charts(&self, charts: &str, images: &str) -> Vec<Artifact> {
        let break_chart =
            |it: Artifact| if it.content == Content::Image { it } else { it.broken() };
        self.artifacts(charts, images).into_iter().map(break_chart).collect()
    }

    pub async fn publish(&mut self, artifacts: &[Artifact]) -> Result<()> {
        self.published += 1;
        let version = format!("0.{}.0", self.published);
        self.controllers.publish(&self.mesh.namespace, &version, artifacts).await
    }

    /// Waits until the PlatformMesh is Ready with this revision, and returns it.
    pub async fn ready_at(&self, revision: i64) -> Result<Value> {
        eventually(&format!("revision {revision} is Ready"), || async {
            let mesh = self.mesh.get(PLATFORM_MESH, NAME).await?;
            let ready = condition(&mesh, "Ready");
            let is_current = ready["observedGeneration"] == mesh["metadata"]["generation"];
            let status = &mesh["status"];
            ensure!(
                is_current && ready["status"] == "True" && status["revision"] == revision,
                "{status:#}"
            );
            Ok(mesh)
        })
        .await
    }

    /// Waits until the rollout is in this phase, and returns the PlatformMesh.
    pub async fn until_rollout(&self, phase: &str) -> Result<Value> {
        eventually_within(FOR_A_ROLLOUT, &format!("the rollout is {phase}"), || async {
            let mesh = self.mesh.get(PLATFORM_MESH, NAME).await?;
            ensure!(mesh["status"]["rollout"]["phase"] == phase, "{:#}", mesh["status"]);
            Ok(mesh)
        })
        .await
    }

    /// Waits until the PlatformMesh is Ready, and that many services run the image of this version.
    pub async fn until_runs(&self, version: &str, services: usize) -> Result<()> {
        eventually_within(FOR_A_ROLLOUT, &format!("{version} runs"), || async {
            let mesh = self.mesh.get(PLATFORM_MESH, NAME).await?;
            let mut running = 0;
            for component in mesh["status"]["components"].as_array().into_iter().flatten() {
                ensure!(condition(&mesh, "Ready")["status"] == "True", "{:#}", mesh["status"]);
                running += usize::from(
                    self.installed(component["name"].as_str().unwrap_or_default()).await?.image
                        == version,
                );
            }
            ensure!(running == services, "{running} services run it");
            Ok(())
        })
        .await
    }

    /// Waits until every component has failed, and returns the PlatformMesh.
    pub async fn all_failed(&self) -> Result<Value> {
        for name in COMPONENTS {
            self.mesh.state(name, "Failed").await?;
        }
        self.mesh.get(PLATFORM_MESH, NAME).await
    }

    /// Waits until the install of each service has failed, and this many retries as well.
    pub async fn tried_again(&self, retries: i64) -> Result<()> {
        let (kind, count) = match self.technology {
            // Flux retries an install as an upgrade.
            Technology::Flux => (HELM_RELEASE, "/status/upgradeFailures"),
            Technology::ArgoCd => (APPLICATION, "/status/operationState/retryCount"),
        };
        eventually("every install was retried", || async {
            for (name, _) in SERVICES {
                let release = self.mesh.get(kind, name).await?;
                ensure!(
                    release.pointer(count).and_then(Value::as_i64) >= Some(retries),
                    "{release}"
                );
            }
            Ok(())
        })
        .await
    }

    /// Waits until the controller has given up on these components, and returns the PlatformMesh.
    pub async fn given_up(&self, components: &[&str]) -> Result<Value> {
        self.controllers.skip_backoff();
        eventually_within(UNTIL_IT_GIVES_UP, "the PlatformMesh is Stalled", || async {
            let mesh = self.mesh.get(PLATFORM_MESH, NAME).await?;
            let message = condition(&mesh, "Stalled")["message"].to_string();
            let names = |name| message.contains(&format!("/{name} failed and is not retried"));
            ensure!(components.iter().all(names), "{:#}", mesh["status"]);
            Ok(mesh)
        })
        .await
    }

    pub async fn installed(&self, name: &str) -> Result<Installed> {
        let installed = self.controllers.installed(&self.mesh.namespace, name).await?;
        installed.with_context(|| format!("{name} is not installed"))
    }

    /// Fails unless every component runs this right now. It does not wait: Ready must mean it.
    pub async fn assert_runs(&self, chart: &str, image: &str, greeting: &str) -> Result<()> {
        for (name, _) in SERVICES {
            let found = self.installed(name).await?;
            assert_eq!(
                [&*found.chart, &found.image, &found.greeting],
                [chart, image, greeting],
                "{name}"
            );
        }
        assert_eq!(self.installed(MANIFESTS).await?.chart, chart);
        Ok(())
    }

    /// Fails unless Helm has made this many releases of each service. Argo CD lets it make none.
    pub async fn assert_helm_revision(&self, expected: u32) -> Result<()> {
        let expected = if self.technology == Technology::Flux { expected } else { 0 };
        for (name, _) in SERVICES {
            assert_eq!(self.installed(name).await?.helm_revision, expected, "{name}");
        }
        Ok(())
    }

    /// The operator writes nothing while the controllers go on. The time is longer than the
    /// Kustomization's interval, and than the first waits between retries.
    pub async fn assert_silent(&self) -> Result<()> {
        self.controllers.plane().audit.assert_silent_for(Duration::from_secs(6)).await
    }

    /// Nor does it after a restart.
    pub async fn assert_settled(&mut self) -> Result<()> {
        self.assert_silent().await?;
        assert_quiet(self.controllers, &mut self.operator).await
    }

    pub async fn watch_status(&self) -> Recorder {
        Recorder::start(self.controllers, &[PLATFORM_MESH]).await
    }

    pub async fn command_line(&self) -> Result<CommandLine> {
        CommandLine::on(self.controllers, Credentials::Admin).await
    }
}

/// A service with a claim and a workload, and these further settings. No Pod runs here, so neither Helm
/// nor the operator waits for one.
pub fn database(settings: Value) -> Value {
    let mut entry = service(json!({"withClaim": true, "greeting": "hello"}));
    for action in ["install", "upgrade", "rollback", "uninstall"] {
        entry["overlay"]["HelmRelease"]["spec"][action]["disableWait"] = true.into();
    }
    entry["healthChecks"] = json!([{"kind": "Deployment", "ignore": true}, {"kind": "PersistentVolumeClaim", "ignore": true}]);
    json_patch::merge(&mut entry, &settings);
    entry
}

/// A further service with the chart of `db`.
pub fn like_db(settings: Value) -> Value {
    let mut entry = database(settings);
    entry["referencePath"] = json!([{"name": "db"}]);
    entry["imageResources"] = json!([]);
    entry["values"]["image"]["tag"] = "1.0.0".into();
    entry
}

/// The chart and the image of the service `db`.
pub fn database_artifacts(version: &str) -> [Artifact; 2] {
    [Artifact::chart("db", Source::Oci, version), Artifact::image("db", version)]
}

/// Fails if the PlatformMesh, or one of `components`, was ever Ready at `revision`, or if a
/// component was anything else after it had Failed.
pub async fn assert_never_ready(
    statuses: &Recorder,
    revision: i64,
    components: &[&str],
) -> Result<()> {
    let mut versions = statuses.versions().await?;
    versions.retain(|mesh| mesh["status"]["revision"] == revision);
    ensure!(!versions.is_empty(), "revision {revision} was never in force");
    for mesh in &versions {
        assert_eq!(condition(mesh, "Ready")["status"], "False", "{mesh:#}");
        assert_ne!(mesh["status"]["lastReadyRevision"], revision);
    }
    for name in components {
        let mut states: Vec<_> =
            versions.iter().map(|mesh| &component(mesh, name)["state"]).collect();
        states.dedup();
        assert!(states == ["Progressing", "Failed"] || states == ["Failed"], "{name}: {states:?}");
    }
    Ok(())
}

/// A component's entry in the status, or null.
pub fn component<'a>(mesh: &'a Value, name: &str) -> &'a Value {
    let mut all = mesh["status"]["components"].as_array().into_iter().flatten();
    all.find(|component| component["name"] == name).unwrap_or(&Value::Null)
}
