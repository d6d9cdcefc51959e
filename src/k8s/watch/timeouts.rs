//! Chooses after how long the server is asked to end each request of one watch.
//!
//! Long requests cost the server least. But some proxies reset a connection that has been idle for a minute, and each
//! reset costs a full list. A watch that keeps breaking therefore asks for requests that end before such a proxy acts.

use std::{ops::RangeInclusive, time::Duration};

use tokio::time::Instant;

/// The timeout is drawn at random, so that the watches do not all end together. client-go draws from 5 to 10 minutes.
/// Leaving out the shorter times pays for the probes of liveness.
const LONG_SECONDS: RangeInclusive<u64> = 480..=600;
const SHORT_SECONDS: RangeInclusive<u64> = 35..=45;

/// One break may be an outage. A second one within this time is taken for the work of a proxy.
const REPEAT_WITHIN: Duration = Duration::from_mins(15);
/// After this time, long requests are tried again.
const SHORT_FOR: Duration = Duration::from_hours(6);

#[derive(Default)]
pub struct Timeouts {
    last_break: Option<Instant>,
    short_until: Option<Instant>,
}

impl Timeouts {
    pub fn draw(&self, now: Instant) -> Duration {
        Duration::from_secs(fastrand::u64(if self.short_until > Some(now) { SHORT_SECONDS } else { LONG_SECONDS }))
    }

    /// Notes that the connection of a request that began at `start` has broken.
    pub fn note_break(&mut self, start: Instant, now: Instant) {
        let would_have_ended = now > start + Duration::from_secs(*SHORT_SECONDS.end());
        if would_have_ended && self.last_break.replace(now).is_some_and(|last| now < last + REPEAT_WITHIN) {
            self.short_until = Some(now + SHORT_FOR);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_short_for_a_while_after_two_breaks_that_short_ones_would_have_avoided() {
        let origin = Instant::now();
        let at = |second| origin + Duration::from_secs(second);
        let timeout_after = |broken: &[(u64, u64)], second| {
            let mut timeouts = Timeouts::default();
            for &(start, end) in broken {
                timeouts.note_break(at(start), at(end));
            }
            timeouts.draw(at(second)).as_secs()
        };

        assert!(SHORT_SECONDS.contains(&timeout_after(&[(0, 60), (61, 121)], 122)));
        assert!(LONG_SECONDS.contains(&timeout_after(&[(0, 60), (61, 121)], 122 + SHORT_FOR.as_secs())));
        assert!(LONG_SECONDS.contains(&timeout_after(&[(0, 60)], 61)), "one outage");
        assert!(LONG_SECONDS.contains(&timeout_after(&[(0, 60), (3600, 3660)], 3661)), "two outages");
        assert!(LONG_SECONDS.contains(&timeout_after(&[(0, 60), (61, 70), (71, 80)], 81)), "a server that flaps");
    }
}
