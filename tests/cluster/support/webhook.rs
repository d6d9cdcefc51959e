//! A real admission webhook that hangs, as when its pod is stuck.
//!
//! ```ignore
//! let webhook = ns.hanging_webhook(&["models"]);   // bumper's writes to the Models of `ns` now hang
//! webhook.wait_for_calls(8);
//! webhook.heal();
//! ```

use std::sync::Arc;

use hyper::Method;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::{Namespace, RUNTIME, unique, wait_until};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// A resource that no test uses. A dry run of one shows whether the API server calls the webhook.
const PROBE: &str = "limitranges";

/// A listener on loopback that accepts connections and never answers. The API server gives up on each call after
/// 10 s, which is its limit for a TLS handshake, and then fails the write with 500.
pub struct Webhook {
    ns: Namespace,
    name: String,
    /// The connections of the calls so far. While this is `None`, each call is cut at once.
    calls: Arc<Mutex<Option<Vec<TcpStream>>>>,
    _listener: AbortOnDropHandle<()>,
}

impl Namespace {
    /// Makes every write to these resources hang in this namespace, unless the administrator sends it. It returns once
    /// the webhook is in effect. Resources are plurals of any API group, such as `configmaps` or `events`.
    pub fn hanging_webhook(&self, resources: &[&str]) -> Webhook {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let address = listener.local_addr().expect("an address");
        let calls = Arc::<Mutex<Option<Vec<TcpStream>>>>::default();
        let task = RUNTIME.spawn(hold_calls(listener, calls.clone()));

        let name = format!("hanging-{}", unique());
        let resources = [resources, &[PROBE]].concat();
        let is_affected = format!("request.userInfo.username != 'admin' || request.resource.resource == '{PROBE}'");
        let webhook = json!({
            "name": "hanging.example.com",
            "clientConfig": {"url": format!("https://{address}")},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources}],
            "matchConditions": [{"name": "affected", "expression": is_affected}],
            "failurePolicy": "Fail",
            "timeoutSeconds": 30,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        self.plane.admin.post(CONFIGURATIONS, &json!({"metadata": {"name": name}, "webhooks": [webhook]}));

        let webhook = Webhook { ns: self.clone(), name, calls, _listener: AbortOnDropHandle::new(task) };
        wait_until("the webhook to take effect", || webhook.probe().is_err_and(|error| error.contains("webhook")));
        *webhook.calls.lock() = Some(Vec::new());
        webhook
    }
}

impl Webhook {
    /// How many writes have hung so far, including those on which the API server has given up.
    pub fn calls(&self) -> usize {
        self.calls.lock().as_ref().map_or(0, Vec::len)
    }

    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) {
        wait_until(&format!("{count} writes to hang"), || self.calls() >= count);
    }

    /// Fails the writes that hang now, and returns once new ones go through.
    pub fn heal(self) {
        self.ns.plane.admin.send(Method::DELETE, &format!("{CONFIGURATIONS}/{}", self.name), None);
        *self.calls.lock() = None;
        wait_until("the webhook to be gone", || self.probe().is_ok());
    }

    fn probe(&self) -> Result<(), String> {
        let path = format!("/api/v1/namespaces/{}/{PROBE}?dryRun=All", self.ns.name);
        let object = json!({"metadata": {"name": "probe"}, "spec": {"limits": []}});
        self.ns.plane.admin.try_send(Method::POST, &path, Some(&object)).map(drop)
    }
}

async fn hold_calls(listener: TcpListener, calls: Arc<Mutex<Option<Vec<TcpStream>>>>) {
    while let Ok((connection, _)) = listener.accept().await {
        if let Some(calls) = calls.lock().as_mut() {
            calls.push(connection);
        }
    }
}
