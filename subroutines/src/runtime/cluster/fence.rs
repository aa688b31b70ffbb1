//! The permission to write, which runs out unless it is renewed.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

/// Every write asks the fence first. The fence reads the clock itself, so a leader that was frozen
/// past its lease writes nothing, even before the election has noticed.
#[derive(Clone, Debug)]
pub struct Fence(Arc<Mutex<FenceState>>);

#[derive(Clone, Copy, Debug)]
enum FenceState {
    Open,
    OpenUntil(Instant),
    Closed,
}

impl Fence {
    /// A fence that is always open, for a process that takes part in no leader election.
    pub fn open() -> Self {
        Self(Arc::new(Mutex::new(FenceState::Open)))
    }

    /// A closed fence, for a candidate in a leader election.
    pub fn closed() -> Self {
        Self(Arc::new(Mutex::new(FenceState::Closed)))
    }

    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock() = FenceState::OpenUntil(deadline);
    }

    pub fn close(&self) {
        *self.0.lock() = FenceState::Closed;
    }

    pub(crate) async fn until_closed(&self) {
        while self.is_open() {
            let state = *self.0.lock();
            match state {
                FenceState::OpenUntil(deadline) => tokio::time::sleep_until(deadline.into()).await,
                FenceState::Open => std::future::pending().await,
                FenceState::Closed => {}
            }
        }
    }

    pub fn is_open(&self) -> bool {
        match *self.0.lock() {
            FenceState::Open => true,
            FenceState::OpenUntil(deadline) => Instant::now() < deadline,
            FenceState::Closed => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_write_under_way_outlasts_a_renewal_but_not_the_last_deadline() {
        let (fence, step) = (Fence::closed(), Duration::from_secs(1));
        assert!(fence.until_closed().now_or_never().is_some());
        fence.open_until(Instant::now() + Duration::from_secs(3600));
        assert!(fence.until_closed().now_or_never().is_none());

        let (first, renewed) = (Instant::now() + step, Instant::now() + 2 * step);
        fence.open_until(first);
        tokio::join!(biased; fence.until_closed(), async { fence.open_until(renewed) });
        assert!(Instant::now() >= renewed);
    }
}
