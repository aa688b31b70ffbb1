//! Deciding about the objects that a chart names, and that exist already. A release takes only what
//! `Taker::may_take` allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::Value;

use super::courier::Delivery;
use super::inspector::is_lasting;
use crate::base::some_of;
use crate::model::argo::status::Application;
use crate::model::argo::sync_hold;
use crate::model::content::Component;
use crate::model::flux::status::FluxStatus;
use crate::model::flux::takeover::{ChartObject, RefusedObject, Takeover};
use crate::model::inventory::{InventoryEntry, ReleaseInventory};
use crate::model::object_owner::{ObjectOwner, api_version_of_common_kind, flux_release_of};
use crate::model::release::application;
use crate::model::written::former_owners::{self, ExistingObject, Taker};
use crate::model::written::{helm_takeover, safeguards};
use crate::model::{flux, kinds};
use crate::object::{DesiredObject, Key, Kind, Live};
use crate::runtime::cluster::Failure;
use crate::runtime::{Blocked, WRITE_CONCURRENCY};

/// No watch tells when a contested object is deleted.
const AFTER_A_CONTEST: Duration = Duration::from_secs(30);
/// A message offers the adoption of only the objects that it names.
const MAX_NAMED: usize = 5;

impl Delivery<'_> {
    /// Lets the installer of the `live` release go on, if it waits for the operator's word on existing objects.
    pub(super) async fn decide_on_existing_objects(
        &self,
        (component, asked): (&Component, &DesiredObject),
        live: &Live,
    ) -> Result<(), Blocked> {
        let kind = asked.target().kind;
        let Some(inventory) = ReleaseInventory::of(kind, live) else { return Ok(()) };
        match kind {
            Kind::HELM_RELEASE => self.advance_takeover((component, asked), live, &inventory).await,
            Kind::APPLICATION => self.end_sync_hold(live, &inventory).await,
            _ => Ok(()),
        }
    }

    async fn advance_takeover(
        &self,
        (component, asked): (&Component, &DesiredObject),
        live: &Live,
        inventory: &ReleaseInventory,
    ) -> Result<(), Blocked> {
        let release = &inventory.release;
        let status = flux::status::of(release.kind, kinds::rules(release.kind), live);
        let taking = || Takeover::Taking(helm_takeover::content_id(component)).request(live);
        let request = match (&status.refusal, Takeover::of(live)) {
            (Some(_), _) if former_owners::adopts_every_object(live) => taking(),
            (Some(refused), current) => {
                self.check_may_take(refused, (asked, live), &status, inventory).await?;
                Takeover::also_without(current, &refused.object, status.latest_version)
                    .request(live)
            }
            (None, None) => None,
            (None, Some(stage)) => match (stage, self.health(release).await?) {
                (Takeover::Checking { .. }, Some(health)) if health.awaits_takeover => taking(),
                (Takeover::Taking(_), Some(health)) if health.has_applied() => {
                    Some(Takeover::ending_request(&live.decode_named(release)?))
                }
                _ => None,
            },
        };
        match request {
            Some(request) => self.ask(release.kind, live, request).await,
            None => Ok(()),
        }
    }

    async fn check_may_take(
        &self,
        refused: &RefusedObject,
        (asked, live): (&DesiredObject, &Live),
        status: &FluxStatus,
        inventory: &ReleaseInventory,
    ) -> Result<(), Blocked> {
        let object = self.with_its_owner(refused, inventory).await?;
        let taker = Taker {
            release: live,
            inventory,
            has_run: status.first_install.has_run,
            takes_nothing: safeguards::takes_nothing(&asked.value()["spec"]),
            former_owners: &*self.requester,
        };
        if let Some(object) = object.filter(|object| !taker.may_take(object)) {
            return Err(self.contested(inventory, &[object]));
        }
        if helm_takeover::has_foreign_post_renderers(asked, live) {
            let cause = "an object of the chart exists already, and someone else has set the release's postRenderers";
            let message = former_owners::contest_of_all(&inventory.release, cause);
            return Err(self.access.applier.conflict(message));
        }
        Ok(())
    }

    /// Helm knows only its own releases as owners. The result is `None` for an object that this HelmRelease has
    /// installed before a reinstall.
    async fn with_its_owner(
        &self,
        RefusedObject { object, owner }: &RefusedObject,
        inventory: &ReleaseInventory,
    ) -> Result<Option<ExistingObject>, Failure> {
        let ChartObject { kind, key } = object;
        let live = match api_version_of_common_kind(kind) {
            Some(version) => self.read_if_allowed(inventory, (version.into(), kind), key).await?,
            None => None,
        };
        let is_own =
            live.as_deref().and_then(flux_release_of).as_ref() == Some(&inventory.release.key);
        let owner =
            owner.clone().map(ObjectOwner::HelmRelease).or_else(|| ObjectOwner::of(live.as_ref()?));
        Ok((!is_own).then(|| ExistingObject { kind: kind.clone(), key: key.clone(), owner }))
    }

    async fn end_sync_hold(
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
        self.ask(release.kind, live, sync_hold::release_request(&application)).await
    }

    /// The object of an Application's `entry`, if Argo CD would take it without a word. Argo CD itself refuses the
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
    async fn read_if_allowed(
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

    fn contested(&self, inventory: &ReleaseInventory, objects: &[ExistingObject]) -> Blocked {
        self.access.applier.reader.signal().wake_at(Instant::now() + AFTER_A_CONTEST);
        let ids = objects.iter().take(MAX_NAMED).map(ExistingObject::id).join(",");
        let message = former_owners::contest(&inventory.release, &ids, some_of(objects, ", "));
        self.access.applier.conflict(message)
    }
}
