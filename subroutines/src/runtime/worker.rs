//! Runs passes one after another, whenever a signal asks for one.

use std::cell::Cell;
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
        let mut rest = SHORTEST_REST;
        loop {
            let turn = async {
                self.signal.wait(rest).await;
                self.permits.clone().acquire_owned().await
            };
            let Some(Ok(permit)) = self.stop.run_until_cancelled(turn).await else { return };

            let started = Instant::now();
            // Every pass starts again from the cluster's state, so it is safe to go on after a panic.
            let pass = PERMIT.scope(Cell::new(Some(permit)), Box::pin(work.pass()));
            let result = AssertUnwindSafe(pass).catch_unwind().await.unwrap_or_else(|_| {
                tracing::error!("a pass panicked, and will be run again");
                self.signal.wake_at(Instant::now() + AFTER_PANIC);
                PassResult { failed: true, wrote: false }
            });
            metrics::count_reconcile(W::CONTROLLER, result.failed, started.elapsed());
            if !result.wrote {
                rest = (started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct PanicsOnce(bool, CancellationToken);

    impl Work for PanicsOnce {
        const CONTROLLER: &str = "test";

        async fn pass(&mut self) -> PassResult {
            assert!(std::mem::replace(&mut self.0, true), "the first pass panics");
            self.1.cancel();
            PassResult::default()
        }
    }

    #[tokio::test]
    async fn a_pass_that_waits_without_its_permit_lets_another_run_and_gets_the_permit_back() {
        let permits = Arc::new(Semaphore::new(1));
        let pass = async {
            let free_meanwhile = without_permit(async { permits.available_permits() }).await;
            (free_meanwhile, permits.available_permits())
        };
        let permit = permits.clone().acquire_owned().await.ok();
        assert_eq!(PERMIT.scope(Cell::new(permit), pass).await, (1, 0));
    }

    #[tokio::test]
    async fn a_pass_that_panics_is_run_again_and_gives_its_permit_back() {
        let (permits, stop) = (Arc::new(Semaphore::new(1)), CancellationToken::new());
        let worker = Worker { signal: Arc::default(), permits, stop: stop.clone() };

        let driven = worker.drive(PanicsOnce(false, stop.clone()));
        tokio::time::timeout(Duration::from_secs(60), driven).await.unwrap();
        assert!(stop.is_cancelled());
    }
}
