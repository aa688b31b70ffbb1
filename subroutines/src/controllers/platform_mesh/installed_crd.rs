//! The installed PlatformMesh CRD may be older than the operator. The server would drop the status
//! fields that it lacks, and the status would never compare equal.

use std::sync::Arc;

use platform_mesh_api::PlatformMeshStatus;
use serde_json::Value;

use crate::go_operator;
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::apply::Applier;
use crate::runtime::cluster::Cluster;

/// The CRD, by the status fields that it stores.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum InstalledCrd {
    GoOperator,
    WithoutObservedProfile,
    #[default]
    Current,
}

impl InstalledCrd {
    /// Stays as it is while the CRD cannot be read, which RBAC may forbid.
    pub async fn refresh(&mut self, applier: &Applier, cluster: &Arc<Cluster>) {
        let target = ObjectRef::new(Kind::CRD, "", "platformmeshes.core.platform-mesh.io");
        if let Ok(Some(live)) = applier.reader.get(cluster, &target).await
            && let Some(found) = *live.memo(|| Self::of(&live))
        {
            *self = found;
        }
    }

    fn of(crd: &Live) -> Option<Self> {
        let crd: Value = crd.decode().ok()?;
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let fields = &schema["properties"]["status"]["properties"];
        Some(if go_operator::is_its_status_schema(fields) {
            Self::GoOperator
        } else if fields["observedProfile"].is_null() {
            Self::WithoutObservedProfile
        } else {
            Self::Current
        })
    }

    /// What it can store of `status`.
    pub fn storable(self, status: &PlatformMeshStatus) -> PlatformMeshStatus {
        match self {
            Self::GoOperator => go_operator::status_for_its_crd(status),
            Self::WithoutObservedProfile => {
                PlatformMeshStatus { observed_profile: None, ..status.clone() }
            }
            Self::Current => status.clone(),
        }
    }
}
