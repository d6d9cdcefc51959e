//! Starts the parts of the controller, connects them, and shuts them down in order.

mod listen;
mod vitals;

use std::{io, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

pub use self::listen::ListenAddress;
use self::vitals::Vitals;
use crate::{
    base::object::SourceKind,
    bump::{self, Bumper, model::watch_plan::WatchPlan},
    config::Config,
    context::Context,
    copy::{Copier, model::owner::OwnerKind},
    k8s::{
        ApiClient, backoff::Backoff, connect, events::Events, health::Health, lease::Leadership, limits::WritePermits,
        open_files, repeats::Repeats,
    },
    revisions::Revisions,
    telemetry::{metrics::Metrics, notify::Notifier},
};

/// A shutdown waits this long for the writes in flight. Together with releasing the Lease and `EVENTS_GRACE`, it
/// fits within a pod's default grace period of 30 s.
const WRITES_GRACE: Duration = Duration::from_secs(20);
/// A shutdown waits this long for queued Events and notifications to be sent.
const EVENTS_GRACE: Duration = Duration::from_secs(2);

pub struct Options {
    pub listen: ListenAddress,
    pub namespace: String,
    pub leader_elect: bool,
    pub dry_run: bool,
    pub concurrency: u16,
    pub backoff: Backoff,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(ListenAddress, io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
    #[error("cannot start the thread for the Lease and the probes: {0}")]
    Thread(io::Error),
    #[error(transparent)]
    Connect(#[from] connect::Error),
    #[error(transparent)]
    OpenFiles(#[from] open_files::Error),
}

/// Returns the number of watches that a config needs. Those that single Mirrors add are not known from the config.
pub fn watch_count(config: &Config) -> usize {
    let watch_plan = WatchPlan::new(config.clone());
    let for_bumping =
        bump::queries(&watch_plan).len() + watch_plan.config_rollouts.len() + watch_plan.mount_scopes().len();
    let for_namespaces = usize::from(!config.copies.mirrors.is_empty());
    let for_revisions = if watch_plan.pinned_kinds().is_empty() { 0 } else { config.scopes().len() };
    for_bumping
        + for_revisions
        + OwnerKind::enabled(&config.copies).count()
        + config.copies.kinds().count()
        + for_namespaces
}

/// Runs the controller until the process receives SIGTERM or SIGINT.
pub async fn run(config: Config, client: ApiClient, metrics: Arc<Metrics>, options: Options) -> Result<(), Error> {
    let Options { listen, namespace, leader_elect, dry_run, concurrency, backoff } = options;
    let stop = stop_on_signal().map_err(Error::Signals)?;
    let spare_files = open_files::raise_limit(watch_count(&config))?;
    let mut vitals = Vitals::start().map_err(Error::Thread)?;
    let listeners = vitals.listen(listen).map_err(|error| Error::Listen(listen, error))?;
    let rules = config.rules.iter().map(|rule| &*rule.name).collect::<Vec<_>>().join(", ");
    tracing::info!(version = env!("CARGO_PKG_VERSION"), rules, "starting");
    for address in listeners.iter().filter_map(|listener| listener.local_addr().ok()) {
        tracing::info!(%address, "listening");
    }

    if !config.secrets
        && config
            .rules
            .iter()
            .filter_map(|rule| rule.choice.as_ref())
            .any(|choice| choice.kinds.contains(&SourceKind::Secret))
    {
        tracing::info!("Secrets are not followed; set `secrets: true` to follow those that workloads use");
    }

    if dry_run {
        tracing::info!("dry run: writes are logged, and none is sent, not even a Lease or an Event");
    }
    let client = if dry_run { client.read_only() } else { client };

    let identity = identity();
    let leadership = if leader_elect && !dry_run {
        vitals.elect(&client, namespace.clone(), identity.clone())?
    } else {
        Leadership::uncontested()
    };
    let scraped_leadership = leadership.clone();
    metrics.on_scrape(move |metrics| metrics.leader.set((scraped_leadership.is_held() && !dry_run).into()));

    let health = Health::new(metrics.watch_up.clone(), metrics.kind_missing.clone(), metrics.watch_errors.clone());
    let bump_permits = WritePermits::new(concurrency);
    let events = Events::new(&client, identity, metrics.events_dropped.clone(), bump_permits.clone());
    let destinations = if dry_run { &[] } else { &config.notify[..] };
    let notifier = Notifier::new(destinations, config.cluster_name.clone(), &metrics.notifications);
    let log_repeats = Repeats::default();
    let context = Context {
        client,
        namespace,
        metrics: metrics.clone(),
        health: health.clone(),
        events: events.clone(),
        notifier: notifier.clone(),
        log_repeats: log_repeats.clone(),
        leadership,
        bump_permits,
        backoff,
        concurrency,
        spare_files,
        dry_run,
    };
    let (copy_news, heard_copy_news) = tokio::sync::mpsc::unbounded_channel();
    let copying = Copier::start(context.clone(), config.copies.clone(), copy_news, stop.clone());
    let watch_plan = WatchPlan::new(config);
    let (revisions, collecting) =
        Revisions::start(context.clone(), &watch_plan.config, watch_plan.pinned_kinds(), stop.clone());
    let bumping = Bumper::start(context, watch_plan, heard_copy_news, revisions, stop.clone());
    // The server starts last. Before every watch is registered, `/readyz` would report ready too early.
    for listener in listeners {
        vitals.serve(listener, metrics.clone(), health.clone());
    }

    let grace_period = async {
        stop.cancelled().await;
        tokio::time::sleep(WRITES_GRACE).await;
    };
    tokio::select! {
        _ = futures::future::join3(bumping, copying, collecting) => {}
        () = grace_period => tracing::warn!("gave up waiting for the writes in flight; the next run will check them"),
    }
    // The election has continued during the shutdown, so that the last writes held the Lease.
    vitals.resign().await;
    log_repeats.flush();
    _ = timeout(EVENTS_GRACE, futures::future::join(events.drain(), notifier.drain())).await;
    tracing::info!("stopped");
    Ok(())
}

fn stop_on_signal() -> io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        trigger.cancel();
    });
    Ok(stop)
}

/// Returns this replica's identity: the pod's name, and a random suffix that distinguishes it from an earlier
/// process in the same pod.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "bumper".into());
    format!("{host}_{:08x}", fastrand::u32(..))
}
