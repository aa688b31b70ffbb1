//! Runs passes one after another, whenever a signal asks for one.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use platform_mesh_subroutines::chain::{Controller, count_reconcile};
use platform_mesh_subroutines::cluster::Signal;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// After a pass that only looked, the next waits this many times as long as it took, unless there
/// is an edit. Watching a large platform come up then takes a fixed share of a core.
const REST_FACTOR: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_millis(500);
const AFTER_PANIC: Duration = Duration::from_secs(2);

pub(super) trait Work: Send {
    const CONTROLLER: Controller;

    fn pass(&mut self) -> impl Future<Output = Ran> + Send;
}

#[derive(Default)]
pub(super) struct Ran {
    pub failed: bool,
    pub wrote: bool,
}

#[derive(Clone)]
pub(super) struct Worker {
    pub signal: Arc<Signal>,
    pub permits: Arc<Semaphore>,
    /// Lets a running pass finish, and starts no other.
    pub stop: CancellationToken,
}

impl Worker {
    pub async fn drive<W: Work>(self, mut work: W) {
        let mut rest = SHORTEST_REST;
        loop {
            let turn = async {
                self.signal.wait(rest).await;
                self.permits.acquire().await
            };
            let Some(Ok(_permit)) = self.stop.run_until_cancelled(turn).await else { return };

            let started = Instant::now();
            // What a pass remembers only saves work, so it is safe to go on after a panic.
            let ran = AssertUnwindSafe(work.pass()).catch_unwind().await.unwrap_or_else(|_| {
                tracing::error!("a pass panicked, and will be run again");
                self.signal.wake_at(Instant::now() + AFTER_PANIC);
                Ran { failed: true, wrote: false }
            });
            count_reconcile(W::CONTROLLER, ran.failed, started.elapsed());
            if !ran.wrote {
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
        const CONTROLLER: Controller = Controller::PlatformMesh;

        async fn pass(&mut self) -> Ran {
            assert!(std::mem::replace(&mut self.0, true), "the first pass panics");
            self.1.cancel();
            Ran::default()
        }
    }

    #[tokio::test]
    async fn a_pass_that_panics_is_run_again_and_gives_its_permit_back() {
        let (permits, stop) = (Arc::new(Semaphore::new(1)), CancellationToken::new());
        let worker = Worker { signal: Arc::default(), permits, stop: stop.clone() };
        worker.signal.edited();
        let driven = worker.drive(PanicsOnce(false, stop.clone()));
        tokio::time::timeout(Duration::from_secs(60), driven).await.unwrap();
        assert!(stop.is_cancelled());
    }
}
