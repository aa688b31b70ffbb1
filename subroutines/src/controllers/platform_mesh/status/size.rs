//! Keeps the status small enough to be stored, whatever the platform's size and state.

use platform_mesh_api::{ComponentState, PlatformMeshStatus};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::base::clipped;
use crate::object::Live;

/// etcd takes 1.5 MiB by default. The rest is room for the next edit.
const MAX_OBJECT: usize = 1400 << 10;
/// Each write of the status, and each edit of the PlatformMesh, costs the server the whole status.
const MAX_STATUS: usize = 768 << 10;
/// The room for the status is a multiple of this step, so that a change of the metadata leaves it the same.
const STEP: usize = 32 << 10;
/// How many component messages stay whole for as long as possible.
const WHOLE_MESSAGES: usize = 50;

/// Shortens `status` until it fits into `mesh`, beginning with what tells the least.
pub(crate) fn fit(status: &mut PlatformMeshStatus, mesh: &Live) {
    #[derive(Deserialize)]
    struct WithRawStatus {
        status: Box<RawValue>,
    }
    let is_small =
        mesh.size() < STEP * 16 && status.components.len() < 500 && status.plan.is_none();
    if !is_small {
        let stored = mesh.decode().map_or(0, |raw: WithRawStatus| raw.status.get().len());
        let room = MAX_OBJECT.saturating_sub(mesh.size() - stored);
        shorten(status, (room / STEP * STEP).clamp(STEP, MAX_STATUS));
    }
}

fn shorten(status: &mut PlatformMeshStatus, room: usize) {
    let fits =
        |status: &PlatformMeshStatus| serde_json::to_vec(status).is_ok_and(|raw| raw.len() <= room);
    for length in [100, 0] {
        if fits(status) {
            return;
        }
        let messages = status.components.iter_mut().map(|component| &mut component.message);
        for message in messages.filter(|text| !text.is_empty()).skip(WHOLE_MESSAGES) {
            *message = if length == 0 { String::new() } else { clipped(message.clone(), length) };
        }
    }
    if !fits(status) {
        // `readyComponents` still counts the dropped components.
        status
            .components
            .retain(|row| row.state != ComponentState::Ready || row.failing_since.is_some());
    }
    let mut most = 4096;
    while !fits(status) && most > 0 {
        most /= 2;
        status.components.truncate(most);
        status.pins.truncate(most);
        status.kept_objects.truncate(most);
        status.kcp_workspaces.truncate(most);
        if let Some(plan) = &mut status.plan {
            plan.removals.truncate(most);
            plan.impacts.truncate(most);
        }
        for condition in &mut status.conditions {
            condition.message = clipped(std::mem::take(&mut condition.message), most.max(500));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fitted(components: usize, spec_bytes: usize) -> PlatformMeshStatus {
        let component = |n| json!({"name": format!("service-{n}"), "namespace": "a", "state": "Failed", "message": "x".repeat(400)});
        let whole = json!({"components": Vec::from_iter((0..components).map(component))});
        let mesh =
            json!({"metadata": {}, "spec": {"values": "x".repeat(spec_bytes)}, "status": whole});
        let mut status = serde_json::from_value(whole).unwrap();
        fit(&mut status, &Live::from_value(&mesh).unwrap());
        assert!(json!(status).to_string().len() + spec_bytes < MAX_OBJECT);
        status
    }

    #[test]
    fn later_messages_give_way_first_and_components_last() {
        let lengths = |status: PlatformMeshStatus| {
            let all = status.components;
            (all.len(), all[0].message.len(), all[all.len() - 1].message.len())
        };
        assert_eq!(lengths(fitted(1000, 0)), (1000, 400, 400));
        assert!(matches!(lengths(fitted(3300, 0)), (3300, 400, 1..=110)));
        assert_eq!(lengths(fitted(7000, 0)), (7000, 400, 0));
        assert_eq!(lengths(fitted(7000, 1300 << 10)), (1024, 400, 0));
    }
}
