//! The gauges of one PlatformMesh.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use platform_mesh_api::{PinStatus, PlatformMeshStatus};

use crate::kcp::TOKEN_EXPIRY;
use crate::object::Key;
use crate::runtime::{GaugeFamily, Sample};

const CONDITION: GaugeFamily =
    ("condition", "1 for the status and reason that each condition has now.");
const COMPONENTS: GaugeFamily = ("components", "How many components are in each state.");
const COMPONENT: GaugeFamily =
    ("component", "1 for the state and version that each component has now.");
const COMPONENT_FAILING: GaugeFamily =
    ("component_failing", "1 for each component that has failed, until it is up again.");
const ROLLOUT: GaugeFamily =
    ("rollout", "1 for the phase of the rollout of the revision in force.");
const ROLLOUT_ACTIVE: GaugeFamily =
    ("rollout_active", "1 while a soak time or a timeout of the rollout is running.");
const ROLLED_BACK: GaugeFamily = (
    "rolled_back",
    "1 while spec.rollbackTo or a failed rollout keeps an earlier revision in force.",
);
const CONTESTED: GaugeFamily =
    ("contested_objects", "Objects that someone else holds or keeps changing.");
const PLAN_WAITING: GaugeFamily = ("plan_waiting", "1 while a plan waits for approval.");
const PENDING_REMOVAL: GaugeFamily =
    ("pending_removal", "1 for each release whose removal waits for approval.");
const KEPT_OBJECT: GaugeFamily =
    ("kept_object", "1 for each guarded object that its chart has dropped, and that stays.");
const PINNED: GaugeFamily =
    ("pinned", "1 for each Resource that is pinned, with its version and the one that OCM offers.");
const REVISION: GaugeFamily = ("revision", "The revision in force.");

pub(crate) fn samples(
    mesh: &Key,
    status: &PlatformMeshStatus,
    conflicts: usize,
    tokens: &[(Key, Timestamp)],
    is_rollout_active: bool,
) -> Vec<Sample> {
    let (name, mut samples) = (mesh.to_string(), Vec::new());
    let mut add = |family, labels: &[(&'static str, &str)], value: f64| {
        samples.push(Sample::new(family, &[&[("platformmesh", &name)], labels], value));
    };

    for Condition { type_, status, reason, .. } in &status.conditions {
        add(CONDITION, &[("type", type_), ("status", status), ("reason", reason)], 1.0);
    }
    let mut states = BTreeMap::new();
    for component in &status.components {
        *states.entry(component.state).or_insert(0.0) += 1.0;
        let (name, state) = (
            format!("{}/{}", component.namespace, component.name),
            format!("{:?}", component.state),
        );
        add(
            COMPONENT,
            &[("component", &name), ("state", &state), ("version", &component.version)],
            1.0,
        );
        if component.failing_since.is_some() {
            add(COMPONENT_FAILING, &[("component", &name)], 1.0);
        }
    }
    for (state, count) in states {
        add(COMPONENTS, &[("state", &format!("{state:?}"))], count);
    }
    if let Some(rollout) = &status.rollout {
        add(ROLLOUT, &[("phase", &format!("{:?}", rollout.phase))], 1.0);
        add(ROLLOUT_ACTIVE, &[], is_rollout_active.into());
    }
    add(ROLLED_BACK, &[], status.rolled_back_to.is_some().into());
    add(CONTESTED, &[], conflicts as f64);
    add(PLAN_WAITING, &[], status.plan.is_some().into());
    for release in status.plan.iter().flat_map(|plan| &plan.removals) {
        add(PENDING_REMOVAL, &[("release", release)], 1.0);
    }
    for object in &status.kept_objects {
        add(KEPT_OBJECT, &[("component", &object.component), ("object", &object.to_string())], 1.0);
    }
    for PinStatus { resource, component, version, offered } in &status.pins {
        let labels = [
            ("resource", resource),
            ("component", component),
            ("version", version),
            ("offered", offered),
        ];
        add(PINNED, &labels.map(|(key, value)| (key, value.as_str())), 1.0);
    }
    if let Some(revision) = status.revision {
        add(REVISION, &[], revision as f64);
    }
    for (secret, expiry) in tokens {
        add(TOKEN_EXPIRY, &[("secret", &secret.to_string())], expiry.as_second() as f64);
    }
    samples
}
