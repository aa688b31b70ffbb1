//! Limits how many Modules run at once. Runs start in the order in which they became due.
//!
//! The queue is only in memory. After a restart no run starts until every Module has said whether it runs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::object::Key;
use crate::runtime::cluster::Signal;

pub(super) struct RunQueue {
    limit: usize,
    state: Mutex<QueueState>,
}

#[derive(Default)]
struct QueueState {
    /// For each Module that has had a pass, whether its run counts against the limit.
    is_running: HashMap<Key, bool>,
    waiting: Vec<WaitingRun>,
    /// Every Module that existed at the start has had a pass.
    knows_all: bool,
}

struct WaitingRun {
    module: Key,
    is_tenants: bool,
    signal: Arc<Signal>,
}

/// One Module's place in the queue, for as long as its reconciler exists.
pub(super) struct QueuePlace {
    pub queue: Arc<RunQueue>,
    pub module: Key,
    pub is_tenants: bool,
    pub signal: Arc<Signal>,
}

impl RunQueue {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default() })
    }

    /// The waiting runs that fit beside those under way. A tenant cannot take every place.
    fn admitted<'a>(&self, state: &'a QueueState) -> Vec<&'a WaitingRun> {
        let running = state.is_running.iter().filter(|(_, is_running)| **is_running);
        let mut namespaces = Vec::from_iter(running.map(|(module, _)| module.namespace()));
        let fits = |run: &&'a WaitingRun| {
            let own = namespaces.iter().filter(|it| **it == run.module.namespace()).count();
            let fits =
                namespaces.len() < self.limit && !(run.is_tenants && own >= self.limit.div_ceil(2));
            namespaces.extend(fits.then(|| run.module.namespace()));
            fits
        };
        state.waiting.iter().filter(fits).collect()
    }

    fn change(&self, change: impl FnOnce(&mut QueueState) -> bool) {
        let mut state = self.state.lock();
        if change(&mut state) {
            self.admitted(&state).iter().for_each(|run| run.signal.trigger_now());
        }
    }
}

impl QueuePlace {
    /// Whether the Module's run may start now. Otherwise the Module gets a pass when its turn comes. `all` are the
    /// Modules that this operator reconciles.
    pub fn take_turn<'a>(&self, mut all: impl Iterator<Item = &'a Key>) -> bool {
        let Self { queue, module, is_tenants, signal } = self;
        let mut state = queue.state.lock();
        state.knows_all = state.knows_all || all.all(|key| state.is_running.contains_key(key));
        if state.waiting.iter().all(|run| run.module != *module) {
            state.waiting.push(WaitingRun {
                module: module.clone(),
                is_tenants: *is_tenants,
                signal: signal.clone(),
            });
        }
        let may_start =
            state.knows_all && queue.admitted(&state).iter().any(|run| run.module == *module);
        if may_start {
            state.waiting.retain(|run| run.module != *module);
            state.is_running.insert(module.clone(), true);
        }
        may_start
    }

    /// `None` keeps what the queue knows of a Module whose pass has failed early.
    pub fn set_running(&self, is_running: Option<bool>) {
        self.queue.change(|state| {
            let before = state.is_running.get(&self.module).copied();
            let now = is_running.or(before).unwrap_or_default();
            state.is_running.insert(self.module.clone(), now);
            before != Some(now)
        });
    }

    pub fn stop_waiting(&self) {
        self.queue.change(|state| {
            state.waiting.extract_if(.., |run| run.module == self.module).count() > 0
        });
    }
}

impl Drop for QueuePlace {
    fn drop(&mut self) {
        self.stop_waiting();
        self.queue.change(|state| {
            state.is_running.remove(&self.module);
            true
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_start_in_order_once_all_modules_are_known_and_a_tenant_gets_half() {
        let queue = RunQueue::new(2);
        let keys = [("team", "a"), ("team", "b"), ("infra", "c"), ("infra", "d")]
            .map(|(home, name)| Key::new(home, name));
        let places = keys.clone().map(|module| {
            let is_tenants = module.namespace() == "team";
            QueuePlace { queue: queue.clone(), module, is_tenants, signal: Arc::default() }
        });
        let [a, b, c, d] = &places;
        let asks = |place: &QueuePlace| {
            place.set_running(Some(false));
            place.take_turn(keys.iter())
        };
        assert_eq!([a, b, c, d].map(asks), [false; 4]);
        assert_eq!([d, c, b, a].map(asks), [false, true, false, true]);
        a.set_running(Some(false));
        assert!(b.signal.is_triggered());
        assert_eq!([d, b].map(asks), [false, true]);
    }
}
