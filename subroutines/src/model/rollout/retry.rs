//! The annotation by which someone asks for failed releases to be tried again.

use crate::base::Digest;
use crate::model::content::FailedRollout;
use crate::model::content::{Approver, HandledRetry, Progress, Revision};
use platform_mesh_api::{PlatformMesh, RETRY_ANNOTATION, RolloutState};

use crate::base::clipped;
use crate::object::Key;

/// A value is copied into the status and into annotations.
const MAX_TOKEN: usize = 400;

/// Flux and Argo CD put a value from git back after `retry` has replaced it, so used values are remembered.
const MAX_REMEMBERED: usize = 20;

/// The value of the retry annotation.
#[derive(Clone, Debug, PartialEq)]
pub struct RetryRequest(String);

impl RetryRequest {
    /// `word` must differ from that of the request before.
    pub fn new(word: &str, component: Option<&Key>) -> Self {
        Self(component.map_or(word.to_owned(), |key| format!("{word} {key}")))
    }

    pub(crate) fn of(mesh: &PlatformMesh) -> Option<Self> {
        let value = mesh.metadata.annotations.as_ref()?.get(RETRY_ANNOTATION)?.trim();
        (!value.is_empty()).then(|| Self(clipped(value.to_owned(), MAX_TOKEN)))
    }

    /// The whole value, which tells this request from others.
    pub fn token(&self) -> &str {
        &self.0
    }

    /// What `date` prints has spaces too, so only a last word with a `/` is a component.
    pub(crate) fn covers(&self, component: &Key) -> bool {
        let named = self.0.rsplit_once(' ').and_then(|(_, last)| last.split_once('/'));
        named.is_none_or(|named| named == (component.namespace(), component.name()))
    }

    /// What the annotation that names the requester is about.
    pub fn id(&self) -> String {
        format!("retry-{}", Digest::of(&self.0).short())
    }

    /// Adds the request to `progress`, unless the request has been used before. `in_force` is the revision, and
    /// `by` the requester. Returns whether the request is new.
    pub(crate) fn record(
        &self,
        progress: &mut Progress,
        in_force: &Revision,
        by: Option<Approver>,
    ) -> bool {
        let known = progress.retries.iter().position(|retry| retry.token == self.0);
        let (token, revision, is_for_rollback) =
            (self.0.clone(), in_force.number, has_halted_rollback(in_force));
        let retry = known.map_or(HandledRetry { token, revision, by, is_for_rollback }, |index| {
            progress.retries.remove(index)
        });
        progress.retries.push(retry);
        progress.retries.drain(..progress.retries.len().saturating_sub(MAX_REMEMBERED));
        known.is_none()
    }

    /// The failed rollouts of `in_force` that nobody has asked to try again.
    pub(super) fn unretried<'a>(
        mesh: &PlatformMesh,
        in_force: &'a Revision,
    ) -> Vec<&'a FailedRollout> {
        let mut progress = in_force.progress.clone();
        if let Some(request) = Self::of(mesh) {
            request.record(&mut progress, in_force, None);
        }
        let is_retried = |failure: &FailedRollout| {
            let mut retries = progress.retries.iter();
            retries.any(|retry| {
                !retry.is_for_rollback
                    && retry.revision > failure.revision
                    && failure.components().any(|key| Self(retry.token.clone()).covers(key))
            })
        };
        in_force.failures.iter().filter(|failure| !is_retried(failure)).collect()
    }
}

impl Progress {
    /// Whether a request that came under this `revision` is for one of the `components`.
    pub(super) fn was_retried(&self, revision: i64, components: &[&Key]) -> bool {
        let retries = self.retries.iter().filter(|retry| retry.revision == revision);
        retries
            .map(|retry| RetryRequest(retry.token.clone()))
            .any(|request| components.iter().any(|component| request.covers(component)))
    }
}

fn has_halted_rollback(revision: &Revision) -> bool {
    revision.members().any(|(_, member, state)| member.is_reversed && state == RolloutState::Failed)
}
