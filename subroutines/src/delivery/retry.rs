//! Asking Flux or Argo CD to try a failed release again.

use std::collections::BTreeSet;

use super::WorkloadMemory;
use super::courier::Delivery;
use crate::model::content::Component;
use crate::model::{flux, release};
use crate::object::DesiredObject;
use crate::runtime::Blocked;

impl Delivery<'_> {
    /// Asks for whatever has failed: the release, or else its source and its HelmChart. Each `token`
    /// asks once. A release whose workloads have failed is applied again, which brings a deleted object back.
    pub async fn retry(
        &self,
        component: &Component,
        token: &str,
        memory: &WorkloadMemory,
    ) -> Result<(), Blocked> {
        let Some(target) = component.release.as_ref().map(DesiredObject::target) else {
            return Ok(());
        };
        let (Some(health), Some(live)) =
            (self.health(target).await?, self.access.get(target).await?)
        else {
            return Ok(());
        };
        if !health.has_failed() {
            if self.vitals(component, memory).await?.readiness.failure().is_some()
                && let Some(request) =
                    release::find(target.kind).and_then(|kind| (kind.apply_again)(&live, token))
            {
                self.ask(target.kind, &live, request).await?;
            }
            return Ok(());
        }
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
