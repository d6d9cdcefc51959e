//! Sends requests through kube's client, and replaces that client when its credentials expire or are rejected.
//!
//! No request is ever sent twice here. The one that met a 401 fails, and a later one gets the new credentials.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use hyper::{Request, Response, StatusCode, header::HeaderValue};
use kube::client::{AuthError, Body};
use tokio::sync::Mutex;

use super::{
    Error,
    credentials::{Credentials, Origin, describe},
    http,
};
use crate::k8s;

/// The least time between two attempts to get credentials, so that a plugin does not run for every request.
const RENEWAL_PAUSE: Duration = Duration::from_secs(5);
/// How long before their expiry credentials are renewed, so that they do not expire on their way to the server.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);
/// How long a plugin may take to renew credentials before it is given up and run again.
const RENEWAL_TIMEOUT: Duration = Duration::from_mins(2);

pub struct Transport {
    config: Arc<kube::Config>,
    /// The credentials that an independent transport starts with.
    first_credentials: Credentials,
    login: Arc<Mutex<Login>>,
}

/// A client, with what is known about its credentials.
#[derive(Clone)]
struct Login {
    client: kube::Client,
    credentials: Credentials,
    /// Whether the server has answered them with a 401. The flag belongs to these credentials, so a late reply
    /// does not count against their successors.
    rejected: Arc<AtomicBool>,
    last_attempt: Instant,
    /// Why the last attempt to renew them failed, if it did.
    failure: Option<k8s::Error>,
}

impl Transport {
    pub(super) fn new(config: kube::Config) -> Result<Self, Error> {
        let credentials = Origin::of(&config.auth_info).fetch()?;
        Self::with_credentials(config.into(), credentials)
    }

    /// Returns a transport that starts with the same credentials, and from then on renews its own.
    pub fn independent(&self) -> Result<Self, Error> {
        Self::with_credentials(self.config.clone(), self.first_credentials.clone())
    }

    fn with_credentials(config: Arc<kube::Config>, credentials: Credentials) -> Result<Self, Error> {
        let login = Login::new(build_client(&config, &credentials)?, credentials.clone());
        Ok(Self { config, first_credentials: credentials, login: Arc::new(Mutex::new(login)) })
    }

    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>, k8s::Error> {
        let (client, rejected) = self.current().await?;
        let response = client.send(request).await.map_err(|error| not_sent(&error))?;
        if response.status() == StatusCode::UNAUTHORIZED {
            rejected.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    /// Returns the client and its flag for a 401, after renewing the credentials if that is due.
    async fn current(&self) -> Result<(kube::Client, Arc<AtomicBool>), k8s::Error> {
        let mut login = self.login.clone().lock_owned().await;
        if login.is_due() {
            // The renewal has a task of its own, so that it is not lost when this request times out.
            let config = self.config.clone();
            let renewal = tokio::spawn(async move {
                login.renew(config).await;
                login
            });
            login = renewal.await.map_err(|error| k8s::Error::Unexpected(error.to_string()))?;
        }
        match &login.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok((login.client.clone(), login.rejected.clone())),
        }
    }
}

impl Login {
    fn new(client: kube::Client, credentials: Credentials) -> Self {
        Self { client, credentials, rejected: Arc::default(), last_attempt: Instant::now(), failure: None }
    }

    fn is_due(&self) -> bool {
        let expires_soon = || self.credentials.expires.is_some_and(|time| time <= SystemTime::now() + EXPIRY_MARGIN);
        self.last_attempt.elapsed() >= RENEWAL_PAUSE && (self.rejected.load(Ordering::Relaxed) || expires_soon())
    }

    async fn renew(&mut self, config: Arc<kube::Config>) {
        let old = self.clone();
        let renewal = tokio::task::spawn_blocking(move || old.successor(&config));
        let failure = match tokio::time::timeout(RENEWAL_TIMEOUT, renewal).await {
            Ok(Ok(Ok(successor))) => return *self = successor,
            Ok(Ok(Err(error))) => error,
            Ok(Err(_)) | Err(_) => Error::Credentials(format!("none came within {RENEWAL_TIMEOUT:?}")),
        };
        self.failure = Some(k8s::Error::Credentials(failure.to_string()));
        self.last_attempt = Instant::now();
    }

    /// Gets the credentials again, and blocks until that is done.
    fn successor(self, config: &kube::Config) -> Result<Self, Error> {
        let origin = Origin::of(&config.auth_info);
        let was_rejected = self.rejected.load(Ordering::Relaxed);
        let credentials = match origin.fetch() {
            // As in client-go, a token file may be removed once it has been read.
            Err(_) if matches!(origin, Origin::TokenFile(_)) && !was_rejected => self.credentials.clone(),
            fetched => fetched?,
        };
        let keep_client = match origin {
            // The client holds the provider's latest refresh token, and the kubeconfig's may be spent.
            Origin::Provider => true,
            // After a 401, a new client also reads the files of a certificate again.
            _ => !was_rejected && credentials.are_same_as(&self.credentials),
        };
        let client = if keep_client { self.client } else { build_client(config, &credentials)? };
        Ok(Self::new(client, credentials))
    }
}

fn build_client(config: &kube::Config, credentials: &Credentials) -> Result<kube::Client, Error> {
    let mut config = config.clone();
    credentials.apply_to(&mut config.auth_info);
    // kube panics on a token that is not a valid header.
    let user = serde_json::to_value(&config.auth_info).unwrap_or_default();
    if user["token"].as_str().is_some_and(|token| HeaderValue::from_str(token).is_err()) {
        return Err(Error::Malformed("its token has a line break or a control character"));
    }
    Ok(http::client(&config)?)
}

/// Tells the failure of an `auth-provider` from that of the network.
fn not_sent(error: &kube::Error) -> k8s::Error {
    if let kube::Error::Service(cause) = error
        && let Some(cause) = cause.downcast_ref::<AuthError>()
    {
        return k8s::Error::Credentials(Error::Credentials(describe(cause)).to_string());
    }
    k8s::Error::network(error)
}
