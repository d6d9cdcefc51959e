//! Limits on what bumper asks of an API server: how many writes run at once, and how many retries may fail.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bounds the writes in flight, and lets a shutdown wait for them.
#[derive(Clone)]
pub struct WritePermits {
    semaphore: Arc<Semaphore>,
    count: u16,
}

/// A permit is held for one attempt, and never while backing off.
pub type WritePermit = OwnedSemaphorePermit;

impl WritePermits {
    pub fn new(count: u16) -> Self {
        Self { semaphore: Arc::new(Semaphore::new(count.into())), count }
    }

    /// Waits for a permit. Returns `None` once a shutdown has drained them.
    pub async fn acquire(&self) -> Option<WritePermit> {
        self.semaphore.clone().acquire_owned().await.ok()
    }

    /// Waits for the attempts that are under way, and allows no more.
    pub async fn drain(&self) {
        let all = self.semaphore.acquire_many(self.count.into()).await;
        self.semaphore.close();
        drop(all);
    }
}

/// Bounds the retries that fail, across many objects. By default, 100 may fail in any 10 s.
///
/// Backoff spares the server from one object's retries, but a missing right fails thousands of objects at once.
/// A retry that succeeds gives its ticket back at once, so a recovery runs at full speed.
pub struct Budget(Arc<Semaphore>);

/// The right to make one retry. Dropping it returns it to the budget.
pub struct Ticket(Option<OwnedSemaphorePermit>);

impl Default for Budget {
    fn default() -> Self {
        Self::new(100)
    }
}

impl Budget {
    pub fn new(tickets: usize) -> Self {
        Self(Arc::new(Semaphore::new(tickets)))
    }

    pub async fn ticket(&self) -> Ticket {
        Ticket(self.0.clone().acquire_owned().await.ok())
    }
}

impl Ticket {
    /// Keeps the ticket of a retry that failed out of use for a while.
    pub fn forfeit(self) {
        self.keep_for(Duration::from_secs(10));
    }

    pub fn keep_for(self, time: Duration) {
        tokio::spawn(async move {
            tokio::time::sleep(time).await;
            drop(self.0);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_retries_that_fail_use_up_the_budget() {
        let (budget, start) = (Budget::default(), tokio::time::Instant::now());
        for _ in 0..1000 {
            drop(budget.ticket().await);
        }
        assert_eq!(start.elapsed().as_secs(), 0);
        for _ in 0..1000 {
            budget.ticket().await.forfeit();
        }
        assert_eq!(start.elapsed().as_secs(), 90);
    }
}
