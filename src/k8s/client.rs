//! Sends requests to one API server. Every request has a timeout and is counted in a metric. The client never
//! retries, unless the caller asks for that with [`ApiClient::patient`].

use std::{fmt, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use hyper::{
    Method, Request, Response, StatusCode,
    header::{ACCEPT, HeaderValue, RETRY_AFTER},
};
use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, ValidationDirective},
    client::Body,
    core::request,
};
use prometheus::IntCounterVec;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Error,
    connect::{self, Transport},
    kind_gate::KindGate,
    list_stream::Splitter,
    liveness::Liveness,
};
use crate::base::{
    object::{FIELD_MANAGER, Kind, Name, Object, SourceKind, Version},
    weak_map::WeakMap,
};

const PAGE_SIZE: u32 = 500;
/// How often a patient client sends one request again, and how long it waits for that in all.
const THROTTLED_RETRIES: u32 = 10;
const THROTTLED_WAIT: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct ApiClient {
    transport: Arc<Transport>,
    /// What the watches of each kind share.
    pub(super) kind_gates: Arc<WeakMap<Kind, KindGate>>,
    /// The probes of the server, which all the watches share.
    pub(super) liveness: Arc<Liveness>,
    pub(super) timeout: Duration,
    /// Counts the requests by verb and status code.
    pub(super) requests: IntCounterVec,
    pub(super) read_only: bool,
    patient: bool,
}

/// Whether the server should reply with the whole object or only with its metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Whole,
    Metadata,
}

/// Selects the objects to list or watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub kind: Kind,
    /// The namespace to look in, or `None` for all namespaces.
    pub namespace: Option<Name>,
    pub labels: String,
    pub fields: String,
    pub reply: Reply,
}

impl Query {
    pub fn new(kind: Kind, namespace: Option<Name>) -> Self {
        Self { kind, namespace, labels: String::new(), fields: String::new(), reply: Reply::Whole }
    }

    pub fn sources(kind: SourceKind, namespace: Option<Name>) -> Self {
        Self { fields: kind.field_selector().into(), ..Self::new(kind.kind(), namespace) }
    }

    pub fn namespaces() -> Self {
        Self::new(Kind::namespace(), None).metadata()
    }

    pub fn labelled(self, selector: &(impl ToString + ?Sized)) -> Self {
        Self { labels: selector.to_string(), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    /// Leaves out the objects of one namespace.
    pub fn outside(self, namespace: &str) -> Self {
        self.with_requirement("metadata.namespace", "!=", namespace)
    }

    /// Requires a field to have this value.
    pub fn with_field(self, field: &str, value: &str) -> Self {
        self.with_requirement(field, "=", value)
    }

    /// The value is escaped, so it cannot add a requirement of its own.
    fn with_requirement(self, field: &str, operator: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let comma = if self.fields.is_empty() { "" } else { "," };
        Self { fields: format!("{field}{operator}{value}{comma}{}", self.fields), ..self }
    }

    pub fn metadata(self) -> Self {
        Self { reply: Reply::Metadata, ..self }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.kind.resource(), self.namespace.as_deref().unwrap_or("all namespaces"))
    }
}

/// Returns the URL path of a group version, such as `/api/v1` or `/apis/apps/v1`.
pub(super) fn group_url(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

fn collection(kind: &Kind, namespace: &str) -> request::Request {
    let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    request::Request::new(format!("{}/{scope}{}", group_url(&kind.api_version), kind.plural))
}

type BuiltRequest = Result<Request<Vec<u8>>, request::Error>;

/// Converts a request from kube's builder into one that the client can send.
fn sendable(request: BuiltRequest) -> Result<Request<Body>, Error> {
    let request = request.map_err(|error| Error::Unexpected(error.to_string()))?;
    Ok(request.map(Body::from))
}

/// Converts a reply into one of k8s-openapi's types.
///
/// serde's own error is discarded, because it can quote a value from a Secret.
pub fn decode<T: DeserializeOwned>(object: &Object) -> Result<T, Error> {
    T::deserialize(&object.0).map_err(|_| Error::undecodable())
}

impl ApiClient {
    /// Builds a client without contacting the server. If the server is down, the watches report that and keep retrying.
    pub fn connect(config: kube::Config, timeout: Duration, requests: IntCounterVec) -> Result<Self, connect::Error> {
        Ok(Self::new(connect::transport(config)?, timeout, requests))
    }

    /// Builds a client like this one, for use on the current runtime. It shares no connection and no lock on the
    /// credentials with this one, so it never waits for this one's thread.
    pub fn independent(&self) -> Result<Self, connect::Error> {
        Ok(self.with_transport(self.transport.independent()?))
    }

    /// Builds a client for another cluster. It shares this client's timeout, request metric and modes.
    pub fn another(&self, config: kube::Config) -> Result<Self, connect::Error> {
        Ok(self.with_transport(connect::transport(config)?))
    }

    /// The client's connections are driven by the runtime that calls this, and by those that send through it.
    fn new(transport: Transport, timeout: Duration, requests: IntCounterVec) -> Self {
        let (transport, kind_gates, liveness) = (Arc::new(transport), Arc::default(), Arc::default());
        Self { transport, kind_gates, liveness, timeout, requests, read_only: false, patient: false }
    }

    /// Returns a client with this one's timeout, request metric and modes, which shares nothing else with it.
    fn with_transport(&self, transport: Transport) -> Self {
        let other = Self::new(transport, self.timeout, self.requests.clone());
        Self { read_only: self.read_only, patient: self.patient, ..other }
    }

    /// Returns a client that waits and sends a request again when the server answers 429 with `Retry-After`, which
    /// means that it has not carried the request out. This is for commands, which have no queue to retry from.
    pub fn patient(self) -> Self {
        Self { patient: true, ..self }
    }

    /// Returns a client that refuses every write. A dry run uses it, so that a caller that forgets to check still
    /// cannot write.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Returns the default namespace: the pod's own, or that of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.transport.namespace()
    }

    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Object, Error> {
        self.call("get", collection(kind, namespace).get(name, &GetParams::default())).await
    }

    pub(super) async fn get_url(&self, url: &str) -> Result<Object, Error> {
        Object::decode(&self.get_bytes(url).await?).ok_or_else(Error::undecodable)
    }

    pub(super) async fn get_bytes(&self, url: &str) -> Result<hyper::body::Bytes, Error> {
        let request = sendable(Request::get(url).body(Vec::new()).map_err(request::Error::BuildRequest))?;
        self.read(self.send("get", request, self.timeout).await?).await
    }

    /// An object that is passed by value is freed before the request is sent.
    pub async fn create(&self, kind: &Kind, namespace: &str, object: impl Serialize) -> Result<Object, Error> {
        self.post(kind, namespace, object, false).await
    }

    /// Has the API server validate and admit the object, without storing it.
    pub async fn create_dry_run(&self, kind: &Kind, namespace: &str, object: &impl Serialize) -> Result<(), Error> {
        self.post(kind, namespace, object, true).await.map(drop)
    }

    async fn post(&self, kind: &Kind, namespace: &str, object: impl Serialize, dry_run: bool) -> Result<Object, Error> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run };
        let body = serde_json::to_vec(&object).map_err(request::Error::SerializeBody);
        drop(object);
        let request = body.and_then(|body| collection(kind, namespace).create(&params, body));
        self.call("create", request).await
    }

    /// Sends a JSON merge patch. Validation is strict, so the server rejects an unknown field instead of silently
    /// dropping it.
    pub async fn patch(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        patch: &impl Serialize,
        reply: Reply,
    ) -> Result<Object, Error> {
        let (collection, params, patch) = (collection(kind, namespace), Self::patch_params(), Patch::Merge(patch));
        let request = match reply {
            Reply::Whole => collection.patch(name, &params, &patch),
            Reply::Metadata => collection.patch_metadata(name, &params, &patch),
        };
        self.call("patch", request).await
    }

    /// Like [`Self::patch`], but the server stores nothing. It replies with the object as admission has left it.
    pub async fn patch_dry_run(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Object, Error> {
        let params = Self::patch_params().dry_run();
        self.call("patch", collection(kind, namespace).patch(name, &params, &Patch::Merge(patch))).await
    }

    pub async fn patch_status(&self, kind: &Kind, namespace: &str, name: &str, patch: &Value) -> Result<Object, Error> {
        let request =
            collection(kind, namespace).patch_subresource("status", name, &Self::patch_params(), &Patch::Merge(patch));
        self.call("patch", request).await
    }

    /// Deletes the object only if it still has this uid and resourceVersion. The reply is the object if finalizers
    /// delay its deletion, and otherwise a Status.
    pub async fn delete(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        uid: &str,
        version: &str,
    ) -> Result<Object, Error> {
        let params = DeleteParams::default()
            .preconditions(Preconditions { uid: Some(uid.into()), resource_version: Some(version.into()) });
        self.call("delete", collection(kind, namespace).delete(name, &params)).await
    }

    /// Deletes the object only if it still has this uid, whatever has been written to it.
    pub async fn delete_by_uid(&self, kind: &Kind, namespace: &str, name: &str, uid: &str) -> Result<Object, Error> {
        let params =
            DeleteParams::default().preconditions(Preconditions { uid: Some(uid.into()), resource_version: None });
        self.call("delete", collection(kind, namespace).delete(name, &params)).await
    }

    fn patch_params() -> PatchParams {
        let field_validation = Some(ValidationDirective::Strict);
        PatchParams { field_manager: Some(FIELD_MANAGER.into()), field_validation, ..PatchParams::default() }
    }

    /// Lists page by page and passes each object to `each`, so that only one object is in memory at a time. Returns
    /// the list's resourceVersion.
    pub async fn list(&self, query: &Query, mut each: impl FnMut(Object)) -> Result<Version, Error> {
        let collection = collection(&query.kind, query.namespace.as_deref().unwrap_or_default());
        let mut params = ListParams::default().limit(PAGE_SIZE).labels(&query.labels).fields(&query.fields);
        loop {
            let envelope = self.page(sendable(collection.list(&params))?, query.reply, &mut each).await?;
            let envelope = Object::decode(&envelope).ok_or_else(Error::undecodable)?;
            match envelope.0["metadata"]["continue"].as_str() {
                Some(token) if !token.is_empty() => params = params.continue_token(token),
                _ => return Ok(envelope.version()),
            }
        }
    }

    /// Returns the present resourceVersion of the store that holds the query's objects. It lists the metadata of one
    /// object at most, and leaves out the label selector so that the server need not search for that one.
    pub(super) async fn store_version(&self, query: &Query) -> Result<Version, Error> {
        let collection = collection(&query.kind, query.namespace.as_deref().unwrap_or_default());
        let request = sendable(collection.list(&ListParams::default().limit(1).fields(&query.fields)))?;
        let envelope = self.page(request, Reply::Metadata, drop).await?;
        Ok(Object::decode(&envelope).ok_or_else(Error::undecodable)?.version())
    }

    /// Returns all matching objects at once. Use it only for lists that are known to be short.
    pub async fn collect(&self, query: &Query) -> Result<Vec<Object>, Error> {
        let mut objects = Vec::new();
        self.list(query, |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// Requests one page of a list and passes each of its objects to `each`. Returns the rest of the page's JSON,
    /// in which `items` is empty.
    pub(super) async fn page(
        &self,
        mut request: Request<Body>,
        reply: Reply,
        mut each: impl FnMut(Object),
    ) -> Result<Vec<u8>, Error> {
        accept(&mut request, reply, "PartialObjectMetadataList");
        // The server sends nothing while it searches for a page's objects, which can take up to a minute.
        let mut body = self.send("list", request, self.timeout * 4).await.map_err(Error::of_page)?.into_body();
        let mut splitter = Splitter::default();
        let mut all_decoded = true;
        while let Some(frame) = within(self.timeout, body.frame()).await? {
            let frame = frame.map_err(|error| Error::network(&error))?;
            let Ok(chunk) = frame.into_data() else { continue };
            splitter.push(&chunk, |item| match Object::decode(item) {
                Some(object) => each(object),
                None => all_decoded = false,
            });
        }
        if all_decoded { Ok(splitter.into_envelope()) } else { Err(Error::undecodable()) }
    }

    /// Starts a watch and returns the response body, on which its events arrive.
    pub(super) async fn open_watch(&self, mut request: Request<Body>, reply: Reply) -> Result<Body, Error> {
        accept(&mut request, reply, "PartialObjectMetadata");
        Ok(self.send("watch", request, self.timeout).await?.into_body())
    }

    async fn call(&self, verb: &str, request: BuiltRequest) -> Result<Object, Error> {
        let response = self.send(verb, sendable(request)?, self.timeout).await?;
        Object::decode(&self.read(response).await?).ok_or_else(Error::undecodable)
    }

    async fn read(&self, response: Response<Body>) -> Result<hyper::body::Bytes, Error> {
        within(self.timeout, response.into_body().collect_bytes()).await?.map_err(|error| Error::network(&error))
    }

    async fn send(&self, verb: &str, request: Request<Body>, timeout: Duration) -> Result<Response<Body>, Error> {
        if self.read_only && request.method() != Method::GET {
            return Err(Error::Unexpected("a dry run sends no writes".into()));
        }
        let path = request.uri().path();
        let is_about_source = path.starts_with("/api/") && (path.contains("/secrets") || path.contains("/configmaps"));
        let sent_payload = is_about_source && request.method() != Method::GET;
        let response = if self.patient {
            Box::pin(self.send_patiently(verb, request, timeout)).await?
        } else {
            self.send_once(verb, request, timeout).await?
        };
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status().as_u16();
        let retry_after = retry_after(&response);
        let body = self.read(response).await.unwrap_or_default();
        Err(Error::refused(code, &body, retry_after, sent_payload))
    }

    async fn send_patiently(
        &self,
        verb: &str,
        request: Request<Body>,
        timeout: Duration,
    ) -> Result<Response<Body>, Error> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await.map_err(|error| Error::Unexpected(error.to_string()))?;
        let (mut retries_left, mut wait_left) = (THROTTLED_RETRIES, THROTTLED_WAIT);
        loop {
            let response =
                self.send_once(verb, Request::from_parts(head.clone(), body.clone().into()), timeout).await?;
            let is_throttled = response.status() == StatusCode::TOO_MANY_REQUESTS;
            match retry_after(&response).map(Duration::from_secs) {
                Some(wait) if is_throttled && retries_left > 0 && wait <= wait_left => {
                    retries_left -= 1;
                    wait_left -= wait;
                    tokio::time::sleep(wait).await;
                }
                _ => return Ok(response),
            }
        }
    }

    async fn send_once(&self, verb: &str, request: Request<Body>, timeout: Duration) -> Result<Response<Body>, Error> {
        // This future is large, and would otherwise be a part of every caller's.
        let response = within(timeout, Box::pin(self.transport.send(request))).await.flatten();
        let status = response.as_ref().ok().map(Response::status);
        self.requests.with_label_values(&[verb, status.as_ref().map_or("error", |code| code.as_str())]).inc();
        response
    }
}

/// Returns the seconds that the header `Retry-After` asks for.
fn retry_after(response: &Response<Body>) -> Option<u64> {
    response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()
}

/// If only metadata is wanted, sets the Accept header that asks the server for the kind `partial`.
fn accept(request: &mut Request<Body>, reply: Reply, partial: &str) {
    if reply == Reply::Metadata
        && let Ok(value) = HeaderValue::try_from(format!("application/json;as={partial};g=meta.k8s.io;v=v1"))
    {
        request.headers_mut().insert(ACCEPT, value);
    }
}

async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(limit, future).await.map_err(|_| Error::Timeout(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_add_a_requirement_to_a_field_selector() {
        for (name, expected) in [
            ("app", "metadata.name=app"),
            ("a,metadata.name!=b", r"metadata.name=a\,metadata.name!\=b"),
            (r"a\,type=b", r"metadata.name=a\\\,type\=b"),
        ] {
            assert_eq!(Query::sources(SourceKind::ConfigMap, None).named(name).fields, expected);
        }
    }

    #[test]
    fn a_value_cannot_swallow_the_requirement_that_follows_it() {
        let query = Query::sources(SourceKind::Secret, None).named(r"app\");
        assert_eq!(query.fields, r"metadata.name=app\\,type!=helm.sh/release.v1");
    }
}
