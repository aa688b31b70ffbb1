//! What starts the next pass.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Collects the reasons for another pass of one reconciler.
#[derive(Default)]
pub struct Signal {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    edited: bool,
    noticed: bool,
    alarm: Option<Instant>,
}

impl Signal {
    /// The input changed: pass at once.
    pub fn edited(&self) {
        self.set(|state| state.edited = true);
    }

    /// Something that was read has changed: pass soon.
    pub fn noticed(&self) {
        self.set(|state| state.noticed = true);
    }

    /// Pass at that time at the latest.
    pub fn wake_at(&self, time: Instant) {
        self.set(|state| state.alarm = Some(state.alarm.map_or(time, |alarm| alarm.min(time))));
    }

    /// Whether an edit waits for the next pass.
    pub(crate) fn is_edited(&self) -> bool {
        self.state.lock().edited
    }

    /// For a pass that gives way to an edit. The edit stays pending.
    pub(crate) async fn until_edited(&self) {
        while !self.is_edited() {
            self.changed.notified().await;
        }
    }

    fn set(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_one();
    }

    /// Waits for a reason, and clears them all. Only an edit cuts `rest` short, so a storm of
    /// status changes costs a few passes and not one each.
    pub async fn wait(&self, rest: Duration) {
        let rested = Instant::now() + rest;
        loop {
            let due = {
                let mut state = self.state.lock();
                let due =
                    if state.noticed { Some(rested) } else { state.alarm.map(|at| at.max(rested)) };
                if state.edited || due.is_some_and(|due| due <= Instant::now()) {
                    *state = State::default();
                    return;
                }
                due
            };
            match due {
                Some(due) => {
                    drop(tokio::time::timeout_at(due.into(), self.changed.notified()).await)
                }
                None => self.changed.notified().await,
            }
        }
    }
}
