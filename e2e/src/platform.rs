//! Everything that the operator needs around it.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::kinds::OCM_COMPONENT;
use crate::stand_in::Catalog;
use crate::{
    ArgoCd, Artifact, ArtifactServers, Audit, Case, Cluster, ControlPlane, Controllers, Crds, Flux,
    Installed, Launch, Ocm, Proxy,
};

/// A control plane with the CRDs and the stand-ins. It dereferences to the admin's [`Cluster`].
pub struct Platform {
    /// The stand-in for the OCM controller.
    pub ocm: Ocm,
    /// The stand-in for Flux.
    pub flux: Flux,
    /// The stand-in for Argo CD.
    pub argocd: ArgoCd,
    /// The operator's requests.
    pub audit: Audit,
    /// The servers.
    pub plane: ControlPlane,
    /// Where the published artifacts really are, after [`Self::with_servers`].
    pub servers: Option<Arc<ArtifactServers>>,
}

impl Platform {
    /// Starts a platform with the small CRDs.
    pub async fn start() -> Result<Self> {
        Self::with_crds(Crds::Small).await
    }

    /// Starts a platform with these CRDs and the operator's own.
    pub async fn with_crds(crds: Crds) -> Result<Self> {
        Ok(Self::on(ControlPlane::with_crds(&crds.with_own()?).await?))
    }

    /// Installs these CRDs and the operator's own on a control plane, and starts the stand-ins.
    pub async fn installed_on(plane: ControlPlane, crds: Crds) -> Result<Self> {
        plane.admin.install_crds(&crds.with_own()?).await?;
        Ok(Self::on(plane))
    }

    /// Starts a platform with the real CRDs, on which OCM resolves as in the case.
    pub async fn for_case(case: &Case) -> Result<Self> {
        let platform = Self::with_crds(Crds::Real).await?;
        platform.ocm.resolve_as(case.resolved.clone());
        Ok(platform)
    }

    /// Starts the stand-ins on a control plane. Each waits for its CRDs.
    pub fn on(plane: ControlPlane) -> Self {
        let (cluster, catalog) = (&plane.admin, &Catalog::default());
        let ocm = Ocm::start(cluster, catalog);
        let (flux, argocd) = (Flux::start(cluster, catalog), ArgoCd::start(cluster, catalog));
        Self { ocm, flux, argocd, audit: plane.audit.clone(), plane, servers: None }
    }

    /// Puts what is published on these real servers, so that a command can pull it. OCM then resolves the version that
    /// each Component asks for.
    pub fn with_servers(mut self, servers: Arc<ArtifactServers>) -> Self {
        self.ocm.follow_components();
        Self { servers: Some(servers), ..self }
    }

    /// Makes the stand-ins leave out the statuses that last only a moment, so that a measurement
    /// is not one of their writes.
    pub fn skip_steps(&self) {
        self.flux.catalog().skip_steps();
    }

    /// Gives an OCM Component this version, and leaves its Resources as they are.
    pub async fn resolve_component(
        &self,
        namespace: &str,
        name: &str,
        version: &str,
    ) -> Result<()> {
        let kind = OCM_COMPONENT;
        if self.find(kind, namespace, name).await?.is_none() {
            let metadata = json!({"namespace": namespace, "name": name});
            self.apply_object(
                &json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}),
            )
            .await?;
        }
        let status = json!({"component": {"version": version}});
        self.patch_status(kind, namespace, name, status).await.map(drop)
    }

    /// Prepares to start the operator.
    pub fn operator(&self) -> Launch {
        self.plane.operator()
    }

    /// Starts a fault proxy before the API server.
    pub async fn proxy(&self) -> Result<Proxy> {
        Proxy::start(&self.plane).await
    }
}

impl Controllers for Platform {
    const ARE_REAL: bool = false;

    fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    async fn offer(&self, namespace: &str, version: &str, artifacts: &[Artifact]) -> Result<()> {
        let (servers, mut accesses) =
            (self.servers.as_ref().context("the platform has no servers")?, Vec::new());
        for artifact in artifacts {
            let mut access = servers.push(artifact).await?;
            // OCM adds the digest that it has verified.
            if let Some(Value::String(reference)) = access.get_mut("imageReference") {
                *reference += &servers
                    .registry
                    .digest_of(reference)
                    .map(|digest| format!("@{digest}"))
                    .unwrap_or_default();
            }
            accesses.push(access);
        }
        self.ocm.offer(namespace, version, artifacts, accesses);
        Ok(())
    }

    async fn publish(&self, namespace: &str, version: &str, artifacts: &[Artifact]) -> Result<()> {
        self.flux.use_finalizer();
        if let Some(servers) = &self.servers {
            self.offer(namespace, version, artifacts).await?;
            return servers.follow(self, namespace, version).await;
        }
        self.resolve_component(namespace, "platform-mesh", version).await?;
        self.ocm.publish(namespace, version, artifacts);
        Ok(())
    }

    async fn installed(&self, namespace: &str, name: &str) -> Result<Option<Installed>> {
        Ok(self.flux.catalog().installed(namespace, name))
    }

    async fn history(&self, namespace: &str) -> Result<Vec<(String, Installed)>> {
        Ok(self.flux.catalog().history(namespace))
    }

    async fn installation_id(&self, namespace: &str, name: &str) -> Result<Option<String>> {
        let key = format!("{namespace}/{name}");
        let earlier = self.flux.uninstalled().into_iter().filter(|it| *it == key).count();
        Ok(self.installed(namespace, name).await?.map(|_| format!("{key} {earlier}")))
    }

    async fn lose_helm_records(&self, namespace: &str) -> Result<()> {
        self.flux.catalog().lose_helm_records(namespace);
        Ok(())
    }

    fn skip_backoff(&self) {
        self.argocd.skip_backoff();
    }
}

impl Deref for Platform {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.plane.admin
    }
}
