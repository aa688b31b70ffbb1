//! Keeping a release's guarded objects marked, and a change back until they are. `model::guard` has the means.

use crate::runtime::ForeignRefusal;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use platform_mesh_api::GuardedObject;

use super::courier::Delivery;
use super::holdings::{BEFORE_A_CHANGE, HeldObject, Holdings, name_of};
use super::inspector::{Site, is_lasting, rule_for};
use super::report::Reports;
use crate::model::content::{Component, Content};
use crate::model::guard::{DataObject, ObjectRecord, Protection, patches, pruning};
use crate::model::health::State;
use crate::model::inventory::{Installer, InventoryEntry, ReleaseInventory};
use crate::object::{ControllerRequest, Live, ObjectRef, Owner};
use crate::runtime::{Blocked, WRITE_CONCURRENCY};

/// Why an installer would delete a guarded object that its release drops.
struct Unguarded {
    cause: Blocked,
    /// Time does not end the exposure.
    is_lasting: bool,
}

impl Delivery<'_> {
    /// `Ok` if no change of the component's chart or values can delete a guarded object. `may_drop` says whether the
    /// write in question may make the live release drop an object.
    pub(super) async fn check_guarded(
        &self,
        component: &Component,
        may_drop: impl FnOnce(&Live) -> bool,
    ) -> Result<(), Blocked> {
        let Some(release) = component.release.as_ref().map(|release| release.target()) else {
            return Ok(());
        };
        // Writing a release that cannot be read gives the error.
        let (Some(installer), Ok(live)) =
            (Installer::of(release.kind), self.access.get(release).await)
        else {
            return Ok(());
        };
        let inventory = live.as_ref().and_then(|live| ReleaseInventory::of(release.kind, live));
        let unlisted = || {
            Arc::new(ReleaseInventory::unlisted(
                release.clone(),
                installer,
                component.installation().unwrap_or_default(),
            ))
        };
        let (inventory, protection) = (
            inventory.unwrap_or_else(unlisted),
            self.writing.protection_of(component, &release.key),
        );
        let max_age = if inventory.entries.is_some() { Duration::MAX } else { BEFORE_A_CHANGE };
        let recorded =
            live.as_deref().map(|live| ObjectRecord::CLAIM_OWNERS.of(live)).unwrap_or_default();
        let holdings = self.inspector.holdings(&inventory, &protection, &recorded, max_age).await;

        let mut exposure = self.mark_all(&inventory, live.as_deref(), &holdings).await;
        let has_unmarked = exposure.is_some();
        exposure = exposure.or(holdings.blindness.as_ref().map(|failure| Unguarded {
            cause: failure.clone().into(),
            is_lasting: is_lasting(failure),
        }));
        if let Ok(site) = self.inspector.site(&inventory) {
            for held in Vec::from_iter(holdings.objects.iter().filter(|held| {
                held.is_lifted && !(held.is_unlisted && inventory.entries.is_some())
            })) {
                self.annotate(site, held, |live| {
                    DataObject::unmarking((held.kind, live), installer)
                })
                .await
                .map_err(|exposure| exposure.cause)?;
            }
        }
        let held_back = |cause: Blocked| {
            cause.about(format_args!("{release} is not changed until its data is guarded"))
        };
        let live = match live {
            Some(live) => {
                let recorded = self.record_scaled_claims((&inventory, &live), &protection).await;
                recorded.map_err(held_back)?;
                self.access.get(release).await?
            }
            None => None,
        };
        match (live, exposure) {
            (Some(live), exposure) if installer == Installer::Argo => {
                if let Some(request) = pruning::switching_request(&live, true)
                    .filter(|_| exposure.is_some() || holdings.awaits_objects)
                {
                    self.ask(release.kind, &live, request).await.map_err(held_back)?;
                    let is_off =
                        self.access.get(release).await?.is_none_or(|live| {
                            pruning::is_off(&live) || live.has_pause_annotation()
                        });
                    return is_off.then_some(()).ok_or_else(|| {
                        held_back(Blocked::waiting("the Application still prunes"))
                    });
                }
                Ok(())
            }
            // Flux applies no patches to a suspended release, so a write that drops nothing does not wait for them.
            (Some(live), Some(_)) if self.is_suspended(release).await? && !may_drop(&live) => {
                Ok(())
            }
            (Some(live), Some(exposure)) => {
                let guarded =
                    self.rely_on_patches((&inventory, &live), &protection, exposure).await;
                if guarded.is_err()
                    && !component.suspended
                    && let Some(request) = patches::resumption_request(&live)
                {
                    self.ask(release.kind, &live, request).await.map_err(held_back)?;
                }
                guarded.map_err(held_back)
            }
            // A new release comes with its patches, and only objects that it adopts could be exposed.
            (None, Some(Unguarded { cause, is_lasting }))
                if installer != Installer::Argo && (!is_lasting || has_unmarked) =>
            {
                Err(held_back(cause))
            }
            _ => Ok(()),
        }
    }

    /// Marks what the releases have installed, and returns the guarded objects that their charts have dropped, and
    /// that no release uses. `reports` are those of this pass's writes.
    pub async fn guard_data(&self, content: &Content, reports: &Reports) -> Vec<GuardedObject> {
        let all = Vec::from_iter(content.components.iter().filter_map(|(key, component)| {
            Some((key, &**component, component.release.as_ref()?.target()))
        }));
        let guard = |index: usize| {
            let (key, component, release) = all[index];
            self.guard_one(
                component,
                release,
                reports.get(key).is_none_or(|report| report.is_written()),
            )
        };
        // The applier logs a failure and sets the time of the next try, and `check_guarded` holds any change back.
        let kept: Vec<_> =
            stream::iter(0..all.len()).map(guard).buffered(WRITE_CONCURRENCY).collect().await;
        let kept = Vec::from_iter(kept.into_iter().flatten().flatten());
        let (going, mut unused) =
            (Vec::from_iter(kept.iter().map(|(object, _)| object)), Vec::new());
        let releases = if kept.is_empty() { Vec::new() } else { content.releases() };
        for (object, owner) in &kept {
            if Box::pin(self.inspector.user_of((object, owner), &releases, &going)).await.is_none()
            {
                unused.push(object.clone());
            }
        }
        unused
    }

    /// Returns the objects that the release has dropped, each with the release's inventory.
    async fn guard_one(
        &self,
        component: &Component,
        release: &ObjectRef,
        is_written: bool,
    ) -> Result<Vec<(GuardedObject, Arc<ReleaseInventory>)>, Blocked> {
        let Some(live) = self.access.get(release).await?.filter(|live| !live.deleting) else {
            return Ok(Vec::new());
        };
        let Some(inventory) = ReleaseInventory::of(release.kind, &live) else {
            return Ok(Vec::new());
        };
        if self.requester.owner_of(release.kind, &live) != Owner::Us {
            return Ok(Vec::new());
        }
        let (installer, protection) =
            (inventory.installer, self.writing.protection_of(component, &release.key));
        let holdings = self
            .inspector
            .holdings(&inventory, &protection, &ObjectRecord::CLAIM_OWNERS.of(&live), Duration::MAX)
            .await;
        let exposure = self.mark_all(&inventory, Some(&live), &holdings).await;
        if installer == Installer::Argo {
            Box::pin(self.steer_pruning((&inventory, &live), &holdings, exposure)).await?;
        } else if let Some(exposure) = exposure.filter(|exposure| exposure.is_lasting)
            && !self.is_suspended(release).await?
        {
            // The guard is on its way, or a change will say why it is not.
            let _ =
                Box::pin(self.rely_on_patches((&inventory, &live), &protection, exposure)).await;
        }
        let dropped = holdings
            .objects
            .iter()
            .filter(|held| held.is_kept(&inventory))
            .map(|held| held.name(release));
        let unseen = holdings
            .unseen
            .iter()
            .filter(|(entry, _)| entry.is_dropped)
            .map(|(entry, _)| name_of(entry, release));
        let kept = Vec::from_iter(dropped.chain(unseen).map(|object| (object, inventory.clone())));
        Ok(if kept.is_empty() || !(is_written && self.has_applied(release).await?) {
            Vec::new()
        } else {
            kept
        })
    }

    /// Whether the release's inventory is that of the release's spec.
    pub async fn has_applied(&self, release: &ObjectRef) -> Result<bool, Blocked> {
        Ok(self.health(release).await?.is_some_and(|health| health.has_applied()))
    }

    async fn is_suspended(&self, release: &ObjectRef) -> Result<bool, Blocked> {
        let health = self.health(release).await?;
        Ok(health.is_some_and(|health| matches!(health.state, State::Suspended { .. })))
    }

    /// Returns why an object has no mark, if one has none.
    async fn mark_all(
        &self,
        inventory: &ReleaseInventory,
        release: Option<&Live>,
        holdings: &Holdings,
    ) -> Option<Unguarded> {
        if let Some(release) = release
            && let Some(request) =
                ObjectRecord::CLAIM_OWNERS.request(release, &holdings.claim_owners)
        {
            // Without the record the marks still guard the objects.
            let _ = Box::pin(self.ask(inventory.release.kind, release, request)).await;
        }
        let installer = inventory.installer;
        let mut exposure = holdings.unseen.first().map(|(entry, failure)| Unguarded {
            cause: Blocked::from(failure.clone()).about(entry),
            is_lasting: is_lasting(failure),
        });
        for held in Vec::from_iter(
            holdings
                .objects
                .iter()
                .filter(|held| !held.is_lifted && !held.object.is_spared_by(installer)),
        ) {
            let marked = match self.inspector.site(inventory) {
                Ok(site) if held.object.can_be_marked_for(installer) => {
                    Box::pin(self.annotate(site, held, |live| {
                        held.object.marking((held.kind, live), installer)
                    }))
                    .await
                }
                _ => Err(Unguarded {
                    cause: Blocked::error(format!("{} has sync options of its own", held.target())),
                    is_lasting: true,
                }),
            };
            exposure = exposure.or(marked.err());
        }
        exposure
    }

    /// `Ok` once the object has changed, or is gone.
    async fn annotate(
        &self,
        site: Site<'_>,
        held: &HeldObject,
        request: impl FnOnce(&Live) -> ControllerRequest,
    ) -> Result<(), Unguarded> {
        let target = held.target();
        let patched = self
            .access
            .applier
            .patch_foreign(site.cluster, &target, &held.object.uid, request)
            .await;
        patched.map_err(|refusal| match refusal {
            ForeignRefusal::Forbidden => {
                let message = format!(
                    "{target} cannot be marked, because the operator lacks the rule {}",
                    rule_for(held.kind, "get, patch")
                );
                Unguarded { cause: Blocked::error(message), is_lasting: true }
            }
            ForeignRefusal::Other(cause) => Unguarded { cause, is_lasting: false },
        })
    }

    /// `Ok` once Flux has applied the release's patches, which mark the objects that the operator cannot.
    async fn rely_on_patches(
        &self,
        (inventory, live): (&ReleaseInventory, &Live),
        protection: &Protection,
        Unguarded { cause, is_lasting }: Unguarded,
    ) -> Result<(), Blocked> {
        let release = &inventory.release;
        match patches::ahead_request(live, inventory.installer, protection) {
            Some(_) if !is_lasting => return Err(cause),
            Some(request) => self.ask(release.kind, live, request).await?,
            None if !patches::is_awaited_by(live) => return Ok(()),
            None if self.is_suspended(release).await? => {}
            None if self.has_applied(release).await? => {
                return self.ask(release.kind, live, patches::arrival_request()).await;
            }
            None => {}
        }
        Err(Blocked::waiting(format!(
            "Flux is to mark the objects first, since the operator cannot ({}); `protect` can take a kind off the guard",
            cause.message
        )))
    }

    /// Switches Argo CD's pruning off while an object is exposed, and meanwhile has the objects without data pruned.
    async fn steer_pruning(
        &self,
        (inventory, live): (&ReleaseInventory, &Live),
        holdings: &Holdings,
        exposure: Option<Unguarded>,
    ) -> Result<(), Blocked> {
        let release = &inventory.release;
        let is_off = match exposure {
            Some(exposure) => exposure.is_lasting || pruning::is_off(live),
            None => {
                pruning::is_off(live)
                    && (holdings.awaits_objects || !self.has_applied(release).await?)
            }
        };
        let is_guarded = |entry: &&InventoryEntry| {
            holdings.unseen.iter().any(|(unseen, _)| unseen == *entry)
                || holdings.objects.iter().any(|held| {
                    !held.is_lifted && entry.kind.is(held.kind) && entry.key == held.object.key
                })
        };
        let dropped = Vec::from_iter(
            inventory
                .entries()
                .iter()
                .filter(|entry| entry.is_dropped && pruning::is_off(live) && !is_guarded(entry)),
        );
        match pruning::switching_request(live, is_off)
            .or_else(|| pruning::pruning_request(live, &dropped))
        {
            Some(request) => self.ask(release.kind, live, request).await,
            None => Ok(()),
        }
    }
}

impl HeldObject {
    /// Whether the object exists only because of the guard, given that the release has applied its spec.
    pub(super) fn is_kept(&self, inventory: &ReleaseInventory) -> bool {
        let is_ours_to_keep = self.object.has_marker || inventory.installer == Installer::Argo;
        self.is_unlisted
            && inventory.entries.is_some()
            && is_ours_to_keep
            && !self.object.is_kept_for_good(inventory.installer)
    }
}
