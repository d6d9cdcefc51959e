//! Another cluster as bumper knows it: an account there, and its kubeconfig in a Secret of bumper's namespace.
//!
//! ```ignore
//! let (home, there) = (copying::plane().namespace(), Namespace::new());   // the remote can be the shared plane
//! let remote = Remote::destination(&home, &[&there]);
//! let spec = copying::spec(CONFIGMAP, &from, &there).with(json!({"to": {"cluster": remote.cluster()}}));
//! remote.proxy.inject(Filter::ANY, ALWAYS, Fault::Hang);
//! ```

use hyper::Method;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::api::{Api, kubeconfig};
use super::proxy::Proxy;
use super::{Namespace, Object, SECRET, With, copying, unique, wait_until};

const RBAC: &str = "rbac.authorization.k8s.io";

/// The rights that the docs ask for, and no more.
const TO_WRITE: &[&str] = &["list", "watch", "create", "patch", "delete"];
const TO_READ: &[&str] = &["get", "list", "watch", "patch"];

pub struct Remote {
    /// The kubeconfig leads here, until [`Self::connect_directly`].
    pub proxy: Proxy,
    /// The Secret that holds the kubeconfig.
    pub secret: Object,
    pub token: String,
    ns: Namespace,
    account: String,
    verbs: &'static [&'static str],
}

impl Remote {
    /// A new account that may keep copies in these namespaces, and do nothing else.
    pub fn destination(home: &Namespace, namespaces: &[&Namespace]) -> Self {
        Self::with_roles(home, namespaces, TO_WRITE)
    }

    /// A new account that may follow the sources in these namespaces, and do nothing else.
    pub fn source(home: &Namespace, namespaces: &[&Namespace]) -> Self {
        Self::with_roles(home, namespaces, TO_READ)
    }

    fn with_roles(home: &Namespace, namespaces: &[&Namespace], verbs: &'static [&'static str]) -> Self {
        let (name, first) = (format!("remote-{}", unique()), namespaces[0]);
        first.plane.admin.post(&accounts(first), &json!({"metadata": {"name": name}}));
        let remote = Self { verbs, ..Self::of_account(home, &name, first, &name) };
        for ns in namespaces {
            let rules = json!([{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": verbs}]);
            ns.plane.admin.post(&rbac(ns, "roles"), &json!({"metadata": {"name": name}, "rules": rules}));
            remote.grant(ns);
        }
        remote
    }

    /// Saves a kubeconfig for the existing `account` of `ns` as the Secret `secret` of `home`.
    pub fn of_account(home: &Namespace, secret: &str, ns: &Namespace, account: &str) -> Self {
        let reply = ns.plane.admin.post(&format!("{}/{account}/token", accounts(ns)), &json!({"spec": {}}));
        let token = reply["status"]["token"].as_str().expect("a token").to_owned();
        let proxy = Proxy::start(Api::connect(ns.plane.kubeconfig(&token, &ns.name)).expect("a client"));
        let secret = home.create(SECRET.object(secret));
        let remote = Self { proxy, secret, token, ns: ns.clone(), account: account.to_owned(), verbs: &[] };
        remote.save(&remote.proxied(json!({}), json!({})));
        remote
    }

    /// The value of `from.cluster` or `to.cluster`.
    pub fn cluster(&self) -> Value {
        json!({"secret": self.secret.name})
    }

    /// A kubeconfig that leads to the proxy, with these additions to its two entries.
    pub fn proxied(&self, cluster: Value, user: Value) -> Value {
        kubeconfig(json!({"server": format!("http://{}", self.proxy.address)}).with(cluster), user, &self.ns.name)
    }

    /// A kubeconfig that leads to the API server itself, over TLS, with the CA and the token inline.
    pub fn direct(&self) -> Value {
        let mut config = self.ns.plane.kubeconfig(&self.token, &self.ns.name);
        let cluster = &mut config["clusters"][0]["cluster"];
        let ca = std::fs::read(cluster["certificate-authority"].as_str().expect("a path")).expect("a certificate");
        *cluster = json!({"server": cluster["server"], "certificate-authority-data": ByteString(ca)});
        config
    }

    pub fn connect_directly(&self) {
        self.save(&self.direct());
    }

    pub fn save(&self, kubeconfig: &Value) {
        self.secret.set_key("kubeconfig", &kubeconfig.to_string());
    }

    /// Binds the account's Role in `ns`.
    pub fn grant(&self, ns: &Namespace) {
        let binding = json!({
            "metadata": {"name": self.account},
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": self.account},
            "subjects": [{"kind": "ServiceAccount", "name": self.account, "namespace": self.ns.name}],
        });
        ns.plane.admin.post(&rbac(ns, "rolebindings"), &binding);
        wait_until("the rights to apply", || self.verbs.iter().all(|verb| self.may(verb, ns)));
    }

    /// Undoes [`Self::grant`]. Watches that are open stay open.
    pub fn revoke(&self, ns: &Namespace) {
        ns.plane.admin.send(Method::DELETE, &format!("{}/{}", rbac(ns, "rolebindings"), self.account), None);
        wait_until("the rights to end", || !self.may("list", ns));
    }

    fn may(&self, verb: &str, ns: &Namespace) -> bool {
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{}", self.ns.name, self.account),
            "resourceAttributes": {"namespace": ns.name, "resource": "configmaps", "verb": verb},
        }});
        ns.plane.admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"] == true
    }

    /// The spec of a Mirror that copies the ConfigMaps of `from` to `to`, which is on this remote.
    pub fn push(&self, from: &Namespace, to: &Namespace) -> Value {
        copying::spec(super::CONFIGMAP, from, to).with(json!({"to": {"cluster": self.cluster()}}))
    }

    /// The spec of a Mirror that copies the ConfigMaps of `from`, which is on this remote, to `to`.
    pub fn pull(&self, from: &Namespace, to: &Namespace) -> Value {
        copying::spec(super::CONFIGMAP, from, to).with(json!({"from": {"cluster": self.cluster()}}))
    }

    /// Returns once a new ConfigMap of `from` has come to `to` and gone again, so both watches are past all before.
    #[track_caller]
    pub fn settle(from: &Namespace, to: &Namespace) {
        let source = from.configmap(&format!("sentinel-{}", unique()));
        let copy = to.object(source.kind, &source.name);
        copy.wait_for_value("first");
        source.delete();
        copy.wait_until_gone();
    }

    /// Applies a shipped example with kubectl, as its comment says to.
    pub fn apply_example(ns: &Namespace, example: &str) {
        let file = format!("{}/manifests/examples/copying/{example}", env!("CARGO_MANIFEST_DIR"));
        ns.kubectl(&["apply", "-f", &file]);
    }
}

fn accounts(ns: &Namespace) -> String {
    format!("/api/v1/namespaces/{}/serviceaccounts", ns.name)
}

fn rbac(ns: &Namespace, plural: &str) -> String {
    format!("/apis/{RBAC}/v1/namespaces/{}/{plural}", ns.name)
}
