//! The servers that charts and manifests are pulled from.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Registry;
use super::repositories::Repositories;
use crate::kinds::{OCM_COMPONENT, OCM_REPOSITORY};
use crate::{Artifact, Cluster, Content, Sandbox, Source};

/// An OCI registry, a Helm repository and git repositories, on loopback.
pub struct ArtifactServers {
    /// Holds the OCM components, the images and the OCI charts.
    pub registry: Registry,
    repositories: Repositories,
}

impl ArtifactServers {
    /// Starts empty servers.
    pub async fn start(sandbox: &Arc<Sandbox>) -> Result<Self> {
        Ok(Self {
            registry: Registry::start(sandbox).await?,
            repositories: Repositories::start(sandbox).await?,
        })
    }

    /// Returns the artifact's OCM access.
    pub async fn push(&self, artifact: &Artifact) -> Result<Value> {
        match &artifact.content {
            Content::Module(code) => self.registry.push_files(artifact, &[("main.tf", code)]).await,
            Content::Image | Content::Chart(Source::Oci) | Content::ClusterRoleBinding => {
                self.registry.push(artifact).await
            }
            Content::Chart(Source::Helm) => self.repositories.add_chart(artifact).await,
            Content::Chart(Source::Git) | Content::Manifests { .. } => {
                self.repositories.commit(artifact).await
            }
        }
    }

    /// Makes the OCM Component `platform-mesh` in `namespace` ask the registry for this version.
    pub(crate) async fn follow(
        &self,
        cluster: &Cluster,
        namespace: &str,
        version: &str,
    ) -> Result<()> {
        let repository = json!({"repositorySpec": {"type": "OCIRegistry", "baseUrl": self.registry.url()}, "interval": "10m"});
        let component = json!({
            "repositoryRef": {"name": "platform-mesh"},
            "component": format!("example.com/{namespace}"),
            "semver": version,
            "downgradePolicy": "Allow",
            "interval": "10m",
        });
        for (kind, spec) in [(OCM_REPOSITORY, repository), (OCM_COMPONENT, component)] {
            let metadata = json!({"name": "platform-mesh", "namespace": namespace});
            cluster.apply_object(&json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})).await?;
        }
        Ok(())
    }

    /// Commits files, given by path and content, to the git repository `name`. Returns its URL and the commit.
    pub async fn commit(&self, name: &str, files: &[(&str, &str)]) -> Result<(String, String)> {
        self.repositories.commit_files(name, files).await
    }
}
