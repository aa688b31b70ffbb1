//! Delays between attempts.

use std::time::{Duration, Instant};

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

use super::Signal;

/// Doubles, with jitter, and never gives up.
pub(crate) struct Retry(ExponentialBackoff);

impl Retry {
    /// For outages. The cap is low, so that work goes on soon after the server is back.
    pub fn quick() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(5))
    }

    /// For refusals, which someone has to act on.
    pub fn slow() -> Self {
        Self::new(Duration::from_secs(1), Duration::from_secs(30))
    }

    fn new(first: Duration, longest: Duration) -> Self {
        let backoff = ExponentialBackoffBuilder::new()
            .with_initial_interval(first)
            .with_multiplier(2.0)
            .with_randomization_factor(0.2)
            .with_max_interval(longest)
            .with_max_elapsed_time(None)
            .build();
        Self(backoff)
    }

    /// After a pass that has failed, sets the time of the next one and returns the delay. After
    /// any other, the delays start again from the shortest.
    pub fn after_pass(&mut self, has_failed: bool, signal: &Signal) -> Option<Duration> {
        if !has_failed {
            self.0.reset();
            return None;
        }
        let delay = self.next_delay();
        signal.wake_at(Instant::now() + delay);
        Some(delay)
    }

    pub fn next_delay(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::quick()
    }
}
