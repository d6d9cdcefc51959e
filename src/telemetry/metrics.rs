//! Defines every metric that bumper serves. Dashboards and alerts depend on their names and labels, and
//! docs/metrics.md describes each one.
//!
//! No label holds an object's name or an error's text, so the number of series is bounded.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder, core::Collector,
};

/// A scrape waits this long for each loop's state. After that, it serves the gauges of the previous scrape.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

type ScrapeHook = Box<dyn Fn(&Metrics) + Send>;

pub struct Metrics {
    registry: Registry,
    hooks: Mutex<Vec<ScrapeHook>>,
    pub bumps: IntCounterVec,
    pub rollbacks: IntCounterVec,
    pub unpinned: IntGaugeVec,
    pub revisions: IntGauge,
    pub conflicts: IntCounterVec,
    pub errors: IntCounterVec,
    pub delivery: HistogramVec,
    pub dependents: IntGaugeVec,
    pub not_followed: IntGaugeVec,
    pub missing_sources: IntGaugeVec,
    pub oldest_pending: GaugeVec,
    pub oldest_held: GaugeVec,
    pub halted: IntGaugeVec,
    pub pending: IntGaugeVec,
    pub rollouts: IntGaugeVec,
    pub sources: IntGaugeVec,
    pub source_changes: IntCounterVec,
    pub watch_up: IntGaugeVec,
    pub watch_errors: IntCounterVec,
    pub kind_missing: IntGaugeVec,
    pub unreachable_namespaces: IntGauge,
    pub pod_watches: IntGauge,
    pub api_requests: IntCounterVec,
    pub events_dropped: IntCounter,
    pub notifications: IntCounterVec,
    pub copies: IntGaugeVec,
    pub copy_owners: IntGaugeVec,
    pub copy_writes: IntCounterVec,
    pub leader: IntGauge,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Arc<Self>> {
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let gauge = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let single = |name, help| add(&registry, IntGauge::new(name, help));

        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        gauge("bumper_build_info", "Always 1; the label holds the version.", &["version"])?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let delivery = HistogramOpts::new("bumper_delivery_seconds", "Time from seeing a change to writing its bump.")
            .buckets(vec![0.01, 0.05, 0.25, 1.0, 2.0, 2.1, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0]);
        let oldest_pending = Opts::new(
            "bumper_oldest_pending_timestamp_seconds",
            "When the oldest bump fell due that has yet to be written, or 0 if none is due.",
        );
        let oldest_held = Opts::new(
            "bumper_oldest_held_timestamp_seconds",
            "When bumper saw the oldest change whose bump is held or is put off by an annotation, or 0 if there is none.",
        );

        let metrics = Self {
            bumps: counter("bumper_bumps_total", "Bumps written to dependents.", &["rule"])?,
            rollbacks: counter("bumper_rollbacks_total", "Bumps that failed and were rolled back.", &["rule"])?,
            unpinned: gauge("bumper_unpinned", "Workloads that are to be pinned, and are not yet.", &["rule"])?,
            revisions: single("bumper_revisions", "Revisions of ConfigMaps that exist.")?,
            conflicts: counter(
                "bumper_conflicts_total",
                "Writes that failed with a conflict, because the object had changed.",
                &["rule"],
            )?,
            errors: counter(
                "bumper_errors_total",
                "Failed attempts to update a dependent, not counting conflicts.",
                &["rule", "reason"],
            )?,
            delivery: add(&registry, HistogramVec::new(delivery, &["rule"]))?,
            dependents: gauge("bumper_dependents", "Objects that refer to at least one source.", &["rule"])?,
            not_followed: gauge(
                "bumper_not_followed",
                "Objects that ask to be followed, but get no bumps.",
                &["rule"],
            )?,
            missing_sources: gauge(
                "bumper_missing_sources",
                "References by name to a source that is absent.",
                &["rule"],
            )?,
            oldest_pending: add(&registry, GaugeVec::new(oldest_pending, &["rule"]))?,
            oldest_held: add(&registry, GaugeVec::new(oldest_held, &["rule"]))?,
            halted: gauge("bumper_halted", "Staged rollouts that are halted.", &["rule"])?,
            pending: gauge(
                "bumper_pending",
                "Dependents that are owed a bump, or whose write is failing.",
                &["rule", "state"],
            )?,
            rollouts: gauge("bumper_rollouts", "Dependents, by the outcome of their last bump.", &["rule", "outcome"])?,
            sources: gauge("bumper_sources", "Sources that the watches see.", &["kind"])?,
            source_changes: counter(
                "bumper_source_changes_total",
                "Times that a source appeared, changed or disappeared.",
                &["kind"],
            )?,
            watch_up: gauge("bumper_watch_up", "1 while every watch of the resource is running.", &["resource"])?,
            watch_errors: counter(
                "bumper_watch_errors_total",
                "Lists and watches that failed or went silent.",
                &["resource"],
            )?,
            kind_missing: gauge("bumper_kind_missing", "1 while the resource's kind is not installed.", &["resource"])?,
            pod_watches: single(
                "bumper_pod_watches",
                "Namespaces whose pods are being read, as a change is open there.",
            )?,
            unreachable_namespaces: single(
                "bumper_unreachable_namespaces",
                "Namespaces of the config that are deleted, or in which bumper has no rights.",
            )?,
            api_requests: counter("bumper_api_requests_total", "Requests to API servers.", &["verb", "code"])?,
            events_dropped: add(
                &registry,
                IntCounter::new("bumper_events_dropped_total", "Events that were dropped or could not be created."),
            )?,
            notifications: counter("bumper_notifications_total", "Notifications, by what came of them.", &["result"])?,
            copies: gauge(
                "bumper_copies",
                "Copies that should exist, or that still have to be removed.",
                &["kind", "state"],
            )?,
            copy_owners: gauge("bumper_copy_owners", "Mirrors and propagations.", &["kind", "state"])?,
            copy_writes: counter("bumper_copy_writes_total", "Writes to copies.", &["kind", "operation"])?,
            leader: single("bumper_leader", "1 while this replica may write.")?,
            hooks: Mutex::default(),
            registry,
        };
        // The common series start at 0, so that a rate over them includes the first request.
        for labels in
            [["get", "200"], ["list", "200"], ["watch", "200"], ["patch", "200"], ["patch", "409"], ["create", "201"]]
        {
            metrics.api_requests.with_label_values(&labels);
        }
        Ok(Arc::new(metrics))
    }

    /// Runs `hook` before each scrape. A gauge that is recomputed in a hook cannot drift from the state that it
    /// describes.
    pub fn on_scrape(&self, hook: impl Fn(&Self) + Send + 'static) {
        self.hooks.lock().push(Box::new(hook));
    }

    /// Like [`Self::on_scrape`], for a hook that reads a loop's state. The hook is skipped if the loop is too busy.
    pub fn on_scrape_of<T: Send + 'static>(&self, state: Arc<Mutex<T>>, hook: impl Fn(&Self, &T) + Send + 'static) {
        self.on_scrape(move |metrics| {
            if let Some(state) = state.try_lock_for(LOCK_PATIENCE) {
                hook(metrics, &state);
            }
        });
    }

    /// Runs the hooks, which may block, and returns the metrics as text.
    pub fn render(&self) -> prometheus::Result<String> {
        self.hooks.lock().iter().for_each(|hook| hook(self));
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// Registers a newly built metric and returns it.
fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

pub fn set(gauge: &IntGaugeVec, labels: &[&str], count: usize) {
    gauge.with_label_values(labels).set(count.try_into().unwrap_or(i64::MAX));
}
