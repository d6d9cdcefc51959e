//! Requests to one cluster: each bounded in time, counted, and never retried behind the caller's back.

use std::{fmt, time::Duration};

use http_body_util::BodyExt;
use hyper::{
    Method, Request, Response,
    header::{ACCEPT, HeaderValue, RETRY_AFTER},
};
use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, ValidationDirective},
    client::Body,
    core::request,
};
use prometheus::IntCounterVec;
use serde_json::Value;

use super::{Error, connect, list_stream::Splitter};
use crate::base::object::{Kind, Name, Object, SourceKind, Version};

const MANAGER: &str = "bumper";
const PAGE: u32 = 500;

#[derive(Clone)]
pub struct ApiClient {
    client: kube::Client,
    timeout: Duration,
    /// By verb and code.
    requests: IntCounterVec,
    read_only: bool,
}

/// How much of an object a reply should carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Whole,
    Metadata,
}

/// Which objects to list or watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub kind: Kind,
    /// `None` is the whole cluster.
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
        let comma = if self.fields.is_empty() { "" } else { "," };
        Self { fields: format!("metadata.name={name}{comma}{}", self.fields), ..self }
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

/// The URL of an API group's version.
pub(super) fn group_url(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

fn collection(kind: &Kind, namespace: &str) -> request::Request {
    let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    request::Request::new(format!("{}/{scope}{}", group_url(&kind.api_version), kind.plural))
}

type Built = Result<Request<Vec<u8>>, request::Error>;

fn built(request: Built) -> Result<Request<Body>, Error> {
    request.map(|request| request.map(Body::from)).map_err(|error| Error::Unexpected(error.to_string()))
}

impl ApiClient {
    pub(super) fn new(client: kube::Client, timeout: Duration, requests: IntCounterVec) -> Self {
        Self { client, timeout, requests, read_only: false }
    }

    /// Refuses to send any write, so that a dry run does not rest on each caller's care.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Another cluster, with the same time limit and counted in the same metric.
    pub fn another(&self, config: kube::Config) -> Result<Self, connect::Error> {
        Ok(Self { read_only: self.read_only, ..connect::client(config, self.timeout, self.requests.clone())? })
    }

    /// The pod's, or the context's.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Object, Error> {
        self.call("get", collection(kind, namespace).get(name, &GetParams::default())).await
    }

    pub(super) async fn get_url(&self, url: &str) -> Result<Object, Error> {
        self.call("get", Request::get(url).body(Vec::new()).map_err(request::Error::BuildRequest)).await
    }

    pub async fn create(&self, kind: &Kind, namespace: &str, object: &Value) -> Result<Object, Error> {
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        self.call("create", collection(kind, namespace).create(&params, object.to_string().into())).await
    }

    /// A merge patch. Strict validation makes a field that would be pruned an error.
    pub async fn patch(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        patch: &Value,
        reply: Reply,
    ) -> Result<Object, Error> {
        let (collection, params, patch) = (collection(kind, namespace), Self::patch_params(), Patch::Merge(patch));
        let request = match reply {
            Reply::Whole => collection.patch(name, &params, &patch),
            Reply::Metadata => collection.patch_metadata(name, &params, &patch),
        };
        self.call("patch", request).await
    }

    pub async fn patch_status(&self, kind: &Kind, namespace: &str, name: &str, patch: &Value) -> Result<Object, Error> {
        let request =
            collection(kind, namespace).patch_subresource("status", name, &Self::patch_params(), &Patch::Merge(patch));
        self.call("patch", request).await
    }

    /// Deletes exactly this version of this object. Returns it if finalizers keep it, else a Status.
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

    fn patch_params() -> PatchParams {
        let field_validation = Some(ValidationDirective::Strict);
        PatchParams { field_manager: Some(MANAGER.into()), field_validation, ..PatchParams::default() }
    }

    /// Lists in pages, holding one object at a time. Returns the version of the list.
    pub async fn list(&self, query: &Query, mut each: impl FnMut(Object)) -> Result<Version, Error> {
        let collection = collection(&query.kind, query.namespace.as_deref().unwrap_or_default());
        let mut params = ListParams::default().limit(PAGE).labels(&query.labels).fields(&query.fields);
        loop {
            let envelope = self.page(built(collection.list(&params))?, query.reply, &mut each).await?;
            let envelope = Object::decode(&envelope).ok_or_else(Error::undecodable)?;
            match envelope.0["metadata"]["continue"].as_str() {
                Some(token) if !token.is_empty() => params = params.continue_token(token),
                _ => return Ok(envelope.version()),
            }
        }
    }

    /// For lists that are known to be short.
    pub async fn collect(&self, query: &Query) -> Result<Vec<Object>, Error> {
        let mut objects = Vec::new();
        self.list(query, |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// Hands each object of one page to `each`, and returns the page without them.
    pub(super) async fn page(
        &self,
        mut request: Request<Body>,
        reply: Reply,
        mut each: impl FnMut(Object),
    ) -> Result<Vec<u8>, Error> {
        accept(&mut request, reply, "PartialObjectMetadataList");
        // The server is silent while it scans for a page, for up to its own limit of a minute.
        let mut body = self.send("list", request, self.timeout * 4).await?.into_body();
        let (mut splitter, mut intact) = (Splitter::default(), true);
        while let Some(frame) = within(self.timeout, body.frame()).await? {
            if let Ok(chunk) = frame.map_err(|error| Error::network(&error))?.into_data() {
                splitter.push(&chunk, |item| intact &= Object::decode(item).map(&mut each).is_some());
            }
        }
        intact.then(|| splitter.into_envelope()).ok_or_else(Error::undecodable)
    }

    /// Starts a watch, and returns its body.
    pub(super) async fn open(&self, mut request: Request<Body>, reply: Reply) -> Result<Body, Error> {
        accept(&mut request, reply, "PartialObjectMetadata");
        Ok(self.send("watch", request, self.timeout).await?.into_body())
    }

    async fn call(&self, verb: &str, request: Built) -> Result<Object, Error> {
        let response = self.send(verb, built(request)?, self.timeout).await?;
        Object::decode(&self.read(response).await?).ok_or_else(Error::undecodable)
    }

    async fn read(&self, response: Response<Body>) -> Result<hyper::body::Bytes, Error> {
        within(self.timeout, response.into_body().collect_bytes()).await?.map_err(|error| Error::network(&error))
    }

    async fn send(&self, verb: &str, request: Request<Body>, patience: Duration) -> Result<Response<Body>, Error> {
        if self.read_only && request.method() != Method::GET {
            return Err(Error::Unexpected("a dry run sends no writes".into()));
        }
        let to_sources =
            |path: &str| path.starts_with("/api/") && (path.contains("/secrets") || path.contains("/configmaps"));
        let sent_payload = request.method() != Method::GET && to_sources(request.uri().path());
        let sent = within(patience, self.client.send(request)).await;
        let response = sent.and_then(|sent| sent.map_err(|error| Error::network(&error)));

        let status = response.as_ref().ok().map(Response::status);
        self.requests.with_label_values(&[verb, status.as_ref().map_or("error", |code| code.as_str())]).inc();
        let response = response?;
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status().as_u16();
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Error::refused(code, &self.read(response).await.unwrap_or_default(), retry_after, sent_payload))
    }
}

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
