//! Having Flux fetch a Helm repository's index when the index is needed, and not at the next interval.
//!
//! A release gets another version only after that fetch. With an index that lacks the version, the
//! HelmChart fails and keeps the old chart. When a new index makes the HelmChart try again,
//! helm-controller takes the HelmChart for ready, and pairs the old chart with the new values.

use futures::{StreamExt, stream};

use super::courier::Delivery;
use super::report::Reports;
use crate::model::content::Component;
use crate::model::flux;
use crate::object::{DesiredObject, Kind, ObjectRef};
use crate::runtime::{Blocked, WRITE_CONCURRENCY};

impl Delivery<'_> {
    /// Asks for the index of each component that is about to get another version, or whose version the
    /// index lacks. Each component comes with its HelmRepository.
    pub(super) async fn refresh_indexes(
        &self,
        all: &[(&Component, &DesiredObject)],
        reports: &mut Reports,
    ) {
        let refresh = |index: usize| async move {
            let (component, repository) = all[index];
            let release = component.release.as_ref().filter(|_| !component.suspended)?;
            let (token, is_new) =
                match self.token_for_new_version(release, &component.version).await {
                    Some(token) => (token, true),
                    None => (self.health(release.target()).await.ok()??.index_request?, false),
                };
            Some((
                repository.target(),
                is_new,
                self.request_index(repository.target(), &token).await,
            ))
        };
        let results: Vec<_> =
            stream::iter(0..all.len()).map(refresh).buffered(WRITE_CONCURRENCY).collect().await;
        for (repository, is_new, result) in results.into_iter().flatten() {
            let report = reports.entry(repository.key.clone()).or_default();
            report.awaits_index = is_new && result != Ok(false);
            if let Err(blocked) = result {
                report.source.block(blocked);
            }
        }
    }

    /// Makes the request that `token` names, and returns whether Flux has yet to answer it.
    async fn request_index(&self, repository: &ObjectRef, token: &str) -> Result<bool, Blocked> {
        // Writing a repository that cannot be read has given the error.
        let Ok(Some(live)) = self.access.get(repository).await else { return Ok(false) };
        if let Some(request) = flux::index_request(&live, token) {
            self.ask(repository.kind, &live, request).await?;
        }
        Ok(flux::awaits_index(&live, token))
    }

    /// Writing a release that cannot be read gives the error.
    async fn token_for_new_version(
        &self,
        release: &DesiredObject,
        version: &str,
    ) -> Option<String> {
        let live = self.access.get(release.target()).await.ok()??;
        let pending = self.pending_change(release, &live).await.ok()??;
        let is_due =
            pending.pause.is_none() && pending.touches(&["spec", "chart", "spec", "version"]);
        is_due.then(|| flux::index_token(version, &live))
    }
}

pub(super) fn awaiting_index(release: &ObjectRef) -> Blocked {
    let repository = Kind::HELM_REPOSITORY.at(&release.key);
    Blocked::waiting(format!(
        "{release} is written once Flux has fetched the index of {repository}"
    ))
}
