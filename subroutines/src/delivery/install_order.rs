//! Keeping a new release back until what it needs is there.
//!
//! Flux keeps that order itself between HelmReleases. Argo CD reads sync waves only on the objects
//! inside an Application, and gives up for good on a sync that came too early.

use super::courier::Delivery;
use super::report::{Reports, block};
use super::workloads::WorkloadMemory;
use crate::model::content::{Component, Content, Wave};
use crate::model::health::{Readiness, State};
use crate::model::release::application;
use crate::object::{DesiredObject, Live, ObjectRef};
use crate::runtime::{Blocked, Category};

/// Whether the order can delay this component's release at all.
pub(super) fn applies_to(component: &Component) -> bool {
    !component.install_after.is_empty() || component.wave.is_some_and(|wave| wave.is_given)
}

impl Delivery<'_> {
    /// The `new` releases that may be created now. The other releases get their cause in `reports`.
    pub(super) async fn in_turn<'c>(
        &self,
        content: &Content,
        new: Vec<(&'c Component, DesiredObject)>,
        absent_waves: &[(i64, ObjectRef)],
        reports: &mut Reports,
    ) -> Vec<(&'c Component, DesiredObject)> {
        if new.is_empty() {
            return new;
        }
        let open_wave =
            self.open_waves(content).await.into_iter().chain(absent_waves.to_vec()).min();
        let mut allowed = Vec::new();
        for (component, release) in new {
            match self.check_turn(content, component, release.target(), open_wave.as_ref()).await {
                Ok(()) => allowed.push((component, release)),
                Err(blocked) => block(reports, &release.target().key, blocked),
            }
        }
        allowed
    }

    /// The Applications that higher waves wait for, each after its wave.
    async fn open_waves(&self, content: &Content) -> Vec<(i64, ObjectRef)> {
        let mut open = Vec::new();
        for component in content.components.values() {
            let (Some(wave), Some(release)) = (component.wave, &component.release) else {
                continue;
            };
            // An Application that cannot be read is not known to be synced.
            let live = self.access.get(release.target()).await;
            if live.map_or(true, |live| delays_higher_waves(live.as_deref(), wave)) {
                open.push((wave.number, release.target().clone()));
            }
        }
        open
    }

    async fn check_turn(
        &self,
        content: &Content,
        component: &Component,
        release: &ObjectRef,
        open_wave: Option<&(i64, ObjectRef)>,
    ) -> Result<(), Blocked> {
        for dependency in &component.install_after {
            // `content` lacks a component that OCM has not resolved yet.
            let needed = content.components.get(dependency);
            let health = match needed.and_then(|entry| entry.release.as_ref()) {
                Some(release) => self.health(release.target()).await?,
                None => None,
            };
            let message = || format!("{release} waits until {dependency} is ready");
            match health.map(|health| health.state).zip(needed) {
                Some((state, _)) if state.is_applied() => {}
                Some((_, needed)) if Box::pin(self.is_up_by_its_checks(needed)).await? => {}
                Some((State::AwaitingApproval, _)) => {
                    let message = message() + ", and that Module waits for approval";
                    return Err(Blocked::new(Category::AwaitingApproval, message));
                }
                _ => return Err(Blocked::waiting(message())),
            }
        }
        match (component.wave, open_wave) {
            (Some(own), Some((wave, other))) if own.is_given && *wave < own.number => Err(
                Blocked::waiting(format!("{release} waits until {other} of wave {wave} is synced")),
            ),
            _ => Ok(()),
        }
    }

    /// Argo CD's health counts objects that `healthChecks` leaves out, and kept objects.
    async fn is_up_by_its_checks(&self, component: &Component) -> Result<bool, Blocked> {
        let vitals = self.vitals(component, &WorkloadMemory::default()).await?;
        Ok(matches!(vitals.readiness, Readiness::Ready { .. }))
    }
}

/// An Application delays higher waves until it is synced. The Application need not be healthy: its
/// workload may need what a higher wave brings, as a route needs its gateway.
fn delays_higher_waves(live: Option<&Live>, wave: Wave) -> bool {
    let Some(observed) = live.map(application::observe) else { return wave.is_given };
    // If nobody has put a failed Application first, what it lacks may be in a higher wave.
    !observed.is_synced && (wave.is_given || !observed.health.has_failed())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_or_failed_application_delays_higher_waves_only_if_its_wave_is_given() {
        let with = |status| Live::from_value(&json!({"metadata": {}, "status": status})).unwrap();
        let unseen = with(json!({}));
        let failed = with(json!({"conditions": [{"type": "InvalidSpecError"}]}));
        let holds = |is_given| {
            [None, Some(&failed), Some(&unseen)]
                .map(|live| delays_higher_waves(live, Wave { number: 0, is_given }))
        };
        assert_eq!(holds(true), [true, true, true]);
        assert_eq!(holds(false), [false, false, true]);
    }
}
