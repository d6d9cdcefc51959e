//! Bounds the writes in flight, and lets a shutdown wait for them. [`super::turns`] says who goes next.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::turns::{OVERDUE, Turns};
use crate::base::object::Name;

#[derive(Clone)]
pub struct WritePermits(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Signalled when the last write in flight has ended.
    idle: Notify,
}

struct State {
    turns: Turns<oneshot::Sender<WritePermit>>,
    is_closed: bool,
    has_timer: bool,
}

/// The right to have one request in flight. It is held for one attempt, and never while backing off.
pub struct WritePermit {
    permits: WritePermits,
    namespace: Name,
    began: Instant,
}

impl WritePermits {
    pub fn new(limit: u16) -> Self {
        let state = State { turns: Turns::new(limit.into()), is_closed: false, has_timer: false };
        Self(Arc::new(Shared { state: state.into(), idle: Notify::new() }))
    }

    /// Gets in line at once, for a write in this namespace. The future gives `None` once a shutdown has begun.
    pub fn acquire(&self, namespace: &Name) -> impl Future<Output = Option<WritePermit>> + use<> {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.0.state.lock();
        if !state.is_closed {
            state.turns.enqueue(namespace, sender);
        }
        drop(state);
        self.grant();
        async move { receiver.await.ok() }
    }

    /// Whether writes wait although the API server answers in good time. Less urgent requests should then wait too.
    pub fn is_saturated(&self) -> bool {
        self.0.state.lock().turns.is_saturated(now())
    }

    /// Allows no more attempts, and waits for those that are under way.
    pub async fn drain(&self) {
        loop {
            {
                let mut state = self.0.state.lock();
                state.is_closed = true;
                state.turns.clear_waiting();
                if !state.turns.has_writes_in_flight() {
                    return;
                }
            }
            self.0.idle.notified().await;
        }
    }

    /// Hands out permits for as long as there is room.
    fn grant(&self) {
        let (mut state, began) = (self.0.state.lock(), now());
        let mut granted = Vec::new();
        while let Some((namespace, waiter)) = state.turns.begin_next(began) {
            if waiter.is_closed() {
                state.turns.end(&namespace, began, began);
            } else {
                granted.push((waiter, WritePermit { permits: self.clone(), namespace, began }));
            }
        }
        let needs_timer = state.turns.has_waiting() && !std::mem::replace(&mut state.has_timer, true);
        // A permit that nobody takes is dropped, which needs the lock.
        drop(state);
        for (waiter, permit) in granted {
            _ = waiter.send(permit);
        }
        if needs_timer {
            tokio::spawn(self.clone().grant_later());
        }
    }

    /// Room also appears with no write ending, when one becomes overdue.
    async fn grant_later(self) {
        tokio::time::sleep(OVERDUE / 4).await;
        self.0.state.lock().has_timer = false;
        self.grant();
    }
}

impl Drop for WritePermit {
    fn drop(&mut self) {
        let shared = &self.permits.0;
        let mut state = shared.state.lock();
        state.turns.end(&self.namespace, self.began, now());
        if !state.turns.has_writes_in_flight() {
            shared.idle.notify_one();
        }
        drop(state);
        self.permits.grant();
    }
}

/// This is tokio's clock, which tests can pause.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_waiting_namespace_is_woken_when_another_turns_slow() {
        let (permits, start) = (WritePermits::new(1), now());
        let _hanging = permits.acquire(&"hangs".into()).await.unwrap();
        assert!(permits.acquire(&"other".into()).await.is_some());
        assert!((OVERDUE..OVERDUE * 2).contains(&(now() - start)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_shutdown_waits_for_the_writes_in_flight_and_refuses_the_rest() {
        let (permits, namespace) = (WritePermits::new(1), Name::from("ns"));
        let in_flight = permits.acquire(&namespace).await;
        let waiting = permits.acquire(&namespace);
        assert!(permits.drain().now_or_never().is_none());
        assert!(waiting.await.is_none());
        drop(in_flight);
        permits.drain().await;
        assert!(permits.acquire(&namespace).await.is_none());
    }
}
