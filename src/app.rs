//! Starts the parts of the controller, connects them, and shuts them down in order.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    bump::{Bumper, model::watch_plan::WatchPlan},
    config::Config,
    context::Context,
    copy::Copier,
    k8s::{
        ApiClient,
        backoff::Backoff,
        events,
        health::Health,
        lease::{Elector, Leadership},
        limits::WritePermits,
    },
    telemetry::{http, metrics::Metrics},
};

/// A shutdown waits this long for the writes in flight. Together with releasing the Lease and `EVENTS_GRACE`, it
/// fits within a pod's default grace period of 30 s.
const WRITES_GRACE: Duration = Duration::from_secs(20);
/// A shutdown waits this long for queued Events to be published.
const EVENTS_GRACE: Duration = Duration::from_secs(2);

pub struct Options {
    pub listen: SocketAddr,
    pub namespace: String,
    pub leader_elect: bool,
    pub dry_run: bool,
    pub concurrency: u16,
    pub backoff: Backoff,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
}

/// Runs the controller until the process receives SIGTERM or SIGINT.
pub async fn run(config: Config, client: ApiClient, metrics: Arc<Metrics>, options: Options) -> Result<(), Error> {
    let Options { listen, namespace, leader_elect, dry_run, concurrency, backoff } = options;
    let stop = stop_on_signal().map_err(Error::Signals)?;
    let listener = TcpListener::bind(listen).await.map_err(|error| Error::Listen(listen, error))?;
    let rules = config.rules.iter().map(|rule| &*rule.name).collect::<Vec<_>>().join(", ");
    tracing::info!(version = env!("CARGO_PKG_VERSION"), rules, "starting");
    tracing::info!(address = %listener.local_addr().unwrap_or(listen), "listening");

    if !config.secrets && config.rules.iter().any(|rule| rule.workload.is_some()) {
        tracing::info!("Secrets are not followed; set `secrets: true` to follow those that workloads use");
    }

    if dry_run {
        tracing::info!("dry run: writes are logged, and none is sent, not even a Lease or an Event");
    }
    let client = if dry_run { client.read_only() } else { client };

    let identity = identity();
    let (mut elector, leadership) = if leader_elect && !dry_run {
        let (elector, leadership) = Elector::new(client.clone(), namespace.clone(), identity.clone());
        (Some(elector), leadership)
    } else {
        (None, Leadership::uncontested())
    };
    let scraped_leadership = leadership.clone();
    metrics.on_scrape(move |metrics| metrics.leader.set((scraped_leadership.is_held() && !dry_run).into()));

    let health = Health::new(metrics.watch_up.clone(), metrics.kind_missing.clone(), metrics.watch_errors.clone());
    let bump_permits = WritePermits::new(concurrency);
    let (events, publisher) = events::channel(metrics.events_dropped.clone(), bump_permits.clone());
    let publisher = (!dry_run).then(|| tokio::spawn(publisher.run(client.clone(), identity)));
    let context = Context {
        client,
        namespace,
        metrics: metrics.clone(),
        health: health.clone(),
        events,
        leadership,
        bump_permits,
        backoff,
        concurrency,
        dry_run,
    };
    let copying = Copier::start(context.clone(), config.copies.clone(), stop.clone());
    let bumping = Bumper::start(context, WatchPlan::new(config), stop.clone());
    // The server starts last. Before every watch is registered, `/readyz` would report ready too early.
    let _server = AbortOnDropHandle::new(tokio::spawn(http::serve(listener, metrics, health)));

    let grace_period = async {
        stop.cancelled().await;
        tokio::time::sleep(WRITES_GRACE).await;
    };
    // The election never ends by itself. It continues during the shutdown, so that the last writes hold the Lease.
    let election = async {
        match &mut elector {
            Some(elector) => elector.run().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        _ = futures::future::join(bumping, copying) => {}
        () = grace_period => tracing::warn!("gave up waiting for the writes in flight; the next run will check them"),
        () = election => {}
    }
    if let Some(elector) = elector {
        elector.resign().await;
    }
    if let Some(publisher) = publisher {
        _ = timeout(EVENTS_GRACE, publisher).await;
    }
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
