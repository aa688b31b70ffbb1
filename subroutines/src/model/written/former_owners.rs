//! Whether a release may take an object that its chart names, and that exists already.

use std::fmt;

use crate::model::adoption;
use crate::model::inventory::ReleaseInventory;
use crate::model::object_owner::ObjectOwner;
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef};

/// With this annotation a user lets a release take the objects that the value lists by their ids.
const ADOPT_OBJECT: &str = "core.platform-mesh.io/adopt-object";
/// The value of [`ADOPT_OBJECT`] for whatever the chart names.
const EVERY_OBJECT: &str = "*";

/// What a requester's history says about the objects that a release finds. The defaults describe a requester
/// without a history.
pub(crate) trait FormerOwners: Sync {
    /// Whether the requester has left this Helm release running, and no longer has it.
    fn has_left_helm_release(&self, _key: &Key) -> bool {
        false
    }

    /// Whether the requester has left this release's objects running, and no longer has the release.
    fn has_left_release(&self, _release: &ObjectRef) -> bool {
        false
    }

    /// Whether the component has run before a restore, or with another kind of release. The component's objects
    /// may then lack their installer's marks.
    fn has_run_before(&self, _release: &ObjectRef) -> bool {
        false
    }
}

pub(crate) struct NoFormerOwners;

impl FormerOwners for NoFormerOwners {}

/// An object that a chart names, and that the chart's release has not installed.
pub(crate) struct ExistingObject {
    pub kind: String,
    pub key: Key,
    pub owner: Option<ObjectOwner>,
}

/// A release that has found an [`ExistingObject`].
pub(crate) struct Taker<'a> {
    pub release: &'a Live,
    pub inventory: &'a ReleaseInventory,
    pub has_run: bool,
    /// The user's own settings forbid the installer to take objects.
    pub takes_nothing: bool,
    pub former_owners: &'a dyn FormerOwners,
}

impl ExistingObject {
    /// The object as `Kind/name`, or as `Kind/namespace/name` if it is outside the release's target namespace.
    pub fn id_for(&self, release: &ReleaseInventory) -> String {
        match self.key.namespace() == release.installation.namespace {
            true => format!("{}/{}", self.kind, self.key.name()),
            false => format!("{}/{}", self.kind, self.key),
        }
    }
}

impl fmt::Display for ExistingObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.owner {
            Some(owner) => write!(f, "{} {} belongs to {owner}", self.kind, self.key),
            None => write!(f, "{} {} exists already", self.kind, self.key),
        }
    }
}

impl Taker<'_> {
    pub fn may_take(&self, object: &ExistingObject) -> bool {
        is_adopted(self.release, &object.id_for(self.inventory))
            || (!self.takes_nothing && self.is_left_over(object))
    }

    fn is_left_over(&self, object: &ExistingObject) -> bool {
        let (own, predecessor) = (&self.inventory.release, adoption::predecessor(self.release));
        let has_left = |kind: Kind, key: &Key| self.former_owners.has_left_release(&kind.at(key));
        let goes_on = || !self.has_run && self.former_owners.has_run_before(own);
        match &object.owner {
            // A reinstall leaves the release's guarded objects behind, under its former Helm release.
            Some(ObjectOwner::HelmRelease { key, through }) => {
                (own.kind == Kind::HELM_RELEASE && through.as_ref() == Some(&own.key))
                    || self.former_owners.has_left_helm_release(key)
            }
            Some(ObjectOwner::Kustomization(key)) => has_left(Kind::KUSTOMIZATION, key),
            Some(ObjectOwner::Application(id)) => {
                predecessor.is_some_and(|key| id.is(&key))
                    || has_left(Kind::APPLICATION, &id.key_or_in(own.key.namespace()))
                    || (&*id.name == own.key.name() && goes_on())
            }
            // People create a chart's namespace themselves, and Helm leaves its annotations off the CRDs of a
            // chart's `crds` folder.
            None if [Kind::NAMESPACE, Kind::CRD].iter().any(|kind| kind.name() == object.kind) => {
                true
            }
            None => (!self.has_run && predecessor.is_some()) || goes_on(),
        }
    }
}

/// Whether a user has let the `release` take the object with this `id`.
pub(crate) fn is_adopted(release: &Live, id: &str) -> bool {
    let mut listed = release.annotation(ADOPT_OBJECT).into_iter().flat_map(|list| list.split(','));
    listed.any(|entry| [id, EVERY_OBJECT].contains(&entry.trim()))
}

pub(crate) fn adopts_every_object(release: &Live) -> bool {
    is_adopted(release, EVERY_OBJECT)
}

/// The message of a component whose release may not take the objects with these `ids`.
pub(crate) fn contest(release: &ObjectRef, ids: &str, cause: impl fmt::Display) -> String {
    format!(
        "{release} is not applied, because {cause}; to take over, annotate {release} with \
         {ADOPT_OBJECT}={ids}"
    )
}

/// Like [`contest`], for a release that can take only all objects or none.
pub(crate) fn contest_of_all(release: &ObjectRef, cause: impl fmt::Display) -> String {
    contest(release, EVERY_OBJECT, cause)
}

/// A source or release as it is to be written.
pub(crate) struct Written {
    pub object: DesiredObject,
    /// Why the release is not applied, if another Application has one of the chart's objects.
    pub contest: Option<String>,
}
