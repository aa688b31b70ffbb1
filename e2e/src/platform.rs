//! Everything that the operator needs around it.

use std::ops::Deref;

use anyhow::Result;

use crate::{ArgoCd, Audit, Case, Cluster, ControlPlane, Crds, Flux, Launch, Ocm, Proxy};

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
}

impl Platform {
    /// Starts a platform with the small CRDs.
    pub async fn start() -> Result<Self> {
        Self::with_crds(Crds::Small).await
    }

    /// Starts a platform with these CRDs and the PlatformMesh's.
    pub async fn with_crds(crds: Crds) -> Result<Self> {
        let mut crds = crds.objects()?;
        crds.push(serde_json::to_value(platform_mesh_api::crd())?);
        let plane = ControlPlane::start().await?;
        plane.admin.install_crds(&crds).await?;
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
        let cluster = &plane.admin;
        let (ocm, flux, argocd) =
            (Ocm::start(cluster), Flux::start(cluster), ArgoCd::start(cluster));
        Self { ocm, flux, argocd, audit: plane.audit.clone(), plane }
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

impl Deref for Platform {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.plane.admin
    }
}
