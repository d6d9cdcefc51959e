//! The client through which kube-runtime's watcher sends its requests. It makes up for four things:
//!
//! - The watcher buffers each page of a list. This client passes the objects straight to the sink instead.
//! - The watcher does not say when the server accepts a watch. This client reports it.
//! - The watcher quietly reconnects when a watch goes silent. This client turns the silence into an error.
//! - The watcher resumes from its resourceVersion even if the store has gone back. This client refuses to.

use std::{io, ops::Range, sync::Arc, time::Duration};

use futures::stream;
use http_body_util::{BodyExt, Either, StreamBody};
use hyper::{Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{WATCH_TIMEOUT_SECONDS, Watch, WatchEvent};
use crate::{
    base::object::{Object, Update, Version},
    k8s::{ApiClient, Error, Query},
};

/// Watch requests start at least this far apart, so that a proxy that closes each one at once does not cause a
/// flood.
const MIN_RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

/// A watch counts as silent when it outlasts its timeout by this much. The watcher's own margin is 5 s, and this
/// one must expire first.
const GRACE: Duration = Duration::from_secs(4);

const TIMEOUT: Duration = Duration::from_secs(WATCH_TIMEOUT_SECONDS as u64);

/// If a watch request starts this long after the previous one, the previous one has simply timed out.
const ROUTINE_INTERVAL: Range<Duration> = TIMEOUT..TIMEOUT.saturating_add(GRACE);

/// Returns the client for one list and the watch requests that follow it. `query` has the kind as it was discovered.
pub fn client(watch: Arc<Watch>, query: Query) -> kube::Client {
    let last_start = Arc::new(Mutex::new(None::<Instant>));
    let service = tower::service_fn(move |request: Request<Body>| {
        let (watch, query, last_start) = (watch.clone(), query.clone(), last_start.clone());
        async move {
            let Watch { client, gate, health, .. } = &*watch;
            if parameter(&request, "watch") != Some("true") {
                let page = client.page(request, query.reply, |object| watch.update(Update::Listed(object)));
                let envelope = gate.in_turn(page).await?;
                *watch.list_version.lock() = Object::decode(&envelope).ok_or_else(Error::undecodable)?.version();
                return Ok::<_, Error>(Response::new(Either::Left(Body::from(envelope))));
            }

            let previous_start = *last_start.lock();
            if let Some(previous_start) = previous_start.filter(|start| !ROUTINE_INTERVAL.contains(&start.elapsed())) {
                sleep_until(previous_start + MIN_RECONNECT_INTERVAL).await;
                let resumed = Version::parse(parameter(&request, "resourceVersion").unwrap_or_default());
                gate.in_turn(check_reached(client, &query, resumed)).await?;
            }
            *last_start.lock() = Some(Instant::now());
            let body = gate.in_turn(client.open_watch(request, query.reply)).await?;
            health.up();
            (watch.sink)(WatchEvent::Up);

            let deadline = Instant::now() + TIMEOUT + GRACE;
            let frames = stream::try_unfold(body, move |mut body| async move {
                match timeout_at(deadline, body.frame()).await {
                    Ok(frame) => Ok(frame.transpose().map_err(io::Error::other)?.map(|frame| (frame, body))),
                    Err(_) => Err(io::Error::other("the watch went silent")),
                }
            });
            Ok(Response::new(Either::Right(StreamBody::new(frames))))
        }
    });
    kube::Client::new(service, "")
}

/// Fails if the store is at an earlier version than the one from which a watch would resume.
async fn check_reached(client: &ApiClient, query: &Query, resumed: Version) -> Result<(), Error> {
    if client.store_version(query).await? < resumed {
        return Err(Error::Unexpected("the resourceVersions have gone back, as they do when etcd is restored".into()));
    }
    Ok(())
}

fn parameter<'a>(request: &'a Request<Body>, name: &str) -> Option<&'a str> {
    request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}
