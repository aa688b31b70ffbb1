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
    /// Each Module that has had a pass, and whether that Module is a tenant's.
    runs: HashMap<Key, (RunActivity, bool)>,
    waiting: Vec<WaitingRun>,
    /// Every Module that existed at the start has had a pass.
    knows_all: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum RunActivity {
    #[default]
    Idle,
    Running,
    /// The Pod cannot run, and must not hold up the other Modules until its timeout. It may still start at any time.
    Stuck,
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

    /// The waiting runs that fit beside those under way. The tenants together get half of the places, and a
    /// namespace cannot pile up Pods that would all start at once.
    fn admitted<'a>(&self, state: &'a QueueState) -> Vec<&'a WaitingRun> {
        let (half, mut running, mut of_tenants) = (self.limit.div_ceil(2), 0, 0);
        let mut jobs = HashMap::<_, usize>::new();
        for (module, (activity, is_tenants)) in &state.runs {
            *jobs.entry(module.namespace()).or_default() +=
                usize::from(*activity != RunActivity::Idle);
            running += usize::from(*activity == RunActivity::Running);
            of_tenants += usize::from(*activity == RunActivity::Running && *is_tenants);
        }
        let fits = |run: &&'a WaitingRun| {
            let own = jobs.entry(run.module.namespace()).or_default();
            let has_a_share =
                if run.is_tenants { of_tenants < half && *own < half } else { *own <= self.limit };
            let fits = running < self.limit && has_a_share;
            if fits {
                (*own, running) = (*own + 1, running + 1);
                of_tenants += usize::from(run.is_tenants);
            }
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
        state.knows_all = state.knows_all || all.all(|key| state.runs.contains_key(key));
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
            state.runs.insert(module.clone(), (RunActivity::Running, *is_tenants));
        }
        may_start
    }

    /// `None` keeps what the queue knows of a Module whose pass has failed early.
    pub fn set_activity(&self, activity: Option<RunActivity>) {
        self.queue.change(|state| {
            let before = state.runs.get(&self.module).map(|(activity, _)| *activity);
            let now = activity.or(before).unwrap_or_default();
            state.runs.insert(self.module.clone(), (now, self.is_tenants));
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
            state.runs.remove(&self.module);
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
            place.set_activity(Some(RunActivity::Idle));
            place.take_turn(keys.iter())
        };
        assert_eq!([a, b, c, d].map(asks), [false; 4]);
        assert_eq!([d, c, b, a].map(asks), [false, true, false, true]);
        a.set_activity(Some(RunActivity::Idle));
        assert!(b.signal.is_triggered());
        assert_eq!([d, b].map(asks), [false, true]);
    }

    #[test]
    fn a_stuck_pod_frees_its_place_once_and_all_tenants_share_their_half() {
        let queue = RunQueue::new(2);
        let place = |home: &str, name: &str| {
            let (module, is_tenants) = (Key::new(home, name), home != "infra");
            QueuePlace { queue: queue.clone(), module, is_tenants, signal: Arc::default() }
        };
        let own = ["a", "b", "c", "d"].map(|name| place("infra", name));
        let gets_stuck = |place: &QueuePlace| {
            let may_start = place.take_turn([].iter());
            place.set_activity(may_start.then_some(RunActivity::Stuck));
            may_start
        };
        assert_eq!(own.each_ref().map(gets_stuck), [true, true, true, false]);
        let tenants = ["one", "two"].map(|home| place(home, "a"));
        assert_eq!(tenants.each_ref().map(|it| it.take_turn([].iter())), [true, false]);
    }
}
