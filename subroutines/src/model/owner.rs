//! Whose a Resource, source or release on the cluster is. The operator writes and deletes only what
//! is the PlatformMesh's own.

use platform_mesh_api::{ADOPT_ANNOTATION, OPERATOR_CREATED_LABEL};
use serde_json::Value;

use super::managers::{RESOURCE_MANAGER, is_from_a_platform, is_from_a_profile};
use super::profile::Blueprint;
use super::release;
use super::revision::{Assessment, History};
use crate::object::{Key, Kind, Live, ObjectRef, Peers, manager_of};

/// Whose an object is.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// The PlatformMesh that asks.
    Us,
    /// Another PlatformMesh.
    OtherMesh(Key),
    /// Someone who is not the operator.
    SomeoneElse,
}

/// What one PlatformMesh knows when it asks.
#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    /// The PlatformMesh.
    pub mesh: &'a Key,
    /// Every PlatformMesh.
    pub peers: &'a Peers,
    /// The revisions of the others. They count only for an object that this one has neither written
    /// nor listed.
    pub others: &'a [(Key, History)],
}

impl Claimant<'_> {
    /// `is_listed` says that the PlatformMesh's revision in force has the object.
    pub fn owner_of(&self, kind: Kind, live: &Live, is_listed: bool) -> Owner {
        let manager = manager_of(Kind::PLATFORM_MESH, self.mesh);
        if let Some(holder) = self.peers.other_holder(live, &manager) {
            return Owner::OtherMesh(holder.key);
        }
        if live.has_manager(&manager) {
            return Owner::Us;
        }
        // It may have taken the object over, or got it back from a restore, and not written it yet.
        let target = ObjectRef { kind, key: live.key.clone() };
        let mut others = self.others.iter().filter(|_| !is_listed);
        if let Some((other, _)) = others.find(|(_, it)| it.lists(&target, Some(&live.uid))) {
            return Owner::OtherMesh(other.clone());
        }
        let is_the_operators = if kind.is_release() {
            // It also sets versions in users' own releases.
            is_from_a_profile(live)
        } else {
            is_from_a_platform(live) || live.has_manager(RESOURCE_MANAGER)
        };
        if is_the_operators
            || live.has_adopt_annotation()
            || (is_listed && may_be_restored(kind, live))
        {
            Owner::Us
        } else {
            Owner::SomeoneElse
        }
    }
}

/// A restore keeps all but the field managers. So a release that lacks what the operator always
/// renders is another one of the same name. A source has no such marks.
fn may_be_restored(kind: Kind, live: &Live) -> bool {
    struct LooksRendered(bool);
    let has_label = live.label(OPERATOR_CREATED_LABEL).is_some();
    match release::find(kind) {
        Some(release) => {
            let check =
                || LooksRendered(live.decode().is_ok_and(|it| (release.looks_rendered)(&it)));
            has_label && live.memo(check).0
        }
        None => has_label || kind != Kind::APP_PROJECT,
    }
}

impl Owner {
    /// Why `target` is left alone. `None` if it is ours.
    pub fn objection(&self, target: &ObjectRef) -> Option<String> {
        match self {
            Self::Us => None,
            Self::OtherMesh(mesh) => Some(format!("{target} belongs to PlatformMesh {mesh}")),
            Self::SomeoneElse => Some(format!(
                "{target} was made by someone else; to take it over, annotate it with {ADOPT_ANNOTATION}=true"
            )),
        }
    }

    /// Like [`objection`](Self::objection), for an object that `change` adds. It also says if taking
    /// it over would destroy what it has installed.
    pub fn objection_to(&self, change: &Assessment, kind: Kind, live: &Live) -> Option<String> {
        let objection = self.objection(&ObjectRef { kind, key: live.key.clone() })?;
        Some(match reason_to_reinstall(change, kind, live) {
            Some(cause) if *self == Self::SomeoneElse => {
                format!("{objection}, which reinstalls it because {cause}")
            }
            _ => objection,
        })
    }
}

fn reason_to_reinstall(change: &Assessment, kind: Kind, live: &Live) -> Option<String> {
    let found = (release::find(kind)?.installation)(&live.decode().ok()?, &Value::Null);
    let mut desired = change.content.components.get(&live.key)?.installation()?;
    // The operator does not set it, so theirs stays.
    desired.storage_namespace.clear();
    found.reason_to_reinstall(&desired)
}

/// Whether a Resource is from an earlier profile. After a restore, only the revision in force tells
/// it from a user's own.
pub fn is_dropped_resource(resource: &Live, blueprint: &Blueprint, history: &History) -> bool {
    let target = ObjectRef { kind: Kind::RESOURCE, key: resource.key.clone() };
    !blueprint.release_index.has_resource(&resource.key)
        && history.lists(&target, Some(&resource.uid))
}
