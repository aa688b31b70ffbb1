//! What the clusters say about a platform: its chain, and a tree of its components.

use platform_mesh_api::GuardedObject;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use platform_mesh_api::{
    ComponentState, ComponentStatus, ConditionType, PinStatus, PlanStatus, PlatformMesh, Reason,
    RolloutStatus,
};
use platform_mesh_subroutines::model::health::{ReleaseObjects, State};
use platform_mesh_subroutines::model::ocm::Resolution;
use platform_mesh_subroutines::model::release;
use platform_mesh_subroutines::object::{Key, Kind, Live, ObjectRef};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StatusReport {
    pub platform_mesh: Key,
    /// `None` until the operator has reported on the current generation and profile.
    pub ready: Option<ConditionRow>,
    /// Whether the operator says that waiting will not help.
    pub stalled: bool,
    pub revision: Option<i64>,
    /// The version of the platform's own OCM component.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<PinStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_objects: Vec<GuardedObject>,
    pub rollback_to: Option<i64>,
    /// Whether the rollback holds back an edit or a new version.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held_by_rollback: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back_to: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
    pub plan: Option<PlanStatus>,
    pub chain: Vec<ConditionRow>,
    pub components: Vec<ComponentRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<ProviderRow>,
    pub causes: Vec<RootCause>,
    pub unreadable: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct ConditionRow {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl ConditionRow {
    pub fn is_done(&self) -> bool {
        self.status == "True"
    }

    pub fn is(&self, reason: Reason) -> bool {
        self.reason == reason.as_str()
    }
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ComponentRow {
    #[serde(flatten)]
    pub status: ComponentStatus,
    pub depends_on: Vec<Key>,
    /// The component's Resources, source and release.
    pub objects: Vec<Part>,
}

impl ComponentRow {
    pub fn key(&self) -> Key {
        Key::new(&self.status.namespace, &self.status.name)
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Part {
    pub kind: Kind,
    pub object: Key,
    pub version: String,
    pub state: PartState,
    /// The first few words of `message`.
    #[serde(skip)]
    pub reason: String,
    pub message: String,
}

impl Part {
    /// Whether the object's controller has yet to succeed. A suspended object's controller does not try.
    pub fn is_open(&self) -> bool {
        matches!(self.state, PartState::Progressing | PartState::Failed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum PartState {
    Ready,
    Progressing,
    Pinned,
    Suspended,
    Failed,
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct ProviderRow {
    pub kind: &'static str,
    /// A Provider has the id of its workspace in place of the namespace.
    pub name: Key,
    pub phase: String,
    /// The reason of `Ready`, which is empty until the operator has reported on the current generation.
    pub reason: String,
    pub message: String,
}

impl ProviderRow {
    pub fn new(kind: Kind, live: &Live) -> Self {
        let object: Value = live.decode().unwrap_or_default();
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let ready = conditions
            .find(|row| row["type"] == "Ready" && row["observedGeneration"] == live.generation);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let namespace = live.annotation("kcp.io/cluster").unwrap_or(live.key.namespace());
        Self {
            kind: kind.name(),
            name: Key::new(namespace, live.key.name()),
            phase: ready.map_or("Pending".into(), |_| text(&object["status"]["phase"])),
            reason: ready.map(|ready| text(&ready["reason"])).unwrap_or_default(),
            message: ready
                .filter(|ready| ready["status"] != "True")
                .map(|ready| text(&ready["message"]))
                .unwrap_or_default(),
        }
    }
}

/// What has been read for a report, besides the PlatformMesh.
pub(crate) struct Observations {
    /// The Resources, sources and releases in the components' namespaces.
    pub objects: Vec<(Kind, Arc<Live>)>,
    pub providers: Vec<ProviderRow>,
    /// Whether the status is about the profile as it is now.
    pub has_seen_profile: bool,
    /// Why some objects could not be read.
    pub unreadable: BTreeSet<String>,
}

impl StatusReport {
    /// The Plan condition, if a plan awaits approval. `Ready` may show an unresolved Resource instead.
    pub fn plan_condition(&self) -> Option<&ConditionRow> {
        let plan = ConditionType::Plan.as_str();
        self.chain.iter().find(|step| step.type_ == plan && step.is(Reason::AwaitingApproval))
    }

    pub fn is_resolving(&self) -> bool {
        let is_at_work =
            |part: &Part| part.kind == Kind::RESOURCE && part.state == PartState::Progressing;
        let mut resolving =
            self.components.iter().filter(|row| row.status.state == ComponentState::Resolving);
        resolving.any(|row| row.objects.is_empty() || row.objects.iter().any(is_at_work))
    }

    /// OCM's result for a pinned Resource blocks nothing, unless the component is Resolving.
    fn mark_pinned_resources(&mut self, mesh: &PlatformMesh) {
        let (home, pins) = (self.platform_mesh.namespace(), &mesh.spec.pins);
        let others =
            self.components.iter_mut().filter(|row| row.status.state != ComponentState::Resolving);
        for part in
            others.flat_map(|row| &mut row.objects).filter(|part| part.kind == Kind::RESOURCE)
        {
            let by_name = pins.get(part.object.name()).filter(|_| part.object.namespace() == home);
            if let Some(pin) = by_name.or_else(|| pins.get(&part.object.to_string())) {
                (part.state, part.version) = (PartState::Pinned, pin.version.clone());
            }
        }
    }

    /// The report has no causes yet.
    pub fn new(mesh: &PlatformMesh, observed: Observations) -> Self {
        let Observations { objects, providers, has_seen_profile, mut unreadable } = observed;
        let (home, status) =
            (mesh.namespace().unwrap_or_default(), mesh.status.clone().unwrap_or_default());
        let steps = status.conditions.iter().map(|condition| {
            let step = ConditionRow {
                type_: condition.type_.clone(),
                status: condition.status.clone(),
                reason: condition.reason.clone(),
                message: condition.message.clone(),
            };
            (step, has_seen_profile && condition.observed_generation == mesh.metadata.generation)
        });
        let current = |type_: ConditionType| {
            let mut current =
                steps.clone().filter_map(|(step, is_current)| is_current.then_some(step));
            current.find(|step| step.type_ == type_.as_str())
        };
        let mut report = Self {
            platform_mesh: Key::new(&home, &mesh.name_any()),
            ready: current(ConditionType::Ready),
            stalled: current(ConditionType::Stalled).is_some_and(|step| step.is_done()),
            revision: status.revision,
            version: status.version.clone(),
            pins: status.pins.clone(),
            kept_objects: status.kept_objects.clone(),
            rollback_to: mesh.spec.rollback_to,
            held_by_rollback: status.held_by_rollback,
            rolled_back_to: status.rolled_back_to,
            rollout: status.rollout.clone(),
            chain: steps
                .map(|(step, _)| step)
                .filter(|step| step.type_.ends_with("Subroutine"))
                .collect(),
            components: components(&home, &status.components, &objects, &mut unreadable),
            plan: status.plan,
            providers,
            causes: Vec::new(),
            unreadable,
        };
        report.mark_pinned_resources(mesh);
        report
    }
}

fn components(
    home: &str,
    listed: &[ComponentStatus],
    objects: &[(Kind, Arc<Live>)],
    unreadable: &mut BTreeSet<String>,
) -> Vec<ComponentRow> {
    let empty = |status: &ComponentStatus| ComponentRow {
        status: status.clone(),
        depends_on: Vec::new(),
        objects: Vec::new(),
    };
    let mut components: BTreeMap<Key, ComponentRow> =
        listed.iter().map(empty).map(|row| (row.key(), row)).collect();
    let by_name: BTreeMap<&str, Key> =
        listed.iter().map(|row| (row.name.as_str(), Key::new(&row.namespace, &row.name))).collect();
    let by_ref: BTreeMap<ObjectRef, &Live> =
        objects.iter().map(|(kind, live)| (kind.at(&live.key), &**live)).collect();
    for (kind, live) in objects.iter().filter(|(kind, _)| *kind != Kind::HELM_CHART) {
        if *kind != Kind::RESOURCE {
            if let Some(component) = components.get_mut(&live.key) {
                match live.decode::<Value>() {
                    Ok(object) => {
                        component.depends_on.extend(release::dependencies_in(&live.key, &object));
                        component.objects.extend(delivered_parts(*kind, live, &object, &by_ref));
                    }
                    Err(why) => {
                        unreadable.insert(format!("cannot read {kind} {}: {why}", live.key));
                    }
                }
            }
        } else if let Some(summary) = live.resource_summary() {
            let key = match summary.release_namespace {
                Some(namespace) => Some(Key::new(&namespace, &summary.release_name)),
                None if live.key.namespace() == home => {
                    by_name.get(summary.release_name.as_str()).cloned()
                }
                None => Some(Key::new(live.key.namespace(), &summary.release_name)),
            };
            if let Some(component) = key.and_then(|key| components.get_mut(&key)) {
                component.objects.push(resource_part(live, summary.resolution));
            }
        }
    }
    components.into_values().collect()
}

fn resource_part(live: &Live, resolution: Resolution) -> Part {
    let (state, version) = match resolution {
        Resolution::Resolved { version } => (PartState::Ready, version),
        Resolution::Pending => (PartState::Progressing, String::new()),
        Resolution::Failed(_) => (PartState::Failed, String::new()),
    };
    let unsaid = if state == PartState::Ready { "" } else { "not resolved yet" };
    let (reason, message) = live.resource_message().unwrap_or((unsaid.into(), unsaid.into()));
    Part { kind: Kind::RESOURCE, object: live.key.clone(), version, state, reason, message }
}

/// The row of a source or release, after the row of a HelmChart that blocks the release.
fn delivered_parts(
    kind: Kind,
    live: &Live,
    object: &Value,
    all: &BTreeMap<ObjectRef, &Live>,
) -> Vec<Part> {
    let version = release::version_in(kind, object).filter(|tag| *tag != "*").unwrap_or_default();
    let row = |kind, object: &Key, state, (reason, message)| Part {
        kind,
        object: object.clone(),
        version: version.to_owned(),
        state,
        reason,
        message,
    };

    let find = |target: Option<ObjectRef>| all.get(&target?).copied();
    let source = find(release::source_of(kind, live));
    let helm_chart = find(release::helm_chart_of(kind, live));
    let found = release::health(ReleaseObjects { kind, release: live, source, helm_chart });
    let state = match found.state {
        State::Ready => PartState::Ready,
        State::Suspended { .. } => PartState::Suspended,
        _ if found.has_failed() => PartState::Failed,
        _ => PartState::Progressing,
    };
    let ObjectRef { kind: cause_kind, key: cause_key } = &found.object;
    let cause = (found.reason.clone(), found.cause());
    let wait = format!("waits for its {cause_kind}");
    let waiting = row(kind, &live.key, PartState::Progressing, (wait.clone(), wait));
    match *cause_kind {
        same if same == kind => vec![row(kind, &live.key, state, cause)],
        Kind::HELM_CHART => vec![row(*cause_kind, cause_key, state, cause), waiting],
        // The source has a row of its own, which gives the cause or the warning.
        _ if state == PartState::Ready => vec![row(kind, &live.key, state, Default::default())],
        _ => vec![waiting],
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct RootCause {
    pub what: String,
    /// The components that this cause blocks through their dependencies.
    pub holds: Vec<String>,
    pub remedy: String,
    pub command: Option<String>,
}
