//! Kubernetes Events, from a bounded queue. They are a courtesy: dropped rather than waited for.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use prometheus::IntCounter;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::ApiClient;
use crate::base::{
    names::clip,
    object::{Kind, ObjectRef},
};

/// Of each type, so that a wave of bumps cannot crowd out a Warning.
const CAPACITY: usize = 1024;

/// While there is more urgent work, one Event goes out this often.
const TRICKLE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Events {
    normal: mpsc::Sender<Event>,
    warnings: mpsc::Sender<Event>,
    busy: watch::Sender<bool>,
    dropped: IntCounter,
}

/// Sends what [`Events`] queues.
pub struct Publisher {
    normal: mpsc::Receiver<Event>,
    warnings: mpsc::Receiver<Event>,
    busy: watch::Receiver<bool>,
    dropped: IntCounter,
}

struct Event {
    subject: ObjectRef,
    severity: &'static str,
    reason: &'static str,
    note: String,
    time: Timestamp,
}

pub fn kind() -> Kind {
    Kind::new("events.k8s.io/v1", "Event", "events")
}

pub fn channel(dropped: IntCounter) -> (Events, Publisher) {
    let (normal, warnings, busy) = (mpsc::channel(CAPACITY), mpsc::channel(CAPACITY), watch::channel(false));
    let events = Events { normal: normal.0, warnings: warnings.0, busy: busy.0, dropped: dropped.clone() };
    (events, Publisher { normal: normal.1, warnings: warnings.1, busy: busy.1, dropped })
}

impl Events {
    pub fn normal(&self, subject: ObjectRef, reason: &'static str, note: &str) {
        self.queue(&self.normal, subject, "Normal", reason, note);
    }

    pub fn warning(&self, subject: ObjectRef, reason: &'static str, note: &str) {
        self.queue(&self.warnings, subject, "Warning", reason, note);
    }

    /// Says whether there is work to which Events should give way.
    pub fn give_way(&self, busy: bool) {
        self.busy.send_if_modified(|was| std::mem::replace(was, busy) != busy);
    }

    fn queue(
        &self,
        queue: &mpsc::Sender<Event>,
        subject: ObjectRef,
        severity: &'static str,
        reason: &'static str,
        note: &str,
    ) {
        // The API refuses a longer note.
        let event = Event { subject, severity, reason, note: clip(note, 1024), time: Timestamp::now() };
        // A dry run has no publisher, so its queue is closed.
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
            _ = tokio::time::timeout(TRICKLE, self.busy.wait_for(|busy| !busy)).await;
            let result = publish(&client, &instance, event).await;
            if let Err(error) = &result {
                self.dropped.inc();
                if !failing {
                    tracing::warn!(cause = format!("{error}{}", error.advice()), "cannot create Events");
                }
                tokio::time::sleep(super::backoff::fit(TRICKLE, error)).await;
            }
            failing = result.is_err();
        }
    }
}

async fn publish(client: &ApiClient, instance: &str, event: Event) -> Result<(), super::Error> {
    let Event { subject, severity, reason, note, time } = event;
    let body = json!({
        // The server shortens the prefix as needed, but it must be a valid name itself.
        "metadata": {"generateName": format!("{}-", name_prefix(&subject.name))},
        "eventTime": format!("{time:.6}"),
        "type": severity,
        "reason": reason,
        "action": "Reconcile",
        "note": note,
        "regarding": {
            "apiVersion": subject.kind.api_version,
            "kind": subject.kind.name,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        },
        "reportingController": "bumper.dev/bumper",
        "reportingInstance": clip(instance, 128),
    });
    let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
    client.create(&kind(), namespace, &body).await.map(drop)
}

fn name_prefix(name: &str) -> &str {
    let prefix = name[..name.floor_char_boundary(50)].trim_end_matches(['.', '-']);
    if crate::base::names::is_dns_subdomain(prefix) { prefix } else { "bumper" }
}
