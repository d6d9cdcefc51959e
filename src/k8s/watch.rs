//! A watch that never gives up. It recovers from outages, missing permissions and silent connections, and from a
//! CRD that is removed and installed again.
//!
//! kube-runtime's watcher does the listing, resuming and relisting. It sends its requests through [`transport`].
//!
//! After an outage the watch starts over with a list, because etcd may have been restored from a snapshot meanwhile.
//! The server would accept a watch from the old resourceVersion all the same, and drop the events below it.

mod timeouts;
mod transport;

use std::{borrow::Cow, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use kube::{Api, Resource, api::ObjectMeta, core::DynamicResourceScope};
use kube_runtime::watcher::{self, Event, watcher};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::{
    ApiClient, Error, Query,
    backoff::{Backoff, fit},
    discovery::{self, Availability, OtherVersions},
    health::WatchHealth,
    kind_gate::KindGate,
};
use crate::base::object::{Kind, Object, Update, Version};

/// Once a watch has run for this long, its backoff starts again from the shortest delay.
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(30);

pub struct Watch {
    client: ApiClient,
    query: Query,
    gate: Arc<KindGate>,
    health: WatchHealth,
    sink: Box<dyn Fn(WatchEvent) + Send + Sync>,
    before_list: Option<BeforeList>,
    /// The namespaces whose objects the server is asked to leave out.
    excluded: Vec<String>,
    /// The resourceVersion of the latest list. The transport records it, because kube-runtime's watcher does not
    /// expose it.
    list_version: Mutex<Version>,
    timeouts: Mutex<timeouts::Timeouts>,
}

type BeforeList = Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// What a [`Watch`] tells its sink.
pub enum WatchEvent {
    /// Discovery has found the kind. This comes before any object of that kind.
    Discovered(Kind),
    Update(Update),
    /// The server has accepted a watch.
    Up,
    /// The watch has stopped for the given reason, and will be retried.
    Down(String),
}

impl Watch {
    /// Creates a watch that calls `sink` for every event. It reads no further until `sink` returns, so a burst of
    /// events queues on the server instead of in bumper's memory.
    pub fn new(
        client: &ApiClient,
        query: Query,
        health: WatchHealth,
        sink: impl Fn(WatchEvent) + Send + Sync + 'static,
    ) -> Self {
        let gate = client.kind_gates.get(&query.kind, KindGate::new);
        let (client, sink) = (client.clone(), Box::new(sink));
        Self {
            client,
            query,
            gate,
            health,
            sink,
            before_list: None,
            excluded: Vec::new(),
            list_version: Mutex::default(),
            timeouts: Mutex::default(),
        }
    }

    /// Makes the watch wait for `prepare` each time that it has discovered its kind and is about to list.
    pub fn before_list<F>(self, prepare: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self { before_list: Some(Box::new(move || prepare().boxed())), ..self }
    }

    /// Asks the server to leave out the objects of these namespaces, if the kind has namespaces.
    pub fn excluding(self, namespaces: Vec<String>) -> Self {
        Self { excluded: namespaces, ..self }
    }

    /// Runs the watch until the future is dropped.
    pub async fn run(self) {
        self.run_until(|_| false).await;
    }

    /// Like [`Self::run`], but ends instead of listing again after an error that `is_final` accepts.
    pub async fn run_until(self, is_final: impl Fn(&Error) -> bool) {
        let watch = Arc::new(self);
        let mut retry_delay = RetryDelay::new();
        loop {
            let error = match watch.discover().await {
                Ok(Some(query)) => Some(watch.list_and_watch(query, &mut retry_delay).await),
                Ok(None) => {
                    watch.update(Update::Listing);
                    watch.update(Update::Synced(Version(0)));
                    None
                }
                Err(error) => Some(error),
            };
            // 410 Gone means that the resourceVersion has expired. That is routine, and the next list repairs it.
            if let Some(error) = error.as_ref().filter(|error| error.code() != Some(410)) {
                watch.fail(error);
                if is_final(error) {
                    return;
                }
            }
            retry_delay.after(error.as_ref()).await;
        }
    }

    /// Returns the query to send, or reports why its kind is not served and returns `None`.
    async fn discover(&self) -> Result<Option<Query>, Error> {
        let Query { kind, namespace, .. } = &self.query;
        let is_always_served =
            kind.api_version == "v1" && matches!(&*kind.plural, "configmaps" | "secrets" | "namespaces" | "pods");
        if is_always_served {
            return Ok(Some(self.query_for(kind.clone(), kind.plural != "namespaces")));
        }
        match self.gate.discover(discovery::availability(&self.client, kind)).await? {
            Availability::Served(served) if !served.namespaced && namespace.is_some() => Err(Error::Unexpected(
                format!("{} is cluster-scoped, so it cannot be followed with `namespaces`", kind.name),
            )),
            Availability::Served(served) => Ok(Some(self.query_for(served.kind, served.namespaced))),
            // This counts as a failure, so that it raises an alert. But the other kinds work, so bumper is ready.
            Availability::OtherVersions(versions) => {
                self.health.synced();
                self.health.failing(&format!("{versions}; {}", OtherVersions::REMEDY));
                (self.sink)(WatchEvent::Down(versions.to_string()));
                Ok(None)
            }
            Availability::NotInstalled => {
                self.health.missing(&kind.name);
                (self.sink)(WatchEvent::Down("the kind is not installed".into()));
                Ok(None)
            }
        }
    }

    /// Returns the query for the kind as the server names it. The server refuses a selector on `metadata.namespace`
    /// for a custom resource that is cluster-scoped.
    fn query_for(&self, kind: Kind, is_namespaced: bool) -> Query {
        let excluded = self.excluded.iter().filter(|_| is_namespaced && self.query.namespace.is_none());
        excluded.fold(Query { kind, ..self.query.clone() }, |query, namespace| query.outside(namespace))
    }

    /// Lists and then watches. Returns the error after which the watch must start over with a new list.
    async fn list_and_watch(self: &Arc<Self>, query: Query, retry_delay: &mut RetryDelay) -> Error {
        let kind = &query.kind;
        (self.sink)(WatchEvent::Discovered(kind.clone()));
        if let Some(prepare) = &self.before_list {
            prepare().await;
        }
        let client = transport::client(self.clone(), query.clone());
        let api = match &query.namespace {
            Some(namespace) => Api::<Watched>::namespaced_with(client, namespace, kind),
            None => Api::all_with(client, kind),
        };
        let non_empty = |selector: &String| Some(selector.clone()).filter(|selector| !selector.is_empty());
        let config = watcher::Config {
            label_selector: non_empty(&query.labels),
            field_selector: non_empty(&query.fields),
            // This turns off the watcher's own timer. The transport sets the timeout, and enforces it.
            timeout: Some(0),
            ..watcher::Config::default()
        };

        let mut events = pin!(watcher(api, config));
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => self.update(Update::Listing),
                Ok(Event::InitApply(watched)) => self.update(Update::Listed(watched.object)),
                Ok(Event::InitDone) => {
                    let version = *self.list_version.lock();
                    self.update(Update::Synced(version));
                    self.health.synced();
                }
                Ok(Event::Apply(watched)) => self.update(Update::Applied(watched.object)),
                Ok(Event::Delete(watched)) => self.update(Update::Deleted(watched.object)),
                Err(error) => {
                    let (error, resumable) = classify(error);
                    if !resumable {
                        return error;
                    }
                    self.fail(&error);
                    retry_delay.after(Some(&error)).await;
                }
            }
        }
        Error::Unexpected("the watch ended".into())
    }

    fn update(&self, update: Update) {
        (self.sink)(WatchEvent::Update(update));
    }

    fn fail(&self, error: &Error) {
        self.health.failing_with(error);
        (self.sink)(WatchEvent::Down(error.to_string()));
        self.update(Update::Failed);
    }
}

/// Converts the watcher's error into ours. Also returns whether the watch can resume where it was without missing
/// an event.
fn classify(error: watcher::Error) -> (Error, bool) {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    let convert = |error| match error {
        kube::Error::Service(inner) => inner.downcast().map_or_else(|other| Error::network(&*other), |ours| *ours),
        kube::Error::Api(status) => Error::from_status(&status, None, false),
        // serde's message can quote the object, which may be a Secret.
        kube::Error::SerdeError(_) => Error::undecodable(),
        other => Error::network(&other),
    };
    match error {
        WatchStartFailed(error) | WatchFailed(error) => {
            let error = convert(error);
            // These come from a server that is up. Any other failure may be an outage.
            let resumable = matches!(error.code(), Some(401 | 403 | 429));
            (error, resumable)
        }
        InitialListFailed(error) => (convert(error), false),
        WatchError(status) => (Error::from_status(&status, None, false), false),
        NoResourceVersion => (Error::undecodable(), false),
    }
}

/// Provides the growing delay after each failure. kube-runtime's own backoff is not used, because every new list
/// resets it, so that it never grows.
struct RetryDelay {
    delays: Box<dyn Iterator<Item = Duration> + Send>,
    resumed: Instant,
}

impl RetryDelay {
    fn new() -> Self {
        Self { delays: Box::new(Backoff::WATCH.delays()), resumed: Instant::now() }
    }

    async fn after(&mut self, error: Option<&Error>) {
        if self.resumed.elapsed() > BACKOFF_RESET_AFTER {
            *self = Self::new();
        }
        let delay = self.delays.next().unwrap_or(Backoff::WATCH.max);
        sleep(error.map_or(delay, |error| fit(delay, error))).await;
        self.resumed = Instant::now();
    }
}

/// Wraps an [`Object`] to implement the traits that kube-runtime's watcher needs. Any JSON object decodes into it,
/// so one malformed object cannot stop a watch.
#[derive(Clone, Debug)]
struct Watched {
    object: Object,
    /// Holds only the resourceVersion, from which the watcher resumes.
    meta: ObjectMeta,
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let object = Object::decode(json.get().as_bytes()).ok_or_else(|| D::Error::custom("not an object"))?;
        let meta = ObjectMeta { resource_version: Some(object.resource_version().into()), ..ObjectMeta::default() };
        Ok(Self { object, meta })
    }
}

impl Resource for Watched {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        (&kind.name).into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.api_version.rsplit('/').next().unwrap_or_default().into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        (&kind.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
