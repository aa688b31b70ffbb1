//! Reading a live PlatformMesh, even one that the server took and our types cannot hold.

use kube::api::ObjectMeta;
use platform_mesh_api::{PlatformMesh, PlatformMeshSpec, PlatformMeshStatus};
use serde::Deserialize;

use crate::apply::Halt;
use crate::object::Live;

/// The PlatformMesh; or, if its spec cannot be read, the rest of it and the reason.
pub(super) fn decode(live: &Live) -> (PlatformMesh, Option<Halt>) {
    #[derive(Deserialize, Default)]
    struct Spec {
        #[serde(default)]
        spec: PlatformMeshSpec,
    }
    #[derive(Deserialize, Default)]
    struct Status {
        status: Option<PlatformMeshStatus>,
    }
    #[derive(Deserialize, Default)]
    struct Metadata {
        metadata: ObjectMeta,
    }
    // Apart, so that a status from another release cannot make the spec unreadable.
    let Status { status } = live.decode().unwrap_or_default();
    let Metadata { metadata } = live.decode().unwrap_or_default();
    let spec = live
        .decode::<Spec>()
        .map_err(|why| Halt::invalid(format!("the spec cannot be read: {why}")));
    let unreadable = spec.as_ref().err().cloned();
    (PlatformMesh { metadata, spec: spec.unwrap_or_default().spec, status }, unreadable)
}
