//! Holding a new release until what it needs is there.
//!
//! Flux does that itself between HelmReleases. Argo CD reads sync waves only on the objects inside
//! an Application, and gives up for good on a sync that came too early.

use platform_mesh_api::Reason;

use super::env::Env;
use super::observe;
use super::revisions::InForce;
use crate::model::content::{Component, Content, Wave};
use crate::model::health::State;
use crate::model::release::application;
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::Blocked;

/// Whether the order can hold this component's release at all.
pub(super) fn applies_to(component: &Component) -> bool {
    !component.install_after.is_empty() || component.wave.is_some_and(|wave| wave.is_given)
}

/// The state of the releases in force that others may wait for.
pub(super) struct InstallOrder<'a> {
    content: &'a Content,
    /// The lowest wave that is not synced yet, and one of its Applications.
    open_wave: Option<(i64, ObjectRef)>,
}

impl<'a> InstallOrder<'a> {
    pub async fn observe(env: &Env<'_>, in_force: &'a InForce) -> Self {
        let (content, mut open) = (&in_force.revision.content, Vec::new());
        for component in content.components.values() {
            let (Some(wave), Some(release)) = (component.wave, &component.release) else {
                continue;
            };
            // One that cannot be read is not known to be synced.
            let live = env.get(release.target()).await;
            if live.map_or(true, |live| holds_higher_waves(live.as_deref(), wave)) {
                open.push((wave.number, release.target().clone()));
            }
        }
        // The revision lacks a component that OCM has not resolved yet.
        for (key, _) in
            in_force.unresolved().filter(|(key, _)| !content.components.contains_key(key))
        {
            let spec = in_force.blueprint.as_ref().and_then(|it| it.components.get(key));
            if let Some(wave) = spec.and_then(|spec| spec.wave).filter(|wave| wave.is_given) {
                open.push((wave.number, ObjectRef { kind: Kind::APPLICATION, key: key.clone() }));
            }
        }
        Self { content, open_wave: open.into_iter().min() }
    }

    /// `Ok` if the component's release, `target`, may be created now.
    pub async fn check(
        &self,
        env: &Env<'_>,
        component: &Component,
        target: &ObjectRef,
    ) -> Result<(), Blocked> {
        for dependency in &component.install_after {
            let message = || format!("{target} waits until {dependency} is ready");
            match self.state_of(env, dependency).await? {
                Some(state) if state.is_applied() => {}
                Some(State::AwaitingApproval) => {
                    let message = message() + ", and that waits for approval";
                    return Err(Blocked::new(Reason::AwaitingApproval, message));
                }
                _ => return Err(Blocked::waiting(message())),
            }
        }
        match (component.wave, &self.open_wave) {
            (Some(own), Some((wave, other))) if own.is_given && *wave < own.number => Err(
                Blocked::waiting(format!("{target} waits until {other} of wave {wave} is synced")),
            ),
            _ => Ok(()),
        }
    }

    async fn state_of(&self, env: &Env<'_>, component: &Key) -> Result<Option<State>, Blocked> {
        // The revision lacks a component that OCM has not resolved yet.
        let entry = self.content.components.get(component);
        let Some(release) = entry.and_then(|entry| entry.release.as_ref()) else {
            return Ok(None);
        };
        let health = observe::health(env, release.target()).await?;
        Ok(health.map(|health| health.state))
    }
}

/// An Application does until it is synced. It need not be healthy: its workload may need what a
/// higher wave brings, as a route needs its gateway. Only `dependsOn` says that it does not.
fn holds_higher_waves(live: Option<&Live>, wave: Wave) -> bool {
    let Some(observed) = live.map(application::observe) else { return wave.is_given };
    // If nobody has put a failed one first, what it lacks may be in a higher wave.
    !observed.is_synced && (wave.is_given || !observed.health.has_failed())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_or_failed_application_holds_higher_waves_only_if_its_wave_is_given() {
        let with = |status| Live::from_value(&json!({"metadata": {}, "status": status})).unwrap();
        let unseen = with(json!({}));
        let failed = with(json!({"conditions": [{"type": "InvalidSpecError"}]}));
        let holds = |is_given| {
            [None, Some(&failed), Some(&unseen)]
                .map(|live| holds_higher_waves(live, Wave { number: 0, is_given }))
        };
        assert_eq!(holds(true), [true, true, true]);
        assert_eq!(holds(false), [false, false, true]);
    }
}
