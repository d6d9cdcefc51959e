//! A receiver of notifications or of queries on loopback, which answers as a test tells it to.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::mutator::acceptor;
use super::{Plane, RUNTIME, scratch_dir, wait_for};

/// The path of every receiver's URL. It must appear in no log and no error.
pub const SECRET_PATH: &str = "/hooks/hunter2?token=hunter2";

#[derive(Clone, Copy)]
pub enum Answer {
    Accept,
    /// A status, with one header.
    Status(u16, (&'static str, &'static str)),
    /// 200, with this body.
    Body(&'static str),
    Hang,
}

#[derive(Clone)]
pub struct Post {
    pub at: Instant,
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
}

impl Post {
    pub fn body(&self) -> Value {
        serde_json::from_str(&self.text).expect("JSON")
    }
}

type Choose = Box<dyn FnMut(&Post) -> Answer + Send>;

struct State {
    choose: Choose,
    posts: Vec<Post>,
    accepted: Vec<Post>,
}

pub struct Receiver {
    pub url_file: PathBuf,
    pub port: u16,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<()>,
}

impl Receiver {
    /// It gives these answers first, and then 200.
    pub fn start(answers: &[Answer]) -> Self {
        let mut answers = Vec::from(answers).into_iter();
        Self::answering(move |_| answers.next().unwrap_or(Answer::Accept))
    }

    pub fn answering(choose: impl FnMut(&Post) -> Answer + Send + 'static) -> Self {
        Self::listen(Box::new(choose), None)
    }

    /// From now on it answers 200.
    pub fn mend(&self) {
        self.state.lock().choose = Box::new(|_| Answer::Accept);
    }

    pub fn answer_with(&self, choose: impl FnMut(&Post) -> Answer + Send + 'static) {
        self.state.lock().choose = Box::new(choose);
    }

    /// It serves TLS with the API server's certificate. Also returns the file that holds the authority.
    pub fn with_tls(plane: &Plane) -> (Self, PathBuf) {
        let [certificates, key] =
            ["apiserver.crt", "apiserver.key"].map(|it| plane.admin_kubeconfig().with_file_name(it));
        let read = |file| std::fs::read(file).expect("a PEM file");
        (Self::listen(Box::new(|_| Answer::Accept), Some(acceptor(&read(&certificates), &read(&key)))), certificates)
    }

    fn listen(choose: Choose, tls: Option<TlsAcceptor>) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let (address, scheme) =
            (listener.local_addr().expect("an address"), if tls.is_some() { "https" } else { "http" });
        let url_file = scratch_dir().join("url");
        std::fs::write(&url_file, format!("{scheme}://{address}{SECRET_PATH}\n")).expect("a file");
        let state = Arc::new(Mutex::new(State { choose, posts: Vec::new(), accepted: Vec::new() }));
        let server = AbortOnDropHandle::new(RUNTIME.spawn(accept(listener, tls, state.clone())));
        Self { url_file, port: address.port(), state, _server: server }
    }

    pub fn posts(&self) -> Vec<Post> {
        self.state.lock().posts.clone()
    }

    /// Waits until at least `count` requests have come, and returns all.
    #[track_caller]
    pub fn wait_for_posts(&self, count: usize) -> Vec<Post> {
        wait_for(&format!("{count} notifications"), || Some(self.posts()).filter(|posts| posts.len() >= count))
    }

    /// Waits until it has answered 200 to at least `count` requests, and returns the bodies of all those.
    #[track_caller]
    pub fn wait_for_accepted(&self, count: usize) -> Vec<Value> {
        let accepted = || self.state.lock().accepted.iter().map(Post::body).collect::<Vec<_>>();
        wait_for(&format!("{count} accepted notifications"), || Some(accepted()).filter(|all| all.len() >= count))
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<Mutex<State>>) {
    // The connections end when this set is dropped.
    let mut connections = tokio::task::JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(socket).await.ok()?, state).await,
                None => serve(socket, state).await,
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, state: Arc<Mutex<State>>) -> Option<()> {
    let service = service_fn(|request| answer(request, state.clone()));
    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
}

async fn answer(request: Request<Incoming>, state: Arc<Mutex<State>>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let text = String::from_utf8_lossy(&body.collect().await.unwrap_or_default().to_bytes()).into_owned();
    let post = Post { at: Instant::now(), path: head.uri.to_string(), headers: head.headers, text };
    state.lock().posts.push(post.clone());
    let answer = (state.lock().choose)(&post);
    let response = match answer {
        Answer::Accept => {
            state.lock().accepted.push(post);
            Response::builder()
        }
        Answer::Status(status, (name, value)) => Response::builder().status(status).header(name, value),
        Answer::Body(body) => return Ok(Response::new(Full::from(body))),
        Answer::Hang => std::future::pending().await,
    };
    // Some servers quote the request in their reply.
    Ok(response.body(Full::from(SECRET_PATH)).expect("a response"))
}
