//! Bounds the retries that fail, across many objects.
//!
//! Backoff spares the server from one object's retries, but a missing right fails thousands of objects at once. So each
//! retry needs a ticket, and one that fails keeps its ticket for a while. One that succeeds gives it back at once, so a
//! recovery runs at full speed.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::{object::Name, weak_map::WeakMap};

/// A retry that fails keeps its ticket for this long.
const FORFEIT: Duration = Duration::from_secs(10);

pub struct Budget {
    shared: Arc<Semaphore>,
    /// A namespace must have a ticket of its own before it asks for a shared one. So it can neither hold all the shared
    /// tickets, nor fill the line for them.
    by_namespace: WeakMap<Name, Semaphore>,
    per_namespace: usize,
}

/// The right to make one retry. Dropping it returns it to the budget.
pub struct Ticket {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Default for Budget {
    /// In any 10 s, 100 retries may fail, and 20 of them in one namespace.
    fn default() -> Self {
        Self::new(100, 20)
    }
}

impl Budget {
    pub fn new(tickets: usize, per_namespace: usize) -> Self {
        Self { shared: Arc::new(Semaphore::new(tickets)), by_namespace: WeakMap::default(), per_namespace }
    }

    pub async fn ticket(&self, namespace: &Name) -> Ticket {
        let own = self.by_namespace.get(namespace, || Semaphore::new(self.per_namespace)).acquire_owned().await.ok();
        let shared = self.shared.clone().acquire_owned().await.ok();
        Ticket { _permits: [own, shared] }
    }
}

impl Ticket {
    /// Keeps the ticket of a retry that failed out of use for a while.
    pub fn forfeit(self) {
        self.keep_for(FORFEIT);
    }

    pub fn keep_for(self, time: Duration) {
        tokio::spawn(async move {
            tokio::time::sleep(time).await;
            drop(self);
        });
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_retries_that_fail_use_up_the_budget() {
        let (budget, start) = (Budget::default(), Instant::now());
        let namespaces = || (0..1000).map(|n| Name::from(n.to_string()));
        for namespace in namespaces() {
            drop(budget.ticket(&namespace).await);
        }
        assert_eq!(start.elapsed().as_secs(), 0);
        for namespace in namespaces() {
            budget.ticket(&namespace).await.forfeit();
        }
        assert_eq!(start.elapsed().as_secs(), 90);
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespace_that_keeps_failing_leaves_tickets_for_the_others() {
        let (budget, start, failing) = (Budget::default(), Instant::now(), Name::from("failing"));
        for _ in 0..100 {
            budget.ticket(&failing).await.forfeit();
        }
        assert_eq!(start.elapsed().as_secs(), 40);
        drop(budget.ticket(&"other".into()).await);
        assert_eq!(start.elapsed().as_secs(), 40);
    }
}
