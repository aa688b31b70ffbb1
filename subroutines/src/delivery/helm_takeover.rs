//! Moving a HelmRelease through the stages of a takeover, which `model::flux::takeover` explains.

use std::time::Duration;

use serde_json::Value;

use super::courier::Delivery;
use super::inspector::is_lasting;
use crate::model::content::{Component, Content};
use crate::model::flux::status::FluxStatus;
use crate::model::flux::takeover::{ChartObject, RefusedObject, Stage, Takeover};
use crate::model::guard::Protection;
use crate::model::inventory::ReleaseInventory;
use crate::model::object_owner::{ObjectOwner, api_version_of_common_kind};
use crate::model::written::former_owners::{self, ExistingObject, Taker};
use crate::model::written::{helm_takeover, safeguards};
use crate::model::{flux, kinds};
use crate::object::{DesiredObject, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::Failure;

impl Delivery<'_> {
    /// `asked` is the release of the `component`, and has been written to `live`.
    pub(super) async fn advance_takeover(
        &self,
        (content, component): (&Content, &Component),
        (asked, live): (&DesiredObject, &Live),
        inventory: &ReleaseInventory,
    ) -> Result<(), Blocked> {
        let release = &inventory.release;
        let status = flux::status::of(release.kind, kinds::rules(release.kind), live);
        if status.refusal.is_none() && status.takeover.is_none() {
            return Ok(());
        }
        let current =
            status.takeover.clone().unwrap_or_else(|| Takeover::new(status.first_install.has_run));
        let taker = Taker {
            release: live,
            inventory,
            has_run: current.has_run,
            takes_nothing: safeguards::takes_nothing(&asked.value()["spec"]),
            former_owners: &*self.requester,
        };
        let taking = Stage::Taking(helm_takeover::content_id(component));
        let next = match &status.refusal {
            Some(_) if former_owners::adopts_every_object(live) => {
                Takeover { stage: taking, ..current }
            }
            Some(refused) => {
                self.check_may_leave_out(refused, asked, &taker).await?;
                current.also_without(&refused.object, status.latest_version)
            }
            None => {
                let found: Value = live.decode_named(release)?;
                let health = self.health(release).await?;
                if !(current.is_in(&found) && health.is_some_and(|it| it.awaits_takeover)) {
                    return Ok(());
                }
                if !current.is_checking() {
                    return self.ask(release.kind, live, Takeover::ending_request(&found)).await;
                }
                self.check_nobody_is_taking(&current.objects, release, content).await?;
                self.after_the_check(current, taking, &taker, &status).await?
            }
        };
        match next.request(live) {
            Some(request) => self.ask(release.kind, live, request).await,
            None => Ok(()),
        }
    }

    async fn check_may_leave_out(
        &self,
        RefusedObject { object, owner }: &RefusedObject,
        asked: &DesiredObject,
        taker: &Taker<'_>,
    ) -> Result<(), Blocked> {
        let by_helms_word = || {
            existing(
                object,
                owner.clone().map(|key| ObjectOwner::HelmRelease { key, through: None }),
            )
        };
        let existing =
            self.read_existing(object, taker.inventory).await?.unwrap_or_else(by_helms_word);
        if !taker.may_take(&existing) {
            return Err(self.contested(taker.inventory, &[existing]));
        }
        if helm_takeover::has_foreign_post_renderers(asked, taker.release) {
            let cause = "an object of the chart exists already, and someone else has set the release's postRenderers";
            let message = former_owners::contest_of_all(asked.target(), cause);
            return Err(self.access.applier.conflict(message));
        }
        Ok(())
    }

    /// Someone may have taken an object since it was left out. Such an object goes back into Helm's check.
    async fn after_the_check(
        &self,
        current: Takeover,
        taking: Stage,
        taker: &Taker<'_>,
        status: &FluxStatus,
    ) -> Result<Takeover, Failure> {
        let mut objects = Vec::new();
        for object in &current.objects {
            let existing = self.read_existing(object, taker.inventory).await?;
            objects.extend(existing.is_none_or(|it| taker.may_take(&it)).then(|| object.clone()));
        }
        let is_unchanged = objects.len() == current.objects.len();
        let stage = if is_unchanged { taking } else { Stage::CheckingAfter(status.latest_version) };
        Ok(Takeover { objects, stage, ..current })
    }

    /// Two releases may have found the same object without an owner. The second must see the first as the owner.
    async fn check_nobody_is_taking(
        &self,
        objects: &[ChartObject],
        release: &ObjectRef,
        content: &Content,
    ) -> Result<(), Blocked> {
        for other in content.releases().into_iter().filter(|it| it.kind == Kind::HELM_RELEASE) {
            let theirs = self.access.get(other).await?.as_deref().and_then(Takeover::of);
            let taken =
                theirs.filter(|it| !it.is_checking()).map(|it| it.objects).unwrap_or_default();
            if let Some(ChartObject { kind, key }) = taken.iter().find(|it| objects.contains(it)) {
                return Err(Blocked::waiting(format!(
                    "{release} waits, because {other} is taking over {kind} {key}"
                )));
            }
        }
        Ok(())
    }

    /// `None` if the object is gone, or cannot be read.
    async fn read_existing(
        &self,
        object @ ChartObject { kind, key }: &ChartObject,
        inventory: &ReleaseInventory,
    ) -> Result<Option<ExistingObject>, Failure> {
        let Some(version) = self.api_version_of(kind, inventory).await? else { return Ok(None) };
        let live = self.read_if_allowed(inventory, (version.into(), kind), key).await?;
        Ok(live.map(|live| existing(object, ObjectOwner::of(&live))))
    }

    /// Helm names no API group, so only the kinds count that the operator's role has by default.
    async fn api_version_of(
        &self,
        kind: &str,
        inventory: &ReleaseInventory,
    ) -> Result<Option<&'static str>, Failure> {
        if let Some(common) = api_version_of_common_kind(kind) {
            return Ok(Some(common));
        }
        let guarded = Protection::default_kinds().into_iter().find(|it| it.kind == kind);
        let Some((guarded, site)) = guarded.zip(self.inspector.site(inventory).ok()) else {
            return Ok(None);
        };
        match self.access.target.served.among(site.cluster, &[guarded], Duration::ZERO).await {
            Ok(served) => Ok(served.first().map(|kind| kind.api_version())),
            Err(failure) if is_lasting(&failure) => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}

fn existing(ChartObject { kind, key }: &ChartObject, owner: Option<ObjectOwner>) -> ExistingObject {
    ExistingObject { kind: kind.clone(), key: key.clone(), owner }
}
