use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{ComponentState, ConditionType, PlatformMesh, PlatformMeshStatus};
use serde_json::json;

use super::*;
use crate::controllers::platform_mesh::component_states::ComponentStates;
use crate::delivery::ComponentReport;
use crate::go_operator::status_for_go_crd;
use crate::model::content::{Cause, Revision};
use crate::model::health::Readiness;
use crate::model::revision::Plan;
use crate::model::revision::tests::{desired, mesh, revision};
use crate::object::Key;
use crate::runtime::{Blocked, Category, Conclusion, Done};

type TestPass = (Conclusion, PassFindings);

fn in_force(number: i64, names: &[&str]) -> Option<Arc<Revision>> {
    Some(revision(number, desired(names, 1).content).into())
}

/// A pass with revision 2 in force, in which `blockers` stop subroutines A, B and so on.
fn pass(blockers: &[Blocked]) -> TestPass {
    let blocked = ["A", "B", "C"].into_iter().zip(blockers.iter().cloned().map(Err));
    let conclusion = Conclusion::of([("First", Ok(Done::default()))].into_iter().chain(blocked));
    (conclusion, PassFindings { revision: in_force(2, &["a", "b"]), ..PassFindings::default() })
}

fn status(mesh: &PlatformMesh, (mut conclusion, findings): TestPass) -> PlatformMeshStatus {
    next_status(mesh, &mut conclusion, &PassEnd::Converged(findings.into()), Timestamp::UNIX_EPOCH)
}

fn plain(pass: TestPass) -> PlatformMeshStatus {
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
    let drifted = pass(&[Blocked::waiting("other"), Blocked::suspended("a differs")]);
    assert_eq!(ready(&status(&mesh, drifted)), ("Suspended", "spec.suspend is set; a differs"));
    assert_eq!(ready(&status(&mesh, pass(&[]))).1, "spec.suspend is set; nothing has drifted");
}

#[test]
fn components_are_those_of_the_revision_and_those_that_something_was_reported_for() {
    let state = |name, state| (Key::new("home", name), (state, "é".repeat(400)));
    let states = [state("b", ComponentState::Failed), state("c", ComponentState::Resolving)];
    let mut pass = pass(&[]);
    pass.1.states = ComponentStates(states.into());
    let status = plain(pass);
    let rows: Vec<_> =
        status.components.iter().map(|row| (&*row.name, &*row.version, row.state)).collect();
    let expected = [
        ("a", "1.0.0", ComponentState::Ready),
        ("b", "1.0.0", ComponentState::Failed),
        ("c", "", ComponentState::Resolving),
    ];
    assert_eq!(rows, expected);
    assert!(status.components.iter().all(|row| row.message.len() <= 400));
}

#[test]
fn revisions_that_cannot_be_read_wipe_nothing() {
    let blind = (Conclusion::default(), PassFindings::default());
    let status = status(&settled(), blind);
    assert_eq!((status.revision, status.components.len()), (Some(2), 2));
}

#[test]
fn a_rollback_shows_the_number_that_was_asked_for_until_it_is_lifted() {
    let shown = |rollback_to| {
        let (mut mesh, mut copy) = (mesh(json!({})), revision(5, desired(&["a"], 1).content));
        mesh.spec.rollback_to = rollback_to;
        copy.cause = Cause::Rollback { to: 3 };
        let findings = PassFindings { revision: Some(copy.into()), ..PassFindings::default() };
        status(&mesh, (Conclusion::default(), findings)).revision
    };
    assert_eq!([shown(Some(3)), shown(None)], [Some(3), Some(5)]);
}

#[test]
fn a_pass_that_stops_keeps_the_revision_and_only_a_teardown_drops_the_components() {
    let after = |end| {
        let mut conclusion =
            Conclusion::of([("ProfileSubroutine", Err(Blocked::invalid("bad spec")))]);
        next_status(&settled(), &mut conclusion, &end, Timestamp::UNIX_EPOCH)
    };
    let unreadable = after(PassEnd::Interrupted);
    assert_eq!((unreadable.revision, unreadable.components.len()), (Some(2), 2));
    assert_eq!(unreadable.condition(ConditionType::Profile).unwrap().message, "bad spec");
    assert_eq!(after(PassEnd::Deleting(Vec::new())).components.len(), 0);
}

#[test]
fn a_pass_that_ends_before_the_chain_changes_only_the_verdict() {
    let (mesh, mut conclusion) = (settled(), Blocked::error("no").into());
    let after = next_status(&mesh, &mut conclusion, &PassEnd::Interrupted, Timestamp::UNIX_EPOCH);
    assert_eq!(after.conditions[0], mesh.status.unwrap().conditions[0]);
    assert_eq!(ready(&after), ("Error", "no"));
}

#[test]
fn another_wait_is_progress_and_another_reason_is_news() {
    let [first, second] = ["a", "b"].map(|why| plain(pass(&[Blocked::waiting(why)])));
    assert!(is_only_progress(&first, &second));
    assert!(!is_only_progress(&first, &plain(pass(&[Blocked::invalid("a")]))));
    assert!(!is_only_progress(&first, &plain(pass(&[]))));
}

fn reasons(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> Vec<String> {
    events(before, after).into_iter().map(|event| event.reason.name()).collect()
}

#[test]
fn an_error_is_one_event_and_each_invalid_input_is_another() {
    let with = |reason, message| plain(pass(&[Blocked::new(reason, message)]));
    assert_eq!(reasons(&plain(pass(&[])), &with(Category::Error, "a")), ["Error"]);
    assert!(reasons(&with(Category::Error, "a"), &with(Category::Error, "b")).is_empty());
    let invalid = |message| with(Category::InvalidInput, message);
    assert_eq!(reasons(&invalid("a"), &invalid("b")), ["InvalidInput"]);
}

#[test]
fn each_waiting_plan_is_one_event_with_either_crd() {
    let waiting = |replicas, detail| {
        let change = Plan::new(None, &desired(&["a"], replicas).content, &Default::default());
        let blocked = Blocked::new(Category::AwaitingApproval, format!("{} {detail}", change.id));
        let mut findings = pass(&[]).1;
        findings.plan.waiting = Some(change.into());
        plain((Conclusion::of([("PlanSubroutine", Err(blocked))]), findings))
    };
    for stored in [PlatformMeshStatus::clone, status_for_go_crd] {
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
        let mut report = ComponentReport::default();
        report.vitals = (state != ComponentState::Ready)
            .then(|| Ok(Readiness::Progressing(String::new()).into()));
        pass.1.progress.reports.insert(key.clone(), report);
        pass.1.states.report(&key, state, "");
        let after = status(&mesh, pass);
        seen.push(reasons(mesh.status.as_ref().unwrap(), &after).concat());
        mesh.status = Some(after);
    }
    assert_eq!(seen, ["ComponentFailed", "", "", "", "ComponentRecovered"]);
}

#[test]
fn a_revision_counts_as_ready_once_it_is_delivered_and_its_releases_are_up() {
    let last_ready = |is_delivered, readiness| {
        let mut previous = Carryover::default();
        previous.revisions.last_ready = Some(1);
        let mut report = ComponentReport::default();
        report.vitals = Some(Ok(Readiness::into(readiness)));
        let (reports, in_force) = ([(Key::new("home", "a"), report)].into(), in_force(2, &["a"]));
        previous
            .next(in_force.as_deref(), None, is_delivered, reports, None, None)
            .revisions
            .last_ready
    };
    assert_eq!(last_ready(true, Readiness::READY), Some(2));
    assert_eq!(last_ready(false, Readiness::READY), Some(1));
    assert_eq!(last_ready(true, Readiness::Progressing(String::new())), Some(1));
}
