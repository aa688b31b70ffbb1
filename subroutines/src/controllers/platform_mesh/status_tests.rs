use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{ComponentState, ConditionType, PlatformMesh, PlatformMeshStatus, Reason};
use serde_json::json;

use super::components::StatesByComponent;
use super::ending::{Completed, Stopped};
use super::events::events;
use super::revisions::InForce;
use super::revisions::tests::in_force;
use super::status::{after_completed, after_stopped, is_only_progress};
use super::subroutines::plan::PlanReport;
use super::subroutines::rollout::RolloutOutput;
use crate::go_operator::status_for_its_crd;
use crate::model::content::Cause;
use crate::model::revision::Assessment;
use crate::model::revision::tests::{desired, mesh};
use crate::object::Key;
use crate::runtime::Blocked;
use crate::runtime::chain::Done;

fn rolled_out(in_force: InForce) -> Option<RolloutOutput> {
    Some(RolloutOutput {
        in_force,
        status: None,
        states: Default::default(),
        stalled: None,
        is_active: false,
    })
}

/// A pass with revision 2 in force, in which `blockers` hold subroutines A, B and so on.
fn pass(blockers: &[Blocked]) -> Completed {
    let blocked = ["A", "B", "C"].into_iter().zip(blockers.iter().cloned().map(Err));
    let outcomes = [("First", Ok(Done::default()))].into_iter().chain(blocked).collect();
    Completed { outcomes, rollout: rolled_out(in_force(2, &["a", "b"])), ..Completed::default() }
}

fn status(mesh: &PlatformMesh, pass: Completed) -> PlatformMeshStatus {
    after_completed(mesh, pass, StatesByComponent::new(), Timestamp::UNIX_EPOCH)
}

fn plain(pass: Completed) -> PlatformMeshStatus {
    status(&mesh(json!({})), pass)
}

fn settled() -> PlatformMesh {
    PlatformMesh { status: Some(plain(pass(&[]))), ..mesh(json!({})) }
}

fn ready(status: &PlatformMeshStatus) -> (&str, &str) {
    let ready = status.condition(ConditionType::Ready).unwrap();
    (&ready.reason, &ready.message)
}

#[test]
fn ready_has_the_first_cause_in_the_chain_and_not_the_gravest() {
    let status = plain(pass(&[Blocked::waiting("first"), Blocked::invalid("second")]));
    assert_eq!(ready(&status), ("Stopped", "first"));
    assert_eq!(ready(&plain(pass(&[]))).0, "Complete");
}

#[test]
fn a_suspended_platform_is_not_ready_and_names_its_drift() {
    let mut mesh = mesh(json!({}));
    mesh.spec.suspend = true;
    let drifted = pass(&[Blocked::waiting("other"), Blocked::new(Reason::Suspended, "a differs")]);
    assert_eq!(ready(&status(&mesh, drifted)), ("Suspended", "spec.suspend is set; a differs"));
    assert_eq!(ready(&status(&mesh, pass(&[]))).1, "spec.suspend is set; nothing has drifted");
}

#[test]
fn components_are_those_of_the_revision_and_those_that_something_was_reported_for() {
    let state = |name, state| (Key::new("home", name), (state, "é".repeat(400)));
    let states = [state("b", ComponentState::Failed), state("c", ComponentState::Resolving)];
    let status = after_completed(&mesh(json!({})), pass(&[]), states.into(), Timestamp::UNIX_EPOCH);
    let rows: Vec<_> =
        status.components.iter().map(|it| (&*it.name, &*it.version, it.state)).collect();
    let expected = [
        ("a", "1.0.0", ComponentState::Ready),
        ("b", "1.0.0", ComponentState::Failed),
        ("c", "", ComponentState::Resolving),
    ];
    assert_eq!(rows, expected);
    assert!(status.components.iter().all(|it| it.message.len() <= 400));
}

#[test]
fn revisions_that_cannot_be_read_wipe_nothing() {
    let blind = Completed { rollout: None, ..pass(&[]) };
    let status = status(&settled(), blind);
    assert_eq!((status.revision, status.components.len()), (Some(2), 2));
}

#[test]
fn a_rollback_shows_the_number_that_was_asked_for_until_it_is_lifted() {
    let shown = |rollback_to| {
        let (mut mesh, mut copy) = (mesh(json!({})), in_force(5, &["a"]));
        mesh.spec.rollback_to = rollback_to;
        Arc::make_mut(&mut copy.revision).cause = Cause::Rollback { to: 3 };
        status(&mesh, Completed { rollout: rolled_out(copy), ..pass(&[]) }).revision
    };
    assert_eq!([shown(Some(3)), shown(None)], [Some(3), Some(5)]);
}

#[test]
fn a_pass_that_stops_keeps_the_revision_and_only_a_teardown_drops_the_components() {
    let after = |stopped| after_stopped(&settled(), stopped, [].into(), Timestamp::UNIX_EPOCH);
    let unreadable = after(Stopped::UnreadableSpec(Blocked::invalid("bad spec")));
    assert_eq!((unreadable.revision, unreadable.components.len()), (Some(2), 2));
    assert_eq!(unreadable.condition(ConditionType::Profile).unwrap().message, "bad spec");

    let deleting =
        after(Stopped::TeardownNotDone("PruneSubroutine", Blocked::waiting("a is left")));
    assert_eq!(
        (ready(&deleting).1, deleting.components.len()),
        ("the deletion waits: a is left", 0)
    );
}

#[test]
fn a_finalizer_that_cannot_be_written_changes_only_the_verdict() {
    let (mesh, stopped) =
        (settled(), Stopped::FinalizerNotWritten(Blocked::new(Reason::Error, "no")));
    let after = after_stopped(&mesh, stopped, [].into(), Timestamp::UNIX_EPOCH);
    assert_eq!(after.conditions[0], mesh.status.unwrap().conditions[0]);
    assert_eq!(ready(&after), ("Error", "no"));
}

#[test]
fn another_wait_is_progress_and_another_reason_is_news() {
    let [first, second] = ["a", "b"].map(|it| plain(pass(&[Blocked::waiting(it)])));
    assert!(is_only_progress(&first, &second));
    assert!(!is_only_progress(&first, &plain(pass(&[Blocked::invalid("a")]))));
    assert!(!is_only_progress(&first, &plain(pass(&[]))));
}

fn reasons(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> Vec<&'static str> {
    events(before, after).into_iter().map(|event| event.reason).collect()
}

#[test]
fn an_error_is_one_event_and_each_invalid_input_is_another() {
    let with = |reason, message| plain(pass(&[Blocked::new(reason, message)]));
    assert_eq!(reasons(&plain(pass(&[])), &with(Reason::Error, "a")), ["Error"]);
    assert!(reasons(&with(Reason::Error, "a"), &with(Reason::Error, "b")).is_empty());
    let invalid = |message| with(Reason::InvalidInput, message);
    assert_eq!(reasons(&invalid("a"), &invalid("b")), ["InvalidInput"]);
}

#[test]
fn each_waiting_plan_is_one_event_with_either_crd() {
    let waiting = |replicas, detail| {
        let change = Assessment::new(None, &desired(&["a"], replicas).content, &Default::default());
        let blocked =
            Blocked::new(Reason::AwaitingApproval, format!("{} {detail}", change.plan.id));
        let mut pass = Completed { outcomes: vec![("PlanSubroutine", Err(blocked))], ..pass(&[]) };
        pass.plan = Some(PlanReport { waiting: Some(change.into()), ..PlanReport::default() });
        plain(pass)
    };
    for stored in [PlatformMeshStatus::clone, status_for_its_crd] {
        let before = stored(&waiting(1, "waits"));
        assert!(
            reasons(&before, &stored(&waiting(1, "waits, and an approval is stale"))).is_empty()
        );
        assert_eq!(reasons(&before, &stored(&waiting(2, "waits"))), ["AwaitingApproval"]);
    }
}

#[test]
fn a_failure_is_one_event_and_lasts_through_a_new_attempt_and_a_pause() {
    let (mut mesh, key) = (settled(), Key::new("home", "a"));
    let mut seen = Vec::new();
    for state in [
        ComponentState::Failed,
        ComponentState::Progressing,
        ComponentState::Failed,
        ComponentState::Paused,
        ComponentState::Ready,
    ] {
        let mut pass = pass(&[]);
        pass.health.down.extend((state != ComponentState::Ready).then(|| key.clone()));
        let after = after_completed(
            &mesh,
            pass,
            [(key.clone(), (state, String::new()))].into(),
            Timestamp::UNIX_EPOCH,
        );
        seen.push(reasons(mesh.status.as_ref().unwrap(), &after).concat());
        mesh.status = Some(after);
    }
    assert_eq!(seen, ["ComponentFailed", "", "", "", "ComponentRecovered"]);
}
