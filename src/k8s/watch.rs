//! A watch that outlasts anything: outages, missing rights, silence, and a kind that comes and goes.
//!
//! kube-runtime's watcher does the listing, resuming and relisting. It talks through a [`transport`].

mod transport;

use std::{borrow::Cow, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{Api, Resource, api::ObjectMeta, core::DynamicResourceScope};
use kube_runtime::watcher::{self, Event, watcher};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::{
    ApiClient, Error, Query,
    backoff::{Backoff, fit},
    discovery,
    health::WatchHealth,
};
use crate::base::object::{Kind, Object, Update, Version};

/// The server ends each watch after this many seconds. One that it does not end has gone silent.
const LIFETIME: u32 = 45;

/// A watch that has run for this long has its earlier failures forgiven.
const STABLE: Duration = Duration::from_secs(30);

pub struct Watch {
    client: ApiClient,
    query: Query,
    health: WatchHealth,
    sink: Box<dyn Fn(WatchEvent) + Send + Sync>,
    /// The version of the last page, which the watcher keeps to itself.
    listed: Mutex<Version>,
}

pub enum WatchEvent {
    /// Discovery's word on the kind, before any of its objects.
    Discovered(Kind),
    Update(Update),
    /// The server has accepted a watch.
    Up,
    /// It is not running, and why.
    Down(String),
}

impl Watch {
    /// The watch waits for `sink`, so a burst of events queues on the server and not here.
    pub fn new(
        client: &ApiClient,
        query: Query,
        health: WatchHealth,
        sink: impl Fn(WatchEvent) + Send + Sync + 'static,
    ) -> Self {
        Self { client: client.clone(), query, health, sink: Box::new(sink), listed: Mutex::default() }
    }

    /// Runs until it is dropped.
    pub async fn run(self) {
        let watch = Arc::new(self);
        let mut retry_delay = RetryDelay::new();
        loop {
            let error = match watch.discover().await {
                Ok(Some(kind)) => Some(watch.follow(kind, &mut retry_delay).await),
                Ok(None) => {
                    watch.health.missing(&watch.query.kind.name);
                    (watch.sink)(WatchEvent::Down("the kind is not installed".into()));
                    watch.update(Update::Listing);
                    watch.update(Update::Synced(Version(0)));
                    None
                }
                Err(error) => Some(error),
            };
            // An expired version is routine.
            if let Some(error) = error.as_ref().filter(|error| error.code() != Some(410)) {
                watch.fail(error);
            }
            retry_delay.after(error.as_ref()).await;
        }
    }

    async fn discover(&self) -> Result<Option<Kind>, Error> {
        let Query { kind, namespace, .. } = &self.query;
        if ["v1 configmaps", "v1 secrets", "v1 namespaces"].contains(&&*format!("{} {}", kind.api_version, kind.plural))
        {
            return Ok(Some(kind.clone()));
        }
        match discovery::find(&self.client, &kind.api_version, &kind.name).await? {
            Some(served) if !served.namespaced && namespace.is_some() => Err(Error::Unexpected(format!(
                "{} is cluster-scoped, so it cannot be followed with `namespaces`",
                kind.name
            ))),
            served => Ok(served.map(|served| served.kind)),
        }
    }

    /// Returns when the watch must start over, with a new list.
    async fn follow(self: &Arc<Self>, kind: Kind, retry_delay: &mut RetryDelay) -> Error {
        (self.sink)(WatchEvent::Discovered(kind.clone()));
        let client = transport::client(self.clone());
        let api = match &self.query.namespace {
            Some(namespace) => Api::<Watched>::namespaced_with(client, namespace, &kind),
            None => Api::all_with(client, &kind),
        };
        let given = |selector: &String| Some(selector.clone()).filter(|selector| !selector.is_empty());
        let config = watcher::Config {
            label_selector: given(&self.query.labels),
            field_selector: given(&self.query.fields),
            timeout: Some(LIFETIME),
            ..watcher::Config::default()
        };

        let mut events = pin!(watcher(api, config));
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => self.update(Update::Listing),
                Ok(Event::InitApply(it)) => self.update(Update::Listed(it.object)),
                Ok(Event::InitDone) => {
                    let version = *self.listed.lock();
                    self.update(Update::Synced(version));
                    self.health.synced();
                }
                Ok(Event::Apply(it)) => self.update(Update::Applied(it.object)),
                Ok(Event::Delete(it)) => self.update(Update::Deleted(it.object)),
                Err(error) => {
                    let (error, resumable) = explain(error);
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
        self.health.failing(&format!("{error}{}", error.advice()));
        (self.sink)(WatchEvent::Down(error.to_string()));
        self.update(Update::Failed);
    }
}

/// The cause, and whether the watch can go on from where it was without missing an event.
fn explain(error: watcher::Error) -> (Error, bool) {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    let unwrap = |error| match error {
        kube::Error::Service(inner) => inner.downcast().map_or_else(|other| Error::network(&*other), |ours| *ours),
        kube::Error::Api(status) => Error::from_status(&status, None, false),
        // Its text can quote the object.
        kube::Error::SerdeError(_) => Error::undecodable(),
        other => Error::network(&other),
    };
    match error {
        WatchStartFailed(error) | WatchFailed(error) => {
            let error = unwrap(error);
            let resumable = !matches!(error, Error::Unexpected(_) | Error::Refused { code: 404 | 410 | 504, .. });
            (error, resumable)
        }
        InitialListFailed(error) => (unwrap(error), false),
        WatchError(status) => (Error::from_status(&status, None, false), false),
        NoResourceVersion => (Error::undecodable(), false),
    }
}

/// The wait after a failure. kube-runtime's own starts over with every list, so it never grows.
struct RetryDelay {
    delays: Box<dyn Iterator<Item = Duration> + Send>,
    resumed: Instant,
}

impl RetryDelay {
    fn new() -> Self {
        Self { delays: Box::new(Backoff::WATCH.delays()), resumed: Instant::now() }
    }

    async fn after(&mut self, error: Option<&Error>) {
        if self.resumed.elapsed() > STABLE {
            *self = Self::new();
        }
        let delay = self.delays.next().unwrap_or(Backoff::WATCH.max);
        sleep(error.map_or(delay, |error| fit(delay, error))).await;
        self.resumed = Instant::now();
    }
}

/// An [`Object`] in the form that the watcher wants. It decodes from any JSON object.
#[derive(Clone, Debug)]
struct Watched {
    object: Object,
    /// Only the version, to resume from.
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
