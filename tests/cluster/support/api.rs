//! A blocking client that speaks plain JSON, so that tests can also write objects that no type would allow.

use std::path::Path;

use hyper::{Method, Request};
use kube::client::Body;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::{PATIENCE, RUNTIME};

/// A kubeconfig for `cluster` and `user`, which are the bodies of its two entries.
pub fn kubeconfig(cluster: Value, user: Value, namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    })
}

pub fn write_json(file: &Path, value: &Value) {
    std::fs::write(file, value.to_string()).expect("a writable scratch folder");
}

/// One identity on one API server. Paths start at the root, as in `/api/v1/namespaces`.
#[derive(Clone)]
pub struct Api {
    pub(super) client: kube::Client,
}

impl Api {
    /// Fails while the server has not written its certificate yet.
    pub(super) fn connect(kubeconfig: Value) -> Option<Self> {
        let kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig).expect("a kubeconfig");
        RUNTIME.block_on(async {
            let options = KubeConfigOptions::default();
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.ok()?;
            // Hidden retries would falsify the proxy's record, and the user's HTTPS_PROXY is not for loopback.
            config.default_retry = false;
            config.proxy_url = None;
            Some(Self { client: config.try_into().ok()? })
        })
    }

    /// The reply to a successful request, or else what went wrong. A PATCH is a merge patch.
    pub fn try_send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, String> {
        let content_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = body.map(Value::to_string).unwrap_or_default();
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type)
            .header("user-agent", "tests")
            .body(Body::from(body.into_bytes()))
            .expect("a request");
        let exchange = async {
            let reply = self.client.send(request).await?;
            Ok::<_, kube::Error>((reply.status(), reply.into_body().collect_bytes().await?))
        };
        match RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, exchange).await }) {
            Ok(Ok((status, body))) if status.is_success() => Ok(serde_json::from_slice(&body).unwrap_or_default()),
            Ok(Ok((status, body))) => Err(format!("{path}: {status}: {}", String::from_utf8_lossy(&body))),
            Ok(Err(error)) => Err(format!("{path}: {error}")),
            Err(_) => Err(format!("{path}: no reply")),
        }
    }

    #[track_caller]
    pub fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        self.try_send(method, path, body).expect("the request to succeed")
    }

    pub fn try_get(&self, path: &str) -> Option<Value> {
        self.try_send(Method::GET, path, None).ok()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, None)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.send(Method::POST, path, Some(body))
    }
}
