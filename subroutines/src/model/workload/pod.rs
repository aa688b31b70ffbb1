//! What is kept of a Pod and of an Event. Of a Pod that runs well, nothing is kept.
//!
//! No termination message and no probe's output is read, since either may be a piece of the Pod's log.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::base::clipped;
use crate::object::{Key, Kind, Live, Summary};

const MAX_MESSAGE: usize = 300;
/// The kubelet forgets a container's crashes after this long.
const LONGEST_PROBATION: SignedDuration = SignedDuration::from_mins(10);
const SHORTEST_PROBATION: SignedDuration = SignedDuration::from_secs(30);
/// The Events that tell what no status does.
const TELLING_EVENTS: [&str; 6] = [
    "FailedCreate",
    "FailedMount",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "ProvisioningFailed",
    "FailedBinding",
];

/// A workload's Pod that is not ready, or that has crashed before.
#[derive(Debug, PartialEq)]
pub(crate) struct PodStatus {
    pub key: Key,
    workload: Key,
    pub(super) state: PodState,
    pub(super) last_exit: Option<ContainerExit>,
}

#[derive(Debug, PartialEq)]
pub(super) enum PodState {
    Ready,
    /// No container has started yet, and nothing says why.
    Creating,
    /// The Pod's containers run, and the Pod has not been ready yet.
    Starting,
    /// The Pod has not been ready since `last_exit`.
    Crashed,
    NoLongerReady,
    Unschedulable(Box<str>),
    /// The Pod's claims, of which at least one is not bound.
    LacksVolume(Box<[Key]>),
    LacksImage(Box<str>),
    /// The kubelet's reason and message.
    CannotStart(Box<str>),
}

#[derive(Debug, PartialEq)]
pub(super) struct ContainerExit {
    pub container: Box<str>,
    pub code: i32,
    pub is_out_of_memory: bool,
    /// By the node's clock.
    pub time: Timestamp,
    /// The container has been started again, or waits for that.
    pub is_previous: bool,
    /// When the container has run long enough for the crash to be over. `None` while the container does not run.
    pub stable_at: Option<Timestamp>,
}

/// An Event that says why an object does not come up.
#[derive(Debug, PartialEq)]
pub(crate) struct WarningEvent {
    about: Key,
    pub message: Box<str>,
}

/// The group of a workload's Pods, and of an object's Events.
pub(crate) fn group_of(kind: &str, key: &Key) -> Key {
    Key::new(key.namespace(), &format!("{kind}/{}", key.name()))
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct PodBody {
    metadata: PodMetadata,
    spec: PodSpec,
    status: PodBodyStatus,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct PodMetadata {
    owner_references: Vec<NamedObject>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct NamedObject {
    kind: String,
    name: String,
    controller: bool,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    init_containers: Vec<ContainerSpec>,
    containers: Vec<ContainerSpec>,
    volumes: Vec<PodVolume>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct PodVolume {
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ContainerSpec {
    name: String,
    image: String,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct PodBodyStatus {
    phase: String,
    conditions: Vec<PodCondition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    ready: bool,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ContainerState {
    waiting: Option<ContainerWait>,
    running: Option<ContainerRun>,
    terminated: Option<ContainerRun>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ContainerWait {
    reason: String,
    message: String,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ContainerRun {
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    exit_code: i32,
    reason: String,
}

impl Summary for PodStatus {
    fn of(_: Kind, live: &Live) -> Option<Self> {
        let pod: PodBody = live.decode().ok()?;
        let owner = pod.metadata.owner_references.iter().find(|owner| owner.controller)?;
        // The containers of a Pod that is evicted or replaced exit too, and that is no crash.
        let is_ending = live.deleting
            || pod
                .condition("DisruptionTarget")
                .is_some_and(|condition| condition.status == "True")
            || pod.status.phase == "Succeeded"
            || (pod.status.phase == "Failed" && owner.kind != Kind::JOB.name());
        let (state, last_exit) = (pod.state(live.key.namespace()), pod.last_exit());
        if is_ending || (state == PodState::Ready && last_exit.is_none()) {
            return None;
        }
        // A Deployment names its ReplicaSets after itself and the template's hash, so no ReplicaSet is read.
        let deployment = live
            .label("pod-template-hash")
            .and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
        let (kind, name) =
            deployment.map_or((&*owner.kind, &*owner.name), |name| (Kind::DEPLOYMENT.name(), name));
        Some(Self {
            key: live.key.clone(),
            workload: group_of(kind, &Key::new(live.key.namespace(), name)),
            state,
            last_exit,
        })
    }

    fn group(&self) -> Option<&Key> {
        Some(&self.workload)
    }
}

impl PodStatus {
    /// The groups of the Events that may tell why the Pod does not start, if no status does.
    pub fn event_groups(&self) -> Vec<Key> {
        match &self.state {
            PodState::Creating => vec![group_of(Kind::POD.name(), &self.key)],
            PodState::LacksVolume(claims) => {
                claims.iter().map(|claim| group_of(Kind::VOLUME_CLAIM.name(), claim)).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl PodBody {
    fn condition(&self, type_: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.type_ == type_)
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> + Clone {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    fn state(&self, namespace: &str) -> PodState {
        let ready = self.condition("Ready");
        if ready.is_some_and(|ready| ready.status == "True") {
            return PodState::Ready;
        }
        if let Some(refusal) =
            self.condition("PodScheduled").filter(|condition| condition.reason == "Unschedulable")
        {
            let claims = self.spec.volumes.iter().flat_map(|it| &it.persistent_volume_claim);
            let claims = Box::from_iter(claims.map(|claim| Key::new(namespace, &claim.claim_name)));
            if refusal.message.contains("unbound immediate") && !claims.is_empty() {
                return PodState::LacksVolume(claims);
            }
            // The later sentences are about the scheduler's attempts to make room.
            let cause = refusal.message.split(". ").next().unwrap_or_default();
            return PodState::Unschedulable(
                clipped(cause.trim_end_matches('.').into(), MAX_MESSAGE).into(),
            );
        }
        if let Some(state) = self.containers().find_map(|container| self.obstacle_of(container)) {
            return state;
        }
        let started = self
            .containers()
            .filter_map(|container| container.state.running.as_ref()?.started_at)
            .max();
        let is_down =
            |container: &ContainerStatus| !container.ready && container.state.running.is_none();
        // The condition is False from the start, so a later transition is one from True.
        let was_ready =
            started.zip(ready.and_then(|ready| ready.last_transition_time)).is_some_and(
                |(started, changed)| changed.duration_since(started) > SignedDuration::from_secs(2),
            );
        let crashed = self
            .containers()
            .filter(|container| !container.ready && self.exit_of(container).is_some());
        match crashed.clone().next() {
            Some(_) if !was_ready || crashed.into_iter().any(is_down) => PodState::Crashed,
            _ if was_ready => PodState::NoLongerReady,
            _ if started.is_some() => PodState::Starting,
            _ => PodState::Creating,
        }
    }

    fn obstacle_of(&self, container: &ContainerStatus) -> Option<PodState> {
        let ContainerWait { reason, message } = container.state.waiting.as_ref()?;
        match reason.as_str() {
            "ErrImagePull"
            | "ImagePullBackOff"
            | "ErrImageNeverPull"
            | "InvalidImageName"
            | "RegistryUnavailable"
            | "SignatureValidationFailed" => {
                let spec = self
                    .spec
                    .init_containers
                    .iter()
                    .chain(&self.spec.containers)
                    .find(|spec| spec.name == container.name)?;
                Some(PodState::LacksImage(clipped(spec.image.clone(), MAX_MESSAGE).into()))
            }
            "CreateContainerConfigError" | "CreateContainerError" => Some(PodState::CannotStart(
                clipped(format!("{reason}: {message}"), MAX_MESSAGE).into(),
            )),
            _ => None,
        }
    }

    fn last_exit(&self) -> Option<ContainerExit> {
        self.containers()
            .filter_map(|container| self.exit_of(container))
            .max_by_key(|exit| exit.time)
    }

    fn exit_of(&self, container: &ContainerStatus) -> Option<ContainerExit> {
        let is_init =
            self.status.init_container_statuses.iter().any(|init| init.name == container.name);
        let (current, previous) =
            (container.state.terminated.as_ref(), container.last_state.terminated.as_ref());
        // An init container is meant to exit, and its earlier tries are over once it has succeeded.
        let run = current
            .or(previous)
            .filter(|_| !(is_init && current.is_some_and(|run| run.exit_code == 0)))?;
        let time = run.finished_at?;
        let length = run
            .started_at
            .map(|started| time.duration_since(started))
            .filter(|length| *length < LONGEST_PROBATION);
        // A container that has run twice as long as before is no longer in a crash loop.
        let probation =
            (length.unwrap_or_default().abs().saturating_mul(2).saturating_add(SHORTEST_PROBATION))
                .min(LONGEST_PROBATION);
        Some(ContainerExit {
            container: container.name.as_str().into(),
            code: run.exit_code,
            is_out_of_memory: run.reason == "OOMKilled",
            time,
            is_previous: self.status.phase != "Failed",
            stable_at: container
                .state
                .running
                .as_ref()
                .and_then(|running| running.started_at?.checked_add(probation).ok()),
        })
    }
}

impl Summary for WarningEvent {
    fn of(_: Kind, live: &Live) -> Option<Self> {
        #[derive(Deserialize, Default)]
        #[serde(default, rename_all = "camelCase")]
        struct EventFacts {
            involved_object: NamedObject,
            reason: String,
            message: String,
        }
        let EventFacts { involved_object: NamedObject { kind, name, .. }, reason, message } =
            live.decode().ok()?;
        let about = group_of(&kind, &Key::new(live.key.namespace(), &name));
        TELLING_EVENTS
            .contains(&&*reason)
            .then(|| Self { about, message: clipped(message, MAX_MESSAGE).into() })
    }

    fn group(&self) -> Option<&Key> {
        Some(&self.about)
    }
}
