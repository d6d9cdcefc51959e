//! The test bed: a real control plane, the real binary, and a proxy between the two.
//!
//! ```ignore
//! let ns = Namespace::new();                    // on the shared plane; or Plane::borrow().namespace()
//! let app = ns.configmap("app");
//! let web = ns.model("web", &["app"]);
//! let bumper = ns.bumper().start();             // returns once it is ready and idle
//! bumper.proxy.inject(web.requests("patch"), 1, Fault::Status(500));
//! app.edit();
//! bumper.expect_counters(&[(&web, 1)]);         // exactly 1, with nothing more to come
//! ```
//!
//! Tests are synchronous, and a step that fails panics. They wait for conditions, never for time:
//! "nothing happened" is asserted after [`Bumper::settle`]. A failing test prints bumper's log and requests.

mod api;
mod bumper;
pub mod cli;
pub mod copying;
mod kinds;
pub mod kubelet;
mod mutator;
mod namespace;
mod nodes;
mod object;
pub mod pins;
mod plane;
mod pool;
mod process;
mod proxy;
pub mod receiver;
mod remote;
mod request;
mod rights;
mod setup;
mod webhook;
mod witness;
pub mod workload;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use bumper::{Bumper, command, command_of, todays_binary};
pub use kinds::{
    CM_TYPE, CONFIG_ROLLOUT, CONFIGMAP, DAEMON_SET, DEPLOYMENT, GADGET, KD_CLUSTER, Kind, MIRROR, MODEL, POD,
    PROPAGATION, REPLICA_SET, SECRET, SECRET_PROPAGATION, STATEFUL_SET, WORKLOADS, configmap,
};
pub use namespace::Namespace;
pub use object::Object;
pub use plane::Plane;
pub use process::{Process, scratch_dir};
pub use proxy::{ALWAYS, Fault, Hit, Proxy};
pub use remote::Remote;
pub use request::{Filter, Request, outline};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use setup::{Setup, rule};
pub use webhook::Webhook;
pub use witness::{Subscription, Witness};

/// How long a condition may take. Only a failing test pays it, so it allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Drives every client and proxy. It is global because the shared plane outlives each test.
static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().expect("a runtime"));

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}");
        // Slow conditions are polled less often, to leave the cores to what they wait for.
        let pause = start.elapsed() / 5;
        std::thread::sleep(pause.clamp(Duration::from_millis(10), Duration::from_millis(100)));
    }
}

/// Polls until `holds` is true.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Asserts that `text` holds each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Variations on a fixture.
pub trait With {
    /// Applies a JSON merge patch: objects merge, `null` removes, anything else replaces.
    fn with(self, patch: Value) -> Value;
}

impl With for Value {
    fn with(self, patch: Value) -> Value {
        let Value::Object(patch) = patch else {
            return patch;
        };
        let mut fields = match self {
            Value::Object(fields) => fields,
            _ => serde_json::Map::new(),
        };
        for (key, value) in patch {
            let old = fields.remove(&key).unwrap_or_default();
            if !value.is_null() {
                fields.insert(key, old.with(value));
            }
        }
        Value::Object(fields)
    }
}

/// A number that no other caller gets.
fn unique() -> usize {
    use std::sync::atomic::{AtomicUsize, Ordering};
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
