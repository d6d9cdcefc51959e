//! Notices an API server that has stopped answering, while its watches are idle.
//!
//! An idle watch says nothing of its server, which sends bookmarks only for a cached kind that has changed since the
//! watch began. Nor does TCP keepalive, which is answered by the kernel of a server that hangs, or by a proxy. So all
//! the watches of a client share one probe.

use std::time::Duration;

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::error::Error;

/// With the default timeout of a request, a dead server is noticed within 55 s.
const PROBE_INTERVAL: Duration = Duration::from_secs(40);

/// Every user may read this path, and API Priority and Fairness never queues the request.
pub const PROBE_PATH: &str = "/livez";

type Reply = BoxFuture<'static, Result<(), Error>>;
type Probes = BoxFuture<'static, ()>;

/// Holds the probes that are under way. They go on for as long as a watch waits for them.
#[derive(Default)]
pub struct Liveness(Mutex<Option<WeakShared<Probes>>>);

impl Liveness {
    /// Returns a future that ends when the server has left a probe unanswered. `probe` sends a GET of [`PROBE_PATH`].
    pub fn until_dead(&self, probe: impl Fn() -> Reply + Send + 'static) -> Shared<Probes> {
        let mut latest = self.0.lock();
        let running = latest.as_ref().and_then(WeakShared::upgrade).filter(|probes| probes.peek().is_none());
        let probes = running.unwrap_or_else(|| probe_until_unanswered(probe).boxed().shared());
        *latest = probes.downgrade();
        probes
    }
}

async fn probe_until_unanswered(probe: impl Fn() -> Reply) {
    loop {
        sleep(PROBE_INTERVAL).await;
        // A refusal is an answer too, unless it comes from a proxy that cannot reach the server.
        let reply = probe().await;
        if let Err(Error::Timeout(_) | Error::Network(_) | Error::Refused { code: 502..=504, .. }) = reply {
            return;
        }
    }
}
