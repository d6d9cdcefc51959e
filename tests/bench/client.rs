//! A bare HTTP client: hyper and TLS on one thread, with no middleware and no retries.

use std::time::Duration;

use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response};
use hyper_util::client::legacy::{self, ResponseFuture, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::{Config, KubeConfigOptions};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::PATIENCE;

/// bumper's default.
const CONCURRENCY: usize = 16;

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

pub type Call = Request<Full<Bytes>>;

pub struct Client {
    send: Box<dyn Fn(Call) -> ResponseFuture + Send>,
    server: String,
    bearer: String,
    runtime: Runtime,
}

impl Client {
    pub fn new(kubeconfig: &Value) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let parsed = serde_json::from_value(kubeconfig.clone()).expect("a kubeconfig");
        let config = runtime.block_on(Config::from_custom_kubeconfig(parsed, &KubeConfigOptions::default()));
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = config.expect("a usable kubeconfig").rustls_https_connector_with_connector(tcp).expect("TLS");
        let http = legacy::Client::builder(TokioExecutor::new()).build(tls);
        let text = |pointer| kubeconfig.pointer(pointer).and_then(Value::as_str).expect("a server and a token");
        Self {
            send: Box::new(move |call| http.request(call)),
            server: text("/clusters/0/cluster/server").to_owned(),
            bearer: format!("Bearer {}", text("/users/0/user/token")),
            runtime,
        }
    }

    /// A write asks for only the metadata in its reply. A PATCH is a merge patch.
    pub fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Call {
        let content = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let mut call = Request::builder().method(method).uri(format!("{}{path}", self.server));
        if body.is_some() {
            call = call.header("content-type", content).header("accept", METADATA);
        }
        let body = body.map(Value::to_string).unwrap_or_default();
        call.header("authorization", &self.bearer).body(body.into()).expect("a request")
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8_lossy(&self.block_on(self.exchange(self.call(Method::GET, path, None)))).into_owned()
    }

    pub fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).expect("JSON")
    }

    /// Each must succeed.
    pub fn send_all(&self, calls: impl IntoIterator<Item = Call>) {
        let replies = stream::iter(calls).map(|call| self.exchange(call)).buffer_unordered(CONCURRENCY);
        self.block_on(replies.count());
    }

    /// Returns once the server has accepted it. `path` may have a query.
    pub fn watch(&self, path: &str, version: &str) -> Incoming {
        let joint = if path.contains('?') { '&' } else { '?' };
        let call = self.call(Method::GET, &format!("{path}{joint}watch=true&resourceVersion={version}"), None);
        self.block_on(self.open(call)).into_body()
    }

    /// Reads and drops the stream, whenever this client is at work or pausing.
    pub fn discard(&self, mut body: Incoming) {
        self.runtime.spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
    }

    pub fn pause(&self, time: Duration) {
        self.block_on(async { tokio::time::sleep(time).await });
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    async fn exchange(&self, call: Call) -> Bytes {
        read(self.open(call).await).await
    }

    async fn open(&self, call: Call) -> Response<Incoming> {
        let uri = call.uri().clone();
        let reply = tokio::time::timeout(PATIENCE, (self.send)(call)).await;
        let reply = reply.unwrap_or_else(|_| panic!("{uri}: no reply"));
        let reply = reply.unwrap_or_else(|error| panic!("{uri}: {error:?}"));
        let status = reply.status();
        assert!(status.is_success(), "{uri}: {status}: {}", String::from_utf8_lossy(&read(reply).await));
        reply
    }
}

async fn read(reply: Response<Incoming>) -> Bytes {
    let body = tokio::time::timeout(PATIENCE, reply.into_body().collect()).await;
    body.expect("a body in time").expect("a whole body").to_bytes()
}
