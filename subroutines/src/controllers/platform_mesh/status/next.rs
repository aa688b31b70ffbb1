//! From what a pass found to the status. The caller passes the time in.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use platform_mesh_api::{
    ComponentState, ComponentStatus, ConditionType, PlatformMesh, PlatformMeshStatus, Reason,
    RolloutState,
};

use super::{PassEnd, PassFindings};
use crate::base::clipped;
use crate::controllers::platform_mesh::component_states::ComponentStates;
use crate::controllers::platform_mesh::revisions::shown_number;
use crate::delivery::{ComponentReport, Reports};
use crate::model::content::{Member, Revision};
use crate::object::Key;
use crate::runtime::{Blocked, Category, Conclusion, as_stored};

/// A thousand component messages must fit in one object.
const MAX_COMPONENT_MESSAGE: usize = 400;

/// Adds to `conclusion` what only a PlatformMesh has: its suspension, and what has stalled.
pub(crate) fn next_status(
    mesh: &PlatformMesh,
    conclusion: &mut Conclusion,
    end: &PassEnd,
    now: Timestamp,
) -> PlatformMeshStatus {
    // When the revisions cannot be read, what is known about them must not be wiped.
    let mut status = mesh.status.clone().unwrap_or_default();
    status.observed_generation = mesh.metadata.generation;
    status.observed_profile = None;
    match end {
        PassEnd::Converged(findings) => {
            add_findings(&mut status, mesh, findings, now);
            conclusion.stalled = Blocked::any_of(findings.stalled.clone()).err();
            if mesh.spec.suspend {
                let mut blockers = conclusion.blockers().map(|(_, blocked)| blocked);
                let drift = blockers.find(|blocked| blocked.category == Category::Suspended);
                let message = format!(
                    "spec.suspend is set; {}",
                    drift.map_or("nothing has drifted", |drift| &drift.message)
                );
                drop(blockers);
                conclusion.cause = Some(Blocked::suspended(message));
            }
        }
        // A teardown shows only the components that are left.
        PassEnd::Deleting(undeleted) => {
            let mut states = ComponentStates::default();
            states.report_removals(undeleted);
            set_components(&mut status, None, &states);
        }
        PassEnd::Interrupted => {}
    }
    status.conditions = conclusion.conditions(&status.conditions, mesh.metadata.generation, now);
    status
}

fn add_findings(
    status: &mut PlatformMeshStatus,
    mesh: &PlatformMesh,
    findings: &PassFindings,
    now: Timestamp,
) {
    let PassFindings { plan, rollout, states, progress, .. } = findings;
    status.observed_profile.clone_from(&findings.observed_profile);
    if let Some(pins) = &findings.pins {
        status.pins.clone_from(pins);
    }
    if let Some(workspaces) = &findings.workspaces {
        status.kcp_workspaces.clone_from(workspaces);
    }
    status.last_ready_revision = progress.revisions.last_ready;
    status.last_handled_retry.clone_from(&progress.retried);
    status.kept_objects.clone_from(&progress.kept);
    status.held_by_rollback = plan.is_held_by_rollback;
    status.plan = plan.waiting.as_ref().map(|plan| plan.status());
    status.next_reconcile_time = None;
    if let Some(revision) = &findings.revision {
        status.rolled_back_to = rolled_back_to(revision, mesh, &progress.reports);
        status.revision = Some(shown_number(revision, mesh));
        status.version =
            plan.version.clone().or_else(|| revision.version_in_force(mesh.status.as_ref()));
        status.rollout.clone_from(&rollout.status);
        let earlier = set_components(status, Some(revision), states);
        add_progress(&mut status.components, &earlier, &rollout.members, &progress.reports, now);
        if let Some(in_force) = &findings.in_force {
            add_other_versions(status, &in_force.revision);
        }
    } else if status.revision.is_none() {
        set_components(status, None, states);
    }
}

/// `None` until every component is back.
fn rolled_back_to(revision: &Revision, mesh: &PlatformMesh, reports: &Reports) -> Option<i64> {
    let asked = mesh.spec.rollback_to.filter(|to| *to == shown_number(revision, mesh));
    let target = asked.or(revision.failures.last().map(|failure| failure.back_to))?;
    let was_back = mesh.status.as_ref().is_some_and(|status| status.rolled_back_to == Some(target));
    // Without a record of who goes back, every release must have been written and tried.
    let has_been_tried = |report: &ComponentReport| {
        report.is_written() && (report.not_ready().is_none() || report.has_failed())
    };
    let is_known = revision.rollout.is_some()
        || asked.is_none()
        || was_back
        || reports.values().all(has_been_tried);
    (is_known && !revision.is_going_back()).then_some(target)
}

/// Adds the versions that the components should have and last ran well with, where they have another.
fn add_other_versions(status: &mut PlatformMeshStatus, in_force: &Revision) {
    let fallbacks = in_force.fallbacks(Some(status));
    if in_force.progress.is_complete() && in_force.failures.is_empty() && fallbacks.is_empty() {
        return;
    }
    for row in &mut status.components {
        let key = Key::new(&row.namespace, &row.name);
        let is_on_trial = row.rollout.is_some_and(|state| state != RolloutState::Done);
        let good = in_force
            .member(&key)
            .filter(|member| is_on_trial && !member.is_reversed)
            .and_then(Member::last_good)
            .or(fallbacks.get(&key).copied());
        [row.desired_version, row.last_good_version] = [in_force.asked_of(&key), good]
            .map(|entry| Some(entry?.version.clone()).filter(|version| *version != row.version));
    }
}

/// Adds where each component is in the rollout, and since when the component fails. A failed component goes
/// on failing for as long as its release is down, also through a new attempt or a pause.
fn add_progress(
    components: &mut [ComponentStatus],
    earlier: &[ComponentStatus],
    steps: &BTreeMap<Key, RolloutState>,
    reports: &Reports,
    now: Timestamp,
) {
    let key_of = |component: &ComponentStatus| Key::new(&component.namespace, &component.name);
    let failing = earlier.iter().filter_map(|row| Some((row.failing_since.clone()?, key_of(row))));
    let mut failing: BTreeMap<Key, Time> = failing.map(|(since, key)| (key, since)).collect();
    for component in components {
        let key = key_of(component);
        component.pod =
            reports.get(&key).and_then(|report| report.vitals.as_ref()?.as_ref().ok()?.pod.clone());
        component.rollout = steps.get(&key).copied();
        let is_down = || reports.get(&key).is_some_and(|report| report.not_ready().is_some());
        let has_timed_out = component.rollout == Some(RolloutState::Failed) && is_down();
        component.failing_since = match failing.remove(&key) {
            since
                if matches!(component.state, ComponentState::Failed | ComponentState::Degraded)
                    || has_timed_out =>
            {
                since.or(Some(as_stored(now)))
            }
            since => since.filter(|_| is_down()),
        };
    }
}

/// Whether nothing has changed but the list of what is awaited.
pub(crate) fn is_only_progress(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> bool {
    fn gist(entry: &Condition) -> (&str, &str, Option<&str>) {
        let is_progress =
            [Reason::Stopped, Reason::Error].map(Reason::as_str).contains(&&*entry.reason);
        (&entry.type_, &entry.reason, (!is_progress).then_some(&entry.message))
    }
    // A few rows that name a Pod are news. An outage that fails every component is not worth a write for each.
    fn in_trouble(status: &PlatformMeshStatus) -> impl Iterator<Item = (&str, &str)> {
        let rows = status
            .components
            .iter()
            .filter(|row| row.pod.is_some() || row.state == ComponentState::Degraded);
        rows.take(3).map(|row| (&*row.name, &*row.message))
    }
    after.condition(ConditionType::Ready).is_none_or(|ready| ready.status != "True")
        && before.observed_profile == after.observed_profile
        && in_trouble(before).eq(in_trouble(after))
        && before.held_by_rollback == after.held_by_rollback
        && (&before.rollout, &before.last_handled_retry)
            == (&after.rollout, &after.last_handled_retry)
        && (before.observed_generation, before.revision, &before.plan)
            == (after.observed_generation, after.revision, &after.plan)
        && before.conditions.iter().map(gist).eq(after.conditions.iter().map(gist))
}

/// Returns the components that `status` had before.
fn set_components(
    status: &mut PlatformMeshStatus,
    revision: Option<&Revision>,
    ComponentStates(states): &ComponentStates,
) -> Vec<ComponentStatus> {
    let in_force = revision.map(|revision| &revision.content.components);
    let recorded =
        in_force.into_iter().flatten().filter(|(_, entry)| !entry.is_disabled).map(|(key, _)| key);
    let keys: BTreeSet<Key> = recorded.chain(states.keys()).cloned().collect();
    let describe = |key: Key| {
        let (state, message) =
            states.get(&key).cloned().unwrap_or((ComponentState::Ready, String::new()));
        let version = in_force.and_then(|all| all.get(&key)).map(|entry| entry.version.clone());
        ComponentStatus {
            name: key.name().to_owned(),
            namespace: key.namespace().to_owned(),
            version: version.unwrap_or_default(),
            state,
            message: clipped(message, MAX_COMPONENT_MESSAGE),
            desired_version: None,
            last_good_version: None,
            rollout: None,
            failing_since: None,
            pod: None,
        }
    };
    let components = Vec::from_iter(keys.into_iter().map(describe));
    let ready =
        components.iter().filter(|component| component.state == ComponentState::Ready).count();
    status.ready_components =
        (!components.is_empty()).then(|| format!("{ready}/{}", components.len()));
    std::mem::replace(&mut status.components, components)
}
