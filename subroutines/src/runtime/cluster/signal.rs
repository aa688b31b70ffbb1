//! What starts the next pass, or a step between two passes.

use crate::object::ObjectRef;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Collects the reasons for another pass of one reconciler.
#[derive(Default)]
pub(crate) struct Signal {
    state: Mutex<Triggers>,
    changed: Notify,
}

pub(crate) enum Wake {
    Pass,
    /// The reconciler follows changes one by one, and these objects have changed.
    Step(BTreeSet<ObjectRef>),
}

#[derive(Default)]
struct Triggers {
    now: bool,
    debounced: bool,
    alarm: Option<Instant>,
    /// `None` unless the reconciler takes steps.
    changes: Option<BTreeSet<ObjectRef>>,
    step_alarm: Option<Instant>,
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

    /// Starts a step if the reconciler takes steps, and else a pass soon.
    pub(super) fn note_change(&self, object: impl FnOnce() -> ObjectRef) {
        self.set(|state| match &mut state.changes {
            Some(changes) => changes.extend([object()]),
            None => state.debounced = true,
        });
    }

    /// From now on, a change starts a step and no pass. The step must ask for the pass that the change
    /// needs. A step also starts at the time `due`.
    pub fn take_steps(&self, due: Option<Instant>) {
        self.set(|state| {
            state.changes.get_or_insert_default();
            state.step_alarm = due;
        });
    }

    pub fn end_steps(&self) {
        self.set(|state| {
            state.debounced |= state.changes.take().is_some_and(|changes| !changes.is_empty())
        });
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
        self.next(Instant::now() + rest).await;
    }

    /// Like [`wait`](Self::wait), with the time at which the rest ends. A step does not wait for that time.
    pub async fn next(&self, rested: Instant) -> Wake {
        loop {
            let due = {
                let mut state = self.state.lock();
                let has_come =
                    |time: Option<Instant>| time.is_some_and(|time| time <= Instant::now());
                let pass = if state.debounced {
                    Some(rested)
                } else {
                    state.alarm.map(|at| at.max(rested))
                };
                if state.now || has_come(pass) {
                    *state = Triggers {
                        changes: state.changes.as_ref().map(|_| BTreeSet::new()),
                        ..Triggers::default()
                    };
                    return Wake::Pass;
                }
                let is_step_due = state.step_alarm.take_if(|time| has_come(Some(*time))).is_some();
                if let Some(changes) =
                    state.changes.as_mut().filter(|changes| is_step_due || !changes.is_empty())
                {
                    return Wake::Step(std::mem::take(changes));
                }
                pass.into_iter().chain(state.step_alarm).min()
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
