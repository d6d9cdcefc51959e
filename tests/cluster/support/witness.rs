//! A second API server on a plane's etcd, for a test that must see every version of an object.
//!
//! An API server answers watches from a cache, which a restart empties, so a watch cannot resume across one.
//! This server has no cache: it reads etcd's own history. It also stays up while the plane's is stopped.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::api::Api;
use super::{Kind, Plane, Process, RUNTIME};

/// A handle on the server, which stops when the last handle is dropped.
#[derive(Clone)]
pub struct Witness {
    pub admin: Api,
    _process: Arc<Process>,
}

/// Events flow until this is dropped.
pub type Subscription = AbortOnDropHandle<()>;

impl Witness {
    pub fn of(plane: &Plane) -> Self {
        let (process, admin) = plane.another_api_server(&["--watch-cache=false"]);
        Self { admin, _process: Arc::new(process) }
    }

    /// Every object of `kind`, in all namespaces, as a list.
    pub fn list(&self, kind: Kind) -> Value {
        self.admin.get(&everywhere(kind))
    }

    /// Gives `sink` each later event of `kind` once, in order. A watch that breaks is resumed from its last version.
    /// If that version has expired, the last event is of type `ERROR`: listing again would hide the gap.
    pub fn follow(&self, kind: Kind, mut sink: impl FnMut(&Value) + Send + 'static) -> Subscription {
        let mut version = version_of(&self.list(kind));
        let client = self.admin.client.clone();
        AbortOnDropHandle::new(RUNTIME.spawn(async move {
            loop {
                let path = format!("{}?watch=true&resourceVersion={version}", everywhere(kind));
                let request = hyper::Request::get(path).body(Body::empty()).expect("a request");
                let mut body = client.send(request).await.map_or_else(|_| Body::empty(), hyper::Response::into_body);
                let mut buffer = Vec::new();
                while let Some(Ok(frame)) = body.frame().await {
                    buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
                    while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                        let event: Value = serde_json::from_slice(&buffer[..end]).unwrap_or_default();
                        buffer.drain(..=end);
                        match event["type"].as_str() {
                            Some("ADDED" | "MODIFIED" | "DELETED") => version = version_of(&event["object"]),
                            Some("ERROR") if event["object"]["code"] == 410 => return sink(&event),
                            _ => continue,
                        }
                        sink(&event);
                    }
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }))
    }
}

fn everywhere(kind: Kind) -> String {
    format!("{}/{}", kind.api_path(), kind.plural)
}

fn version_of(object: &Value) -> String {
    object["metadata"]["resourceVersion"].as_str().expect("a version").to_owned()
}
