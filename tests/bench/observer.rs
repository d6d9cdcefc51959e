//! The one clock for all sides: a watch that notes when a chosen part of each object changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::{Condvar, Mutex};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::bed::Bed;
use crate::client::Client;

/// Changes since the last [`Observer::take`].
#[derive(Default)]
pub struct Changes {
    /// How often, by namespace and name.
    counts: HashMap<String, usize>,
    /// When each object changed for the first time, from the earliest on.
    pub times: Vec<Instant>,
}

impl Changes {
    pub fn last(&self) -> Option<Instant> {
        self.times.last().copied()
    }

    pub fn objects(&self) -> usize {
        self.counts.len()
    }

    pub fn includes(&self, namespace: &str, name: &str) -> bool {
        self.counts.contains_key(&format!("{namespace}/{name}"))
    }

    pub fn total(&self) -> usize {
        self.counts.values().sum()
    }
}

#[derive(Default)]
struct Shared {
    /// With the number of objects at which to wake the waiter.
    changes: Mutex<(Changes, usize)>,
    reached: Condvar,
    stop: CancellationToken,
}

pub struct Observer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Follower {
    shared: Arc<Shared>,
    pointer: &'static str,
    counts_now: fn(&Value) -> bool,
    parts: HashMap<String, Option<Value>>,
    version: String,
}

impl Observer {
    /// Follows what is at the JSON `pointer` in the objects at `path`. An object that appears has changed.
    pub fn start(bed: &Bed, path: &str, pointer: &'static str) -> Self {
        Self::start_where(bed, path, pointer, |_| true)
    }

    /// Like [`Self::start`], but it notes a change only once `counts_now` holds for the object.
    pub fn start_where(bed: &Bed, path: &str, pointer: &'static str, counts_now: fn(&Value) -> bool) -> Self {
        let (client, path, shared) = (Client::new(&bed.as_admin), path.to_owned(), Arc::<Shared>::default());
        let list = client.get(&path);
        let items = list["items"].as_array().expect("a list").iter();
        let parts = items.map(|item| (key(item), item.pointer(pointer).cloned())).collect();
        let version = metadata(&list, "resourceVersion");
        let mut body = client.watch(&path, &version);

        let mut follower = Follower { shared: shared.clone(), pointer, counts_now, parts, version };
        let stop = shared.stop.clone();
        let thread = std::thread::spawn(move || {
            while client.block_on(stop.run_until_cancelled(follower.follow(body))).is_some() {
                body = client.watch(&path, &follower.version);
            }
        });
        Self { shared, thread: Some(thread) }
    }

    /// Waits until this many objects have changed, or for `limit`. Then it counts from zero again.
    pub fn take(&self, objects: usize, limit: Duration) -> Changes {
        let deadline = Instant::now() + limit;
        let mut state = self.shared.changes.lock();
        state.1 = objects;
        while state.0.objects() < objects && Instant::now() < deadline {
            self.shared.reached.wait_for(&mut state, Duration::from_secs(1));
            assert!(!self.thread.as_ref().is_some_and(JoinHandle::is_finished), "the observer failed");
        }
        std::mem::take(&mut state.0)
    }

    pub fn take_now(&self) -> Changes {
        self.take(0, Duration::ZERO)
    }

    /// When the last of `objects` changed. Exactly these many must change, and each once.
    pub fn expect(&self, objects: usize, limit: Duration) -> Instant {
        let changes = self.take(objects, limit);
        assert_eq!((changes.objects(), changes.total()), (objects, objects), "objects changed, and changes");
        changes.last().expect("a change")
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.shared.stop.cancel();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Follower {
    /// Returns when the server ends the watch.
    async fn follow(&mut self, mut body: Incoming) {
        let mut buffer = Vec::new();
        while let Some(Ok(frame)) = body.frame().await {
            buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
            let whole = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            for event in serde_json::Deserializer::from_slice(&buffer[..whole]).into_iter() {
                self.note(&event.expect("JSON"));
            }
            buffer.drain(..whole);
        }
    }

    fn note(&mut self, event: &Value) {
        assert!(event["type"] != "ERROR", "the observer's watch failed: {event}");
        let object = &event["object"];
        self.version = metadata(object, "resourceVersion");
        let (key, part) = (key(object), object.pointer(self.pointer));
        if !(self.counts_now)(object) || self.parts.insert(key.clone(), part.cloned()).flatten().as_ref() == part {
            return;
        }
        let (changes, wanted) = &mut *self.shared.changes.lock();
        let count = changes.counts.entry(key).or_default();
        *count += 1;
        if *count == 1 {
            changes.times.push(Instant::now());
        }
        if changes.objects() >= *wanted {
            self.shared.reached.notify_one();
        }
    }
}

fn key(object: &Value) -> String {
    format!("{}/{}", metadata(object, "namespace"), metadata(object, "name"))
}

pub fn metadata(object: &Value, field: &str) -> String {
    object["metadata"][field].as_str().unwrap_or_else(|| panic!("no metadata.{field}")).to_owned()
}
