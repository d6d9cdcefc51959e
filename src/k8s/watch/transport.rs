//! The client that a watcher talks through. It adds what the watcher lacks:
//!
//! - A page's objects go straight to the sink, where the watcher would buffer the page.
//! - It sees a watch being accepted, of which the watcher says nothing.
//! - A silent watch becomes an error, where the watcher would quietly reconnect.

use std::{io, sync::Arc, time::Duration};

use futures::stream;
use http_body_util::{BodyExt, Either, StreamBody};
use hyper::{Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{LIFETIME, Watch, WatchEvent};
use crate::{
    base::object::{Object, Update},
    k8s::Error,
};

/// So that a proxy which closes every watch at once does not cause a flood of new ones.
const SPACING: Duration = Duration::from_millis(500);

/// Less than the watcher's own 5 s, so that this limit is the one that trips.
const GRACE: Duration = Duration::from_secs(4);

pub fn client(watch: Arc<Watch>) -> kube::Client {
    let next_start = Arc::new(Mutex::new(Instant::now()));
    let service = tower::service_fn(move |request: Request<Body>| {
        let (watch, next_start) = (watch.clone(), next_start.clone());
        async move {
            let Watch { client, query, health, .. } = &*watch;
            if !request.uri().query().unwrap_or_default().split('&').any(|pair| pair == "watch=true") {
                let envelope = client.page(request, query.reply, |object| watch.update(Update::Listed(object))).await?;
                *watch.listed.lock() = Object::decode(&envelope).ok_or_else(Error::undecodable)?.version();
                return Ok::<_, Error>(Response::new(Either::Left(Body::from(envelope))));
            }

            let start = Instant::now().max(*next_start.lock());
            *next_start.lock() = start + SPACING;
            sleep_until(start).await;
            let body = client.open(request, query.reply).await?;
            health.up();
            (watch.sink)(WatchEvent::Up);

            let deadline = Instant::now() + Duration::from_secs(LIFETIME.into()) + GRACE;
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
