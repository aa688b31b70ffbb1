//! The health of the releases in force, as the status reports it.

use std::collections::BTreeMap;

use platform_mesh_api::{ComponentState, Reason};

use super::Pass;
use crate::apply::Halt;
use crate::cluster::Failure;
use crate::health::{self, Health, Objects, State};
use crate::object::{Key, ObjectRef};

/// What was last reported for each component.
#[derive(Default)]
pub(super) struct Memory(BTreeMap<Key, Health>);

/// How far the releases are.
#[derive(Default)]
pub(super) struct Releases {
    /// What is still awaited, failures first.
    pub halts: Vec<Halt>,
    /// Failures that harm nothing that runs.
    pub warnings: Vec<String>,
}

/// The health of a release; `None` if it does not exist.
pub(super) async fn of_release(
    pass: &Pass<'_>,
    target: &ObjectRef,
) -> Result<Option<Health>, Failure> {
    let (reader, infra, kind) = (&pass.applier.reader, &pass.context.infra, target.kind);
    let Some(release) = reader.get(infra, target).await? else { return Ok(None) };
    let source = match health::source_of(kind, &release) {
        Some(source) => reader.get(infra, &source).await?,
        None => None,
    };
    let objects = Objects { kind, release: &release, source: source.as_deref(), helm_chart: None };
    let found = health::health(objects);

    // HelmCharts are watched only while one may explain a wait. The Go operator's RBAC does not
    // allow it, and then the wait goes without its cause.
    if found.state == State::Progressing
        && let Some(chart) = health::helm_chart_of(kind, &release)
        && let Ok(Some(chart)) = reader.get(infra, &chart).await
    {
        return Ok(Some(health::health(Objects { helm_chart: Some(&chart), ..objects })));
    }
    Ok(Some(found))
}

/// Notes the state of each component, and the releases that their controller has given up on.
pub(super) async fn check_releases(pass: &mut Pass<'_>) -> Releases {
    let Some(revision) = pass.revision.clone() else { return Releases::default() };
    let earlier = std::mem::take(&mut pass.memory.health.0);
    let (mut found, mut others) = (Releases::default(), Vec::new());
    for (key, component) in &revision.content.components {
        let Some(target) = component.release.as_ref().map(|release| release.target()) else {
            continue;
        };
        let health = of_release(pass, target).await.map_err(Halt::from).and_then(|health| {
            health.ok_or_else(|| Halt::waiting(format!("{target} does not exist yet")))
        });
        let health = match (health, earlier.get(key)) {
            (Ok(health), Some(earlier)) => health.after(earlier),
            (Ok(health), None) => health,
            (Err(halt), _) => {
                pass.find_halt(key, &halt);
                others.push(halt);
                continue;
            }
        };

        let Health { object, reason, .. } = &health;
        let mut wait_for = |halt: Halt| {
            pass.find_halt(key, &halt);
            others.push(halt);
        };
        match health.state {
            // Flux does not look at a suspended release, so waiting for it would never end.
            State::Suspended { .. } if component.suspended => {
                pass.find(key, ComponentState::Suspended, "the profile suspends it");
            }
            State::Suspended { is_current: false } => {
                let message = format!("{object} is suspended, so its chart is not applied");
                wait_for(Halt::new(Reason::Suspended, message));
            }
            State::Ready if health.has_trouble() => {
                found.warnings.push(format!("{object} keeps what it has: {}", health.cause()));
            }
            State::Ready | State::Suspended { is_current: true } => {}
            State::Progressing => {
                wait_for(Halt::waiting(format!("{object} is not ready: {reason}")));
            }
            State::Failed | State::Stalled => {
                let is_stalled = health.state == State::Stalled;
                let verb = if is_stalled { "failed and is not retried" } else { "failed" };
                let halt = Halt::waiting(format!("{object} {verb}: {}", health.cause()));
                pass.find(key, ComponentState::Failed, &halt.message);
                // What OCM is about to bring may be the fix.
                if is_stalled && !pass.changing.contains(key) {
                    pass.stalled.push(halt.clone());
                }
                found.halts.push(halt);
            }
        }
        pass.memory.health.0.insert(key.clone(), health);
    }
    found.halts.extend(others);
    found
}
