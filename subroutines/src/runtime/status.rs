//! Writing a status: only when it differs, and mere progress not at every pass.

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Event;
use super::apply::{Applier, Subject};
use super::cluster::Failure;
use crate::object::Live;

const MAX_REPEATS: u8 = 2;

/// Writes the status of one object. The writer lasts from pass to pass.
#[derive(Default)]
pub(crate) struct StatusWriter<S> {
    sent: Option<SentStatus<S>>,
    /// The events for a status whose write has failed so far.
    recorded: Vec<Event>,
}

pub(crate) struct StatusUpdate<'a, S> {
    /// The status that the object has now.
    pub before: &'a S,
    pub status: &'a S,
    /// Whether the update only shows progress. Such an update waits until `interval` after the latest write.
    pub is_only_progress: bool,
    pub interval: Duration,
    /// The events must follow from the two statuses, so that a restart repeats none.
    pub events: Vec<Event>,
}

impl<'a, S> StatusUpdate<'a, S> {
    /// An update that is written at once, and has no events.
    pub fn new(before: &'a S, status: &'a S) -> Self {
        Self {
            before,
            status,
            is_only_progress: false,
            interval: Duration::from_secs(1),
            events: Vec::new(),
        }
    }
}

/// The status of `live`. A status that cannot be read, such as one of a later release, is rewritten.
pub(crate) fn stored_status<S: DeserializeOwned>(live: &Live) -> Option<S> {
    #[derive(Deserialize)]
    struct WithStatus<S> {
        status: Option<S>,
    }
    let decoded = live.decode::<WithStatus<S>>();
    decoded
        .inspect_err(|why| tracing::warn!("the status cannot be read, and is written anew: {why}"))
        .ok()?
        .status
}

struct SentStatus<S> {
    at: Instant,
    status: S,
    /// The object's resourceVersion after the write.
    version: u64,
    repeats: u8,
}

#[derive(Debug, PartialEq)]
enum Timing {
    Never,
    At(Instant),
    Now { repeats: u8 },
}

impl<S: Clone + PartialEq + Serialize + DeserializeOwned> StatusWriter<S> {
    /// The events go first, so that nothing is written after Ready.
    pub async fn write(
        &mut self,
        applier: &Applier,
        subject: Subject<'_>,
        update: StatusUpdate<'_, S>,
    ) -> Result<(), Failure> {
        let repeats = match self.timing(&update, subject.live.version, Instant::now()) {
            Timing::Never => return Ok(()),
            Timing::At(due) => {
                applier.reader.signal().wake_at(due);
                return Ok(());
            }
            Timing::Now { repeats } => repeats,
        };
        for event in update.events {
            if repeats == 0 && !self.recorded.contains(&event) {
                applier.record_event(subject, &event).await;
                self.recorded.push(event);
            }
        }
        let answer = applier.set_status(subject, update.status).await?;
        let (status, version) = (update.status.clone(), answer.version);
        if stored_status(&answer).as_ref() != Some(&status) {
            applier.reader.signal().trigger_debounced();
        }
        self.sent = Some(SentStatus { at: Instant::now(), status, version, repeats });
        self.recorded.clear();
        Ok(())
    }

    /// `version` is the object's current resourceVersion.
    fn timing(&self, update: &StatusUpdate<'_, S>, version: u64, now: Instant) -> Timing {
        if update.status == update.before {
            return Timing::Never;
        }
        let Some(sent) = &self.sent else { return Timing::Now { repeats: 0 } };
        // The server stored another status. Just after a CRD upgrade the mismatch passes; if the
        // mismatch lasts, sending the same status again does not help.
        let is_repeat = sent.status == *update.status && sent.version == version;
        let repeats = if is_repeat { sent.repeats + 1 } else { 0 };
        let due = sent.at + update.interval;
        if repeats > MAX_REPEATS {
            Timing::Never
        } else if (is_repeat || update.is_only_progress) && now < due {
            Timing::At(due)
        } else {
            Timing::Now { repeats }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(1);

    /// Status 1 was sent at `at`, and became version 10.
    fn writer(at: Instant, repeats: u8) -> StatusWriter<u8> {
        let sent = Some(SentStatus { at, status: 1, version: 10, repeats });
        StatusWriter { sent, recorded: Vec::new() }
    }

    fn update<'a>(before: &'a u8, status: &'a u8, is_only_progress: bool) -> StatusUpdate<'a, u8> {
        StatusUpdate { before, status, is_only_progress, interval: INTERVAL, events: Vec::new() }
    }

    #[test]
    fn progress_waits_for_the_interval_and_anything_else_does_not() {
        let now = Instant::now();
        let timing = |update| writer(now, 0).timing(&update, 10, now);
        assert_eq!(timing(update(&1, &1, false)), Timing::Never);
        assert_eq!(timing(update(&1, &2, true)), Timing::At(now + INTERVAL));
        assert_eq!(timing(update(&1, &2, false)), Timing::Now { repeats: 0 });
    }

    #[test]
    fn a_status_that_the_server_does_not_store_is_sent_three_times() {
        let (at, dropped) = (Instant::now(), update(&0, &1, false));
        assert_eq!(writer(at, 0).timing(&dropped, 10, at), Timing::At(at + INTERVAL));
        assert_eq!(writer(at, 1).timing(&dropped, 10, at + INTERVAL), Timing::Now { repeats: 2 });
        assert_eq!(writer(at, 2).timing(&dropped, 10, at + INTERVAL), Timing::Never);
        // Someone else has written the object since.
        assert_eq!(writer(at, 2).timing(&dropped, 11, at), Timing::Now { repeats: 0 });
    }
}
