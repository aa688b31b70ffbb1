//! Who owns a Resource, source or release on the cluster. The operator writes and deletes only what the
//! PlatformMesh owns.

use std::collections::BTreeMap;

use jiff::Timestamp;
use platform_mesh_api::OPERATOR_CREATED_LABEL;
use serde_json::Value;

use super::adoption::{self, is_superseded};
use super::claim::{ClaimOutcome, HelmClaim, HelmRecord, Rival};
use super::content::{Doomed, Revision};
use super::managers::{
    RESOURCE_MANAGER, belongs_to_provider, is_from_a_platform, is_from_a_profile, ownership,
};
use super::profile::Blueprint;
use super::release::{self, Installation};
use super::revision::{History, Plan};
use crate::object::{Key, Kind, Live, ObjectRef, Owner, Peers, STAMP_ANNOTATION};

/// What one PlatformMesh knows when it checks who owns an object.
#[derive(Clone, Copy)]
pub(crate) struct Claimant<'a> {
    pub manager: &'a str,
    /// Every PlatformMesh.
    pub peers: &'a Peers,
    /// The revisions of the other PlatformMeshes. These revisions count only for an object that the claimant
    /// has neither written nor listed.
    pub others: &'a [(Key, History)],
}

impl Claimant<'_> {
    /// `is_listed` says that the PlatformMesh's revision in force has the object.
    pub fn owner_of(&self, kind: Kind, live: &Live, is_listed: bool) -> Owner {
        // The operator has written the release, but only to stop it.
        if is_superseded(live) {
            return Owner::SomeoneElse;
        }
        if let Some(holder) = self.peers.other_holder(live, self.manager) {
            return Owner::Other(holder.to_string());
        }
        if live.has_manager(self.manager) {
            return Owner::Us;
        }
        if belongs_to_provider(live) {
            return Owner::SomeoneElse;
        }
        // Another PlatformMesh may have taken the object over, or had it restored, and not written it yet.
        let target = kind.at(&live.key);
        let mut others = self.others.iter().filter(|_| !is_listed);
        if let Some((other, _)) = others.find(|(_, h)| h.lists(&target, Some(&live.uid))) {
            return Owner::Other(format!("PlatformMesh {other}"));
        }
        let belongs_to_operator = if kind.is_release() {
            // The operator also sets versions in users' own releases.
            is_from_a_profile(live)
        } else {
            is_from_a_platform(live) || live.has_manager(RESOURCE_MANAGER)
        };
        Owner::of(live, belongs_to_operator || (is_listed && may_be_restored(kind, live)))
    }

    /// Who owns a release of another name that has a Helm release which this PlatformMesh asks for. `history`
    /// is this PlatformMesh's history.
    pub fn owner_of_rival(&self, rival: &Rival, history: &History) -> Owner {
        let (target, live) = (rival.target(), rival.live());
        let is_listed = history.lists(&target, Some(&live.uid));
        let is_written = live.has_manager(self.manager);
        match self.owner_of(target.kind, live, is_listed) {
            // The adopt annotation gives the rival's Helm release up, and not the rival itself.
            Owner::Us if !is_listed && !is_written => Owner::SomeoneElse,
            owner => owner,
        }
    }
}

/// A restore keeps all but the field managers. So a release that has neither a stamp nor what the operator
/// always renders is another release of the same name. A source has no such marks.
fn may_be_restored(kind: Kind, live: &Live) -> bool {
    struct LooksRendered(bool);
    match release::find(kind) {
        Some(release) => {
            let check = || LooksRendered(live.decode().is_ok_and(|v| (release.looks_rendered)(&v)));
            live.annotation(STAMP_ANNOTATION).is_some() || live.memo(check).0
        }
        None => kind != Kind::APP_PROJECT || live.label(OPERATOR_CREATED_LABEL).is_some(),
    }
}

/// What the cluster already has of the sources and releases that a change adds.
#[derive(Clone, Default)]
pub(crate) struct ExistingObjects {
    /// The objects that someone else owns, each with the reason why it is left alone. The objects' components
    /// stay out of the plan, so that a revision lists only what the PlatformMesh owns.
    pub contested: BTreeMap<ObjectRef, String>,
    /// The releases that are free to take, and that would then be reinstalled, each with the cause.
    pub reinstalled: BTreeMap<ObjectRef, String>,
    /// The components that adopt a Helm release, each with the namespace of its record.
    pub(crate) storage_namespaces: BTreeMap<Key, String>,
    /// The guarded objects of each release that the plan uninstalls.
    pub(crate) guarded: BTreeMap<ObjectRef, Vec<Doomed>>,
}

impl ExistingObjects {
    pub fn add(&mut self, change: &Plan, kind: Kind, live: &Live, owner: &Owner) {
        let target = kind.at(&live.key);
        let is_unsafe = || adoption::objection(&target, live).filter(|_| kind.is_release());
        match owner.objection(&target).or_else(is_unsafe) {
            Some(objection) => self.contested.extend([(target, objection)]),
            None => self
                .reinstalled
                .extend(reason_to_reinstall(change, kind, live).map(|cause| (target, cause))),
        }
    }

    /// Notes who has the Helm release of a claim. `base` is the revision in force, and `history` is the
    /// claimant's history.
    pub fn add_claim(
        &mut self,
        claim: &HelmClaim,
        (rivals, records): (&[(Rival, Owner)], &[HelmRecord]),
        (base, history): (Option<&Revision>, &History),
    ) {
        let release = &claim.release;
        if self.contested.contains_key(release) {
            return;
        }
        let own_installation = |found: &Installation, first_deployed: Option<Timestamp>| {
            let is_found = |own: &Installation| {
                own.name == found.name
                    && (own.namespace == found.namespace
                        || own.storage_namespace == found.storage_namespace)
            };
            let running = base.into_iter().flat_map(|base| base.content.components.values());
            // The plan already has the impact of a change to a release that runs.
            if running.filter_map(|component| component.installation()).any(|own| is_found(&own)) {
                return Some(claim.installation.clone());
            }
            // An uninstall by Argo CD leaves Helm's record, and no workload for another chart to delete.
            let kept =
                || history.left_running(&found.name).unwrap_or_else(|| claim.installation.clone());
            // After a release was retired, someone else may have installed another of its name.
            let mut retired =
                history.retirements().filter(|retired| is_found(&retired.installation));
            retired
                .any(|retired| first_deployed.is_some_and(|time| time <= retired.time))
                .then(kept)
        };
        match claim.judge(rivals, records, own_installation) {
            // Argo CD keeps no record, and prunes what it finds under the Application's name.
            ClaimOutcome::Free if release.kind == Kind::APPLICATION => {
                let is_running = base.is_some_and(|base| base.content.object(release).is_some());
                let kept = history.left_running(&claim.installation.name).filter(|_| !is_running);
                let cause = kept.and_then(|kept| kept.reason_to_swap_chart(&claim.installation));
                self.reinstalled.extend(cause.map(|cause| (release.clone(), cause)));
            }
            ClaimOutcome::Free => {}
            ClaimOutcome::Contested(objection) => {
                self.contested.extend([(release.clone(), objection)])
            }
            ClaimOutcome::Adopted { storage_namespace, reinstall } => {
                self.storage_namespaces
                    .extend(storage_namespace.map(|ns| (release.key.clone(), ns)));
                self.reinstalled.extend(reinstall.map(|cause| (release.clone(), cause)));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.contested.is_empty()
            && self.reinstalled.is_empty()
            && self.storage_namespaces.is_empty()
            && self.guarded.is_empty()
    }
}

fn reason_to_reinstall(change: &Plan, kind: Kind, live: &Live) -> Option<String> {
    let (kind, component) = (release::find(kind)?, change.content.components.get(&live.key)?);
    let (found, mut desired) = (live.decode().ok()?, component.installation()?);
    // A storage namespace that someone else has set stays, unless the revision sets one.
    if let Some(key) = kind.storage_key
        && !ownership(live, &found).child("spec").child(key).has_ours()
        && component.release.as_ref()?.value()["spec"][key].is_null()
    {
        desired.storage_namespace.clear();
    }
    (kind.installation)(&found, &Value::Null).reason_to_reinstall(&desired)
}

/// Whether a Resource is from an earlier profile. After a restore, only the revision in force tells such a
/// Resource from a user's own.
pub(crate) fn is_dropped_resource(
    resource: &Live,
    blueprint: &Blueprint,
    history: &History,
) -> bool {
    let target = Kind::RESOURCE.at(&resource.key);
    !blueprint.release_index.has_resource(&resource.key)
        && history.lists(&target, Some(&resource.uid))
}
