//! Publishes Kubernetes Events. They are best effort: one is dropped sooner than it would delay a write.
//!
//! [`Repeats`] counts an Event's repeats, and what it lets through waits in the [`Queue`]. Each namespace that has
//! Events there has a task that sends them one by one, so a namespace whose Events hang or fail delays only its own.

mod queue;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{Event, EventSeries, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, Time},
    jiff::Timestamp,
};
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use self::queue::Queue;
use super::{
    ApiClient, Error, backoff,
    limits::WritePermits,
    repeats::{Repeats, Series},
};
use crate::base::{
    names::clip,
    object::{Kind, Name, ObjectRef},
};

/// Each Event names this as its reporter, and the commands find bumper's Events by it.
pub const COMPONENT: &str = "bumper.dev/bumper";
/// How many namespaces may have an Event in flight, apart from those that are slow.
const CONCURRENCY: u16 = 8;
/// While bumps wait for permits, only one Event of each type is published in each such interval.
const BUSY_INTERVAL: Duration = Duration::from_millis(250);
/// After a failure, the namespace's next Event waits this long.
const FAILURE_PAUSE: Duration = Duration::from_millis(250);
/// A missing right fails every Event, so the log gets a line only this often.
const FAILURE_LOG_INTERVAL: Duration = Duration::from_secs(30);

/// bumper uses the core API and not `events.k8s.io`, because the built-in roles do not cover that in every Kubernetes,
/// and nobody can grant a right that they lack.
pub fn kind() -> Kind {
    Kind::new("v1", "Event", "events")
}

/// Takes Events without ever waiting, and publishes them in the background.
#[derive(Clone)]
pub struct Events {
    repeats: Repeats,
    /// A dry run has none.
    publisher: Option<Arc<Publisher>>,
}

struct Publisher {
    client: ApiClient,
    instance: String,
    waiting: Mutex<Waiting>,
    tasks: TaskTracker,
    permits: WritePermits,
    bump_permits: WritePermits,
    /// While bumps wait for permits, the Events of each type line up for one of these.
    normal_turn: tokio::sync::Mutex<()>,
    warning_turn: tokio::sync::Mutex<()>,
    dropped: IntCounter,
    failure_logged_at: Mutex<Option<Instant>>,
}

/// Normal and Warning Events are queued apart, so that a wave of bumps cannot crowd out a Warning.
#[derive(Default)]
struct Waiting {
    normal: Queue<QueuedEvent>,
    warnings: Queue<QueuedEvent>,
    /// The namespaces whose task is running.
    served: BTreeSet<Name>,
}

#[derive(Clone, Copy, Debug)]
enum EventType {
    Normal,
    Warning,
}

struct QueuedEvent {
    subject: ObjectRef,
    event_type: EventType,
    reason: &'static str,
    note: String,
    time: Timestamp,
    series: Option<Series>,
}

impl Events {
    /// Publishes in the name of the replica `instance`, and gives way while `bump_permits` are all in use. With a
    /// read-only client, it publishes nothing.
    pub fn new(client: &ApiClient, instance: String, dropped: IntCounter, bump_permits: WritePermits) -> Self {
        let publisher = Publisher {
            client: client.clone(),
            instance,
            waiting: Mutex::default(),
            tasks: TaskTracker::new(),
            permits: WritePermits::new(CONCURRENCY),
            bump_permits,
            normal_turn: tokio::sync::Mutex::default(),
            warning_turn: tokio::sync::Mutex::default(),
            dropped,
            failure_logged_at: Mutex::default(),
        };
        Self { repeats: Repeats::default(), publisher: (!client.read_only).then(|| Arc::new(publisher)) }
    }

    pub fn normal(&self, subject: ObjectRef, reason: &'static str, note: &str) {
        self.report(subject, EventType::Normal, reason, note);
    }

    pub fn warning(&self, subject: ObjectRef, reason: &'static str, note: &str) {
        self.report(subject, EventType::Warning, reason, note);
    }

    /// Queues the counts that are still held, and waits until the queue is empty.
    pub async fn drain(&self) {
        let Some(publisher) = &self.publisher else { return };
        self.repeats.flush();
        publisher.tasks.close();
        publisher.tasks.wait().await;
    }

    fn report(&self, subject: ObjectRef, event_type: EventType, reason: &'static str, note: &str) {
        let Some(publisher) = self.publisher.clone() else { return };
        // The API server rejects a note of more than 1024 bytes.
        let (note, time) = (clip(note, 1024), Timestamp::now());
        self.repeats.report(&subject.clone(), reason, move |series| {
            publisher.enqueue(QueuedEvent { subject, event_type, reason, note, time, series });
        });
    }
}

impl Publisher {
    fn enqueue(self: Arc<Self>, event: QueuedEvent) {
        let (mut waiting, namespace) = (self.waiting.lock(), event.subject.namespace.clone());
        let queue = match event.event_type {
            EventType::Normal => &mut waiting.normal,
            EventType::Warning => &mut waiting.warnings,
        };
        if queue.push(&namespace, event).is_some() {
            self.dropped.inc();
        }
        if waiting.served.insert(namespace.clone()) {
            self.tasks.spawn(self.clone().serve(namespace));
        }
    }

    /// Publishes one namespace's Events until it has none left.
    async fn serve(self: Arc<Self>, namespace: Name) {
        while let Some(event) = self.next(&namespace) {
            self.give_way(event.event_type).await;
            let permit = self.permits.acquire(&namespace).await;
            // The future is large, and would otherwise take up room in every task that waits.
            let result = Box::pin(publish(&self.client, &self.instance, event)).await;
            drop(permit);
            if let Err(error) = result {
                self.report_failure(&namespace, &error);
                sleep(backoff::fit(FAILURE_PAUSE, &error)).await;
            }
        }
    }

    /// Takes the namespace's next Event, Warnings first. If there is none, its task must end.
    fn next(&self, namespace: &Name) -> Option<QueuedEvent> {
        let mut waiting = self.waiting.lock();
        let event = waiting.warnings.pop(namespace).or_else(|| waiting.normal.pop(namespace));
        if event.is_none() {
            waiting.served.remove(namespace);
        }
        event
    }

    /// Slows Events to a trickle while bumps wait for permits.
    async fn give_way(&self, event_type: EventType) {
        let _turn = match event_type {
            EventType::Normal => self.normal_turn.lock().await,
            EventType::Warning => self.warning_turn.lock().await,
        };
        if self.bump_permits.is_saturated() {
            sleep(BUSY_INTERVAL).await;
        }
    }

    fn report_failure(&self, namespace: &str, error: &Error) {
        self.dropped.inc();
        let mut logged_at = self.failure_logged_at.lock();
        if logged_at.is_none_or(|last| last.elapsed() > FAILURE_LOG_INTERVAL) {
            *logged_at = Some(Instant::now());
            tracing::warn!(namespace, cause = format!("{error}{}", error.advice()), "cannot create Events");
        }
    }
}

async fn publish(client: &ApiClient, instance: &str, queued: QueuedEvent) -> Result<(), Error> {
    let QueuedEvent { subject, event_type, reason, note, time, series } = queued;
    let Series { count, began } = series.unwrap_or(Series { count: 1, began: time });
    let event = Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", name_prefix(&subject.name))),
            ..ObjectMeta::default()
        },
        event_time: Some(MicroTime(began)),
        series: series.map(|_| EventSeries { count: Some(count), last_observed_time: Some(MicroTime(time)) }),
        type_: Some(format!("{event_type:?}")),
        reason: Some(reason.into()),
        action: Some("Reconcile".into()),
        message: Some(note),
        involved_object: ObjectReference {
            api_version: Some(subject.kind.api_version.clone()),
            kind: Some(subject.kind.name.clone()),
            namespace: Some(subject.namespace.to_string()),
            name: Some(subject.name.to_string()),
            uid: Some(subject.uid.to_string()),
            ..ObjectReference::default()
        },
        reporting_component: Some(COMPONENT.into()),
        reporting_instance: Some(clip(instance, 128)),
        // The API server does not derive these older fields, by which readers of the core API sort, count and filter.
        first_timestamp: Some(Time(began)),
        last_timestamp: Some(Time(time)),
        count: Some(count),
        source: Some(EventSource { component: Some(COMPONENT.into()), host: None }),
        ..Event::default()
    };
    // Kubernetes keeps the Events of cluster-scoped objects in the namespace `default`.
    let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
    client.create(&kind(), namespace, &event).await.map(drop)
}

/// Derives an Event's `generateName` from its subject's name. The server requires the prefix to be a valid DNS
/// subdomain, which not every object's name is.
fn name_prefix(name: &str) -> &str {
    let prefix = name[..name.floor_char_boundary(50)].trim_end_matches(['.', '-']);
    if crate::base::names::is_dns_subdomain(prefix) { prefix } else { "bumper" }
}
