//! The platforms that are measured.

use anyhow::{Context, Result};
use platform_mesh_e2e::{Case, Crds, Platform, reference_data};
use platform_mesh_subroutines::base::yaml;
use serde_json::{Value, json};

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
        let profile =
            json!({"components": {"services": (0..services).map(service).collect::<Value>()}});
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

    pub fn namespace(&self) -> &str {
        self.mesh["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub fn mesh_name(&self) -> &str {
        self.mesh["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// A new control plane with everything but the PlatformMesh.
    pub async fn platform(&self) -> Result<Platform> {
        let platform = match &self.case {
            Some(case) => Platform::for_case(case).await?,
            None if reference_data().is_ok() => Platform::with_crds(Crds::Real).await?,
            None => Platform::start().await?,
        };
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
