//! The client through which kube-runtime's watcher sends its requests. It makes up for three things:
//!
//! - The watcher buffers each page of a list. This client passes the objects straight to the sink instead.
//! - The watcher does not say when the server accepts a watch. This client reports it.
//! - The watcher quietly reconnects when a watch goes silent. This client turns the silence into an error.

use std::{io, sync::Arc, time::Duration};

use futures::stream;
use http_body_util::{BodyExt, Either, StreamBody};
use hyper::{Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{WATCH_TIMEOUT_SECONDS, Watch, WatchEvent};
use crate::{
    base::object::{Object, Update},
    k8s::Error,
};

/// Watch requests start at least this far apart, so that a proxy that closes each one at once does not cause a
/// flood.
const MIN_RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

/// A watch counts as silent when it outlasts its timeout by this much. The watcher's own margin is 5 s, and this
/// one must expire first.
const GRACE: Duration = Duration::from_secs(4);

pub fn client(watch: Arc<Watch>) -> kube::Client {
    let next_start = Arc::new(Mutex::new(Instant::now()));
    let service = tower::service_fn(move |request: Request<Body>| {
        let (watch, next_start) = (watch.clone(), next_start.clone());
        async move {
            let Watch { client, query, gate, health, .. } = &*watch;
            let is_watch = request.uri().query().unwrap_or_default().split('&').any(|pair| pair == "watch=true");
            if !is_watch {
                let page = client.page(request, query.reply, |object| watch.update(Update::Listed(object)));
                let envelope = gate.in_turn(page).await?;
                *watch.list_version.lock() = Object::decode(&envelope).ok_or_else(Error::undecodable)?.version();
                return Ok::<_, Error>(Response::new(Either::Left(Body::from(envelope))));
            }

            let start = Instant::now().max(*next_start.lock());
            *next_start.lock() = start + MIN_RECONNECT_INTERVAL;
            sleep_until(start).await;
            let body = gate.in_turn(client.open_watch(request, query.reply)).await?;
            health.up();
            (watch.sink)(WatchEvent::Up);

            let deadline = Instant::now() + Duration::from_secs(WATCH_TIMEOUT_SECONDS.into()) + GRACE;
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
