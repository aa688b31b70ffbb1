//! Delays between attempts.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::Signal;

/// A backoff that doubles, and never gives up. Jitter makes each delay up to twice as long.
pub(crate) struct Retry {
    policy: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Retry {
    /// The backoff for outages. The cap is low, so that work goes on soon after the server is back.
    pub fn quick() -> Self {
        Self::new(Duration::from_millis(150), Duration::from_secs(3))
    }

    /// The backoff for refusals, which someone has to act on.
    pub fn slow() -> Self {
        Self::new(Duration::from_millis(750), Duration::from_secs(18))
    }

    fn new(first: Duration, longest: Duration) -> Self {
        let policy = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
        let policy = policy.with_jitter().without_max_times();
        Self { policy, delays: policy.build() }
    }

    /// After a pass that has failed, sets the time of the next pass and returns the delay. After
    /// any other pass, the delays start again from the shortest.
    pub fn after_pass(&mut self, has_failed: bool, signal: &Signal) -> Option<Duration> {
        if !has_failed {
            self.delays = self.policy.build();
            return None;
        }
        let delay = self.next_delay();
        signal.wake_at(Instant::now() + delay);
        Some(delay)
    }

    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().expect("the number of retries has no limit")
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::quick()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_cap_and_start_again_after_a_success() {
        let (mut retry, signal) = (Retry::slow(), Signal::default());
        for _ in 0..2 {
            for seconds in [0.75, 1.5, 3.0, 6.0, 12.0, 18.0, 18.0] {
                let delay = retry.after_pass(true, &signal).unwrap().as_secs_f64();
                assert!((0.99..=2.01).contains(&(delay / seconds)), "{delay} for {seconds}");
            }
            assert_eq!(retry.after_pass(false, &signal), None);
        }
    }
}
