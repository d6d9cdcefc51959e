//! Serves `/metrics`, `/healthz` and `/readyz`.
//!
//! The number of connections and the lifetime of each are limited, so a stalled client cannot exhaust the server.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use futures::FutureExt;
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{ALLOW, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, sync::Mutex, task::spawn_blocking, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{heartbeat::Heartbeat, metrics::Metrics};
use crate::k8s::health::Health;

const MAX_CONNECTIONS: usize = 64;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Routes {
    /// Scrapes take turns at this lock, so that they need only one thread.
    metrics: Arc<Mutex<Arc<Metrics>>>,
    health: Health,
    heartbeat: Heartbeat,
}

pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>, health: Health, heartbeat: Heartbeat) {
    let routes = Routes { metrics: Arc::new(Mutex::new(metrics)), health, heartbeat };
    let mut connections = VecDeque::<AbortOnDropHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process has most likely run out of file descriptors, so an immediate retry would fail too.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // At the limit, the oldest connection is closed, so that stalled clients cannot lock out the kubelet's
        // probes.
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS {
            connections.pop_front();
        }

        let routes = routes.clone();
        let service = service_fn(move |request| route(request, routes.clone()).map(Ok::<_, Infallible>));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .keep_alive(false)
            .max_buf_size(16 << 10)
            .serve_connection(TokioIo::new(stream), service);
        connections.push_back(AbortOnDropHandle::new(tokio::spawn(timeout(CONNECTION_TIMEOUT, connection))));
    }
}

async fn route(request: Request<Incoming>, Routes { metrics, health, heartbeat }: Routes) -> Response<String> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "only GET is served\n");
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    match request.uri().path() {
        "/metrics" => {
            // A scrape may wait for a lock and count many objects. The probes and the Lease must not wait for that.
            let metrics = metrics.lock_owned().await;
            let rendered = spawn_blocking(move || scrape(&metrics)).await;
            rendered.unwrap_or_else(|error| text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
        }
        // Liveness does not depend on the API server, because restarting bumper would not end an outage there.
        "/healthz" if heartbeat.is_stuck() => text(StatusCode::SERVICE_UNAVAILABLE, "the main loop is stuck\n"),
        "/healthz" => text(StatusCode::OK, "ok\n"),
        "/readyz" => match health.readiness() {
            Ok(()) => text(StatusCode::OK, "ok\n"),
            Err(causes) => text(StatusCode::SERVICE_UNAVAILABLE, causes),
        },
        _ => text(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n"),
    }
}

fn scrape(metrics: &Metrics) -> Response<String> {
    match metrics.render() {
        Ok(body) => {
            let mut response = text(StatusCode::OK, body);
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(prometheus::TEXT_FORMAT));
            response
        }
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

fn text(status: StatusCode, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
