//! The client through which kube-runtime's watcher sends its requests. It makes up for five things:
//!
//! - The watcher buffers each page of a list. This client passes the objects straight to the sink instead.
//! - The watcher gives every watch request the same timeout. This client draws one for each.
//! - The watcher does not say when the server accepts a watch. This client reports it.
//! - The watcher quietly reconnects when a watch goes silent. This client turns the silence into an error.
//! - The watcher resumes from its resourceVersion even if the store has gone back. This client refuses to.

use std::{io, sync::Arc, time::Duration};

use futures::{Stream, stream};
use http_body_util::{BodyExt, Either, StreamBody};
use hyper::{Request, Response, body::Frame};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Watch, WatchEvent};
use crate::{
    base::object::{Object, Update, Version},
    k8s::{ApiClient, Error, Query, liveness::PROBE_PATH},
};

/// A watch counts as silent when it outlasts its timeout by this much.
const GRACE: Duration = Duration::from_secs(4);

/// Watch requests start at least this far apart, so that a proxy that closes each one at once does not cause a
/// flood.
const MIN_RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

/// When a watch request started, and how long it was asked to last.
#[derive(Clone, Copy)]
struct WatchRequest {
    start: Instant,
    timeout: Duration,
}

impl WatchRequest {
    fn begin(watch: &Watch) -> Self {
        let start = Instant::now();
        Self { start, timeout: watch.timeouts.lock().draw(start) }
    }

    /// Returns whether a request that ends now has simply timed out.
    fn has_just_ended(self) -> bool {
        (self.timeout..self.timeout + GRACE).contains(&self.start.elapsed())
    }
}

/// Returns the client for one list and the watch requests that follow it. `query` has the kind as it was discovered.
pub fn client(watch: Arc<Watch>, query: Query) -> kube::Client {
    let latest_request = Arc::new(Mutex::new(None::<WatchRequest>));
    let service = tower::service_fn(move |mut request: Request<Body>| {
        let (watch, query, latest_request) = (watch.clone(), query.clone(), latest_request.clone());
        async move {
            let Watch { client, gate, health, .. } = &*watch;
            if parameter(&request, "watch") != Some("true") {
                let page = client.page(request, query.reply, |object| watch.update(Update::Listed(object)));
                let envelope = gate.in_turn(page).await?;
                *watch.list_version.lock() = Object::decode(&envelope).ok_or_else(Error::undecodable)?.version();
                return Ok::<_, Error>(Response::new(Either::Left(Body::from(envelope))));
            }

            let previous = *latest_request.lock();
            if let Some(previous) = previous.filter(|sent| !sent.has_just_ended()) {
                sleep_until(previous.start + MIN_RECONNECT_INTERVAL).await;
                let resumed = Version::parse(parameter(&request, "resourceVersion").unwrap_or_default());
                gate.in_turn(check_reached(client, &query, resumed)).await?;
            }
            let sent = *latest_request.lock().insert(WatchRequest::begin(&watch));
            set_timeout(&mut request, sent.timeout)?;
            let body = gate.in_turn(client.open_watch(request, query.reply)).await?;
            health.up();
            (watch.sink)(WatchEvent::Up);

            let prober = client.clone();
            let server_is_dead = client.liveness.until_dead(move || Box::pin(probe(prober.clone())));
            let body = body.map_err(move |error| {
                watch.timeouts.lock().note_break(sent.start, Instant::now());
                error
            });
            let frames = frames(body, sent.timeout, server_is_dead);
            Ok(Response::new(Either::Right(StreamBody::new(frames))))
        }
    });
    kube::Client::new(service, "")
}

async fn probe(client: ApiClient) -> Result<(), Error> {
    client.get_bytes(PROBE_PATH).await.map(drop)
}

/// Passes on the frames of a watch that has just been accepted, and fails if the watch goes silent.
fn frames<B>(
    body: B,
    timeout: Duration,
    server_is_dead: impl Future<Output = ()>,
) -> impl Stream<Item = io::Result<Frame<B::Data>>>
where
    B: hyper::body::Body<Error = kube::Error> + Unpin,
{
    let deadline = Instant::now() + timeout + GRACE;
    let silence = Box::pin(async move {
        tokio::select! {
            () = server_is_dead => format!("the watch went silent, and a request for {PROBE_PATH} got no answer"),
            () = sleep_until(deadline) => "the watch went silent, and outlasted its timeout".into(),
        }
    });
    stream::try_unfold((body, silence), move |(mut body, mut silence)| async move {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            cause = &mut silence => return Err(io::Error::other(cause)),
        };
        Ok(frame.transpose().map_err(io::Error::other)?.map(|frame| (frame, (body, silence))))
    })
}

/// Fails if the store is at an earlier version than the one from which a watch would resume.
async fn check_reached(client: &ApiClient, query: &Query, resumed: Version) -> Result<(), Error> {
    if client.store_version(query).await? < resumed {
        return Err(Error::Unexpected("the resourceVersions have gone back, as they do when etcd is restored".into()));
    }
    Ok(())
}

/// Replaces the watcher's timeout, which is 0.
fn set_timeout(request: &mut Request<Body>, timeout: Duration) -> Result<(), Error> {
    let uri = request.uri().to_string().replace("timeoutSeconds=0", &format!("timeoutSeconds={}", timeout.as_secs()));
    *request.uri_mut() = uri.parse().map_err(|_| Error::Unexpected("the watch has no valid URL".into()))?;
    Ok(())
}

fn parameter<'a>(request: &'a Request<Body>, name: &str) -> Option<&'a str> {
    request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

#[cfg(test)]
mod tests {
    use std::{future::pending, pin::pin};

    use futures::StreamExt;
    use hyper::body::Bytes;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_outlasts_its_timeout_fails_although_the_probes_are_answered() {
        let (start, timeout) = (Instant::now(), Duration::from_secs(500));
        let silent = StreamBody::new(stream::pending::<kube::Result<Frame<Bytes>>>());

        let error = pin!(frames(silent, timeout, pending())).next().await.unwrap().unwrap_err();

        assert_eq!(error.to_string(), "the watch went silent, and outlasted its timeout");
        assert_eq!(start.elapsed(), timeout + GRACE);
    }
}
