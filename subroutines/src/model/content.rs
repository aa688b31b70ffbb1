//! What a revision holds. These types are the stored format: add only fields that have a default.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{Exposure, FeatureToggle, Kcp, PlatformMeshSpec, Wait};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::digest::Digest;
use crate::model::ocm::Pin;
use crate::object::{DesiredObject, Key, Kind, ObjectRef};

/// One recorded state of a platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Counts up from 1.
    pub number: i64,
    /// When it was recorded.
    pub created: Timestamp,
    /// Why it was recorded.
    pub cause: Cause,
    /// How it differs from the one before.
    pub counts: Counts,
    /// What is to be running.
    pub content: Content,
    /// What earlier revisions had, and still existed when this one was recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) retired: Vec<Retired>,
    /// By component: fields that earlier revisions had in its release, and that another field
    /// manager still held when this one was recorded. They are removed all the same.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) reclaimed: BTreeMap<Key, Arc<Value>>,
    /// Set when removals were held back, so that the original plan id still approves them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) split_from: Vec<Start>,
}

/// What a plan's id knows of the revision that it starts from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Start {
    pub number: i64,
    pub content: Digest,
}

/// Why a revision was recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Cause {
    /// The input or its versions changed, and no approval was needed.
    Change,
    /// A plan was approved.
    Approval {
        /// The plan's id.
        plan: String,
    },
    /// It is a copy of an earlier revision.
    Rollback {
        /// That revision's number.
        to: i64,
    },
    /// The record was lost or damaged, and was read back from the live objects.
    Rebuild,
    /// It was read from the objects that the Go operator left.
    Takeover,
}

/// How many objects a change touches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Created.
    pub add: usize,
    /// Changed.
    pub change: usize,
    /// Deleted.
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    /// The chart's version or commit.
    pub version: String,
    /// Its Flux source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<DesiredObject>,
    /// Its HelmRelease, Kustomization or Application.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<DesiredObject>,
    /// Whether the profile keeps its release suspended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// The releases that it needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Key>,
    /// Those of them that Flux or Argo CD cannot wait for. Its release is created once they are
    /// ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) install_after: Vec<Key>,
    /// For an Application: its place among the sync waves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wave: Option<Wave>,
    /// The OCM Resources that were made for it.
    pub resources: Vec<Key>,
    /// The resolutions that it was rendered with.
    pub(crate) pins: BTreeMap<Key, Arc<Pin>>,
    /// It was taken over as it was found, and is not known to be what the input describes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

/// When an Application is created, among the others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Wave {
    /// Its sync wave, or that of a dependency if it is higher, so that no two wait for each other.
    pub number: i64,
    /// Whether the input sets its `syncWave`. Only then does it wait for the lower waves.
    pub is_given: bool,
}

/// The parts of the spec that the kcp subroutines and Wait read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlatformSettings {
    /// `spec.exposure`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    /// `spec.kcp`.
    pub kcp: Kcp,
    /// `spec.featureToggles`.
    pub feature_toggles: Vec<FeatureToggle>,
    /// `spec.wait`.
    pub wait: Wait,
}

/// An object that is to be deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Retired {
    /// The object.
    pub object: ObjectRef,
    /// The component that it belonged to.
    pub component: Key,
    /// For a release: the releases that must outlast it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Key>,
}

impl PlatformSettings {
    /// Takes them from a spec.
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
    /// Its source, then its release.
    pub fn objects(&self) -> impl Iterator<Item = &DesiredObject> {
        self.source.iter().chain(&self.release)
    }

    /// What its release waits for before it is created.
    fn order(&self) -> (&[Key], Option<Wave>) {
        (&self.install_after, self.wave.filter(|wave| wave.is_given))
    }
}

impl Content {
    /// Every source and release, and the AppProject.
    pub fn objects(&self) -> impl Iterator<Item = &DesiredObject> {
        self.components.values().flat_map(|component| component.objects()).chain(&self.project)
    }

    /// The object of that kind and name.
    pub fn object(&self, target: &ObjectRef) -> Option<&DesiredObject> {
        let own = self.components.get(&target.key).into_iter().flat_map(|c| c.objects());
        own.chain(&self.project).find(|object| object.target() == target)
    }

    /// The resolutions that it was rendered with.
    pub(crate) fn pins(&self) -> BTreeMap<Key, Arc<Pin>> {
        self.components.values().flat_map(|component| component.pins.clone()).collect()
    }

    /// Whether a component that both have is to be installed in another order in `other`.
    pub(crate) fn differs_in_order_from(&self, other: &Self) -> bool {
        self.components.iter().any(|(key, own)| {
            other.components.get(key).is_some_and(|other| own.order() != other.order())
        })
    }

    pub(crate) fn has_inherited(&self) -> bool {
        self.components.values().any(|component| component.inherited)
    }

    pub(crate) fn set_inherited(&mut self, inherited: bool) {
        for component in self.components.values_mut().filter(|c| c.inherited != inherited) {
            Arc::make_mut(component).inherited = inherited;
        }
    }

    /// Of the objects and settings alone: how they came about is no part of a plan's id.
    pub(crate) fn digest(&self) -> Digest {
        let settings = Digest::of(serde_json::to_vec(&self.settings).unwrap_or_default());
        Digest::of_parts(
            self.objects().map(DesiredObject::digest).chain([settings]).map(Digest::bytes),
        )
    }

    /// What is to be deleted once `next` is in force: whatever it lacks of this content, and of
    /// what was `retired` before.
    pub(crate) fn retired_by(&self, next: &Content, mut retired: Vec<Retired>) -> Vec<Retired> {
        let retire = |object: ObjectRef, component: &Key, depends_on: &[Key]| {
            let depends_on =
                if object.kind.is_release() { depends_on.to_vec() } else { Vec::new() };
            Retired { object, component: component.clone(), depends_on }
        };
        for (key, component) in &self.components {
            let dropped =
                component.objects().filter(|object| next.object(object.target()).is_none());
            retired.extend(dropped.map(|o| retire(o.target().clone(), key, &component.depends_on)));
            let kept = next.components.get(key).map_or(&[][..], |next| &next.resources);
            for resource in component.resources.iter().filter(|resource| !kept.contains(resource)) {
                let object = ObjectRef { kind: Kind::RESOURCE, key: resource.clone() };
                retired.push(retire(object, key, &[]));
            }
        }
        let project = self.project.as_ref().map(DesiredObject::target);
        retired.extend(project.map(|project| retire(project.clone(), &project.key, &[])));

        retired.retain(|entry| next.object(&entry.object).is_none());
        retired.sort_by(|a, b| a.object.cmp(&b.object));
        retired.dedup_by(|a, b| a.object == b.object);
        retired
    }
}
