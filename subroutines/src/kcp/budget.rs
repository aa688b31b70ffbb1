//! How long one pass may wait for kcp. Releases are written in the same pass, so a slow kcp must
//! not keep the next pass from starting.

use std::time::{Duration, Instant};

use futures::FutureExt;

use super::memory::Budget;
use super::{KcpPass, Session};
use crate::runtime::Blocked;

/// After this much waiting no further request is started, and the next pass goes on.
const LIMIT: Duration = Duration::from_secs(3);
/// After this much waiting, an edit ends the wait. Without this minimum, a stream of edits would starve kcp.
const BEFORE_AN_EDIT: Duration = Duration::from_secs(1);

impl KcpPass {
    /// No time limit, for a pass that has nothing more urgent to do than to wait for kcp.
    pub fn without_budget() -> Self {
        Self { budget: Budget { is_unlimited: true, ..Budget::default() }, ..Self::default() }
    }
}

impl Session<'_> {
    /// Whether something was left to the next pass.
    pub fn was_cut_short(self) -> bool {
        *self.pass.budget.cut_short.lock()
    }

    fn is_out_of_time(self) -> bool {
        let spent = *self.pass.budget.spent.lock();
        spent >= LIMIT || (spent >= BEFORE_AN_EDIT && self.applier.reader.signal().is_triggered())
    }

    /// Out of time, a read still gives what is cached, so that what is settled stays so.
    pub(super) async fn reading<T>(
        self,
        read: impl Future<Output = Result<T, Blocked>>,
    ) -> Result<T, Blocked> {
        if self.is_out_of_time() {
            read.now_or_never().unwrap_or_else(|| Err(self.postpone()))
        } else {
            self.writing(read).await
        }
    }

    /// A write that an edit cuts short is like a write whose answer was lost, which every step survives.
    pub(super) async fn writing<T>(
        self,
        write: impl Future<Output = Result<T, Blocked>>,
    ) -> Result<T, Blocked> {
        if self.pass.budget.is_unlimited {
            return write.await;
        }
        if self.is_out_of_time() {
            return Err(self.postpone());
        }
        let (started, spent) = (Instant::now(), *self.pass.budget.spent.lock());
        let edited = async {
            tokio::time::sleep(BEFORE_AN_EDIT.saturating_sub(spent)).await;
            self.applier.reader.signal().until_triggered().await;
        };
        let result = tokio::select! {
            biased;
            result = write => result,
            () = edited => Err(self.postpone()),
        };
        *self.pass.budget.spent.lock() += started.elapsed();
        result
    }

    /// Runs `work` without charging the budget, so that later work keeps its time.
    pub(super) async fn unbudgeted<T>(self, work: impl Future<Output = T>) -> T {
        let spent = *self.pass.budget.spent.lock();
        let result = work.await;
        *self.pass.budget.spent.lock() = spent;
        result
    }

    fn postpone(self) -> Blocked {
        let reader = &self.applier.reader;
        *self.pass.budget.cut_short.lock() = true;
        reader.keep_watches();
        reader.signal().trigger_debounced();
        Blocked::waiting("kcp is slow to answer, and the rest follows in the next pass")
    }
}
