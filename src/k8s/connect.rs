//! From a kubeconfig, or a pod's service account, to a [`ApiClient`].

use std::{ffi::OsStr, path::PathBuf, time::Duration};

use hyper::header::{HeaderValue, USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use prometheus::IntCounterVec;

use super::ApiClient;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("found no kubeconfig, and this is not a pod; pass --kubeconfig FILE, or set KUBECONFIG")]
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
            // Its text quotes lines, which may be credentials.
            KubeconfigError::Parse(error) => {
                format!(
                    "it is malformed{}",
                    error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default()
                )
            }
            KubeconfigError::ReadConfig(error, file) => format!("cannot read {}: {error}", file.display()),
            KubeconfigError::LoadContext(name) => format!("it has no context `{name}`"),
            other => other.to_string(),
        })
    }
}

/// Looks where kubectl looks: the given file, `KUBECONFIG`, `~/.kube/config`, then the pod.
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

/// As kubectl does, it skips the files of the list that are absent, unless all are.
fn merged(list: &OsStr) -> Result<Kubeconfig, KubeconfigError> {
    let (present, absent): (Vec<_>, Vec<_>) = std::env::split_paths(list).partition(|file| file.exists());
    let files = if present.is_empty() { absent } else { present };
    files.iter().try_fold(Kubeconfig::default(), |merged, file| merged.merge(Kubeconfig::read_from(file)?))
}

/// Makes no request: a server that is down is for the watches to find, and to outlast.
pub fn client(mut config: kube::Config, timeout: Duration, requests: IntCounterVec) -> Result<ApiClient, Error> {
    // kube panics on either of these.
    if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
        return Err(Error::Malformed("its server must start with https://"));
    }
    let user = serde_json::to_value(&config.auth_info).unwrap_or_default();
    if user["token"].as_str().is_some_and(|token| HeaderValue::from_str(token).is_err()) {
        return Err(Error::Malformed("its token has a line break or a control character"));
    }
    // Otherwise kube repeats a write by itself, without the fresh GET.
    config.default_retry = false;
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("bumper/", env!("CARGO_PKG_VERSION")))));
    let client = kube::Client::try_from(config).map_err(|error| Error::Client(error.to_string()))?;
    Ok(ApiClient::new(client, timeout, requests))
}
