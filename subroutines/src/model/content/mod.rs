//! What a revision holds. These types are the stored format: add only fields that have a default.

mod audit;
mod edits;
mod given;
mod last_good;
mod progress;
mod rollout;
mod supplements;

use super::guard::Protection;
use super::workload::HealthCheck;
use platform_mesh_api::GuardedObject;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{
    Exposure, FeatureToggle, Kcp, Pin, PlatformMeshSpec, PlatformMeshStatus, Wait,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::audit::{Approver, RevisionOutcome};
pub use self::progress::{HandledRetry, Progress};
pub(crate) use self::progress::{MemberFailure, MemberStates, Trial};
pub use self::rollout::FailedRollout;
pub(crate) use self::rollout::{
    Bar, FinishedPart, FormerFailure, Member, RolloutOrigin, RolloutRecord, Undone,
};
pub(crate) use self::supplements::{Supplements, helm_values};
use crate::base::Digest;
use crate::model::managers::is_from_a_platform;
use crate::model::ocm::{ResolvedArtifact, pin_name};
use crate::model::release::{self, Deletion, Installation};
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef};

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Revision numbers count up from 1.
    pub number: i64,
    pub created: Timestamp,
    pub cause: Cause,
    pub counts: Counts,
    /// The version of the platform's own OCM component that the revision was made from, if known.
    pub version: Option<String>,
    /// The desired state.
    pub content: Content,
    /// The objects of earlier revisions that still existed when this revision was recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) retired: Vec<Retired>,
    /// The guarded objects whose deletion is approved, and that still existed when this revision was recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) doomed: Vec<Doomed>,
    /// By component: fields that earlier revisions set on the release, and that another field manager still
    /// owned when this revision was recorded. The operator removes these fields all the same.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) reclaimed: BTreeMap<Key, Arc<Value>>,
    /// The starts of plans whose removals were deferred, so that the original plan ids still approve them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) split_from: Vec<Start>,
    /// What has been added since the split. The original plan ids never named it, so they cannot remove it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) added_since_split: BTreeSet<Key>,
    /// Like `reclaimed`, for the components' sources.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) reclaimed_from_sources: BTreeMap<Key, Arc<Value>>,
    /// By component: the generation at which the release still had a suspension that an earlier revision
    /// asked for. A suspension at any other generation is someone's pause.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) resumed: BTreeMap<Key, i64>,
    /// The newest revision that had been Ready when this revision was recorded.
    pub last_ready: Option<i64>,
    /// The approvals on the PlatformMesh that have been used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) used_approvals: Vec<String>,
    /// Set if the revision was rebuilt, and nothing told which settings had been in force.
    pub(crate) lost_settings: Option<LostSettings>,
    /// Set if the revision was recorded with `spec.rollout`, and a component has to move.
    pub(crate) rollout: Option<RolloutRecord>,
    /// As stored, the progress when the revision was recorded. `History` brings it up to date.
    #[serde(default, skip_serializing_if = "Progress::is_empty")]
    pub progress: Progress,
    /// The rollouts whose content this revision keeps out, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<FailedRollout>,
    /// What a component last ran well with, where no rollout records that: without `spec.rollout`, and while the
    /// release is suspended. An entry holds until the component is Ready.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) last_good: BTreeMap<Key, Arc<Component>>,
    /// The charts and images that have failed for a component, which has had other versions ever since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) abandoned: Vec<Bar>,
    /// Formats 1 to 3 have this in place of `failures`.
    #[serde(skip_serializing)]
    pub(crate) failed: Option<FormerFailure>,
    /// The revision was stored in one of the formats 1 to 3, which have no Secret for the progress.
    #[serde(skip)]
    pub(crate) is_migrated: bool,
    /// Who has run `rollback`, if that is known.
    pub requester: Option<Approver>,
    /// Who approved the revision's plan, if known.
    pub approver: Option<Approver>,
    /// The commit from which Flux or Argo CD had last applied the PlatformMesh, if that is known.
    pub commit: Option<String>,
    /// How the previous revision ended. A revision is immutable, so it cannot store its own outcome.
    pub(crate) previous_outcome: Option<RevisionOutcome>,
    /// What had failed under the previous revision.
    pub previous_failure: Option<String>,
    /// The revision that had brought what failed then.
    pub previous_failure_of: Option<i64>,
    /// Where the members of the previous revision were.
    pub(crate) previous_states: Option<MemberStates>,
}

impl Revision {
    /// The platform's own version while this revision is in force. A later version that changes nothing makes
    /// no revision, so the `status` may know better.
    pub fn version_in_force(&self, status: Option<&PlatformMeshStatus>) -> Option<String> {
        let current = status.filter(|status| status.revision == Some(self.number));
        current.and_then(|status| status.version.clone()).or_else(|| self.version.clone())
    }

    /// The number of the revision that this revision copies, if `spec.rollbackTo` asked for the copy.
    pub(crate) fn copy_of(&self) -> Option<i64> {
        match self.cause {
            Cause::Rollback { to } => Some(to),
            _ => None,
        }
    }

    /// A restore can bring another revision of the same number.
    pub(crate) fn id(&self) -> (i64, Timestamp) {
        (self.number, self.created)
    }

    /// Whether the plan id `approval` has approved this revision or an earlier revision.
    pub(crate) fn has_used(&self, approval: &str) -> bool {
        matches!(&self.cause, Cause::Approval { plan } if plan == approval)
            || self.used_approvals.iter().any(|used| used == approval)
    }
}

/// What is still known of settings that were lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LostSettings {
    /// The kubeconfig Secrets in the kcp inventory, each with its ServiceAccount's workspace.
    pub connections: BTreeMap<Key, Option<String>>,
}

/// The revision that a plan starts from, as far as the revision enters the plan's id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Start {
    pub number: i64,
    pub content: Digest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Cause {
    /// The input or its versions changed, and no approval was needed.
    #[default]
    Change,
    Approval {
        plan: String,
    },
    /// `spec.rollbackTo` asked for an earlier revision.
    Rollback {
        to: i64,
    },
    /// The operator has undone a failed rollout. The stored form is a `Rollback` with a new entry of `failures`.
    #[serde(rename = "Rollback", skip_deserializing)]
    AutomaticRollback {
        /// The number of the revision that the components went back to.
        to: i64,
    },
    /// The record was lost or damaged, and was made again from memory or from the live objects.
    Rebuild,
    /// The revision was read from the objects that the Go operator left.
    Takeover,
}

impl Cause {
    pub(crate) fn is_rollback(&self) -> bool {
        matches!(self, Self::Rollback { .. } | Self::AutomaticRollback { .. })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub add: usize,
    pub change: usize,
    pub remove: usize,
}

/// A complete set of sources and releases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// By the namespace and name that a component's source and release share.
    pub components: BTreeMap<Key, Arc<Component>>,
    /// Argo CD's AppProject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<DesiredObject>,
    /// The parts of the spec that later subroutines read.
    pub settings: PlatformSettings,
}

/// One infra entry or service.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    /// The chart's version or commit.
    pub version: String,
    pub source: Option<DesiredObject>,
    /// The component's HelmRelease, Kustomization or Application.
    pub release: Option<DesiredObject>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Key>,
    /// The entries of `depends_on` that Flux or Argo CD cannot wait for. The operator creates the release
    /// once these dependencies are ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) install_after: Vec<Key>,
    /// For an Application: its place among the sync waves.
    pub(crate) wave: Option<Wave>,
    /// The component's `wave`, or else the highest wave among its dependencies.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) rollout_wave: i64,
    /// The OCM Resources that were created for the component.
    pub resources: Vec<Key>,
    /// The resolved artifacts that the component was rendered with.
    #[serde(rename = "pins")]
    pub(crate) artifacts: BTreeMap<Key, Arc<ResolvedArtifact>>,
    /// `None` if version 0.1 recorded the component, or if it was read back from the cluster.
    pub(crate) supplements: Option<Supplements>,
    /// The component was taken over as found, and is not known to match the input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    #[serde(skip_serializing_if = "RemovalPolicy::is_default")]
    pub removal: RemovalPolicy,
    /// The profile says `automaticRollback: false`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) never_goes_back: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) health_checks: Vec<HealthCheck>,
    #[serde(skip_serializing_if = "Protection::is_empty")]
    pub(crate) protect: Protection,
    /// The component has no objects, and is recorded only for its `removal`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_disabled: bool,
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

/// A component's `removal`. A later variant protects more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RemovalPolicy {
    /// Removing the component uninstalls it.
    #[default]
    Uninstall,
    /// Removing the component leaves its workloads running.
    Keep,
    /// Nothing may uninstall or reinstall the component.
    Forbid,
}

impl RemovalPolicy {
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::Uninstall
    }
}

/// When an Application is created, relative to the other Applications.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Wave {
    /// The Application's sync wave, or a dependency's higher wave, so that no two wait for each other.
    pub number: i64,
    /// Whether the input sets `syncWave`. Only then does the Application wait for the lower waves.
    pub is_given: bool,
}

/// The parts of the spec that the kcp subroutines and Wait read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlatformSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    pub kcp: Kcp,
    pub feature_toggles: Vec<FeatureToggle>,
    pub wait: Wait,
}

/// An object that is to be deleted.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Retired {
    pub object: ObjectRef,
    pub component: Key,
    /// For a release: the releases that must outlast it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Key>,
    /// The UID that the object had when it was retired. An object with another UID is never deleted. The UID
    /// is empty if someone else owned the object, and absent in what version 0.1 recorded.
    pub uid: Option<String>,
    pub release: Option<RetiredRelease>,
}

/// A guarded object that is to be deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Doomed {
    pub object: GuardedObject,
    pub release: ObjectRef,
    /// What the release installed, and where.
    pub installation: Installation,
    /// The object goes with an uninstall. Otherwise the release has dropped the object.
    pub is_uninstalled: bool,
}

/// What the deletion of a release needs to know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RetiredRelease {
    pub deletion: Deletion,
    /// The profile had suspended the release, so the suspension is not a user's pause.
    pub was_suspended: bool,
    pub installation: Installation,
}

impl Retired {
    pub fn new(object: ObjectRef, component: &Key) -> Self {
        Self {
            object,
            component: component.clone(),
            depends_on: Vec::new(),
            uid: None,
            release: None,
        }
    }

    /// Whether `live` is the object that was retired at `time`, and not a later object of the same name.
    pub fn is(&self, live: &Live, time: Timestamp) -> bool {
        match &self.uid {
            Some(uid) => *uid == live.uid,
            None => {
                is_from_a_platform(live)
                    && live.created.parse().is_ok_and(|created: Timestamp| created <= time)
            }
        }
    }
}

impl PlatformSettings {
    pub(crate) fn digest(&self) -> Digest {
        Digest::of(serde_json::to_vec(self).unwrap_or_default())
    }

    pub fn of(spec: &PlatformMeshSpec) -> Self {
        Self {
            exposure: spec.exposure.clone(),
            kcp: spec.kcp.clone().unwrap_or_default(),
            feature_toggles: spec.feature_toggles.clone(),
            wait: spec.wait.clone().unwrap_or_default(),
        }
    }
}

impl Component {
    /// The component's source, then its release.
    pub fn objects(&self) -> impl Iterator<Item = &DesiredObject> {
        self.source.iter().chain(&self.release)
    }

    /// The entries of `spec.pins` that give the component's chart and images without OCM, for a PlatformMesh
    /// in the namespace `home`. Empty if the component was read back from the cluster.
    pub fn to_pins(&self, home: &str) -> BTreeMap<String, Pin> {
        let is_by_tag = self.supplements.as_ref().is_some_and(|s| s.chart_digest.is_none());
        let pin = |(key, resolved): (&Key, &Arc<ResolvedArtifact>)| {
            let artifact = &resolved.artifact;
            let pin = if is_by_tag { artifact.to_pin() } else { artifact.by_digest().to_pin() };
            (pin_name(key, home), pin)
        };
        self.artifacts.iter().map(pin).collect()
    }

    /// What the component's release installs.
    pub(crate) fn installation(&self) -> Option<Installation> {
        let object = self.release.as_ref()?;
        let source = self.source.as_ref().map_or(Value::Null, DesiredObject::value);
        release::installation_of(object.target().kind, object.json(), &source)
    }

    /// What decides when the component moves and when it is up, and shows in no object.
    fn order(&self) -> (&[Key], Option<Wave>, i64, &[HealthCheck]) {
        (
            &self.install_after,
            self.wave.filter(|wave| wave.is_given),
            self.rollout_wave,
            &self.health_checks,
        )
    }

    /// A digest of all that the input says about the component.
    pub(crate) fn digest(&self) -> Digest {
        let rest = Digest::of(format!("{:?} {}", self.removal, self.rollout_wave));
        Digest::of_parts(self.objects().map(DesiredObject::digest).chain([rest]).map(Digest::bytes))
    }

    /// Whether the component's release would adopt objects of the `retired` release, whose uninstall would
    /// then delete them. If so, the retired release must be gone first.
    pub(crate) fn replaces(&self, retired: &Retired) -> bool {
        let Some(release) = self.release.as_ref().filter(|_| retired.object.kind.is_release())
        else {
            return false;
        };
        let overlaps = |old: &RetiredRelease| {
            self.installation().is_some_and(|new| {
                old.installation.may_overlap(&new) || old.installation.collides_with(&new)
            })
        };
        retired.component.name() == release.target().key.name()
            || retired.release.as_ref().is_some_and(overlaps)
    }
}

impl Content {
    pub(crate) fn of(key: &Key, component: Component) -> Self {
        Self { components: [(key.clone(), component.into())].into(), ..Self::default() }
    }

    /// Every source and release, and the AppProject.
    pub fn objects(&self) -> impl Iterator<Item = &DesiredObject> {
        self.components.values().flat_map(|component| component.objects()).chain(&self.project)
    }

    /// The components that may differ in `other`. A new rendering shares the rest with the previous
    /// rendering, so that comparing the two costs what has changed.
    pub(crate) fn not_shared_with<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Key, &'a Arc<Component>)> {
        let mut theirs = other.components.iter().peekable();
        self.components.iter().filter(move |(key, own)| {
            while theirs.next_if(|(other, _)| other < key).is_some() {}
            theirs.next_if(|(other, _)| other == key).is_none_or(|(_, c)| !Arc::ptr_eq(c, own))
        })
    }

    pub fn object(&self, target: &ObjectRef) -> Option<&DesiredObject> {
        let own = self.components.get(&target.key).into_iter().flat_map(|c| c.objects());
        own.chain(&self.project).find(|object| object.target() == target)
    }

    /// The entry of a component that is not disabled.
    pub(crate) fn enabled(&self, key: &Key) -> Option<&Arc<Component>> {
        self.components.get(key).filter(|entry| !entry.is_disabled)
    }

    /// The entry of a component, also if it is in another namespace.
    pub(crate) fn namesake(&self, key: &Key) -> Option<&Component> {
        let elsewhere = || self.components.iter().find(|(other, _)| other.name() == key.name());
        self.components.get_key_value(key).or_else(elsewhere).map(|(_, entry)| &**entry)
    }

    /// The resolved artifacts that the components were rendered with.
    pub(crate) fn artifacts(&self) -> BTreeMap<Key, Arc<ResolvedArtifact>> {
        self.components.values().flat_map(|component| component.artifacts.clone()).collect()
    }

    /// Whether a component that both contents have has another order or other health checks in `other`.
    pub(crate) fn differs_in_order_from(&self, other: &Self) -> bool {
        self.components.iter().any(|(key, own)| {
            other.components.get(key).is_some_and(|other| own.order() != other.order())
        })
    }

    pub(crate) fn releases(&self) -> Vec<&ObjectRef> {
        let releases = self.components.values().filter_map(|entry| entry.release.as_ref());
        releases.map(DesiredObject::target).collect()
    }

    pub(crate) fn has_release_of(&self, kind: Kind) -> bool {
        let mut releases = self.components.values().filter_map(|c| c.release.as_ref());
        releases.any(|release| release.target().kind == kind)
    }

    pub(crate) fn has_inherited(&self) -> bool {
        self.components.values().any(|component| component.inherited)
    }

    pub(crate) fn set_inherited(&mut self, inherited: bool) {
        for component in self.components.values_mut().filter(|c| c.inherited != inherited) {
            Arc::make_mut(component).inherited = inherited;
        }
    }

    /// A digest of the objects, settings, removal policies and safeguards. Their origin is no part of a plan's id.
    pub(crate) fn digest(&self) -> Digest {
        let settings = self.settings.digest();
        let guarded = self.components.iter().filter(|(_, c)| !c.removal.is_default());
        let policies = guarded.map(|(key, c)| Digest::of(format!("{key} {:?}", c.removal)));
        let protecting = self.components.iter().filter(|(_, c)| !c.protect.is_empty());
        let policies =
            policies.chain(protecting.map(|(key, c)| Digest::of(format!("{key} {}", c.protect))));
        let staying = self.components.iter().filter(|(_, c)| c.never_goes_back);
        let policies = policies.chain(staying.map(|(key, _)| Digest::of(format!("{key} stays"))));
        let objects = self.objects().map(DesiredObject::digest);
        Digest::of_parts(objects.chain([settings]).chain(policies).map(Digest::bytes))
    }

    /// The objects that `next` lacks, still without their UIDs. `deletion` is called for each release.
    pub(crate) fn retired_by(
        &self,
        next: &Content,
        deletion: impl Fn(&ObjectRef) -> Deletion,
    ) -> Vec<Retired> {
        let is_dropped = |object: &&DesiredObject| next.object(object.target()).is_none();
        let used: HashSet<&Key> = next.components.values().flat_map(|c| &c.resources).collect();
        let mut retired = Vec::new();
        for (key, component) in self.not_shared_with(next) {
            if let Some(release) = component.release.as_ref().filter(is_dropped) {
                retired.push(Retired {
                    depends_on: component.depends_on.clone(),
                    release: Some(RetiredRelease {
                        deletion: deletion(release.target()),
                        was_suspended: component.suspended,
                        installation: component.installation().unwrap_or_default(),
                    }),
                    ..Retired::new(release.target().clone(), key)
                });
            }
            let source = component.source.iter().filter(is_dropped).map(|s| s.target().clone());
            let resources = component.resources.iter().filter(|key| !used.contains(key));
            let resources = resources.map(|key| Kind::RESOURCE.at(key));
            retired.extend(source.chain(resources).map(|object| Retired::new(object, key)));
        }
        let project = self.project.iter().filter(is_dropped).map(DesiredObject::target);
        retired.extend(project.map(|project| Retired::new(project.clone(), &project.key)));
        retired
    }
}
