//! Holding a new release until what it needs is there.
//!
//! Flux does that itself between HelmReleases. Argo CD reads sync waves only on the objects inside
//! an Application, and gives up for good on a sync that came too early.

use super::{Pass, health};
use crate::apply::Halt;
use crate::health::{State, is_synced};
use crate::object::{Key, Kind, ObjectRef, Readiness};
use crate::revision::{Component, Content, Wave};

/// Whether the order can hold this component's release at all.
pub(super) fn applies_to(component: &Component) -> bool {
    !component.install_after.is_empty() || component.wave.is_some_and(|wave| wave.is_given)
}

/// The state of the releases in force that others may wait for.
pub(super) struct InstallOrder<'a> {
    content: &'a Content,
    /// An Application of the lowest wave that is not synced yet, and that wave.
    open_wave: Option<(i64, ObjectRef)>,
}

impl<'a> InstallOrder<'a> {
    pub async fn observe(pass: &Pass<'_>, content: &'a Content) -> Self {
        let mut open = Vec::new();
        for component in content.components.values() {
            let (Some(wave), Some(release)) = (component.wave, &component.release) else {
                continue;
            };
            if holds_higher_waves(pass, release.target(), wave).await {
                open.push((wave.number, release.target().clone()));
            }
        }
        // The revision lacks a component that OCM has not resolved yet.
        if let (Some(blueprint), Some(rendered)) = (&pass.blueprint, &pass.rendered) {
            for key in rendered.held.keys().filter(|key| !content.components.contains_key(key)) {
                let wave = blueprint.components.get(key).and_then(|component| component.wave);
                let target = ObjectRef { kind: Kind::APPLICATION, key: key.clone() };
                open.extend(wave.filter(|wave| wave.is_given).map(|wave| (wave.number, target)));
            }
        }
        Self { content, open_wave: open.into_iter().min() }
    }

    /// `Ok` if the component's release, `target`, may be created now.
    pub async fn check(
        &self,
        pass: &Pass<'_>,
        component: &Component,
        target: &ObjectRef,
    ) -> Result<(), Halt> {
        for dependency in &component.install_after {
            if !self.is_ready(pass, dependency).await? {
                return Err(Halt::waiting(format!("{target} waits until {dependency} is ready")));
            }
        }
        match (component.wave, &self.open_wave) {
            (Some(own), Some((wave, other))) if own.is_given && *wave < own.number => {
                Err(Halt::waiting(format!("{target} waits until {other} of wave {wave} is synced")))
            }
            _ => Ok(()),
        }
    }

    async fn is_ready(&self, pass: &Pass<'_>, component: &Key) -> Result<bool, Halt> {
        // The revision lacks a component that OCM has not resolved yet.
        let entry = self.content.components.get(component);
        let Some(release) = entry.and_then(|entry| entry.release.as_ref()) else {
            return Ok(false);
        };
        let health = health::of_release(pass, release.target()).await?;
        Ok(health.is_some_and(|health| {
            matches!(health.state, State::Ready | State::Suspended { is_current: true })
        }))
    }
}

/// It does until it is synced. It need not be healthy: its workload may need what a higher wave
/// brings, as a route needs its gateway. Only `dependsOn` says that it does not.
async fn holds_higher_waves(pass: &Pass<'_>, application: &ObjectRef, wave: Wave) -> bool {
    match pass.applier.reader.get(&pass.context.infra, application).await {
        Ok(Some(live)) if is_synced(&live) => false,
        // Nobody has put it first, so what it lacks may be in a higher wave.
        Ok(Some(live)) if !wave.is_given => {
            !matches!(live.readiness(Kind::APPLICATION), Readiness::Failed(_))
        }
        Ok(None) => wave.is_given,
        Ok(Some(_)) | Err(_) => true,
    }
}
