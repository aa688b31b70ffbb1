//! Finds out how far each release is. It runs also with Wait switched off, so that the status still
//! shows each component's state.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::{ComponentState, Reason};

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::observe;
use crate::controllers::platform_mesh::revisions::InForce;
use crate::controllers::platform_mesh::source::WrittenSources;
use crate::model::health::{Health, State};
use crate::object::{Key, ObjectRef};
use crate::runtime::Blocked;

/// What was last reported for each component.
#[derive(Default)]
pub(crate) struct HealthMemory(BTreeMap<Key, Health>);

#[derive(Default)]
pub(crate) struct PlatformHealth {
    /// What is still awaited, failures first.
    pub blockers: Vec<Blocked>,
    /// The failures that their controller has given up on.
    pub stalled: Vec<Blocked>,
    /// Failures that harm nothing that runs.
    pub warnings: Vec<String>,
    /// The components whose release is not up, and those of them that have failed.
    pub down: BTreeSet<Key>,
    pub failed: BTreeSet<Key>,
}

/// What a release's health means for the platform.
#[derive(Debug, PartialEq)]
enum Verdict {
    Up,
    UpWithWarning(String),
    SuspendedByProfile,
    Awaited(Blocked),
    Failed(Blocked),
}

/// Without a revision in force there are no releases.
pub(crate) async fn check(
    env: &Env<'_>,
    in_force: Option<&InForce>,
    helm_repositories: Option<&WrittenSources>,
    HealthMemory(reported): &mut HealthMemory,
) -> PlatformHealth {
    let Some(in_force) = in_force else { return PlatformHealth::default() };
    let earlier = std::mem::take(reported);
    let (mut platform, mut awaited) = (PlatformHealth::default(), Vec::new());
    for (key, component) in &in_force.revision.content.components {
        let Some(release) = &component.release else { continue };
        let (verdict, is_stalled) = match current(env, release.target(), earlier.get(key)).await {
            Ok(health) => {
                let found = (verdict(&health, component.suspended), health.state == State::Stalled);
                reported.insert(key.clone(), health);
                found
            }
            Err(blocked) => (Verdict::Awaited(blocked), false),
        };
        match verdict {
            Verdict::Up => {}
            Verdict::UpWithWarning(warning) => platform.warnings.push(warning),
            Verdict::SuspendedByProfile => {
                env.components.report(key, ComponentState::Suspended, "the profile suspends it");
            }
            Verdict::Awaited(blocked) => {
                env.components.report_blocked(key, &blocked);
                awaited.push(blocked);
                platform.down.insert(key.clone());
            }
            Verdict::Failed(blocked) => {
                env.components.report(key, ComponentState::Failed, &blocked.message);
                // What OCM is about to bring may be the fix, and so may a version that waits for its index.
                let may_be_fixed = in_force.changing.contains(key)
                    || helm_repositories.is_some_and(|it| it.awaiting_index.contains(key));
                if is_stalled && !may_be_fixed {
                    platform.stalled.push(blocked.clone());
                }
                platform.blockers.push(blocked);
                platform.down.insert(key.clone());
                platform.failed.insert(key.clone());
            }
        }
    }
    platform.blockers.extend(awaited);
    platform
}

async fn current(
    env: &Env<'_>,
    target: &ObjectRef,
    earlier: Option<&Health>,
) -> Result<Health, Blocked> {
    match (observe::health(env, target).await?, earlier) {
        (Some(health), Some(earlier)) => Ok(health.after(earlier)),
        (Some(health), None) => Ok(health),
        (None, _) => Err(Blocked::waiting(format!("{target} does not exist yet"))),
    }
}

fn verdict(health: &Health, is_suspended_by_profile: bool) -> Verdict {
    let Health { object, reason, .. } = health;
    let failed =
        |verb| Verdict::Failed(Blocked::waiting(format!("{object} {verb}: {}", health.cause())));
    match health.state {
        // Flux does not look at a suspended release, so waiting for it would never end.
        State::Suspended { .. } if is_suspended_by_profile => Verdict::SuspendedByProfile,
        State::Suspended { is_current: false } => {
            let message = format!("{object} is suspended, so its chart is not applied");
            Verdict::Awaited(Blocked::new(Reason::Suspended, message))
        }
        State::Ready if health.has_trouble() => {
            Verdict::UpWithWarning(format!("{object} keeps what it has: {}", health.cause()))
        }
        State::Ready | State::Suspended { is_current: true } => Verdict::Up,
        State::Progressing => {
            Verdict::Awaited(Blocked::waiting(format!("{object} is not ready: {reason}")))
        }
        State::AwaitingApproval => {
            Verdict::Awaited(Blocked::new(Reason::AwaitingApproval, format!("{object}: {reason}")))
        }
        State::Failed => failed("failed"),
        State::Stalled => failed("failed and is not retried"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::release::application;
    use crate::object::Live;

    fn of(state: State, reason: &str, is_suspended_by_profile: bool) -> Verdict {
        let live =
            Live::from_value(&json!({"metadata": {"namespace": "ns", "name": "a"}})).unwrap();
        let mut health = application::observe(&live).health.clone();
        (health.state, health.reason) = (state, reason.into());
        verdict(&health, is_suspended_by_profile)
    }

    #[test]
    fn a_suspended_release_is_awaited_only_if_someone_else_holds_back_its_chart() {
        let suspended = |is_current| State::Suspended { is_current };
        assert_eq!(of(suspended(false), "", true), Verdict::SuspendedByProfile);
        assert_eq!(of(suspended(true), "", false), Verdict::Up);
        let held = of(suspended(false), "", false);
        assert!(matches!(held, Verdict::Awaited(Blocked { reason: Reason::Suspended, .. })));
    }

    #[test]
    fn a_failure_holds_the_platform_unless_the_release_still_runs_its_chart() {
        let message = "Application ns/a failed and is not retried: SyncFailed";
        assert_eq!(
            of(State::Stalled, "SyncFailed", false),
            Verdict::Failed(Blocked::waiting(message))
        );
        let warning = "Application ns/a keeps what it has: ComparisonError";
        assert_eq!(
            of(State::Ready, "ComparisonError", false),
            Verdict::UpWithWarning(warning.into())
        );
    }
}
