//! Finding a release's guarded objects: those that its chart has, and those that its chart has dropped.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use platform_mesh_api::GuardedObject;

use super::inspector::{Inspector, Site, is_lasting};
use crate::model::content::Doomed;
use crate::model::guard::{ClaimOwners, DataObject, ObjectNames, ObjectRecord, Protection};
use crate::model::inventory::{GroupKind, Installer, InventoryEntry, ReleaseInventory};
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::cluster::{Failure, Fault, Selector, Wanted};

/// A database's cluster may own a StatefulSet, and be owned by an application's object.
const MAX_OWNER_DEPTH: usize = 4;
/// How old the list of served kinds may be when no inventory tells the release's kinds, and a change is about to go.
pub(super) const BEFORE_A_CHANGE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Holdings {
    pub objects: Vec<HeldObject>,
    /// The guarded objects that the release lists and the operator cannot read, each with the cause.
    pub unseen: Vec<(InventoryEntry, Failure)>,
    /// Why the operator cannot tell what a release without an inventory has.
    pub blindness: Option<Failure>,
    /// The release lists a guarded object that does not exist yet.
    pub awaits_objects: bool,
    /// The objects that are guarded only because they own claims.
    pub claim_owners: ObjectNames,
}

pub(super) struct HeldObject {
    pub kind: Kind,
    pub object: Arc<DataObject>,
    /// The release does not list the object as a part of its chart. During a Helm action that also holds for a new object.
    pub is_unlisted: bool,
    /// `protect` takes the kind off, and the object still has the operator's mark.
    pub is_lifted: bool,
}

/// What decides whether an object is guarded.
struct Criteria<'a> {
    protection: &'a Protection,
    /// The claim owners that the release has on record.
    recorded: &'a ObjectNames,
}

impl Inspector<'_> {
    /// The guarded objects that an uninstall of `release` deletes.
    pub async fn lost_with(
        &self,
        release: &ObjectRef,
        protection: &Protection,
    ) -> Result<Vec<Doomed>, Failure> {
        let live = match self.access.get_if_installed(release).await {
            // The operator does not delete a release that is out of its reach either.
            Ok(None) | Err(Failure { fault: Fault::OutOfReach, .. }) => return Ok(Vec::new()),
            Ok(Some(live)) => live,
            Err(failure) => return Err(failure),
        };
        let Some(inventory) = ReleaseInventory::of(release.kind, &live) else {
            return Ok(Vec::new());
        };
        let holdings = self
            .holdings(&inventory, protection, &ObjectRecord::CLAIM_OWNERS.of(&live), Duration::MAX)
            .await;
        if let Some(failure) = holdings.failures().find(|failure| !is_lasting(failure)) {
            return Err(failure.clone());
        }
        let going = holdings.objects.iter().filter(|held| {
            let is_dropped = held.is_unlisted && inventory.entries.is_some();
            !held.is_lifted
                && held.object.goes_with_its_release(held.kind, inventory.installer, is_dropped)
        });
        let objects = going
            .map(|held| held.name(release))
            .chain(holdings.unseen.iter().map(|(entry, _)| name_of(entry, release)));
        let doomed = |object| Doomed {
            object,
            release: release.clone(),
            installation: inventory.installation.clone(),
            is_uninstalled: true,
        };
        Ok(objects.map(doomed).collect())
    }

    /// `recorded` are the release's claim owners. The list of served kinds is at most `max_age` old.
    pub(super) async fn holdings(
        &self,
        inventory: &ReleaseInventory,
        protection: &Protection,
        recorded: &ObjectNames,
        max_age: Duration,
    ) -> Holdings {
        let (criteria, site, mut holdings) =
            (Criteria { protection, recorded }, self.site(inventory), Holdings::default());
        let mut listed_kinds = Vec::new();
        for entry in inventory.entries().iter().filter(|entry| criteria.may_concern(&entry.kind)) {
            let found = match &site {
                Ok(site) => holdings.add_listed(*site, entry, &criteria).await,
                Err(failure) => Err(failure.clone()),
            };
            match found {
                Ok(kind) => listed_kinds.extend(kind),
                Err(failure) if criteria.is_known_to_guard(&entry.kind, &entry.key) => {
                    holdings.unseen.push((entry.clone(), failure))
                }
                Err(_) => {}
            }
        }
        let unlisted = match site {
            Ok(_) if inventory.installer == Installer::Argo => Ok(()),
            Ok(site) => holdings.add_unlisted(site, listed_kinds, &criteria, max_age).await,
            Err(failure) => Err(failure),
        };
        holdings.blindness = unlisted.err().filter(|_| inventory.entries.is_none());
        holdings
    }
}

impl Holdings {
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.unseen.iter().map(|(_, failure)| failure).chain(&self.blindness)
    }

    /// Returns the entry's kind, if the entry was read.
    async fn add_listed(
        &mut self,
        site: Site<'_>,
        entry: &InventoryEntry,
        criteria: &Criteria<'_>,
    ) -> Result<Option<Kind>, Failure> {
        let is_guarded = self.is_guarded(site, (&entry.kind, &entry.key), criteria).await;
        if !is_guarded && !criteria.protection.lifts(&entry.kind) {
            return Ok(None);
        }
        let found = async {
            let kind = site.kind_of(entry).await?;
            Ok((kind, site.object::<DataObject>(kind, &entry.key).await?))
        };
        let (kind, object) = match found.await {
            Err(Failure { fault: Fault::NotInstalled, .. }) if !site.is_presumed() => {
                self.awaits_objects |= is_guarded;
                return Ok(None);
            }
            Err(failure) if is_guarded => {
                self.unseen.push((entry.clone(), failure));
                return Ok(None);
            }
            found => found?,
        };
        // Helm never deletes the CRDs of a chart's `crds` folder, and leaves its annotations off them.
        let is_local_application =
            site.inventory.installer == Installer::Argo && !site.is_presumed();
        match object.filter(|object| match is_local_application {
            true => site.inventory.has_synced(entry, &object.provenance),
            false => site.inventory.has_installed(&object.provenance),
        }) {
            Some(object) => self.add(HeldObject {
                kind,
                object,
                is_unlisted: entry.is_dropped,
                is_lifted: !is_guarded,
            }),
            None if site.is_presumed() && is_guarded => {
                return Err(Failure::new(
                    Fault::OutOfReach,
                    "the operator's clusters lack the object",
                ));
            }
            None => self.awaits_objects |= is_guarded,
        }
        Ok(Some(kind))
    }

    /// Goes on after a kind that cannot be read, and returns the first failure.
    async fn add_unlisted(
        &mut self,
        site: Site<'_>,
        mut kinds: Vec<Kind>,
        criteria: &Criteria<'_>,
        max_age: Duration,
    ) -> Result<(), Failure> {
        for kind in kinds_to_search(site, criteria, &kinds, max_age).await? {
            kinds.extend(
                kinds
                    .iter()
                    .all(|known| (known.name(), known.group()) != (kind.name(), kind.group()))
                    .then_some(kind),
            );
        }
        kinds.dedup();
        let mut result = Ok(());
        for kind in kinds {
            let held = match site.held::<DataObject>(kind).await {
                // A tenant's release has no such objects, and nobody installs them with the rights of one namespace.
                Err(Failure { fault: Fault::OutOfReach, .. })
                    if site.inspector.access.tenant.is_some() =>
                {
                    continue;
                }
                Err(failure) => {
                    result = result.and(Err(failure));
                    continue;
                }
                Ok(held) => held,
            };
            // A restore into another namespace leaves the release's name on the copy. A Kustomization may drop all
            // that it has in a namespace.
            let may_be_anywhere = site.inventory.entries.is_none()
                || site.inventory.installer == Installer::Kustomize;
            let is_own = |object: &Arc<DataObject>| {
                !object.provenance.is_incidental
                    && (may_be_anywhere || site.inventory.reaches(object.key.namespace()))
            };
            for object in held.into_iter().filter(is_own) {
                let (name, key) = (GroupKind::from(kind), &object.key);
                let is_entry = |entry: &InventoryEntry| {
                    entry.kind == name
                        && entry.key.name() == key.name()
                        && (!kind.is_namespaced() || entry.key == *key)
                };
                let is_listed = site.inventory.entries().iter().any(is_entry);
                let is_known = self.objects.iter().any(|known| known.object.uid == object.uid);
                if !is_listed
                    && !is_known
                    && (object.has_marker || self.is_guarded(site, (&name, key), criteria).await)
                {
                    let is_lifted =
                        site.inventory.entries.is_none() && criteria.protection.lifts(&name);
                    self.add(HeldObject { kind, object, is_unlisted: true, is_lifted });
                }
            }
        }
        result
    }

    fn add(&mut self, held: HeldObject) {
        if !held.object.is_being_deleted && (held.object.has_marker || !held.is_lifted) {
            self.objects.push(held);
        }
    }

    async fn is_guarded(
        &mut self,
        site: Site<'_>,
        (kind, key): (&GroupKind, &Key),
        criteria: &Criteria<'_>,
    ) -> bool {
        if criteria.is_known_to_guard(kind, key) || criteria.protection.lifts(kind) {
            return !criteria.protection.lifts(kind);
        }
        let namespace = if key.namespace().is_empty() {
            &site.inventory.installation.namespace
        } else {
            key.namespace()
        };
        let owner = (kind.clone(), key.name().to_owned());
        let owns_a_claim = claim_owners_in(site, namespace).await.contains(&owner);
        self.claim_owners.extend(owns_a_claim.then_some(owner));
        owns_a_claim
    }
}

impl Criteria<'_> {
    fn may_concern(&self, kind: &GroupKind) -> bool {
        self.protection.covers(kind)
            || self.protection.lifts(kind)
            || kind.is_custom()
            || kind.is(Kind::STATEFUL_SET)
    }

    fn is_known_to_guard(&self, kind: &GroupKind, key: &Key) -> bool {
        let is_recorded =
            || self.recorded.iter().any(|(own, name)| own == kind && name == key.name());
        self.protection.covers(kind) || (is_recorded() && !self.protection.lifts(kind))
    }
}

/// The served kinds among which the release may have guarded objects that it does not list.
async fn kinds_to_search(
    site: Site<'_>,
    criteria: &Criteria<'_>,
    listed: &[Kind],
    max_age: Duration,
) -> Result<Vec<Kind>, Failure> {
    let (served, id) = (&site.inspector.access.target.served, site.cluster.id());
    let known =
        site.inspector.default_kinds.lock().get(&id).cloned().filter(|_| max_age == Duration::MAX);
    let defaults = match known {
        Some(known) => known?,
        None => {
            let wanted = [Protection::default_kinds(), vec![Kind::STATEFUL_SET.into()]].concat();
            let found = Box::pin(served.among(site.cluster, &wanted, max_age)).await.map(Arc::from);
            site.inspector.default_kinds.lock().insert(id, found.clone());
            found?
        }
    };
    let named = criteria.protection.named().chain(criteria.recorded.iter().map(|(kind, _)| kind));
    let further = Vec::from_iter(BTreeSet::from_iter(named).into_iter().cloned());
    let mut kinds = defaults.to_vec();
    if !further.is_empty() {
        kinds.extend(Box::pin(served.among(site.cluster, &further, max_age)).await?);
    }
    // The release may drop its last object of a kind whose CRD has come since.
    if listed.iter().any(|kind| !kinds.contains(kind)) {
        served.add(site.cluster, listed).await;
    }
    Ok(kinds)
}

/// What the operator may not read has no owners.
async fn claim_owners_in(site: Site<'_>, namespace: &str) -> Arc<ObjectNames> {
    let id = (site.cluster.id(), namespace.to_owned());
    if let Some(known) = site.inspector.claim_owners.lock().get(&id) {
        return known.clone();
    }
    let read = async |kind, wanted: Wanted<'_>| {
        let owned = site
            .read::<ClaimOwners>(kind, Some(namespace), Selector::Everything, wanted)
            .await
            .unwrap_or_default();
        Vec::from_iter(owned.iter().flat_map(|owned| owned.owners.clone()))
    };
    let (mut found, mut owners) = (
        ObjectNames::new(),
        read(Kind::VOLUME_CLAIM, Wanted::Group(&ClaimOwners::group_in(namespace))).await,
    );
    for _ in 0..MAX_OWNER_DEPTH {
        for owner in std::mem::take(&mut owners) {
            if found.insert((
                GroupKind::in_api_version(&owner.kind, &owner.api_version),
                owner.name.clone(),
            )) && let Ok(kind) = site.discover(owner.api_version, &owner.kind).await
                && kind.is_namespaced()
            {
                owners.extend(read(kind, Wanted::Object(&Key::new(namespace, &owner.name))).await);
            }
        }
    }
    site.inspector.claim_owners.lock().entry(id).or_insert(found.into()).clone()
}

impl HeldObject {
    pub fn target(&self) -> ObjectRef {
        self.kind.at(&self.object.key)
    }

    /// The object as a status names it.
    pub fn name(&self, release: &ObjectRef) -> GuardedObject {
        GuardedObject {
            component: release.key.to_string(),
            api_version: self.kind.api_version().into(),
            kind: self.kind.name().into(),
            namespace: self.object.key.namespace().into(),
            name: self.object.key.name().into(),
            uid: Some(self.object.uid.clone()),
        }
    }
}

/// Like [`HeldObject::name`], for an object that was not read.
pub(super) fn name_of(entry: &InventoryEntry, release: &ObjectRef) -> GuardedObject {
    GuardedObject {
        component: release.key.to_string(),
        api_version: entry.api_version(),
        kind: entry.kind.kind.clone(),
        namespace: entry.key.namespace().into(),
        name: entry.key.name().into(),
        uid: None,
    }
}
