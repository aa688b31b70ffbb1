//! The real OCM controller, Flux and Argo CD as plain processes, with the servers that they pull
//! from.

mod argocd;
pub(crate) mod charts;
mod flux;
mod helm_history;
pub(crate) mod network;
mod ocm;
mod programs;
mod registry;
mod repositories;
mod servers;

use std::ops::Deref;

use anyhow::Result;
use serde_json::Value;

pub use self::network::in_own_network;
use self::programs::Programs;
pub(crate) use self::programs::controller;
pub use self::programs::controller_binaries;
pub use self::registry::Registry;
pub use self::servers::ArtifactServers;
use crate::cluster::text;
use crate::kinds::{CONFIG_MAP, DEPLOYMENT, SECRET, VOLUME_CLAIM};
use crate::{Artifact, Cluster, ControlPlane, Controllers, Installed};

/// A control plane on which the real controllers deliver. It dereferences to the admin's view.
pub struct RealPlatform {
    programs: Programs,
    /// What the controllers pull from.
    pub servers: ArtifactServers,
    /// The servers.
    pub plane: ControlPlane,
}

impl RealPlatform {
    /// Starts OCM and Flux.
    pub async fn with_flux() -> Result<Self> {
        Self::with_ocm().await?.and_flux().await
    }

    /// Also starts Flux.
    pub async fn and_flux(mut self) -> Result<Self> {
        flux::start(&mut self.programs).await?;
        Ok(self)
    }

    /// Starts OCM and Argo CD, which looks for Applications in the namespaces that match the glob
    /// `application_namespaces`. It must run [`in_own_network`].
    pub async fn with_argocd(application_namespaces: &str) -> Result<Self> {
        network::ensure_is_own()?;
        let mut platform = Self::with_ocm().await?;
        let Self { programs, plane, servers } = &mut platform;
        argocd::start(programs, plane, &servers.registry, application_namespaces).await?;
        Ok(platform)
    }

    async fn with_ocm() -> Result<Self> {
        let mut crds = programs::crds()?;
        crds.extend(crate::crds::own()?);
        let plane = ControlPlane::start_new().await?;
        plane.admin.install_crds(&crds).await?;
        let servers = ArtifactServers::start(&plane.sandbox).await?;
        let mut programs = Programs::new(&plane)?;
        ocm::start(&mut programs).await?;
        Ok(Self { programs, servers, plane })
    }

    /// Pushes the artifacts, and a version of the OCM component `component` that has them.
    pub async fn push(&self, component: &str, version: &str, artifacts: &[Artifact]) -> Result<()> {
        let mut resources = Vec::new();
        for artifact in artifacts {
            resources.push((artifact, self.servers.push(artifact).await?));
        }
        ocm::add_version(&self.programs, &self.servers.registry, component, version, &resources)
            .await
    }

    /// The objects in Helm's latest record of the release `name`.
    pub async fn stored_manifest(&self, namespace: &str, name: &str) -> Result<Vec<Value>> {
        helm_history::latest_manifest(&self.list(SECRET, namespace).await?, name)
    }

    /// Commits files, given by path and content, to the git repository `name`. Returns its URL.
    pub async fn commit(&self, name: &str, files: &[(&str, &str)]) -> Result<String> {
        Ok(self.servers.commit(name, files).await?.0)
    }
}

impl Controllers for RealPlatform {
    const ARE_REAL: bool = true;

    fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    async fn offer(&self, namespace: &str, version: &str, artifacts: &[Artifact]) -> Result<()> {
        self.push(&format!("example.com/{namespace}"), version, artifacts).await
    }

    async fn publish(&self, namespace: &str, version: &str, artifacts: &[Artifact]) -> Result<()> {
        self.offer(namespace, version, artifacts).await?;
        self.servers.follow(self, namespace, version).await
    }

    async fn history(&self, namespace: &str) -> Result<Vec<(String, Installed)>> {
        let of_helm = helm_history::read(&self.list(SECRET, namespace).await?)?;
        if !of_helm.is_empty() {
            return Ok(of_helm);
        }
        let mut objects = self.list(CONFIG_MAP, namespace).await?;
        objects.retain(|object| object["data"]["chart"].is_string());
        objects.sort_by_key(|object| text(object, "/metadata/resourceVersion").parse::<u64>().ok());
        Ok(objects
            .iter()
            .map(|it| (text(it, "/metadata/name").into(), Installed::by(it, 0)))
            .collect())
    }

    async fn installation_id(&self, namespace: &str, name: &str) -> Result<Option<String>> {
        let mut uids = Vec::new();
        for kind in [CONFIG_MAP, VOLUME_CLAIM, DEPLOYMENT] {
            // No controller here takes the finalizer off a deleted claim.
            let object = self.find(kind, namespace, name).await?;
            let object = object.filter(|it| it["metadata"]["deletionTimestamp"].is_null());
            uids.extend(object.map(|it| text(&it, "/metadata/uid").to_owned()));
        }
        Ok((!uids.is_empty()).then(|| uids.join(" ")))
    }

    async fn lose_helm_records(&self, namespace: &str) -> Result<()> {
        for secret in self.list(SECRET, namespace).await? {
            if secret["metadata"]["labels"]["owner"] == "helm" {
                self.delete(SECRET, namespace, text(&secret, "/metadata/name")).await?;
            }
        }
        Ok(())
    }

    async fn installed(&self, namespace: &str, name: &str) -> Result<Option<Installed>> {
        let Some(object) = self.find(CONFIG_MAP, namespace, name).await? else { return Ok(None) };
        let records = self.list(SECRET, "").await?;
        let prefix = format!("sh.helm.release.v1.{name}.v");
        let number =
            |record: &Value| text(record, "/metadata/name").strip_prefix(&prefix)?.parse().ok();
        Ok(Some(Installed::by(
            &object,
            records.iter().filter_map(number).max().unwrap_or_default(),
        )))
    }
}

impl Deref for RealPlatform {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.plane.admin
    }
}
