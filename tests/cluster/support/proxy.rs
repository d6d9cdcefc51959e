//! A proxy between bumper and the API server, which records each request and injects faults.
//!
//! It speaks plain HTTP on loopback, and forwards with bumper's own identity, so RBAC still applies.

mod streams;

use std::collections::HashMap;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::streams::{Flow, Orders, black_hole};
use super::api::Api;
use super::{Filter, Kind, RUNTIME, Request, wait_for};

/// An error makes hyper close the connection without a reply.
type Failure = Box<dyn Error + Send + Sync>;
type Reply = Response<UnsyncBoxBody<Bytes, Failure>>;

/// For [`Proxy::inject`]: until [`Proxy::heal`].
pub const ALWAYS: usize = usize::MAX;

/// What happens to a request instead of plain forwarding.
#[derive(Clone)]
pub enum Fault {
    /// Another writer gets in first, and then the request is forwarded. See [`Fault::rival`].
    Rival(Arc<dyn Fn() + Send + Sync>),
    /// It is answered with this status, and never reaches the API server.
    Status(u16),
    /// It is answered with 429, and `Retry-After` this many seconds.
    Throttle(u32),
    /// It is carried out, but the connection closes in place of the reply.
    LoseReply,
    /// It stalls. [`Proxy::heal`] lets it through, unless bumper has hung up by then.
    Hang,
}

impl Fault {
    pub fn rival(write: impl Fn() + Send + Sync + 'static) -> Self {
        Self::Rival(Arc::new(write))
    }
}

/// Proof that a fault has reached bumper.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Hit {
    /// The proxy itself answered with this status.
    Refused(u16),
    /// The API server carried a request out, and the reply was dropped.
    LostReply,
    /// A request that a rival had overtaken was answered with 409.
    Conflict,
    /// An open watch was ended with 410.
    Expired,
    /// A silenced watch dropped an event.
    Swallowed,
    /// A request found no API server.
    Unreachable,
}

#[derive(Clone, Default)]
struct Hits(Arc<Mutex<HashMap<Hit, usize>>>);

impl Hits {
    fn count(&self, hit: Hit) {
        *self.0.lock().entry(hit).or_default() += 1;
    }
}

/// A handle on a proxy, which stops listening when the last handle is dropped.
#[derive(Clone)]
pub struct Proxy {
    pub(super) address: SocketAddr,
    state: Arc<State>,
    _listener: Arc<AbortOnDropHandle<()>>,
}

struct State {
    upstream: kube::Client,
    requests: Mutex<Vec<Request>>,
    /// How many of the requests are hidden by [`Proxy::forget`].
    forgotten: Mutex<usize>,
    faults: Mutex<Vec<(Filter, usize, Fault)>>,
    healed: watch::Sender<()>,
    /// Cloned by each request for as long as it waits for the API server.
    forwarding: Arc<()>,
    watches: Mutex<HashMap<String, watch::Sender<Flow>>>,
    hits: Hits,
}

impl Proxy {
    pub(super) fn start(upstream: Api) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let address = listener.local_addr().expect("an address");
        let state = Arc::new(State {
            upstream: upstream.client,
            requests: Mutex::default(),
            forgotten: Mutex::default(),
            faults: Mutex::default(),
            healed: watch::Sender::default(),
            forwarding: Arc::default(),
            watches: Mutex::default(),
            hits: Hits::default(),
        });
        let task = RUNTIME.spawn(serve(listener, state.clone()));
        Self { address, state, _listener: Arc::new(AbortOnDropHandle::new(task)) }
    }

    /// Applies `fault` to the next `times` requests that match. Faults for the same requests apply in turn.
    pub fn inject(&self, filter: Filter, times: usize, fault: Fault) {
        self.state.faults.lock().push((filter, times, fault));
    }

    /// Removes every fault, and lets hanging requests through.
    pub fn heal(&self) {
        self.state.faults.lock().clear();
        self.state.healed.send_replace(());
    }

    /// Makes the watches of `kind` fall silent, later ones too, until [`Self::release_watches`].
    pub fn hold_watches(&self, kind: Kind) {
        self.state.flow(kind.plural).send_modify(|flow| flow.held = true);
    }

    /// Delivers what was held back.
    pub fn release_watches(&self, kind: Kind) {
        self.state.flow(kind.plural).send_modify(|flow| flow.held = false);
    }

    /// Breaks the connections of the open watches. What was held back is lost, and the hold ends.
    pub fn cut_watches(&self, kind: Kind) {
        self.state.flow(kind.plural).send_modify(|flow| (flow.held, flow.cuts) = (false, flow.cuts + 1));
    }

    /// Like [`Self::cut_watches`], but in good order, as a server that shuts down ends them.
    pub fn end_watches(&self, kind: Kind) {
        self.state.flow(kind.plural).send_modify(|flow| (flow.held, flow.ends) = (false, flow.ends + 1));
    }

    /// Like [`Self::cut_watches`], but with "410 Gone", so that bumper must list again.
    pub fn expire_watches(&self, kind: Kind) {
        self.state.flow(kind.plural).send_modify(|flow| (flow.held, flow.expiries) = (false, flow.expiries + 1));
    }

    /// Drops every packet of the open watches' connections, as when a NAT forgets them. Later ones work, so bumper has
    /// to notice by itself. Only Linux can do that without root, and elsewhere the connections are closed.
    pub fn silence_watches(&self, kind: Kind) {
        self.state.flow(kind.plural).send_modify(|flow| flow.silences += 1);
    }

    /// How often this has happened since the proxy started.
    pub fn hits(&self, hit: Hit) -> usize {
        self.state.hits.0.lock().get(&hit).copied().unwrap_or_default()
    }

    /// The requests that match, in order of arrival. Those that `Bumper::settle` causes are left out, and so are the
    /// probes of `/livez`, which come at any time.
    pub fn requests(&self, filter: Filter) -> Vec<Request> {
        let requests = self.state.requests.lock();
        let recent = requests.iter().skip(*self.state.forgotten.lock());
        let is_hidden = |request: &Request| request.is_for_sentinel() || request.path == "/livez";
        recent.filter(|request| filter.matches(request) && !is_hidden(request)).cloned().collect()
    }

    /// Waits until at least `count` matching requests have arrived.
    #[track_caller]
    pub fn wait_for_requests(&self, filter: Filter, count: usize) -> Vec<Request> {
        wait_for(&format!("{count} of {filter:?}"), || {
            Some(self.requests(filter.clone())).filter(|requests| requests.len() >= count)
        })
    }

    /// The requests that would change something, Events included.
    pub fn writes(&self) -> Vec<Request> {
        self.requests(Filter::ANY).into_iter().filter(Request::is_write).collect()
    }

    /// Whether no request is waiting for the API server.
    pub(super) fn is_idle(&self) -> bool {
        Arc::strong_count(&self.state.forwarding) == 1
    }

    /// Leaves the requests so far out of later answers.
    pub fn forget(&self) {
        let count = self.state.requests.lock().len();
        *self.state.forgotten.lock() = count;
    }
}

async fn serve(listener: TcpListener, state: Arc<State>) {
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        tokio::spawn(serve_connection(socket, state.clone()));
    }
}

async fn serve_connection(socket: TcpStream, state: Arc<State>) {
    let silence = CancellationToken::new();
    let service = service_fn(|request| Box::pin(state.clone().handle(request, silence.clone())));
    let mut connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service);
    if silence.run_until_cancelled(&mut connection).await.is_none() {
        let socket = connection.into_parts().io.into_inner();
        black_hole(socket).await;
    }
}

impl State {
    fn flow(&self, resource: &str) -> watch::Sender<Flow> {
        self.watches.lock().entry(resource.to_owned()).or_default().clone()
    }

    fn take_fault(&self, request: &Request) -> Option<Fault> {
        let mut faults = self.faults.lock();
        let (_, left, fault) = faults.iter_mut().find(|(filter, left, _)| *left > 0 && filter.matches(request))?;
        *left -= 1;
        Some(fault.clone())
    }

    async fn handle(
        self: Arc<Self>,
        incoming: hyper::Request<Incoming>,
        silence: CancellationToken,
    ) -> Result<Reply, Failure> {
        let (mut head, body) = incoming.into_parts();
        let body = body.collect().await?.to_bytes();
        let request = Request::new(&head, &body);
        // All three are settled before a test can see the request, and react to it.
        let mut healed = self.healed.subscribe();
        let fault = self.take_fault(&request);
        let orders = (request.verb == "watch").then(|| Orders::new(&self.flow(&request.resource), self.hits.clone()));
        let index = {
            let mut requests = self.requests.lock();
            requests.push(request);
            requests.len() - 1
        };

        head.headers.remove("host");
        let forward = async {
            let _forwarding = self.forwarding.clone();
            let reply = self.upstream.send(hyper::Request::from_parts(head, Body::from(body))).await;
            let reply = reply.inspect_err(|_| self.hits.count(Hit::Unreachable))?;
            Ok::<Reply, Failure>(match orders {
                Some(orders) if reply.status().is_success() => reply.map(|events| orders.relay(events, silence)),
                _ => reply.map(|body| body.map_err(Failure::from).boxed_unsync()),
            })
        };
        let refuse = |code, retry_after| {
            self.hits.count(Hit::Refused(code));
            refusal(code, retry_after)
        };
        let reply = match fault {
            None => forward.await?,
            Some(Fault::Status(code)) => refuse(code, None),
            Some(Fault::Throttle(seconds)) => refuse(429, Some(seconds)),
            Some(Fault::Rival(write)) => {
                tokio::task::spawn_blocking(move || write()).await?;
                let reply = forward.await?;
                if reply.status() == StatusCode::CONFLICT {
                    self.hits.count(Hit::Conflict);
                }
                reply
            }
            Some(Fault::Hang) => {
                healed.changed().await?;
                forward.await?
            }
            Some(Fault::LoseReply) => {
                if forward.await?.status().is_success() {
                    self.hits.count(Hit::LostReply);
                }
                return Err("the reply is lost".into());
            }
        };
        self.requests.lock()[index].status = Some(reply.status().as_u16());
        Ok(reply)
    }
}

/// A failure in the API server's own format.
fn status(code: u16, retry_after: Option<u32>) -> Value {
    let reason = match code {
        410 => "Expired",
        422 => "Invalid",
        500 => "InternalError",
        _ => StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or_default(),
    };
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": reason.replace(' ', ""),
        "message": "injected by the proxy",
        "details": retry_after.map_or(json!({}), |seconds| json!({"retryAfterSeconds": seconds})),
    })
}

fn refusal(code: u16, retry_after: Option<u32>) -> Reply {
    let mut reply = Response::builder().status(code).header("content-type", "application/json");
    if let Some(seconds) = retry_after {
        reply = reply.header("retry-after", seconds);
    }
    let body = Full::from(status(code, retry_after).to_string()).map_err(Failure::from);
    reply.body(body.boxed_unsync()).expect("a reply")
}
