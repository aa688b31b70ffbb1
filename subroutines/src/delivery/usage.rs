//! A Namespace or a CRD takes other releases' objects with it, and so stays while one of them needs it.

use std::time::Duration;

use platform_mesh_api::GuardedObject;

use super::holdings::name_of;
use super::inspector::Inspector;
use crate::model::guard::{Protection, patches};
use crate::model::inventory::{Installer, InventoryEntry, ReleaseInventory};
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::Blocked;

pub(super) fn takes_others_with_it(object: &GuardedObject) -> bool {
    is(object, Kind::NAMESPACE) || is(object, Kind::CRD)
}

fn is(object: &GuardedObject, kind: Kind) -> bool {
    object.kind == kind.name() && object.api_version == kind.api_version()
}

impl Inspector<'_> {
    /// The first of the `releases` that would lose objects with `object`. A release that cannot be read counts.
    pub async fn user_of<'r>(
        &self,
        object: &GuardedObject,
        releases: &[&'r ObjectRef],
    ) -> Option<&'r ObjectRef> {
        if !takes_others_with_it(object) {
            return None;
        }
        for &release in releases {
            let Ok(live) = self.access.get_if_installed(release).await else {
                return Some(release);
            };
            let Some(inventory) = live.and_then(|live| ReleaseInventory::of(release.kind, &live))
            else {
                continue;
            };
            let mut entries = inventory.entries().iter().filter(|entry| !entry.is_dropped);
            let uses = match object.name.split_once('.').filter(|_| is(object, Kind::CRD)) {
                Some((plural, group)) => {
                    let of_group = Vec::from_iter(entries.filter(|it| it.kind.group == group));
                    self.has_one_of(plural, &of_group, &inventory).await
                }
                None => {
                    [release.key.namespace(), &inventory.installation.namespace]
                        .contains(&&*object.name)
                        || entries.any(|entry| entry.key.namespace() == object.name)
                }
            };
            if uses {
                return Some(release);
            }
        }
        None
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
        let Some((inventory, live)) =
            live.and_then(|live| Some((ReleaseInventory::of(release.kind, &live)?, live)))
        else {
            return Ok(());
        };
        for object in self.deleted_by_installer(&inventory, &live, protection).await {
            let others = staying.iter().copied().filter(|other| other.key != release.key);
            let Some(user) = self.user_of(&object, &Vec::from_iter(others)).await else { continue };
            let cause =
                format!("{release} is not uninstalled yet, because {user} needs its {object}");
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
        let recorded = patches::claim_owners(live);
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
