//! Deleting guarded objects: with an approval that names them, or with the requester that has installed them.

use crate::runtime::ForeignRefusal;
use std::time::Duration;

use platform_mesh_api::GuardedObject;

use super::holdings::HeldObject;
use super::inspector::{Inspector, Site, is_lasting, rule_for};
use super::usage::takes_others_with_it;
use crate::model::claim::{HELM_RECORDS, HelmRecord};
use crate::model::content::{Content, Doomed};
use crate::model::flux::takeover::Takeover;
use crate::model::guard::{DataObject, ObjectNames, Protection};
use crate::model::inventory::{Installer, ReleaseInventory};
use crate::model::release::Installation;
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Failure, Fault, Scope};

/// How far the release of a doomed object is.
pub(crate) struct ReleaseProgress {
    /// The release has applied its spec, or is no longer in force.
    pub is_settled: bool,
    /// The release in force has another Helm release than the one that has installed the object.
    pub is_moving: bool,
}

fn inventory_of(Doomed { release, installation, .. }: &Doomed) -> Option<ReleaseInventory> {
    Some(ReleaseInventory::unlisted(
        release.clone(),
        Installer::of(release.kind)?,
        installation.clone(),
    ))
}

impl Inspector<'_> {
    /// Whether a release of `content`, or data that is not among `all` the doomed objects, needs `doomed`.
    pub async fn is_still_needed(
        &self,
        doomed: &Doomed,
        content: &Content,
        all: &[Doomed],
    ) -> bool {
        let Some(owner) = inventory_of(doomed) else { return false };
        let going = Vec::from_iter(all.iter().map(|doomed| &doomed.object));
        self.user_of((&doomed.object, &owner), &content.releases(), &going).await.is_some()
    }

    /// `Ok` once nothing is left to do about the `doomed` object. `kept` are the objects that releases have dropped
    /// just now.
    pub async fn delete_doomed(
        &self,
        doomed: &Doomed,
        kept: &[GuardedObject],
        ReleaseProgress { is_settled, is_moving }: ReleaseProgress,
    ) -> Result<(), Blocked> {
        let Doomed { object, release, is_uninstalled, .. } = doomed;
        let Some(inventory @ ReleaseInventory { installer, .. }) = inventory_of(doomed) else {
            return Ok(());
        };
        let site = self.site(&inventory)?;
        let kind = match site.discover(object.api_version.clone(), &object.kind).await {
            Err(Failure { fault: Fault::NotInstalled, .. }) => return Ok(()),
            found => found?,
        };
        let found =
            site.object::<DataObject>(kind, &Key::new(&object.namespace, &object.name)).await?;
        let Some(found) = found
            .filter(|found| Some(&found.uid) == object.uid.as_ref() && !found.is_being_deleted)
        else {
            return Ok(());
        };
        let held = HeldObject { kind, object: found, is_unlisted: true, is_lifted: false };
        if kept.iter().any(|kept| kept.uid == object.uid) {
            return self.delete(site, &held).await;
        }
        if !is_settled && (!is_uninstalled || installer == Installer::Argo) {
            let message = format!("{object} is deleted once {release} has applied its spec");
            return Err(Blocked::waiting(message));
        }
        // The installer itself deletes an object without the operator's mark, and Argo CD also one with it.
        if !is_uninstalled
            || installer == Installer::Argo
            || !held.object.has_marker
            || !inventory.has_installed(&held.object.provenance)
        {
            return Ok(());
        }
        let waiting =
            || Err(Blocked::waiting(format!("{object} is deleted once {release} is uninstalled")));
        match self.access.get_if_installed(release).await? {
            None if has_helm_release(site).await? => Ok(()),
            None => self.delete(site, &held).await,
            // The reinstalled release may take the object back.
            Some(live) if Takeover::of(&live).is_some() => waiting(),
            Some(live) => match ReleaseInventory::of(release.kind, &live) {
                Some(now) if now.holder != inventory.holder && now.has_history => {
                    self.delete(site, &held).await
                }
                _ if is_moving => waiting(),
                _ => Ok(()),
            },
        }
    }

    /// Deletes what Flux has left of a `release` that is gone. Objects that cannot be read stay. If `others_stay`,
    /// so do Namespaces and CRDs.
    pub async fn delete_remains(
        &self,
        release: &ObjectRef,
        installation: Installation,
        protection: &Protection,
        others_stay: bool,
    ) -> Result<(), Blocked> {
        let Some(installer) =
            Installer::of(release.kind).filter(|installer| *installer != Installer::Argo)
        else {
            return Ok(());
        };
        let inventory = ReleaseInventory::unlisted(release.clone(), installer, installation);
        let holdings =
            self.holdings(&inventory, protection, &ObjectNames::new(), Duration::MAX).await;
        if let Some(failure) = holdings.failures().find(|failure| !is_lasting(failure)) {
            return Err(failure.clone().into());
        }
        // Nobody approves these deletions by name, so whatever may be a copy stays.
        let marked = Vec::from_iter(holdings.objects.iter().filter(
            |held @ HeldObject { object, .. }| {
                object.has_marker
                    && object.is_original
                    && inventory.reaches(object.key.namespace())
                    && !(others_stay && takes_others_with_it(&held.name(release)))
            },
        ));
        if let Some(site) = self.site(&inventory).ok().filter(|_| !marked.is_empty())
            && self.access.get_if_installed(release).await?.is_none()
            && !has_helm_release(site).await?
        {
            for held in marked {
                self.delete(site, held).await?;
            }
        }
        Ok(())
    }

    async fn delete(&self, site: Site<'_>, held: &HeldObject) -> Result<(), Blocked> {
        let target = held.target();
        self.access.applier.delete_foreign(site.cluster, &target, &held.object.uid).await.map_err(|refusal| match refusal {
            ForeignRefusal::Forbidden => Blocked::error(format!("{target} is to be deleted, and the operator lacks the rule {}; add the rule, or delete the object by hand", rule_for(held.kind, "get, delete"))),
            ForeignRefusal::Other(blocked) => blocked,
        })
    }
}

/// Whether the workloads still run: the release was deleted without an uninstall, or someone else has taken it over.
async fn has_helm_release(site: Site<'_>) -> Result<bool, Blocked> {
    let ReleaseInventory { installer, installation, holder, .. } = site.inventory;
    if *installer != Installer::Helm {
        return Ok(false);
    }
    for place in
        installation.places().iter().filter(|place| site.cluster.watches(place.namespace()))
    {
        let scope = Scope::labelled_metadata(Kind::SECRET, place.namespace(), HELM_RECORDS);
        let records = site.inspector.access.applier.reader.list(site.cluster, scope, None).await?;
        match HelmRecord::newest(records).get(&Key::new(place.namespace(), holder.name())) {
            Some(record) if record.label("status") == Some("uninstalling") => {
                return Err(Blocked::waiting(format!("Helm is uninstalling {holder}")));
            }
            Some(_) => return Ok(true),
            None => {}
        }
    }
    Ok(false)
}
