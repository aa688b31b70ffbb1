//! Finding the StatefulSets that would delete claims when an edit scales them down. `model::guard::scaling` has the
//! means against that.

use std::sync::Arc;

use serde_json::Value;

use super::courier::Delivery;
use super::inspector::{Site, is_lasting, rule_for};
use crate::model::guard::{ObjectRecord, Protection, scaling};
use crate::model::inventory::ReleaseInventory;
use crate::model::workload::ObjectStatus;
use crate::object::{Kind, Live};
use crate::runtime::cluster::Failure;
use crate::runtime::{Blocked, ForeignRefusal};

impl Delivery<'_> {
    /// Notes such StatefulSets on the `live` release, so that the release's next change makes them retain their claims.
    pub(super) async fn record_scaled_claims(
        &self,
        (inventory, live): (&ReleaseInventory, &Live),
        protection: &Protection,
    ) -> Result<(), Blocked> {
        let site =
            self.inspector.site(inventory).ok().filter(|_| scaling::is_wanted_by(protection));
        let Some(site) = site else { return Ok(()) };
        let found = deleting_claims(site).await?;
        let names = found.iter().map(|set| (Kind::STATEFUL_SET.into(), set.key.name().into()));
        match ObjectRecord::RETAINS_CLAIMS.request(live, &names.collect()) {
            Some(request) => self.ask(inventory.release.kind, live, request).await,
            None => Ok(()),
        }
    }

    /// Sets the policy of the StatefulSets for which the held `application` leaves that to the operator.
    pub(super) async fn retain_scaled_claims(
        &self,
        inventory: &ReleaseInventory,
        application: &Value,
    ) -> Result<(), Blocked> {
        let Ok(site) = self.inspector.site(inventory) else { return Ok(()) };
        let mut found = deleting_claims(site).await?;
        found.retain(|set| scaling::is_ignored_by(application, set.key.name()));
        for target in found.iter().map(|set| Kind::STATEFUL_SET.at(&set.key)) {
            let applier = self.access.applier;
            let Some(set) = applier.reader.get_once(site.cluster, &target).await? else { continue };
            let request = |_: &Live| scaling::retaining_request();
            let cause = match applier.patch_foreign(site.cluster, &target, &set.uid, request).await
            {
                Ok(()) => continue,
                Err(ForeignRefusal::Other(cause)) => cause,
                Err(ForeignRefusal::Forbidden) => Blocked::error(format!(
                    "the operator lacks the rule {}",
                    rule_for(Kind::STATEFUL_SET, "get, patch")
                )),
            };
            let release = &inventory.release;
            return Err(cause
                .about(format_args!("{release} is not synced until {target} retains its claims")));
        }
        Ok(())
    }
}

/// The release's StatefulSets with `whenScaled: Delete`, as far as the operator may read them.
async fn deleting_claims(site: Site<'_>) -> Result<Vec<Arc<ObjectStatus>>, Failure> {
    let mut found = Vec::new();
    for entry in site.inventory.entries().iter().filter(|entry| entry.kind.is(Kind::STATEFUL_SET)) {
        match site.object::<ObjectStatus>(Kind::STATEFUL_SET, &entry.key).await {
            Ok(set) => found.extend(set.filter(|set| set.deletes_claims_when_scaled)),
            Err(failure) if is_lasting(&failure) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(found)
}
