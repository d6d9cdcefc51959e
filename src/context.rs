//! What the controller's loops share: a cluster, a voice, and the right to write.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    k8s::{ApiClient, backoff::Backoff, events::Events, health::Health, lease::Leadership},
    telemetry::metrics::Metrics,
};

#[derive(Clone)]
pub struct Context {
    pub client: ApiClient,
    /// bumper's own.
    pub namespace: String,
    pub metrics: Arc<Metrics>,
    pub health: Health,
    pub events: Events,
    pub leadership: Leadership,
    pub backoff: Backoff,
    /// How many writes may be in flight to one destination.
    pub concurrency: u16,
    /// Whether writes are logged instead of sent.
    pub dry_run: bool,
}

/// Bounds the writes in flight, and lets a shutdown wait for them.
#[derive(Clone)]
pub struct WritePermits {
    semaphore: Arc<Semaphore>,
    count: u16,
}

/// Held for one attempt, and never while backing off.
pub type WritePermit = OwnedSemaphorePermit;

impl WritePermits {
    pub fn new(count: u16) -> Self {
        Self { semaphore: Arc::new(Semaphore::new(count.into())), count }
    }

    /// `None` once the slots are drained.
    pub async fn take(&self) -> Option<WritePermit> {
        self.semaphore.clone().acquire_owned().await.ok()
    }

    /// Waits for the attempts under way, and allows no more.
    pub async fn drain(&self) {
        let all = self.semaphore.acquire_many(self.count.into()).await;
        self.semaphore.close();
        drop(all);
    }
}
