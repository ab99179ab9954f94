//! Paces the calls of one process, with governor.

use std::time::Duration;

use governor::clock::{Clock, FakeRelativeClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{InMemoryState, NotKeyed, StateStore};
use governor::{Quota, RateLimiter};

/// The state of one rate. Each call brings its own quota, since calls differ in size and sweeps in their limits.
#[derive(Default)]
pub(super) struct Meter(InMemoryState);

impl Meter {
    /// Books the next turn for a call that takes `cost` of the rate, and gives the wait until that turn.
    pub fn book(&self, cost: Duration, now: Duration) -> Duration {
        let quota = Quota::with_period(cost.max(Duration::from_nanos(1))).expect("the period is not zero");
        // A turn that is not yet due is taken by asking again as of its time.
        let limiter: RateLimiter<_, _, _, NoOpMiddleware<Nanos>> =
            RateLimiter::new(quota, self, FakeRelativeClock::default());
        limiter.clock().advance(now);
        let mut wait = Duration::ZERO;
        while let Err(not_until) = limiter.check() {
            wait = not_until.wait_time_from(limiter.clock().now());
            limiter.clock().advance(wait);
        }
        wait
    }
}

impl StateStore for &Meter {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, key: &NotKeyed, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        self.0.measure_and_replace(key, decide)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_turn_waits_out_the_costs_before_it_however_long_they_are() {
        let (meter, seconds) = (Meter::default(), Duration::from_secs);
        let book = |cost, now| meter.book(seconds(cost), seconds(now)).as_secs();
        assert_eq!([book(10, 5), book(9_000, 6), book(1, 7), book(1, 7)], [0, 9, 9_008, 9_009]);
        assert_eq!([book(3, 20_000), book(3, 20_000)], [0, 3], "idle time is not saved up");
    }
}
