//! What the status still knows of the workloads after a restart.

use platform_mesh_api::{ComponentState, ComponentStatus};

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::plan::Planned;
use crate::controllers::platform_mesh::revisions::shown_number;
use crate::delivery::Reports;
use crate::model::workload::WorkloadWatch;
use crate::object::Key;

/// Keeps a restart in the middle of an eviction or a crash loop from changing the status. `earlier` are the reports of
/// the previous pass.
pub(crate) fn workloads(env: &Env<'_>, planned: &Planned, earlier: &Reports) {
    let Ok(in_force) = &planned.in_force else { return };
    if !earlier.is_empty() {
        return env.workloads.retain(|key| earlier.contains_key(key));
    }
    // Under a later revision, a component may have content that has never been up.
    let status = env
        .mesh
        .status
        .as_ref()
        .filter(|status| status.revision == Some(shown_number(&in_force.revision, env.mesh)));
    for ComponentStatus { namespace, name, state, message, pod, .. } in
        status.iter().flat_map(|status| &status.components)
    {
        let watch = match state {
            ComponentState::Ready => WorkloadWatch::after_ready(),
            ComponentState::Degraded => WorkloadWatch::after_degraded(message, pod.clone()),
            _ => continue,
        };
        env.workloads.recall(Key::new(namespace, name), watch);
    }
}
