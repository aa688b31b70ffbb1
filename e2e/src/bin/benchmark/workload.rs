//! The platforms that are measured.

use anyhow::{Context, Result};
use platform_mesh_e2e::{Case, ControlPlane, Crds, Platform, reference_data};
use platform_mesh_subroutines::base::yaml;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub struct Workload {
    pub name: String,
    /// The namespace and the profile.
    pub surroundings: Vec<Value>,
    pub mesh: Value,
    /// The service that is edited.
    pub service: String,
    case: Option<Case>,
}

impl Workload {
    pub fn of_size(services: usize) -> Result<Self> {
        if services != 24 || reference_data().is_err() {
            return Ok(Self::generated("platform", services));
        }
        let case = Case::load("local-setup")?;
        let (mut meshes, surroundings): (Vec<_>, _) = yaml::documents(&case.input)?
            .into_iter()
            .partition(|object| object["kind"] == "PlatformMesh");
        let mesh = meshes.pop().context("the case has no PlatformMesh")?;
        Ok(Self {
            name: "24 services (real)".into(),
            surroundings,
            mesh,
            service: "portal".into(),
            case: Some(case),
        })
    }

    /// Services that each have an OCI chart, an image, a template and a dozen values.
    pub fn generated(namespace: &str, services: usize) -> Self {
        let service = |n: usize| {
            let values = json!({
                "replicas": 2,
                "url": format!("https://service-{n}.{{{{ .baseDomainPort }}}}"),
                "log": {"level": "info", "json": true},
                "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
                "args": ["--leader-elect", format!("--shard={n}")],
                "tracing": {"enabled": false, "collector": {"host": "collector.observability:4317"}},
            });
            let image = json!({"annotations": {"artifact": "image", "repo": "oci"}});
            (
                format!("service-{n}"),
                json!({"enabled": true, "imageResources": [image], "values": values}),
            )
        };
        // The Go operator has no defaults for these.
        let ocm =
            json!({"repo": {"name": "platform-mesh"}, "component": {"name": "platform-mesh"}});
        let components =
            json!({"ocm": ocm, "services": Value::from_iter((0..services).map(service))});
        let profile = json!({"infra": {"ocm": ocm}, "components": components});
        let metadata = |name| json!({"name": name, "namespace": namespace});
        Self {
            name: format!("{services} services"),
            surroundings: vec![
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
                json!({
                    "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("mesh-profile"),
                    "data": {"profile.yaml": yaml::to_string(&profile)},
                }),
            ],
            mesh: json!({
                "apiVersion": "core.platform-mesh.io/v1alpha1", "kind": "PlatformMesh",
                "metadata": metadata("mesh"), "spec": {},
            }),
            service: "service-0".into(),
            case: None,
        }
    }

    /// 240 services with 2.6 MB of values. A ConfigMap holds 1 MiB, so each set of values is shared
    /// by four services, through a YAML alias.
    pub fn with_large_values() -> Self {
        let entry = |set: usize, n: usize| {
            let text = format!("{:x}", Sha256::digest(format!("{set} {n}")));
            format!("key{n}: {{name: {}, port: {n}, enabled: true}}", &text[..24])
        };
        let service = |n: usize| {
            let values = match (n / 4, n % 4) {
                (set, 0) => {
                    format!(
                        "&set{set} {{{}}}",
                        Vec::from_iter((0..155).map(|n| entry(set, n))).join(", ")
                    )
                }
                (set, _) => format!("*set{set}"),
            };
            let image = "[{annotations: {artifact: image, repo: oci}}]";
            format!(
                "    service-{n}: {{enabled: true, imageResources: {image}, values: {values}}}\n"
            )
        };
        let services = String::from_iter((0..240).map(service));
        Self::with_profile(format!("components:\n  services:\n{services}"))
    }

    pub fn with_profile(text: String) -> Self {
        let mut workload = Self::generated("platform", 0);
        workload.surroundings[1]["data"]["profile.yaml"] = text.into();
        workload
    }

    /// The ConfigMap of a generated profile, with other `replicas` for the service that is edited.
    pub fn profile_with_replicas(&self, replicas: usize) -> Value {
        let mut config_map = self.surroundings[1].clone();
        let text = &mut config_map["data"]["profile.yaml"];
        let edited = format!("replicas: {replicas}");
        *text = text.as_str().unwrap_or_default().replacen("replicas: 2", &edited, 1).into();
        config_map
    }

    pub fn namespace(&self) -> &str {
        self.mesh["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub fn mesh_name(&self) -> &str {
        self.mesh["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// A new control plane with everything but the PlatformMesh.
    pub async fn platform(&self) -> Result<Platform> {
        let crds = if reference_data().is_ok() { Crds::Real } else { Crds::Small };
        let platform = Platform::installed_on(ControlPlane::start_new().await?, crds).await?;
        if let Some(case) = &self.case {
            platform.ocm.resolve_as(case.resolved.clone());
        }
        platform.skip_steps();
        self.prepare(&platform).await?;
        Ok(platform)
    }

    pub async fn prepare(&self, platform: &Platform) -> Result<()> {
        for object in &self.surroundings {
            platform.apply_object(object).await?;
        }
        Ok(())
    }

    /// The merge patch for the PlatformMesh that sets the Helm value `edit`.
    pub fn edit(&self, number: u16) -> Value {
        json!({"spec": {"values": {&self.service: {"values": {"edit": number}}}}})
    }
}
