//! What all the loops need: the client, the ways to report, and the leadership.

use std::sync::Arc;

use crate::{
    k8s::{
        ApiClient, backoff::Backoff, events::Events, health::Health, lease::Leadership, limits::WritePermits,
        repeats::Repeats,
    },
    telemetry::{metrics::Metrics, notify::Notifier},
};

#[derive(Clone)]
pub struct Context {
    pub client: ApiClient,
    /// The namespace that bumper runs in.
    pub namespace: String,
    pub metrics: Arc<Metrics>,
    pub health: Health,
    pub events: Events,
    pub notifier: Notifier,
    /// Limits the log lines that a tenant can cause again and again.
    pub log_repeats: Repeats,
    pub leadership: Leadership,
    /// The permits for bumps. Events wait while these are all in use.
    pub bump_permits: WritePermits,
    pub backoff: Backoff,
    /// How many writes may be in flight to one cluster.
    pub concurrency: u16,
    /// How many files may be opened beyond those that the config needs. Each watch of pods takes one.
    pub spare_files: usize,
    /// Whether writes are logged instead of sent.
    pub dry_run: bool,
}
