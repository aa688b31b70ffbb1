//! The finalizer of a PlatformMesh, and what its deletion does.

use jiff::Timestamp;
use kube::ResourceExt;
use platform_mesh_api::{DeletionPolicy, FINALIZER, PlatformMeshStatus};

use super::{Pass, status};
use crate::apply::Halt;
use crate::cluster::{Failure, Fault};
use crate::object::Live;

fn tears_down(pass: &Pass<'_>) -> bool {
    pass.mesh.spec.deletion_policy == Some(DeletionPolicy::Delete)
}

/// Only a teardown needs one. Without it a PlatformMesh can be deleted while no operator runs.
pub(super) async fn ensure_finalizer(pass: &Pass<'_>, live: &Live) -> Result<(), Failure> {
    let finalizers = pass.mesh.finalizers();
    if tears_down(pass)
        && !pass.mesh.spec.suspend
        && !finalizers.iter().any(|name| name == FINALIZER)
    {
        let with_ours = [finalizers, &[FINALIZER.to_owned()]].concat();
        pass.applier.set_finalizers(&pass.context.runtime, live, finalizers, &with_ours).await?;
    }
    Ok(())
}

/// Returns a status only while something blocks the deletion.
pub(super) async fn finalize(pass: &mut Pass<'_>, live: &Live) -> Option<PlatformMeshStatus> {
    let (mesh, finalizers) = (pass.mesh, pass.mesh.finalizers());
    // The Go operator may have added it twice.
    let others: Vec<String> =
        finalizers.iter().filter(|name| *name != FINALIZER).cloned().collect();
    if others.len() == finalizers.len() {
        return None;
    }
    if tears_down(pass)
        && let Err((step, halt)) = super::tear_down(pass).await
    {
        let halt = Halt::new(halt.reason, format!("the deletion waits: {}", halt.message));
        let status = status::halted(mesh, Some(step), &halt, Timestamp::now());
        // Only what is left is shown.
        pass.revision = None;
        return Some(PlatformMeshStatus { components: status::components(pass), ..status });
    }
    match pass.applier.set_finalizers(&pass.context.runtime, live, finalizers, &others).await {
        Ok(_) | Err(Failure { fault: Fault::Status(404), .. }) => None,
        Err(failure) => Some(status::halted(mesh, None, &failure.into(), Timestamp::now())),
    }
}
