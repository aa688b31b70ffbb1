//! What starts the next pass.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Collects the reasons for another pass of one reconciler.
#[derive(Default)]
pub(crate) struct Signal {
    state: Mutex<Triggers>,
    changed: Notify,
}

#[derive(Default)]
struct Triggers {
    now: bool,
    debounced: bool,
    alarm: Option<Instant>,
}

impl Signal {
    /// Starts a pass at once, because the input has changed.
    pub fn trigger_now(&self) {
        self.set(|state| state.now = true);
    }

    /// Starts a pass soon, because something that was read has changed.
    pub fn trigger_debounced(&self) {
        self.set(|state| state.debounced = true);
    }

    /// Starts a pass at that time at the latest.
    pub fn wake_at(&self, time: Instant) {
        self.set(|state| state.alarm = Some(state.alarm.map_or(time, |alarm| alarm.min(time))));
    }

    /// Whether an edit waits for the next pass.
    pub fn is_triggered(&self) -> bool {
        self.state.lock().now
    }

    /// Waits for an edit, so that a pass can give way. The edit stays pending.
    pub async fn until_triggered(&self) {
        while !self.is_triggered() {
            self.changed.notified().await;
        }
    }

    fn set(&self, change: impl FnOnce(&mut Triggers)) {
        change(&mut self.state.lock());
        self.changed.notify_one();
    }

    /// Waits for a reason, and clears all reasons. Only an edit cuts `rest` short, so a storm of
    /// status changes costs a few passes and not one pass for each change.
    pub async fn wait(&self, rest: Duration) {
        let rested = Instant::now() + rest;
        loop {
            let due = {
                let mut state = self.state.lock();
                let due = if state.debounced {
                    Some(rested)
                } else {
                    state.alarm.map(|at| at.max(rested))
                };
                if state.now || due.is_some_and(|due| due <= Instant::now()) {
                    *state = Triggers::default();
                    return;
                }
                due
            };
            match due {
                Some(due) => {
                    let _ = tokio::time::timeout_at(due.into(), self.changed.notified()).await;
                }
                None => self.changed.notified().await,
            }
        }
    }
}
