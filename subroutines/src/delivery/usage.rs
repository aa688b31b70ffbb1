//! Whether someone else needs a guarded object. A Namespace or a CRD also takes other objects with it.

use std::sync::Arc;
use std::time::Duration;

use platform_mesh_api::GuardedObject;

use super::holdings::{BEFORE_A_CHANGE, name_of};
use super::inspector::{Inspector, is_lasting};
use crate::model::guard::{AnyData, ObjectRecord, Protection, patches};
use crate::model::inventory::{Installer, InventoryEntry, ReleaseInventory};
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Failure, Selector, Wanted};

pub(crate) fn takes_others_with_it(object: &GuardedObject) -> bool {
    is(object, Kind::NAMESPACE) || is(object, Kind::CRD)
}

fn is(object: &GuardedObject, kind: Kind) -> bool {
    object.kind == kind.name() && object.api_version == kind.api_version()
}

fn with_inventory(
    release: &ObjectRef,
    live: Option<Arc<Live>>,
) -> Option<(Arc<ReleaseInventory>, Arc<Live>)> {
    ReleaseInventory::of(release.kind, live.as_ref()?).zip(live)
}

impl Inspector<'_> {
    /// Names a release among `releases`, or an object with data, that needs `object`. The objects that are `going`
    /// anyway do not count, and whatever cannot be read just now does.
    pub async fn user_of(
        &self,
        (object, owner): (&GuardedObject, &ReleaseInventory),
        releases: &[&ObjectRef],
        going: &[&GuardedObject],
    ) -> Option<String> {
        for &release in releases {
            let Ok(live) = self.access.get_if_installed(release).await else {
                return Some(release.to_string());
            };
            let Some((inventory, _)) = with_inventory(release, live) else { continue };
            if self.is_used_by(object, &inventory).await {
                return Some(release.to_string());
            }
        }
        if !takes_others_with_it(object) {
            return None;
        }
        match self.data_under(object, owner, going).await {
            Ok(found) => found.map(|data| data.to_string()),
            Err(failure) => (!is_lasting(&failure)).then(|| "an object that cannot be read".into()),
        }
    }

    async fn is_used_by(&self, object: &GuardedObject, inventory: &ReleaseInventory) -> bool {
        let mut entries = inventory.entries().iter().filter(|entry| !entry.is_dropped);
        if let Some((plural, group)) = object.name.split_once('.').filter(|_| is(object, Kind::CRD))
        {
            let of_group = Vec::from_iter(entries.clone().filter(|it| it.kind.group == group));
            if self.has_one_of(plural, &of_group, inventory).await {
                return true;
            }
        }
        let homes = [inventory.release.key.namespace(), &inventory.installation.namespace];
        let is_inside = |namespace: &str| is(object, Kind::NAMESPACE) && namespace == object.name;
        // Two charts may have the object for a while, and each upgrade takes the object back.
        let is_listed = |entry: &InventoryEntry| {
            (&entry.kind.kind, entry.key.name()) == (&object.kind, &object.name)
                && (object.namespace.is_empty() || entry.key.namespace() == object.namespace)
                && inventory.release.key.to_string() != object.component
        };
        homes.into_iter().any(is_inside)
            || entries.any(|entry| is_inside(entry.key.namespace()) || is_listed(entry))
    }

    /// An object of a guarded kind that would go with the Namespace or CRD `object`, and is not `going` anyway.
    async fn data_under(
        &self,
        object: &GuardedObject,
        inventory: &ReleaseInventory,
        going: &[&GuardedObject],
    ) -> Result<Option<ObjectRef>, Failure> {
        let site = self.site(inventory)?;
        let namespace = is(object, Kind::NAMESPACE).then_some(object.name.as_str());
        let is_under = |kind: &Kind| match namespace {
            Some(_) => kind.is_namespaced(),
            None => object.name.split_once('.') == Some((kind.plural(), kind.group())),
        };
        let served = &self.access.target.served;
        let kinds =
            served.among(site.cluster, &Protection::default_kinds(), BEFORE_A_CHANGE).await?;
        for kind in kinds.into_iter().filter(is_under) {
            let all = site
                .read::<AnyData>(
                    kind,
                    namespace,
                    Selector::Everything,
                    Wanted::Group(&Key::default()),
                )
                .await?;
            let stays =
                |found: &&Arc<AnyData>| going.iter().all(|it| it.uid.as_ref() != Some(&found.uid));
            if let Some(found) = all.iter().find(stays) {
                return Ok(Some(kind.at(&found.key)));
            }
        }
        Ok(None)
    }

    /// `Ok` once the uninstall of `release` takes nothing from the releases that are `staying`. Helm's uninstall
    /// goes by the release's manifest, so a HelmRelease without the guard's patches gets them first.
    pub async fn check_uninstall_spares(
        &self,
        release: &ObjectRef,
        protection: &Protection,
        staying: &[&ObjectRef],
    ) -> Result<(), Blocked> {
        let live = self.access.get_if_installed(release).await?.filter(|live| !live.deleting);
        let Some((inventory, live)) = with_inventory(release, live) else { return Ok(()) };
        let others =
            Vec::from_iter(staying.iter().copied().filter(|other| other.key != release.key));
        let deleted = self.deleted_by_installer(&inventory, &live, protection).await;
        for object in deleted.iter().filter(|object| takes_others_with_it(object)) {
            let going = Vec::from_iter(&deleted);
            let Some(user) = self.user_of((object, &inventory), &others, &going).await else {
                continue;
            };
            let cause = format!(
                "{release} is not uninstalled yet, because {user} needs {object}, which the uninstall would delete"
            );
            if inventory.installer == Installer::Argo {
                return Err(Blocked::error(format!(
                    "{cause}; give that object the sync option Delete=false, or set `removal: Keep`"
                )));
            }
            match patches::ahead_request(&live, inventory.installer, protection) {
                Some(request) => {
                    let (applier, cluster) = (self.access.applier, &self.access.target.controllers);
                    applier.ask_controller(cluster, release.kind, &live, request).await?;
                }
                None if !patches::is_awaited_by(&live) => break,
                None if self
                    .access
                    .read_health(release)
                    .await?
                    .is_some_and(|it| it.has_applied()) =>
                {
                    break;
                }
                None => {}
            }
            return Err(Blocked::waiting(format!("{cause}; Flux is to mark that object first")));
        }
        Ok(())
    }

    /// The guarded objects that the installer may delete by itself in an uninstall.
    async fn deleted_by_installer(
        &self,
        inventory: &ReleaseInventory,
        live: &Live,
        protection: &Protection,
    ) -> Vec<GuardedObject> {
        let recorded = ObjectRecord::CLAIM_OWNERS.of(live);
        let holdings = self.holdings(inventory, protection, &recorded, Duration::MAX).await;
        let going = holdings.objects.iter().filter(|held| {
            !held.is_lifted && held.object.is_uninstalled_by(inventory.installer, held.kind)
        });
        // Argo CD deletes no CRD.
        let unseen =
            holdings.unseen.iter().map(|(entry, _)| entry).filter(|entry| {
                inventory.installer != Installer::Argo || !entry.kind.is(Kind::CRD)
            });
        let release = &inventory.release;
        going.map(|held| held.name(release)).chain(unseen.map(|it| name_of(it, release))).collect()
    }

    /// An entry whose kind cannot be looked up counts.
    async fn has_one_of(
        &self,
        plural: &str,
        entries: &[&InventoryEntry],
        inventory: &ReleaseInventory,
    ) -> bool {
        let Ok(site) = self.site(inventory) else { return !entries.is_empty() };
        for entry in entries {
            if site.kind_of(entry).await.ok().is_none_or(|kind| kind.plural() == plural) {
                return true;
            }
        }
        false
    }
}
