//! Delays between attempts.

use std::time::{Duration, Instant};

use super::Signal;

/// Doubles, with jitter, and never gives up.
pub(crate) struct Retry {
    first: Duration,
    longest: Duration,
    next: Duration,
}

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
        Self { first, longest, next: first }
    }

    /// After a pass that has failed, sets the time of the next one and returns the delay. After
    /// any other, the delays start again from the shortest.
    pub fn after_pass(&mut self, has_failed: bool, signal: &Signal) -> Option<Duration> {
        if !has_failed {
            self.next = self.first;
            return None;
        }
        let delay = self.next_delay();
        signal.wake_at(Instant::now() + delay);
        Some(delay)
    }

    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next.mul_f64(0.8 + 0.4 * fastrand::f64());
        self.next = (2 * self.next).min(self.longest);
        delay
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
            for seconds in [1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0] {
                let delay = retry.after_pass(true, &signal).unwrap().as_secs_f64();
                assert!((0.79..=1.21).contains(&(delay / seconds)), "{delay} for {seconds}");
            }
            assert_eq!(retry.after_pass(false, &signal), None);
        }
    }
}
