//! Reading the objects that a chart names and that exist already, and checking them before an Application's sync.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::Value;

use super::courier::Delivery;
use super::inspector::is_lasting;
use crate::base::{SHOWN_ITEMS, some_of};
use crate::model::argo::status::Application;
use crate::model::argo::sync_hold;
use crate::model::inventory::{InventoryEntry, ReleaseInventory};
use crate::model::object_owner::ObjectOwner;
use crate::model::release::application;
use crate::model::written::former_owners::{self, ExistingObject, Taker};
use crate::object::{Key, Live};
use crate::runtime::cluster::Failure;
use crate::runtime::{Blocked, WRITE_CONCURRENCY};

/// No watch tells when a contested object is deleted.
const AFTER_A_CONTEST: Duration = Duration::from_secs(30);

impl Delivery<'_> {
    /// Lets Argo CD sync a held Application, if the Application may take every object that would change.
    pub(super) async fn end_sync_hold(
        &self,
        live: &Live,
        inventory: &ReleaseInventory,
    ) -> Result<(), Blocked> {
        let release = &inventory.release;
        if !application::observe(live).health.awaits_takeover {
            return Ok(());
        }
        let application: Value = live.decode_named(release)?;
        let taker = Taker {
            release: live,
            inventory,
            has_run: Application(&application).has_ever_synced(),
            takes_nothing: false,
            former_owners: &*self.requester,
        };
        let changing = inventory.entries().iter().filter(|entry| entry.is_changing);
        let reads = Vec::from_iter(changing.map(|entry| self.untracked(entry, inventory)));
        let found: Vec<_> = stream::iter(reads).buffered(WRITE_CONCURRENCY).try_collect().await?;
        let refused = Vec::from_iter(found.into_iter().flatten().filter(|it| !taker.may_take(it)));
        if !refused.is_empty() {
            return Err(self.contested(inventory, &refused));
        }
        self.retain_scaled_claims(inventory, &application).await?;
        self.ask(release.kind, live, sync_hold::release_request(&application)).await
    }

    /// The object of an Application's `entry`, if Argo CD would take that object without an error. Argo CD itself refuses the
    /// objects of other Applications, and the Helm release of the same name was claimed before.
    async fn untracked(
        &self,
        entry: &InventoryEntry,
        inventory: &ReleaseInventory,
    ) -> Result<Option<ExistingObject>, Failure> {
        let kind = &entry.kind.kind;
        let found =
            self.read_if_allowed(inventory, (entry.api_version(), kind), &entry.key).await?;
        Ok(found.filter(|live| !inventory.may_be_synced_over(live)).map(|live| ExistingObject {
            kind: kind.clone(),
            key: live.key.clone(),
            owner: ObjectOwner::of(&live),
        }))
    }

    /// `None` also for an object that the operator will never be able to read.
    pub(super) async fn read_if_allowed(
        &self,
        inventory: &ReleaseInventory,
        (api_version, kind): (String, &str),
        key: &Key,
    ) -> Result<Option<Arc<Live>>, Failure> {
        let read = async {
            let site = self.inspector.site(inventory)?;
            let target = site.discover(api_version, kind).await?.at(key);
            self.access.applier.reader.get_once(site.cluster, &target).await
        };
        read.await.or_else(|failure| if is_lasting(&failure) { Ok(None) } else { Err(failure) })
    }

    pub(super) fn contested(
        &self,
        inventory: &ReleaseInventory,
        objects: &[ExistingObject],
    ) -> Blocked {
        self.access.applier.reader.signal().wake_at(Instant::now() + AFTER_A_CONTEST);
        // A message offers the adoption of only the objects that the message names.
        let ids = objects.iter().take(SHOWN_ITEMS).map(|object| object.id_for(inventory)).join(",");
        let message = former_owners::contest(&inventory.release, &ids, some_of(objects, ", "));
        self.access.applier.conflict(message)
    }
}
