//! Makes the connection to an API server, from a kubeconfig or from the pod's service account.

mod credentials;
mod http;
mod kubeconfig;
pub mod proxy;
mod transport;

use std::path::PathBuf;

use hyper::header::{HeaderValue, USER_AGENT};
use kube::{
    client::RustlsTlsError,
    config::{KubeconfigError, LoadDataError},
};

pub use self::kubeconfig::select;
pub(super) use self::transport::Transport;

/// Why there is no client. No message quotes a credential, or anything that could be one.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no kubeconfig was found, and bumper is not running in a pod; pass --kubeconfig FILE, or set KUBECONFIG")]
    NotFound,
    #[error("cannot use the kubeconfig: {0}; check --kubeconfig, KUBECONFIG and --context")]
    Kubeconfig(String),
    #[error("cannot use the kubeconfig: {0}")]
    Malformed(&'static str),
    #[error("cannot use the proxy in {setting}: {problem}")]
    Proxy { setting: &'static str, problem: &'static str },
    #[error("cannot use the pod's service account: {0}; mount its token, or pass --kubeconfig FILE")]
    InCluster(kube::config::InClusterError),
    #[error("cannot get credentials: {0}")]
    Credentials(String),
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
            // The path is left out, because it is the key itself if `client-key-data` was meant.
            KubeconfigError::LoadClientKey(LoadDataError::ReadFile(error, _)) => {
                format!("cannot read the file that its client-key names: {error}")
            }
            other => other.to_string(),
        })
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Auth(error) => Self::Credentials(credentials::describe(&error)),
            kube::Error::InferKubeconfig(error) => error.into(),
            // rustls hides the type of this cause, and kube blames the key for it.
            kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(cause))
                if format!("{cause:?}").contains("UnsupportedCertVersion") =>
            {
                Self::Malformed(
                    "its client certificate is X.509 v1, as MicroK8s makes them, and only v3 is supported; \
                     use a token, or have the certificate issued again as v3",
                )
            }
            // The parser's message quotes a line, which may be a part of the key.
            kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_)) => {
                Self::Malformed("its client certificate or key is not valid PEM")
            }
            other => Self::Kubeconfig(other.to_string()),
        }
    }
}

/// Loads the connection settings from the first of these that exists, as kubectl does: the given file,
/// `KUBECONFIG`, `~/.kube/config`, and the pod's service account. An empty string counts as unset.
pub fn load(file: Option<PathBuf>, context: Option<&str>) -> Result<kube::Config, Error> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let file = file.filter(|file| !file.as_os_str().is_empty());
    let context = context.filter(|name| !name.is_empty());
    let in_home = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|file| file.exists());
    let kubeconfig = match (file, variable("KUBECONFIG"), in_home) {
        (Some(file), _, _) | (None, None, Some(file)) => kubeconfig::read(&file)?,
        (None, Some(list), _) => kubeconfig::merged(&list)?,
        (None, None, None) if variable("KUBERNETES_SERVICE_HOST").is_some() && context.is_none() => {
            return kube::Config::incluster().map_err(Error::InCluster);
        }
        (None, None, None) => return Err(Error::NotFound),
    };
    select(&kubeconfig, context)
}

pub(super) fn transport(mut config: kube::Config) -> Result<Transport, Error> {
    // kube panics on a URL without a scheme.
    if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
        return Err(Error::Malformed("its server must start with https://"));
    }
    // In a request, an empty namespace would stand for all namespaces.
    if config.default_namespace.is_empty() {
        config.default_namespace = "default".into();
    }
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("bumper/", env!("CARGO_PKG_VERSION")))));
    Transport::new(config)
}
