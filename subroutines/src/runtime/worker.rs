//! Runs passes one after another, whenever a signal asks for one.

use super::cluster::Wake;
use crate::object::ObjectRef;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::OwnedSemaphorePermit;

use futures::FutureExt;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::cluster::Signal;
use super::{Gauges, metrics};

/// After a pass that wrote nothing, the next pass waits this many times that pass's duration,
/// unless there is an edit. Watching a large platform come up then takes a fixed share of a core.
const REST_FACTOR: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_millis(500);
const AFTER_PANIC: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Workers {
    concurrency: usize,
    pub(super) permits: Arc<Semaphore>,
    pub(crate) shutdown: CancellationToken,
    pub(super) gauges: Gauges,
}

impl Workers {
    /// At most `concurrency` objects are reconciled at once. After `shutdown`, running passes
    /// finish and no other starts.
    pub fn new(concurrency: usize, shutdown: CancellationToken, gauges: Gauges) -> Self {
        let permits = Arc::new(Semaphore::new(concurrency.clamp(1, Semaphore::MAX_PERMITS)));
        Self { concurrency, permits, shutdown, gauges }
    }

    /// Workers with permits of their own, so that passes that wait for one server hold up no other passes.
    pub(crate) fn separate(&self) -> Self {
        Self::new(self.concurrency, self.shutdown.clone(), self.gauges.clone())
    }

    /// Workers that share these permits, and can be stopped before the other workers.
    pub(crate) fn stoppable(&self) -> Self {
        Self { shutdown: self.shutdown.child_token(), ..self.clone() }
    }

    /// Runs a controller whose every pass covers all of its objects. Such a controller needs no permit.
    pub(crate) async fn run_alone<W: Work>(self, signal: Arc<Signal>, work: W) {
        metrics::register_controller(W::CONTROLLER);
        Worker { signal, permits: Arc::new(Semaphore::new(1)), stop: self.shutdown }
            .drive(work)
            .await;
    }
}

pub(crate) trait Work: Send {
    /// The label `controller` of the passes' metrics.
    const CONTROLLER: &'static str;

    fn pass(&mut self) -> impl Future<Output = PassResult> + Send;

    /// Acts on the `changed` objects alone, after a pass has called [`Signal::take_steps`].
    fn step(&mut self, _changed: BTreeSet<ObjectRef>) -> impl Future<Output = ()> + Send {
        async {}
    }
}

#[derive(Default)]
pub(crate) struct PassResult {
    pub failed: bool,
    /// Whether the pass wrote anything but a status.
    pub wrote: bool,
}

tokio::task_local! {
    /// The permit of the pass that the task is running.
    static PERMIT: Cell<Option<OwnedSemaphorePermit>>;
}

/// Lets another object's pass run while this pass waits for `work`.
pub(crate) async fn without_permit<T>(work: impl Future<Output = T>) -> T {
    let permits =
        PERMIT.try_with(Cell::take).ok().flatten().map(|permit| permit.semaphore().clone());
    let result = work.await;
    if let Some(permits) = permits {
        let permit = permits.acquire_owned().await.ok();
        PERMIT.with(|slot| slot.set(permit));
    }
    result
}

#[derive(Clone)]
pub(super) struct Worker {
    pub signal: Arc<Signal>,
    pub permits: Arc<Semaphore>,
    /// Lets a running pass finish, and starts no other.
    pub stop: CancellationToken,
}

impl Worker {
    /// The first pass starts at once.
    pub async fn drive<W: Work>(self, mut work: W) {
        self.signal.trigger_now();
        let (mut rest, mut rested) = (SHORTEST_REST, Instant::now());
        loop {
            let turn = async {
                (self.signal.next(rested).await, self.permits.clone().acquire_owned().await)
            };
            let Some((wake, Ok(permit))) = self.stop.run_until_cancelled(turn).await else {
                return;
            };

            let started = Instant::now();
            let result = match wake {
                Wake::Pass => self.guarded(permit, work.pass()).await,
                Wake::Step(changed) => {
                    self.guarded(permit, work.step(changed)).await;
                    continue;
                }
            };
            let result = result.unwrap_or(PassResult { failed: true, wrote: false });
            metrics::count_reconcile(W::CONTROLLER, result.failed, started.elapsed());
            if !result.wrote {
                rest = (started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST);
            }
            rested = Instant::now() + rest;
        }
    }

    /// Every pass starts again from the cluster's state, so it is safe to go on after a panic.
    async fn guarded<T>(
        &self,
        permit: OwnedSemaphorePermit,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let result = AssertUnwindSafe(PERMIT.scope(Cell::new(Some(permit)), Box::pin(work)))
            .catch_unwind()
            .await;
        if result.is_err() {
            tracing::error!("a pass panicked, and will be run again");
            self.signal.wake_at(Instant::now() + AFTER_PANIC);
        }
        result.ok()
    }
}
