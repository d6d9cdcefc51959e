//! Sends notifications. Each destination has a queue and a task of its own, so one that is slow or dead delays no
//! bump and no other destination.

mod message;
mod outbox;
mod send;
mod wording;

use std::{sync::Arc, time::Instant};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::{
    sync::{Notify, broadcast},
    time::sleep_until,
};
use tokio_util::task::TaskTracker;

pub use self::{message::Message, send::send};
use self::{
    outbox::{Attempt, Outbox},
    send::Failure,
};
use crate::{
    base::news::{News, Receipt, Topic},
    config::notify::Destination,
};

/// If more receipts than this are unread, one is lost, and its halt may be announced once more.
const MAX_RECEIPTS: usize = 256;

#[derive(Clone)]
pub struct Notifier {
    cluster_name: Option<String>,
    couriers: Vec<Arc<Courier>>,
    receipts: broadcast::Sender<Receipt>,
    tasks: TaskTracker,
}

/// Makes the attempts that the outbox of one destination hands out.
struct Courier {
    /// The log names a destination by its position in the config, as its URL is a secret.
    position: usize,
    destination: Destination,
    outbox: Mutex<Outbox>,
    outbox_changed: Notify,
    results: IntCounterVec,
    receipts: broadcast::Sender<Receipt>,
}

impl Notifier {
    /// Warns of each destination whose files cannot be used. That stops nothing, as they are read again for each message.
    pub fn new(destinations: &[Destination], cluster_name: Option<String>, results: &IntCounterVec) -> Self {
        for result in ["sent", "retried", "failed", "dropped"] {
            results.with_label_values(&[result]);
        }
        let receipts = broadcast::Sender::new(MAX_RECEIPTS);
        let courier = |(position, destination): (usize, &Destination)| {
            if let Err(cause) = send::Secrets::read(destination) {
                tracing::warn!(destination = position, cause, "cannot use a destination in `notify`");
            }
            Arc::new(Courier {
                position,
                destination: destination.clone(),
                outbox: Mutex::new(Outbox::new(destination.wants(Topic::Recovered))),
                outbox_changed: Notify::new(),
                results: results.clone(),
                receipts: receipts.clone(),
            })
        };
        let couriers = destinations.iter().enumerate().map(courier).collect();
        Self { cluster_name, couriers, receipts, tasks: TaskTracker::new() }
    }

    /// Queues a message for the destination at this position, and returns at once.
    pub fn announce(&self, destination: usize, news: &News) {
        let Some(courier) = self.couriers.get(destination) else { return };
        let message = Message::new(news, courier.destination.format, self.cluster_name.as_deref());
        let mut outbox = courier.outbox.lock();
        if outbox.push(message) {
            courier.count("dropped");
        }
        if std::mem::replace(&mut outbox.is_served, true) {
            courier.outbox_changed.notify_one();
        } else {
            self.tasks.spawn(courier.clone().serve());
        }
    }

    /// Notes that an earlier leader has sent this message, so that the destination still hears of its end.
    pub fn remember(&self, destination: usize, news: &News) {
        if let Some(courier) = self.couriers.get(destination) {
            courier.outbox.lock().remember(&Message::new(
                news,
                courier.destination.format,
                self.cluster_name.as_deref(),
            ));
        }
    }

    /// Tells of each message about a halt that a destination accepts from now on.
    pub fn receipts(&self) -> broadcast::Receiver<Receipt> {
        self.receipts.subscribe()
    }

    /// Waits until every queue is empty.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Courier {
    /// Runs until the outbox is empty.
    async fn serve(self: Arc<Self>) {
        let mut attempts = FuturesUnordered::new();
        loop {
            let now = Instant::now();
            let next_due = {
                let mut outbox = self.outbox.lock();
                attempts.extend(std::iter::from_fn(|| outbox.begin_attempt(now)).map(|attempt| self.make(attempt)));
                if outbox.is_empty() {
                    outbox.is_served = false;
                    return;
                }
                outbox.next_due(now)
            };
            tokio::select! {
                Some(()) = attempts.next() => {}
                () = sleep_until(next_due.unwrap_or(now).into()), if next_due.is_some() => {}
                () = self.outbox_changed.notified() => {}
            }
        }
    }

    async fn make(&self, attempt: Attempt) {
        let result = send(&self.destination, &attempt.message).await;
        let has_given_up = self.outbox.lock().end_attempt(&attempt, result.as_ref().err(), Instant::now());
        let Err(Failure { cause, kind }) = result else {
            _ = attempt.message.receipt.map(|receipt| self.receipts.send(receipt));
            return self.count("sent");
        };
        let destination = self.position;
        if kind.is_refusal() {
            tracing::warn!(destination, cause, "a notification was refused");
            return self.count("failed");
        }
        if attempt.is_first {
            tracing::warn!(destination, cause, "cannot send a notification, and will try again");
        }
        self.count("retried");
        if has_given_up {
            tracing::warn!(destination, "gave up on a notification");
            self.count("failed");
        }
    }

    fn count(&self, result: &str) {
        self.results.with_label_values(&[result]).inc();
    }
}
