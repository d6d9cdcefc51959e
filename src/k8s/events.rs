//! Publishes Kubernetes Events from a bounded queue. Events are best effort: when the queue is full, a new one is
//! dropped, so that it never delays a write.

use std::time::Duration;

use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use prometheus::IntCounter;

use tokio::sync::mpsc;

use super::{ApiClient, limits::WritePermits};
use crate::base::{
    names::clip,
    object::{Kind, ObjectRef},
};

/// The length of each queue. Normal and Warning Events are queued apart, so that a wave of bumps cannot crowd out a
/// Warning.
const CAPACITY: usize = 1024;

/// While bumper is busy with writes, it publishes only one Event in each such interval.
const BUSY_INTERVAL: Duration = Duration::from_millis(250);

/// Queues Events for the [`Publisher`].
#[derive(Clone)]
pub struct Events {
    normal: mpsc::Sender<QueuedEvent>,
    warnings: mpsc::Sender<QueuedEvent>,
    dropped: IntCounter,
}

/// Sends the Events that [`Events`] has queued to the API server.
pub struct Publisher {
    normal: mpsc::Receiver<QueuedEvent>,
    warnings: mpsc::Receiver<QueuedEvent>,
    bump_permits: WritePermits,
    dropped: IntCounter,
}

struct QueuedEvent {
    subject: ObjectRef,
    event_type: &'static str,
    reason: &'static str,
    note: String,
    time: Timestamp,
}

pub fn kind() -> Kind {
    Kind::new("events.k8s.io/v1", "Event", "events")
}

pub fn channel(dropped: IntCounter, bump_permits: WritePermits) -> (Events, Publisher) {
    let (normal, warnings) = (mpsc::channel(CAPACITY), mpsc::channel(CAPACITY));
    let events = Events { normal: normal.0, warnings: warnings.0, dropped: dropped.clone() };
    (events, Publisher { normal: normal.1, warnings: warnings.1, bump_permits, dropped })
}

impl Events {
    pub fn normal(&self, subject: ObjectRef, reason: &'static str, note: &str) {
        self.queue(&self.normal, subject, "Normal", reason, note);
    }

    pub fn warning(&self, subject: ObjectRef, reason: &'static str, note: &str) {
        self.queue(&self.warnings, subject, "Warning", reason, note);
    }

    fn queue(
        &self,
        queue: &mpsc::Sender<QueuedEvent>,
        subject: ObjectRef,
        event_type: &'static str,
        reason: &'static str,
        note: &str,
    ) {
        // The API server rejects a note of more than 1024 bytes.
        let event = QueuedEvent { subject, event_type, reason, note: clip(note, 1024), time: Timestamp::now() };
        // In a dry run there is no publisher and the queue is closed. That does not count as dropping an Event.
        if let Err(mpsc::error::TrySendError::Full(_)) = queue.try_send(event) {
            self.dropped.inc();
        }
    }
}

impl Publisher {
    /// Runs until every [`Events`] is dropped and the queue is empty.
    pub async fn run(mut self, client: ApiClient, instance: String) {
        let mut failing = false;
        loop {
            let event = tokio::select! {
                biased;
                Some(event) = self.warnings.recv() => event,
                Some(event) = self.normal.recv() => event,
                else => return,
            };
            if self.bump_permits.is_saturated() {
                tokio::time::sleep(BUSY_INTERVAL).await;
            }
            let result = publish(&client, &instance, event).await;
            if let Err(error) = &result {
                self.dropped.inc();
                if !failing {
                    tracing::warn!(cause = format!("{error}{}", error.advice()), "cannot create Events");
                }
                tokio::time::sleep(super::backoff::fit(BUSY_INTERVAL, error)).await;
            }
            failing = result.is_err();
        }
    }
}

async fn publish(client: &ApiClient, instance: &str, queued: QueuedEvent) -> Result<(), super::Error> {
    let QueuedEvent { subject, event_type, reason, note, time } = queued;
    let event = Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", name_prefix(&subject.name))),
            ..ObjectMeta::default()
        },
        event_time: Some(MicroTime(time)),
        type_: Some(event_type.into()),
        reason: Some(reason.into()),
        action: Some("Reconcile".into()),
        note: Some(note),
        regarding: Some(ObjectReference {
            api_version: Some(subject.kind.api_version.clone()),
            kind: Some(subject.kind.name.clone()),
            namespace: Some(subject.namespace.to_string()),
            name: Some(subject.name.to_string()),
            uid: Some(subject.uid.to_string()),
            ..ObjectReference::default()
        }),
        reporting_controller: Some("bumper.dev/bumper".into()),
        reporting_instance: Some(clip(instance, 128)),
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
