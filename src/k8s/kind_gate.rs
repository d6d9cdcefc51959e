//! Keeps the watches of one kind from sending their requests all at once.
//!
//! With `namespaces`, a kind has a watch in each namespace. Every request that is in flight beside the others opens a
//! connection, which then lies idle. kube has no setting for the size of its pool, so a bound on the requests is what
//! keeps the idle connections few.

use std::{pin::pin, time::Duration};

use tokio::{
    sync::{Mutex, Semaphore},
    time::{Instant, timeout},
};

use super::{Error, api_resource::Availability};

const TURNS: usize = 8;
/// A request that takes longer goes on without its turn, so that requests that hang cannot keep the others out.
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// An answer of discovery is shared for this long. A watch backs off for longer, so it never gets the same one twice.
const DISCOVERY_SHARED_FOR: Duration = Duration::from_millis(100);

type Discovered = Result<Availability, Error>;

pub struct KindGate {
    turns: Semaphore,
    /// The latest answer of discovery, and when it came.
    discovered: Mutex<Option<(Discovered, Instant)>>,
}

impl KindGate {
    pub fn new() -> Self {
        Self { turns: Semaphore::new(TURNS), discovered: Mutex::default() }
    }

    /// Sends `request`, unless another watch's is under way or has just been answered.
    pub async fn discover(&self, request: impl Future<Output = Discovered>) -> Discovered {
        let asked = Instant::now();
        let mut discovered = self.discovered.lock().await;
        match &*discovered {
            Some((answer, answered)) if asked < *answered + DISCOVERY_SHARED_FOR => answer.clone(),
            _ => discovered.insert((request.await, Instant::now())).0.clone(),
        }
    }

    /// Waits for a turn, and then sends `request`.
    pub async fn in_turn<T>(&self, request: impl Future<Output = T>) -> T {
        let mut request = pin!(request);
        let turn = self.turns.acquire().await;
        if let Ok(reply) = timeout(LONGEST_TURN, &mut request).await {
            return reply;
        }
        drop(turn);
        request.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::{join_all, pending};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn requests_that_hang_hold_their_turns_only_for_a_while() {
        let (gate, start) = (KindGate::new(), Instant::now());
        tokio::select! {
            biased;
            _ = join_all((0..TURNS).map(|_| gate.in_turn(pending::<()>()))) => unreachable!(),
            waited = gate.in_turn(async { start.elapsed() }) => assert_eq!(waited, LONGEST_TURN),
        }
    }
}
