//! `RolloutSubroutine`: decides which components move to the revision in force now.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use platform_mesh_api::RolloutState::{self, Failed, Moving, Soaking, Waiting};
use platform_mesh_api::{ComponentState, RolloutStatus};

use super::platform::Platform;
use crate::base::some_of;
use crate::controllers::platform_mesh::component_states::ComponentStates;
use crate::controllers::platform_mesh::env::Env;
use crate::delivery::{ComponentReport, Reports};
use crate::model::content::{Component, Revision, RolloutRecord};
use crate::model::controls::RolloutSettings;
use crate::model::flux::AWAITING_CHART;
use crate::model::health::Readiness;
use crate::model::rollout::{
    Advance, Clocks, Observation, PROGRESS_ANNOTATION, RetryRequest, RolloutProgress, advance,
};
use crate::model::written::SAFEGUARD_FIELDS;
use crate::object::{Key, Kind, Live};
use crate::runtime::{Blocked, Done, Finished, Mode};

/// What the later subroutines deliver.
pub(crate) struct Running<'a> {
    pub platform: &'a Platform<'a>,
    /// The revision in force, in which each component that waits for its turn is as it was before.
    pub revision: Arc<Revision>,
    /// `None` unless a rollout is under way.
    pub progress: Option<RolloutProgress>,
    pub report: RolloutReport,
}

#[derive(Clone, Default)]
pub(crate) struct RolloutReport {
    pub status: Option<RolloutStatus>,
    /// Each member's state, until all members are done.
    pub members: BTreeMap<Key, RolloutState>,
    /// Says that the rollout is halted, and stays so until someone acts.
    pub stalled: Option<Blocked>,
    /// A soak time or a timeout is running, so the rollout will go on or halt by itself.
    pub is_active: bool,
    pub states: ComponentStates,
}

/// `retried` is the token of the latest retry that was passed on. `earlier` are the last pass's reports.
pub(crate) async fn run<'a>(
    env: &Env<'_>,
    platform: &'a Result<Platform<'a>, Blocked>,
    retried: &Option<String>,
    earlier: &Reports,
    clocks: &mut Clocks,
) -> Result<Finished<Running<'a>>, Blocked> {
    let platform = platform.as_ref()?;
    let (in_force, revision) = (platform.in_force, platform.in_force.revision.clone());
    let (Some(record), Some((before, secret))) = (&revision.rollout, &in_force.rollout) else {
        return Ok(Finished::done(Running {
            platform,
            revision,
            progress: None,
            report: RolloutReport::default(),
        }));
    };
    let retry =
        RetryRequest::of(env.mesh).filter(|request| retried.as_deref() == Some(request.token()));
    let step = RolloutStep { env, platform, record, before, earlier };
    let unmoved = || Advance { progress: before.clone(), ..Advance::default() };
    let (advanced, trouble) = match before.is_complete() {
        true => (unmoved(), None),
        false => match step.advance(secret, retry, clocks).await {
            Ok(advanced) => (advanced, None),
            Err(blocked) => (unmoved(), Some(blocked)),
        },
    };
    let (report, open) = step.report(&advanced);
    let progress = advanced.progress;
    let running = Running {
        platform,
        revision: progress.running(&revision).map_or(revision.clone(), Arc::new),
        progress: (!progress.is_complete()).then_some(progress),
        report,
    };
    let outcome = Blocked::any_of(trouble.into_iter().chain(open)).map(|()| Done::default());
    Ok(Finished { output: running, outcome })
}

/// What one pass knows of a rollout.
struct RolloutStep<'a> {
    env: &'a Env<'a>,
    platform: &'a Platform<'a>,
    record: &'a RolloutRecord,
    before: &'a RolloutProgress,
    earlier: &'a Reports,
}

impl RolloutStep<'_> {
    /// Advances the rollout, and stores the progress in the revision's `secret` before anything acts on it.
    async fn advance(
        &self,
        secret: &Live,
        retry: Option<RetryRequest>,
        clocks: &mut Clocks,
    ) -> Result<Advance, Blocked> {
        let (env, revision) = (self.env, &self.platform.in_force.revision);
        let settings = match RolloutSettings::of(&env.mesh.spec) {
            _ if env.applier.mode() == Mode::Observe => {
                Err(Blocked::suspended("the rollout waits for spec.suspend to end"))
            }
            settings => settings.map_err(|(path, why)| Blocked::invalid(format!("{path}: {why}"))),
        };
        // The time in which the rollout stands still is no component's fault.
        let settings = settings.inspect_err(|_| *clocks = Clocks::default())?;
        clocks.note_failing(|key| self.earlier.get(key).is_some_and(ComponentReport::has_failed));

        let mut observed = BTreeMap::new();
        for (key, component) in
            revision.content.components.iter().filter(|(_, entry)| !entry.is_disabled)
        {
            // Writing an unreadable object reports the error, and other components need not wait for that.
            let mut seen =
                self.observe(key, component).await.unwrap_or_else(|blocked| Observation {
                    readiness: Readiness::Progressing(blocked.message),
                    is_written: false,
                    is_paused: false,
                    is_refused: false,
                });
            seen.is_refused = self.earlier.get(key).is_some_and(ComponentReport::is_refused);
            observed.insert(key.clone(), seen);
        }
        // In a rollback that has not failed, a request is meant for the revision that was undone.
        let retry = retry.filter(|_| revision.failed.is_none() || self.before.is_halted());
        let rollout = (&revision.content, self.record);
        let advanced = advance(
            rollout,
            self.before,
            settings,
            &observed,
            retry.as_ref(),
            clocks,
            Instant::now(),
        );
        if let Some(due) = advanced.due {
            env.wake_at(due);
        }
        if advanced.progress != *self.before {
            let annotation = (PROGRESS_ANNOTATION, &*advanced.progress.to_annotation());
            env.applier
                .set_annotation(&env.context.runtime, Kind::SECRET, secret, annotation)
                .await?;
        }
        Ok(advanced)
    }

    async fn observe(&self, key: &Key, component: &Component) -> Result<Observation, Blocked> {
        let (delivery, state) = (&self.platform.delivery, self.before.states.get(key).copied());
        let readiness = delivery.readiness(component).await?;
        let is_paused = matches!(readiness, Readiness::Paused(_));
        let mut seen = Observation { readiness, is_written: true, is_paused, is_refused: false };
        for object in component.objects() {
            let live = delivery.access.get(object.target()).await?;
            let is_release = object.target().kind.is_release();
            seen.is_paused |=
                is_release && live.as_ref().is_some_and(|live| live.has_pause_annotation());
            // Fields that are still to be reclaimed do not count, and nor does a suspension.
            let written =
                || delivery.to_write(component, object, live.as_ref()).object.reclaiming(None);
            match (state, &live) {
                (Some(Waiting), _) if self.before.is_stored => seen.is_written = false,
                (Some(Waiting | Moving | Failed), None) => seen.is_written = false,
                (Some(state @ (Waiting | Moving | Failed)), Some(live)) => {
                    let written = written();
                    let Some(pending) = delivery.pending_write(&written).await? else { continue };
                    // The safeguards of a first install change after the content has been written.
                    let lacks_only_safeguards =
                        pending.touches_only(&SAFEGUARD_FIELDS) && written.was_written_to(live);
                    // A release that awaits its chart shows the health of the new source.
                    let awaits_chart =
                        live.annotation(AWAITING_CHART).is_some() && state != Waiting;
                    seen.is_written &= lacks_only_safeguards || awaits_chart;
                    seen.is_paused |= pending.pause.is_some();
                }
                // A change of an earlier revision may never have arrived.
                (None, Some(live)) => {
                    seen.is_written &= delivery.pending_change(&written(), live).await?.is_none()
                }
                _ => {}
            }
        }
        Ok(seen)
    }

    /// Also returns why the subroutine's condition is False, if the rollout is not complete.
    fn report(&self, advanced: &Advance) -> (RolloutReport, Option<Blocked>) {
        let Advance { progress, waits, soaking, due } = advanced;
        let in_force = self.platform.in_force;
        let (revision, is_halted) = (&in_force.revision, progress.is_halted());
        let mut report =
            RolloutReport { is_active: due.is_some() && !is_halted, ..RolloutReport::default() };
        let undone = revision.failed.as_ref().filter(|_| !is_halted);
        report.status = Some(RolloutStatus {
            revision: revision.number,
            phase: progress.phase(self.record.is_reversed),
            message: undone.map_or(&progress.failure, |failed| &failed.message).clone(),
        });
        if progress.is_complete() {
            return (report, None);
        }
        for (key, state) in &progress.states {
            report
                .members
                .insert(key.clone(), if soaking.contains(key) { Soaking } else { *state });
            if *state == Waiting {
                let why = waits.get(key).map_or("the component waits for its turn", String::as_str);
                report.states.report(key, ComponentState::Progressing, why);
            }
        }
        if !is_halted {
            let open = Blocked::waiting(message(revision.number, advanced, &report.members));
            return (report, Some(open));
        }
        let mut halt = Blocked::failed(format!(
            "the rollout of revision {} is halted: {}",
            revision.number, progress.failure
        ));
        let may_roll_back = !self.record.is_reversed
            && RolloutSettings::of(&self.env.mesh.spec).is_ok_and(|settings| settings.rolls_back);
        if may_roll_back && !self.before.is_halted() {
            // The next pass's Plan subroutine records the rollback.
            self.env.applier.reader.signal().trigger_now();
        } else {
            if may_roll_back {
                halt.message += "; there is no automatic rollback, because no earlier revision was Ready or going back would uninstall a release";
            }
            // What OCM is about to bring may be the fix.
            report.stalled = in_force.changing.is_empty().then(|| halt.clone());
        }
        (report, Some(halt))
    }
}

fn message(
    number: i64,
    Advance { progress, waits, .. }: &Advance,
    states: &BTreeMap<Key, RolloutState>,
) -> String {
    let mut parts = vec![format!(
        "revision {number} has reached {} of {} components",
        progress.with_state(RolloutState::Done).count(),
        states.len()
    )];
    for (state, verb) in [(Moving, "moving"), (Soaking, "soaking")] {
        let names = some_of(
            states.iter().filter(|(_, own)| **own == state).map(|(key, _)| key.name()),
            ", ",
        );
        parts.extend((!names.is_empty()).then(|| format!("{verb}: {names}")));
    }
    if parts.len() == 1 {
        parts.push(some_of(waits.iter().map(|(key, why)| format!("{}: {why}", key.name())), "; "));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}
