//! What the installed objects mean for their component over time. The caller gives the time.
//!
//! A component must first come up whole. From then on only lasting trouble counts, so that scaling, an eviction and
//! a rolling restart change no status. A message stays for as long as its cause does.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use platform_mesh_api::PodReference;

use super::finding::{CauseSort, Crash, Sighting, Standing, WorkloadFinding};
use crate::base::Digest;
use crate::model::health::{Health, Readiness, SyncStage};
use crate::object::ObjectRef;

/// Most Pods start sooner than this, and then no Event is read.
const BEFORE_READING_EVENTS: SignedDuration = SignedDuration::from_secs(3);
/// The watch of a release and the watches of its objects do not keep step.
const GRACE_FOR_A_LOSS: SignedDuration = SignedDuration::from_secs(10);

/// What is remembered of one component.
#[derive(Default)]
pub(crate) struct WorkloadWatch {
    /// See `ReleaseInventory::applied`.
    applied: Option<Digest>,
    /// All objects have been up at once with what is applied.
    has_run: bool,
    troubles: BTreeMap<ObjectRef, Trouble>,
    degraded: Option<Told>,
    /// The cause that goes with the release's attempt, also after Helm has rolled the attempt back.
    hint: Option<(Digest, Told)>,
    seen: Option<SeenWorkloads>,
}

struct Trouble {
    standing: Standing,
    /// Since when the object has this standing.
    since: Timestamp,
    /// Since when the object has any standing. The cause from an Event changes the standing.
    began: Timestamp,
}

/// A finding as the status has it.
#[derive(Clone)]
struct Told {
    /// `None` if only the status knew the message.
    about: Option<(ObjectRef, Option<CauseSort>)>,
    message: String,
    pod: Option<PodReference>,
}

/// The finding that decides the component's state, and all of the component's findings.
type DecidingFinding<'a> = (&'a WorkloadFinding, &'a [WorkloadFinding]);

/// The workloads that have been seen of a release without an inventory.
struct SeenWorkloads {
    applied: Digest,
    since: Timestamp,
    objects: BTreeSet<ObjectRef>,
}

/// What one pass has read of a component.
pub(crate) struct Examination<'a> {
    pub health: &'a Health,
    /// What the release alone says.
    pub readiness: Readiness,
    pub applied: Digest,
    pub sightings: &'a [Sighting<'a>],
    /// Whether the operator has read all of the release's workloads.
    pub is_complete: bool,
    /// Argo CD counts objects that the operator does not: objects that `healthChecks` leaves out, and kept objects.
    pub overrules_argo: bool,
    /// Takes the Helm values out of someone else's text.
    pub hide: &'a dyn Fn(&str) -> String,
}

/// How a component is, by its release and by what the release has installed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Vitals {
    pub readiness: Readiness,
    /// What is wrong with an installed object, if the message of `readiness` names that.
    pub cause: Option<String>,
    /// The Pod that `cause` is about.
    pub pod: Option<PodReference>,
    pub crash: Option<Crash>,
    /// The component is Ready only because a grace is running.
    pub is_shaky: bool,
    /// The cluster with the workloads does not answer, so `readiness` is nobody's fault.
    pub is_unknown: bool,
    /// For each kind that the operator may not read, a sentence that says so.
    pub unread: Vec<String>,
}

impl From<Readiness> for Vitals {
    fn from(readiness: Readiness) -> Self {
        Self { readiness, ..Self::default() }
    }
}

impl WorkloadWatch {
    /// For a component that was Ready before a restart.
    pub fn after_ready() -> Self {
        Self { has_run: true, ..Self::default() }
    }

    /// For a component that was Degraded before a restart.
    pub fn after_degraded(message: &str, pod: Option<PodReference>) -> Self {
        Self {
            degraded: Some(Told { about: None, message: message.into(), pod }),
            ..Self::after_ready()
        }
    }

    /// Whether the object has been in trouble for long enough to look for a cause among the Events.
    pub fn wants_events_of(&self, object: &ObjectRef, now: Timestamp) -> bool {
        let trouble = self.troubles.get(object);
        trouble.is_some_and(|trouble| now.duration_since(trouble.began) >= BEFORE_READING_EVENTS)
    }

    /// The workloads that a release without an inventory has had, and that are not among those `present`.
    pub fn lost_workloads(
        &mut self,
        applied: Digest,
        present: BTreeSet<ObjectRef>,
        now: Timestamp,
    ) -> Vec<ObjectRef> {
        let earlier = self.seen.take().filter(|seen| seen.applied == applied);
        let fresh = || SeenWorkloads { applied, since: now, objects: BTreeSet::new() };
        let seen = self.seen.insert(earlier.unwrap_or_else(fresh));
        // What goes just after a Helm action is what the chart has dropped.
        if now.duration_since(seen.since) < GRACE_FOR_A_LOSS {
            seen.objects.clear();
        }
        let lost = seen.objects.difference(&present).cloned().collect();
        seen.objects.extend(present);
        lost
    }

    /// Also returns when the answer changes although no object does.
    pub fn judge(
        &mut self,
        examination: &Examination<'_>,
        now: Timestamp,
    ) -> (Vitals, Option<Timestamp>) {
        let Examination { health, readiness, sightings, .. } = examination;
        if self
            .applied
            .replace(examination.applied)
            .is_some_and(|earlier| earlier != examination.applied)
        {
            (self.has_run, self.degraded) = (false, None);
        }
        let mut findings = Vec::from_iter(
            sightings
                .iter()
                .filter(|sighting| !(sighting.is_only_a_hint && readiness.is_up()))
                .filter_map(|sighting| sighting.finding(now)),
        );
        findings.sort_by_key(|finding| {
            std::cmp::Reverse((finding.cause.as_ref().map(|cause| cause.sort), finding.standing))
        });
        let due = self.note_standings(&findings, now);

        let is_applied = matches!(readiness, Readiness::Ready { .. })
            || (examination.is_complete
                && match health.sync_stage {
                    // Argo CD says Progressing for every Pod that is replaced.
                    SyncStage::Syncing | SyncStage::Synced
                        if self.has_run && !health.has_failed() =>
                    {
                        true
                    }
                    SyncStage::Synced => examination.overrules_argo,
                    SyncStage::Syncing | SyncStage::None => false,
                });
        let vitals = if is_applied {
            self.once_applied(examination, &findings, now)
        } else {
            self.with_hint(examination, &findings)
        };
        (
            Vitals {
                crash: sightings.iter().filter_map(Sighting::crash).max_by_key(|crash| crash.time),
                ..vitals
            },
            due,
        )
    }

    /// Returns when the next grace ends.
    fn note_standings(
        &mut self,
        findings: &[WorkloadFinding],
        now: Timestamp,
    ) -> Option<Timestamp> {
        let earlier = std::mem::take(&mut self.troubles);
        let mut ends = Vec::new();
        for WorkloadFinding { object, standing, .. } in findings {
            // A Pod's trouble may come and go while the workload stays down.
            let goes_on = |old: Standing| {
                old == *standing
                    || matches!((old, standing), (Standing::Down(old), Standing::Down(new)) if old < *new)
            };
            let old = earlier.get(object);
            let since = old.filter(|old| goes_on(old.standing)).map_or(now, |old| old.since);
            let began = old.map_or(now, |old| old.began);
            self.troubles.insert(object.clone(), Trouble { standing: *standing, since, began });
            if let Standing::Recovering(until) = standing {
                ends.extend(self.degraded.as_ref().map(|_| *until));
            } else {
                ends.extend(began.checked_add(BEFORE_READING_EVENTS).ok());
                ends.extend(grace_of(*standing).and_then(|grace| since.checked_add(grace).ok()));
            }
        }
        ends.into_iter().filter(|end| (now < *end) && *end < Timestamp::MAX).min()
    }

    fn once_applied(
        &mut self,
        examination: &Examination<'_>,
        findings: &[WorkloadFinding],
        now: Timestamp,
    ) -> Vitals {
        let is_overdue = |finding: &&WorkloadFinding| {
            let counts = self.has_run || finding.standing == Standing::Gone;
            let lasts = |grace| {
                let trouble = self.troubles.get(&finding.object);
                trouble.is_some_and(|trouble| now.duration_since(trouble.since) >= grace)
            };
            counts
                && grace_of(finding.standing)
                    .is_some_and(|grace| lasts(grace) || self.degraded.is_some())
        };
        self.degraded = match findings.iter().find(is_overdue) {
            Some(finding) => Some(told(self.degraded.take(), (finding, findings), examination)),
            None => {
                self.degraded.take().filter(|_| findings.iter().any(WorkloadFinding::is_a_crash))
            }
        };
        if let Some(degraded) = &self.degraded {
            return degraded.clone().into_vitals(Readiness::Degraded);
        }
        let mut open = findings
            .iter()
            .filter(|finding| !self.has_run && finding.standing >= Standing::Converging);
        if let Some(finding) = open.clone().find(|finding| finding.standing == Standing::Failed) {
            return self
                .hint(examination, (finding, findings))
                .into_vitals(|message| Readiness::Failed { message, is_final: false });
        }
        if let Some(finding) = open.next() {
            return self.hint(examination, (finding, findings)).into_vitals(Readiness::Progressing);
        }
        (self.has_run, self.hint) = (true, None);
        let readiness = Some(examination.readiness.clone())
            .filter(Readiness::is_up)
            .unwrap_or(Readiness::READY);
        Vitals {
            is_shaky: findings.iter().any(|finding| grace_of(finding.standing).is_some()),
            ..readiness.into()
        }
    }

    /// The release has not applied its content, and an object may tell why.
    fn with_hint(&mut self, examination: &Examination<'_>, findings: &[WorkloadFinding]) -> Vitals {
        let Examination { health, readiness, .. } = examination;
        let hint = match findings.first().filter(|finding| finding.cause.is_some()) {
            Some(finding) => Some(self.hint(examination, (finding, findings))),
            None => self
                .hint
                .clone()
                .filter(|(attempt, _)| *attempt == health.attempt && health.has_failed())
                .map(|(_, hint)| hint),
        };
        let with_hint = |message: &String| {
            hint.as_ref()
                .map_or_else(|| message.clone(), |hint| format!("{}; {message}", hint.message))
        };
        let readiness = match readiness {
            Readiness::Failed { message, .. }
                if self.has_run && health.sync_stage == SyncStage::Synced =>
            {
                Readiness::Degraded(with_hint(message))
            }
            Readiness::Failed { message, is_final } => {
                Readiness::Failed { message: with_hint(message), is_final: *is_final }
            }
            Readiness::Progressing(message) => Readiness::Progressing(with_hint(message)),
            other => return other.clone().into(),
        };
        let (cause, pod) = hint.map(|hint| (hint.message, hint.pod)).unzip();
        Vitals { cause, pod: pod.flatten(), ..readiness.into() }
    }

    fn hint(&mut self, examination: &Examination<'_>, findings: DecidingFinding<'_>) -> Told {
        let attempt = examination.health.attempt;
        let earlier =
            self.hint.take().filter(|(earlier, _)| *earlier == attempt).map(|(_, told)| told);
        self.hint.insert((attempt, told(earlier, findings, examination))).1.clone()
    }
}

/// For how long an object may have this standing. `None` if for ever.
fn grace_of(standing: Standing) -> Option<SignedDuration> {
    match standing {
        Standing::Recovering(_) | Standing::Converging => None,
        Standing::Down(grace) => Some(grace),
        Standing::Failed => Some(SignedDuration::ZERO),
        Standing::Gone => Some(GRACE_FOR_A_LOSS),
    }
}

/// The `earlier` message, unless `finding` is about another object or has another sort of cause.
fn told(
    earlier: Option<Told>,
    (finding, all): DecidingFinding<'_>,
    examination: &Examination<'_>,
) -> Told {
    // Two workloads in crash loops are down in turns.
    let subject = earlier.as_ref().and_then(|earlier| Some(&earlier.about.as_ref()?.0));
    let finding = all
        .iter()
        .filter(|_| finding.is_a_crash() && finding.standing < Standing::Failed)
        .find(|other| Some(&other.object) == subject && other.is_a_crash())
        .unwrap_or(finding);
    let (sort, pod) = finding.cause.as_ref().map(|cause| (cause.sort, cause.pod.clone())).unzip();
    let pod_exists = |pod: &PodReference| {
        examination
            .sightings
            .iter()
            .flat_map(|sighting| &sighting.pods)
            .any(|seen| seen.key.name() == pod.name)
    };
    let still_holds = |earlier: &Told| {
        // A container that is killed for its liveness probe is first no longer ready.
        let is_same = |(object, old): &(ObjectRef, Option<CauseSort>)| {
            *object == finding.object
                && old.is_some()
                && (*old == sort || (*old == Some(CauseSort::Crash) && sort < *old))
        };
        earlier.about.as_ref().is_some_and(is_same)
            && (sort == Some(CauseSort::Image) || earlier.pod.as_ref().is_none_or(pod_exists))
    };
    earlier.filter(still_holds).unwrap_or_else(|| Told {
        about: Some((finding.object.clone(), sort)),
        message: finding.message(examination.hide),
        pod: pod.flatten(),
    })
}

impl Told {
    fn into_vitals(self, readiness: impl FnOnce(String) -> Readiness) -> Vitals {
        Vitals {
            cause: Some(self.message.clone()),
            pod: self.pod,
            ..readiness(self.message).into()
        }
    }
}
