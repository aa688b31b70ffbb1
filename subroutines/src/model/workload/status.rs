//! What is kept of an installed object. The rules are those of kstatus, by which Helm and Flux wait too.

use serde::Deserialize;

use crate::base::clipped;
use crate::model::inventory::Provenance;
use crate::object::{Key, Kind, Live, ObservedCondition, Summary};

const MAX_MESSAGE: usize = 300;

#[derive(Debug, PartialEq)]
pub(crate) struct ObjectStatus {
    pub key: Key,
    pub provenance: Provenance,
    pub(super) is_being_deleted: bool,
    pub(super) phase: ObjectPhase,
    pub(super) availability: Availability,
    /// The workload's controller has made fewer Pods than the workload should have.
    pub(super) lacks_pods: bool,
    /// The object is a StatefulSet with `whenScaled: Delete`.
    pub deletes_claims_when_scaled: bool,
    /// The conditions that are about the current generation.
    conditions: Vec<KeptCondition>,
}

#[derive(Debug, PartialEq)]
pub(super) enum ObjectPhase {
    /// The object is as its spec asks.
    Current,
    InProgress,
    /// The text follows the object's name in a sentence.
    Failed(&'static str),
}

/// How many of a workload's Pods are ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Availability {
    All,
    Some,
    None,
}

#[derive(Debug, PartialEq)]
pub(super) struct KeptCondition {
    type_: Box<str>,
    pub status: Box<str>,
    pub reason: Box<str>,
    /// Only a condition that may tell of trouble keeps its message.
    pub message: Box<str>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct AnyWorkload {
    spec: AnySpec,
    status: AnyStatus,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct AnySpec {
    replicas: Option<i64>,
    suspend: bool,
    update_strategy: UpdateStrategy,
    persistent_volume_claim_retention_policy: RetentionPolicy,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct RetentionPolicy {
    when_scaled: String,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    #[serde(rename = "type")]
    type_: String,
    rolling_update: RollingUpdate,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RollingUpdate {
    partition: i64,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct AnyStatus {
    replicas: i64,
    updated_replicas: i64,
    ready_replicas: i64,
    available_replicas: i64,
    desired_number_scheduled: i64,
    current_number_scheduled: i64,
    updated_number_scheduled: i64,
    number_ready: i64,
    number_available: i64,
    active: i64,
    start_time: Option<String>,
    phase: String,
}

impl Summary for ObjectStatus {
    fn of(kind: Kind, live: &Live) -> Option<Self> {
        let observed = live.status("").unwrap_or_default();
        let is_stale = |generation: Option<i64>| {
            generation.is_some_and(|generation| generation < live.generation)
        };
        let current = observed
            .conditions()
            .filter(|entry| !is_stale(entry.observed_generation.or(observed.observed_generation)));
        let mut object = Self {
            key: live.key.clone(),
            provenance: Provenance::of(live),
            is_being_deleted: live.deleting,
            phase: ObjectPhase::Current,
            availability: Availability::All,
            lacks_pods: false,
            deletes_claims_when_scaled: false,
            conditions: current.map(KeptCondition::of).collect(),
        };
        let has_replicas = matches!(kind, Kind::DEPLOYMENT | Kind::STATEFUL_SET | Kind::DAEMON_SET);
        if has_replicas || matches!(kind, Kind::JOB | Kind::VOLUME_CLAIM) {
            object.apply_rules_of(kind, &live.decode().unwrap_or_default());
        } else if object.has("Stalled", "True") {
            object.phase = ObjectPhase::Failed("has stalled");
        } else if object.has("Reconciling", "True")
            || (observed.condition("Ready").is_some() && !object.has("Ready", "True"))
        {
            object.phase = ObjectPhase::InProgress;
        }
        if is_stale(observed.observed_generation.or(has_replicas.then_some(0))) {
            object.phase = ObjectPhase::InProgress;
        }
        Some(object)
    }

    fn group(&self) -> Option<&Key> {
        self.provenance.holder.as_ref()
    }
}

impl ObjectStatus {
    pub(super) fn condition(&self, type_: &str) -> Option<&KeptCondition> {
        self.conditions.iter().find(|condition| &*condition.type_ == type_)
    }

    pub(super) fn has(&self, type_: &str, status: &str) -> bool {
        self.condition(type_).is_some_and(|condition| &*condition.status == status)
    }

    fn apply_rules_of(&mut self, kind: Kind, AnyWorkload { spec, status }: &AnyWorkload) {
        let (desired, made, updated, ready, available) = match kind {
            Kind::DAEMON_SET => (
                status.desired_number_scheduled,
                status.current_number_scheduled,
                status.updated_number_scheduled,
                status.number_ready,
                status.number_available,
            ),
            _ => (
                spec.replicas.unwrap_or(1),
                status.replicas,
                status.updated_replicas,
                status.ready_replicas,
                status.available_replicas,
            ),
        };
        self.deletes_claims_when_scaled =
            spec.persistent_volume_claim_retention_policy.when_scaled == "Delete";
        // With `OnDelete` a person replaces the Pods, and a partition leaves some Pods as they are.
        let strategy = &spec.update_strategy;
        let is_updated =
            strategy.type_ == "OnDelete" || updated >= desired - strategy.rolling_update.partition;
        let is_past_deadline = self
            .condition("Progressing")
            .is_some_and(|condition| &*condition.reason == "ProgressDeadlineExceeded");
        let current_if =
            |is_current| if is_current { ObjectPhase::Current } else { ObjectPhase::InProgress };
        self.phase = match kind {
            Kind::VOLUME_CLAIM if status.phase == "Lost" => {
                ObjectPhase::Failed("has lost its volume")
            }
            Kind::VOLUME_CLAIM => current_if(status.phase == "Bound"),
            Kind::JOB if self.has("Failed", "True") => ObjectPhase::Failed("has failed"),
            Kind::JOB => current_if(
                status.start_time.is_some() || spec.suspend || self.has("Complete", "True"),
            ),
            Kind::DEPLOYMENT if is_past_deadline => {
                ObjectPhase::Failed("has exceeded its progress deadline")
            }
            Kind::STATEFUL_SET => current_if(made == desired && is_updated && ready >= desired),
            _ => current_if(made == desired && is_updated && ready.min(available) >= desired),
        };
        match kind {
            Kind::VOLUME_CLAIM => {}
            Kind::JOB => self.lacks_pods = status.active == 0 && self.phase != ObjectPhase::Current,
            _ => {
                self.lacks_pods = made < desired;
                self.availability = match ready {
                    ready if ready >= desired => Availability::All,
                    0 => Availability::None,
                    _ => Availability::Some,
                };
            }
        }
    }
}

impl KeptCondition {
    fn of(ObservedCondition { type_, status, reason, message, .. }: &ObservedCondition) -> Self {
        let is_good_news = status == "True"
            && matches!(type_.as_str(), "Ready" | "Available" | "Progressing" | "Complete");
        let message =
            if is_good_news { String::new() } else { clipped(message.clone(), MAX_MESSAGE) };
        Self {
            type_: type_.as_str().into(),
            status: status.as_str().into(),
            reason: reason.as_str().into(),
            message: message.into(),
        }
    }
}
