//! What every controller does after its chain: the journal, the events, the status, the
//! retry and the metrics.

use super::Event;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::apply::{Applier, Subject};
use super::cluster::Retry;
use super::conclusion::Conclusion;
use super::status::{StatusUpdate, StatusWriter};
use super::worker::PassResult;
use super::{Category, EventReason, metrics};

/// A frame lasts from pass to pass. `S` is the status of the controller's objects.
pub(crate) struct Frame<S> {
    pub applier: Applier,
    /// The label `controller` of the metrics.
    controller: &'static str,
    status_writer: StatusWriter<S>,
    retry: Retry,
}

impl<S: Clone + Default + PartialEq + Serialize + DeserializeOwned> Frame<S> {
    pub fn new(controller: &'static str, applier: Applier) -> Self {
        Self { applier, controller, status_writer: StatusWriter::default(), retry: Retry::quick() }
    }

    /// Records one event for all writes of the pass, with `prefix` before the list.
    pub async fn announce_writes(&self, subject: Subject<'_>, prefix: &str) {
        let changes = self.applier.changes();
        if !changes.is_empty() {
            let event = Event::new(EventReason::Applied, format!("{prefix}{changes}"));
            self.applier.record_event(subject, &event).await;
        }
    }

    /// Writes the status and its events, and ends the pass.
    pub async fn finish(
        &mut self,
        subject: Subject<'_>,
        conclusion: &Conclusion,
        update: StatusUpdate<'_, S>,
    ) -> PassResult {
        let written = self.status_writer.write(&self.applier, subject, update).await;
        if let Err(failure) = &written {
            tracing::warn!("{failure}");
        }
        self.end_with(conclusion, written.is_err())
    }

    /// Ends a pass that writes no status.
    pub fn end(&mut self, conclusion: &Conclusion) -> PassResult {
        self.end_with(conclusion, false)
    }

    fn end_with(&mut self, conclusion: &Conclusion, has_status_failed: bool) -> PassResult {
        let wrote = self.applier.end_pass();
        let must_retry = has_status_failed || conclusion.has(Category::Error);
        if let Some(delay) = self.retry.after_pass(must_retry, self.applier.reader.signal()) {
            for (subroutine, blocked) in conclusion.blockers() {
                if blocked.category == Category::Error {
                    metrics::count_requeue(self.controller, subroutine, delay);
                }
            }
        }
        PassResult { failed: must_retry || conclusion.has(Category::InvalidInput), wrote }
    }
}
