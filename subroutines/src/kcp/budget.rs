//! How long one pass may wait for kcp. Releases are written in the same pass, so a slow kcp must
//! not keep the next one from starting.

use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;

use super::Session;
use crate::apply::Halt;

/// After this much waiting no further request is started, and the next pass goes on.
const LIMIT: Duration = Duration::from_secs(3);
/// After this much, an edit ends the waiting. Without it a stream of edits would starve kcp.
const BEFORE_AN_EDIT: Duration = Duration::from_secs(1);

/// The time that a pass has waited.
#[derive(Default)]
pub(crate) struct Budget {
    spent: Mutex<Duration>,
    cut_short: Mutex<bool>,
}

impl Budget {
    /// Whether something was left to the next pass.
    pub fn was_cut_short(&self) -> bool {
        *self.cut_short.lock()
    }
}

impl Session<'_> {
    fn is_out_of_time(self) -> bool {
        let spent = *self.budget.spent.lock();
        spent >= LIMIT || (spent >= BEFORE_AN_EDIT && self.applier.reader.signal().is_edited())
    }

    /// Out of time, a read still gives what is cached, so that what is settled stays so.
    pub(super) async fn reading<T>(
        self,
        read: impl Future<Output = Result<T, Halt>>,
    ) -> Result<T, Halt> {
        match self.is_out_of_time() {
            true => read.now_or_never().unwrap_or_else(|| Err(self.postpone())),
            false => self.writing(read).await,
        }
    }

    /// A write that an edit cuts short is one whose answer was lost, which every step survives.
    pub(super) async fn writing<T>(
        self,
        write: impl Future<Output = Result<T, Halt>>,
    ) -> Result<T, Halt> {
        if self.is_out_of_time() {
            return Err(self.postpone());
        }
        let (started, spent) = (Instant::now(), *self.budget.spent.lock());
        let edited = async {
            tokio::time::sleep(BEFORE_AN_EDIT.saturating_sub(spent)).await;
            self.applier.reader.signal().until_edited().await;
        };
        let result = tokio::select! {
            biased;
            result = write => result,
            () = edited => Err(self.postpone()),
        };
        *self.budget.spent.lock() += started.elapsed();
        result
    }

    /// For work that must not take the time of what follows it.
    pub(super) async fn free_of_charge<T>(self, work: impl Future<Output = T>) -> T {
        let spent = *self.budget.spent.lock();
        let result = work.await;
        *self.budget.spent.lock() = spent;
        result
    }

    fn postpone(self) -> Halt {
        let reader = &self.applier.reader;
        *self.budget.cut_short.lock() = true;
        reader.keep_watches();
        reader.signal().noticed();
        Halt::waiting("kcp is slow to answer, and the rest follows in the next pass")
    }
}
