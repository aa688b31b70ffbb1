//! What is wrong with one installed object at one moment, and why.

use itertools::Itertools;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use platform_mesh_api::PodReference;

use super::checks::HealthCheck;
use super::pod::{ContainerExit, PodState, PodStatus};
use super::status::{Availability, KeptCondition, ObjectPhase, ObjectStatus};
use crate::object::{Kind, ObjectRef};

/// For an object that is gone, or down with a cause that time does not mend.
const GRACE: SignedDuration = SignedDuration::from_secs(10);
/// An operator clears its object's condition also for a restart or a switchover.
const GRACE_FOR_A_CONDITION: SignedDuration = SignedDuration::from_mins(1);
/// For Pods that start without trouble, as after an eviction.
const GRACE_FOR_A_START: SignedDuration = SignedDuration::from_mins(5);

/// All that was read about one object.
pub(crate) struct Sighting<'a> {
    pub object: ObjectRef,
    pub check: Option<&'a HealthCheck>,
    /// `None` if the object does not exist.
    pub status: Option<Arc<ObjectStatus>>,
    /// The object may explain a wait, and keeps no component from being Ready.
    pub is_only_a_hint: bool,
    pub pods: Vec<Arc<PodStatus>>,
    /// The latest warning about the object or one of its Pods.
    pub warning: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct WorkloadFinding {
    pub object: ObjectRef,
    pub standing: Standing,
    /// What follows the object's name in a sentence.
    predicate: String,
    pub cause: Option<WorkloadCause>,
}

/// A later variant is graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// The object is up, and a crash is not over until this time.
    Recovering(Timestamp),
    /// The object is on its way to its spec, and serves meanwhile.
    Converging,
    /// The object may be down for this long.
    Down(SignedDuration),
    Failed,
    Gone,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct WorkloadCause {
    /// Two causes of one sort differ only in details, such as a count of nodes.
    pub sort: CauseSort,
    words: String,
    /// Someone else's text, which may quote a Helm value.
    quote: Option<Box<str>>,
    pub pod: Option<PodReference>,
}

/// A later variant explains more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CauseSort {
    Condition,
    NoLongerReady,
    Unschedulable,
    Warning,
    Crash,
    CannotStart,
    Image,
}

/// The latest crash of any of a component's containers.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Crash {
    /// By the node's clock.
    pub time: Timestamp,
    pub message: String,
}

impl<'a> Sighting<'a> {
    pub fn of(
        object: ObjectRef,
        check: Option<&'a HealthCheck>,
        status: Option<Arc<ObjectStatus>>,
    ) -> Self {
        Self { object, check, status, is_only_a_hint: false, pods: Vec::new(), warning: None }
    }

    /// Whether the object is not up, and only an Event may tell why.
    pub fn is_unexplained(&self) -> bool {
        let is_in_progress =
            self.status.as_ref().is_some_and(|status| status.phase == ObjectPhase::InProgress);
        is_in_progress
            && (self.may_have_own_warning()
                || self.pods.iter().any(|pod| !pod.event_groups().is_empty()))
    }

    /// An Event stays for an hour, so it counts only while what it warns of is still missing.
    pub fn may_have_own_warning(&self) -> bool {
        self.object.kind == Kind::VOLUME_CLAIM
            || self.status.as_ref().is_some_and(|status| status.lacks_pods)
    }

    /// A Job's Pods may fail until the Job itself has failed.
    pub(super) fn crash(&self) -> Option<Crash> {
        let exits = self
            .pods
            .iter()
            .filter(|_| self.object.kind != Kind::JOB)
            .filter_map(|pod| Some((pod, pod.last_exit.as_ref()?)));
        let (pod, exit) = exits.max_by_key(|(_, exit)| exit.time)?;
        Some(Crash {
            time: exit.time,
            message: format!("{}: {}", self.object, WorkloadCause::of_exit(pod, exit).words),
        })
    }

    pub(super) fn finding(&self, now: Timestamp) -> Option<WorkloadFinding> {
        let found = |standing, predicate: &str, cause| {
            Some(WorkloadFinding {
                object: self.object.clone(),
                standing,
                predicate: predicate.into(),
                cause,
            })
        };
        let Some(status) = &self.status else {
            // A Job may have a time to live.
            return found(Standing::Gone, "does not exist", None)
                .filter(|_| self.object.kind != Kind::JOB);
        };
        if status.is_being_deleted {
            return found(Standing::Gone, "is being deleted", None)
                .filter(|_| self.object.kind != Kind::JOB);
        }
        if let Some((type_, wanted)) = self.check.and_then(|check| check.condition.as_ref()) {
            let cause = self
                .cause(status)
                .or_else(|| status.condition(type_).map(WorkloadCause::of_condition));
            return found(Standing::Down(GRACE), &format!("does not have {type_}={wanted}"), cause)
                .filter(|_| !status.has(type_, wanted));
        }
        let cause = self.cause(status);
        let is_lasting = cause.as_ref().is_some_and(|cause| cause.sort >= CauseSort::Crash);
        let has_lost_a_pod = self.pods.iter().any(|pod| pod.state == PodState::NoLongerReady);
        // A Pod's status may be ahead of its workload's.
        let (stable_at, crash) = self.recovering(now).unzip();
        let cause = cause.or(crash.clone());
        let of_condition = |types: &[&str]| {
            types.iter().find_map(|type_| status.condition(type_)).map(WorkloadCause::of_condition)
        };
        match (&status.phase, status.availability) {
            (ObjectPhase::Failed(predicate), _) => found(
                Standing::Failed,
                predicate,
                cause.or_else(|| of_condition(&["Stalled", "Failed"])),
            ),
            (ObjectPhase::Current, _) if self.object.kind == Kind::JOB => None,
            (_, Availability::None) if cause.is_some() => {
                found(Standing::Down(GRACE), "is down", cause)
            }
            (_, Availability::None) => {
                found(Standing::Down(GRACE_FOR_A_START), "has no Pod that is ready", None)
            }
            (_, Availability::Some) if is_lasting => found(Standing::Down(GRACE), "is down", cause),
            (_, Availability::Some) if has_lost_a_pod => {
                found(Standing::Down(GRACE_FOR_A_START), "is partly down", cause)
            }
            (ObjectPhase::InProgress, _) if self.object.kind == Kind::VOLUME_CLAIM => {
                found(Standing::Converging, "is not bound", cause)
            }
            (ObjectPhase::InProgress, _) if status.has("Ready", "False") => found(
                Standing::Down(GRACE_FOR_A_CONDITION),
                "is not Ready",
                of_condition(&["Ready"]),
            ),
            (ObjectPhase::InProgress, _) => found(Standing::Converging, "is not ready", cause),
            (ObjectPhase::Current, _) => found(Standing::Recovering(stable_at?), "is down", crash),
        }
    }

    /// The crash that is over last.
    fn recovering(&self, now: Timestamp) -> Option<(Timestamp, WorkloadCause)> {
        let exits = self.pods.iter().filter_map(|pod| Some((pod, pod.last_exit.as_ref()?)));
        let open = exits
            .map(|(pod, exit)| (exit.stable_at.unwrap_or(Timestamp::MAX), pod, exit))
            .filter(|(until, ..)| now < *until);
        open.max_by_key(|(until, ..)| *until)
            .map(|(until, pod, exit)| (until, WorkloadCause::of_exit(pod, exit)))
    }

    fn cause(&self, status: &ObjectStatus) -> Option<WorkloadCause> {
        let refusal = status
            .condition("ReplicaFailure")
            .filter(|condition| &*condition.status == "True")
            .map(|condition| &condition.message);
        let warning =
            refusal.or(self.warning.as_ref()).map(|message| WorkloadCause::of_warning(message));
        // Of equal causes the first counts, and `max_by_key` gives the last.
        self.pods
            .iter()
            .filter_map(|pod| WorkloadCause::of_pod(pod))
            .chain(warning)
            .rev()
            .max_by_key(|cause| cause.sort)
    }
}

impl WorkloadFinding {
    pub fn is_a_crash(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.sort == CauseSort::Crash)
    }

    /// `hide` takes the Helm values out of someone else's text.
    pub fn message(&self, hide: &dyn Fn(&str) -> String) -> String {
        let parts = self
            .cause
            .iter()
            .flat_map(|cause| [Some(cause.words.clone()), cause.quote.as_deref().map(hide)])
            .flatten();
        parts
            .filter(|part| !part.is_empty())
            .fold(format!("{} {}", self.object, self.predicate), |message, part| {
                format!("{message}: {part}")
            })
    }
}

/// Why a Job's Pod does not start. The Job's spec has no value that must stay hidden.
pub(crate) fn obstacle_of(pod: Option<&PodStatus>, warning: Option<&str>) -> Option<String> {
    // Each try of the Job controller names another Pod before these words.
    let warning =
        warning.map(|text| text.split_once(" is forbidden: ").map_or(text, |(_, why)| why));
    let causes = pod
        .and_then(WorkloadCause::of_pod)
        .into_iter()
        .chain(warning.map(WorkloadCause::of_warning));
    let WorkloadCause { words, quote, .. } = causes.max_by_key(|cause| cause.sort)?;
    Some(
        [words.as_str(), quote.as_deref().unwrap_or_default()]
            .iter()
            .filter(|it| !it.is_empty())
            .join(": "),
    )
}

impl WorkloadCause {
    fn of_pod(pod: &PodStatus) -> Option<Self> {
        let name = pod.key.name();
        let (sort, words, quote) = match &pod.state {
            PodState::Ready | PodState::Creating | PodState::Starting => return None,
            PodState::Crashed => return Some(Self::of_exit(pod, pod.last_exit.as_ref()?)),
            PodState::NoLongerReady => {
                (CauseSort::NoLongerReady, format!("Pod {name} is no longer ready"), None)
            }
            PodState::Unschedulable(why) => {
                (CauseSort::Unschedulable, format!("Pod {name} is unschedulable: {why}"), None)
            }
            PodState::LacksVolume(claims) => {
                let words =
                    format!("PersistentVolumeClaim {} is not bound", claims.iter().join(" or "));
                (CauseSort::Unschedulable, words, None)
            }
            PodState::LacksImage(image) => {
                (CauseSort::Image, format!("the image {image} cannot be pulled"), None)
            }
            PodState::CannotStart(why) => match missing_object(why) {
                Some(words) => {
                    (CauseSort::CannotStart, format!("Pod {name} cannot start: {words}"), None)
                }
                None => {
                    (CauseSort::CannotStart, format!("Pod {name} cannot start"), Some(why.clone()))
                }
            },
        };
        let pod = PodReference {
            namespace: pod.key.namespace().into(),
            name: name.into(),
            container: None,
            restarted: false,
        };
        Some(Self { sort, words, quote, pod: Some(pod) })
    }

    fn of_exit(
        pod: &PodStatus,
        ContainerExit { container, code, is_out_of_memory, is_previous, .. }: &ContainerExit,
    ) -> Self {
        let (namespace, name) = (pod.key.namespace(), pod.key.name());
        let how = if *is_out_of_memory {
            "has run out of memory".into()
        } else {
            format!("has exited with code {code}")
        };
        let pod = PodReference {
            namespace: namespace.into(),
            name: name.into(),
            container: Some(container.to_string()),
            restarted: *is_previous,
        };
        Self {
            sort: CauseSort::Crash,
            words: format!("container {container} of Pod {name} {how}"),
            quote: None,
            pod: Some(pod),
        }
    }

    fn of_warning(message: &str) -> Self {
        // A quota's message has only the quota's name and its figures, and each try names another Pod before that.
        let quota = ["exceeded quota: ", "failed quota: "]
            .iter()
            .find_map(|words| message.find(words))
            .map(|start| message[start..].to_owned());
        let words = quota.or_else(|| missing_object(message));
        Self {
            sort: CauseSort::Warning,
            quote: words.is_none().then(|| message.into()),
            words: words.unwrap_or_default(),
            pod: None,
        }
    }

    fn of_condition(condition: &KeptCondition) -> Self {
        let words = if condition.reason.chars().all(char::is_alphanumeric) {
            &*condition.reason
        } else {
            ""
        };
        Self {
            sort: CauseSort::Condition,
            words: words.into(),
            quote: Some(condition.message.clone()).filter(|message| !message.is_empty()),
            pod: None,
        }
    }
}

/// Names the object that a `message` says is missing. Its name often is a Helm value, which a quote would hide.
fn missing_object(message: &str) -> Option<String> {
    let (before, name) = message.strip_suffix("\" not found")?.rsplit_once(" \"")?;
    let mut kinds = ["Secret", "ConfigMap", "ServiceAccount"].into_iter();
    let kind = kinds.find(|kind| before.ends_with(&kind.to_lowercase()))?;
    Some(format!("{kind} {name} does not exist"))
}
