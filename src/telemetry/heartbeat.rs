//! Lets another thread see whether the main loop still runs.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const INTERVAL: Duration = Duration::from_secs(5);
/// No burst of work keeps the main loop from its timers for this long.
const STUCK_AFTER: Duration = Duration::from_mins(2);

/// Holds the time of the last beat.
#[derive(Clone)]
pub struct Heartbeat(Arc<Mutex<Instant>>);

impl Heartbeat {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    /// Beats for as long as the runtime that polls it makes progress.
    pub async fn beat(self) {
        loop {
            *self.0.lock() = Instant::now();
            sleep(INTERVAL).await;
        }
    }

    pub fn is_stuck(&self) -> bool {
        self.0.lock().elapsed() > STUCK_AFTER
    }

    pub async fn until_stuck(&self) {
        while !self.is_stuck() {
            sleep(INTERVAL).await;
        }
    }

    pub async fn until_beating(&self) {
        while self.is_stuck() {
            sleep(INTERVAL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_loop_is_stuck_only_after_minutes_without_a_beat() {
        let heartbeat = Heartbeat::new();
        let beating = tokio::spawn(heartbeat.clone().beat());
        sleep(STUCK_AFTER * 2).await;
        beating.abort();
        sleep(STUCK_AFTER / 2).await;
        assert!(!heartbeat.is_stuck());
        sleep(STUCK_AFTER).await;
        assert!(heartbeat.is_stuck());
    }
}
