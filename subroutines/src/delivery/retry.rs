//! Asking Flux or Argo CD to try a failed release again.

use std::collections::BTreeSet;

use super::courier::Delivery;
use crate::model::health::Health;
use crate::model::{flux, release};
use crate::object::ObjectRef;
use crate::runtime::Blocked;

impl Delivery<'_> {
    /// Asks for whatever has failed: the release, or else its source and its HelmChart. Each `token`
    /// asks once.
    pub async fn retry(&self, target: &ObjectRef, token: &str) -> Result<(), Blocked> {
        let Some(health) = self.health(target).await?.filter(Health::has_failed) else {
            return Ok(());
        };
        let Some(live) = self.access.get(target).await? else { return Ok(()) };
        let Some(source) =
            release::source_of(target.kind, &live).filter(|_| health.object != *target)
        else {
            if let Some(request) =
                release::find(target.kind).and_then(|kind| (kind.retry)(&live, token))
            {
                self.ask(target.kind, &live, request).await?;
            }
            return Ok(());
        };
        for object in BTreeSet::from([&source, &health.object]) {
            if let Some(live) = self.access.get(object).await?
                && let Some(request) = flux::retry_request(&live, token)
            {
                self.ask(object.kind, &live, request).await?;
            }
        }
        Ok(())
    }
}
