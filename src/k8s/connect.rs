//! Builds an [`ApiClient`] from a kubeconfig or from the pod's service account.

use std::{ffi::OsStr, path::PathBuf, time::Duration};

use hyper::header::{HeaderValue, USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use prometheus::IntCounterVec;

use super::ApiClient;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no kubeconfig was found, and bumper is not running in a pod; pass --kubeconfig FILE, or set KUBECONFIG")]
    NotFound,
    #[error("cannot use the kubeconfig: {0}; check --kubeconfig, KUBECONFIG and --context")]
    Kubeconfig(String),
    #[error("cannot use the kubeconfig: {0}")]
    Malformed(&'static str),
    #[error("cannot use the pod's service account: {0}; mount its token, or pass --kubeconfig FILE")]
    InCluster(kube::config::InClusterError),
    #[error("cannot use the kubeconfig's credentials: {0}")]
    Client(String),
}

impl From<KubeconfigError> for Error {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(match error {
            // The parser's message quotes lines of the file, which may hold credentials, so only the line number is
            // kept.
            KubeconfigError::Parse(error) => {
                let line = error.location().map(|location| format!(" at line {}", location.line()));
                format!("it is malformed{}", line.unwrap_or_default())
            }
            KubeconfigError::ReadConfig(error, file) => format!("cannot read {}: {error}", file.display()),
            KubeconfigError::LoadContext(name) => format!("it has no context `{name}`"),
            other => other.to_string(),
        })
    }
}

/// Loads the connection settings from the first of these that exists, as kubectl does: the given file,
/// `KUBECONFIG`, `~/.kube/config`, and the pod's service account.
pub async fn load(file: Option<PathBuf>, context: Option<String>) -> Result<kube::Config, Error> {
    let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let kubeconfig = match file {
        Some(file) => Kubeconfig::read_from(file)?,
        None if is_set("KUBECONFIG") => merged(&std::env::var_os("KUBECONFIG").unwrap_or_default())?,
        None if std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists()) => Kubeconfig::read()?,
        None if is_set("KUBERNETES_SERVICE_HOST") && context.is_none() => {
            return kube::Config::incluster().map_err(Error::InCluster);
        }
        None => return Err(Error::NotFound),
    };
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    Ok(kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?)
}

/// Merges the files that `KUBECONFIG` lists. Like kubectl, it skips missing files, and fails only if all are
/// missing.
fn merged(list: &OsStr) -> Result<Kubeconfig, KubeconfigError> {
    let (present, absent): (Vec<_>, Vec<_>) = std::env::split_paths(list).partition(|file| file.exists());
    let files = if present.is_empty() { absent } else { present };
    files.iter().try_fold(Kubeconfig::default(), |merged, file| merged.merge(Kubeconfig::read_from(file)?))
}

/// Builds a client without contacting the server. If the server is down, the watches report that and keep retrying.
pub fn client(mut config: kube::Config, timeout: Duration, requests: IntCounterVec) -> Result<ApiClient, Error> {
    // kube panics on a URL without a scheme and on a token that is not a valid header, so both are checked first.
    if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
        return Err(Error::Malformed("its server must start with https://"));
    }
    let user = serde_json::to_value(&config.auth_info).unwrap_or_default();
    if user["token"].as_str().is_some_and(|token| HeaderValue::from_str(token).is_err()) {
        return Err(Error::Malformed("its token has a line break or a control character"));
    }
    // kube would otherwise repeat a write by itself, without the fresh GET that must come before every retry.
    config.default_retry = false;
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("bumper/", env!("CARGO_PKG_VERSION")))));
    ApiClient::new(config.into(), timeout, requests).map_err(|error| Error::Client(error.to_string()))
}

impl ApiClient {
    /// Builds a client like this one, for use on the current runtime. It shares no connection and no lock on the
    /// credentials with this one, so it never waits for this one's thread.
    pub fn independent(&self) -> Result<Self, Error> {
        let other = Self::new(self.config.clone(), self.timeout, self.requests.clone());
        let other = other.map_err(|error| Error::Client(error.to_string()))?;
        Ok(if self.read_only { other.read_only() } else { other })
    }

    /// Builds a client for another cluster. It shares this client's timeout, request metric and read-only mode.
    pub fn another(&self, config: kube::Config) -> Result<Self, Error> {
        let other = client(config, self.timeout, self.requests.clone())?;
        Ok(if self.read_only { other.read_only() } else { other })
    }
}
