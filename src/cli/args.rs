//! The arguments that several commands take.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use super::Failure;
use crate::{
    base::{duration, names::is_dns_label},
    config,
    config::Config,
    k8s::{ApiClient, connect},
    telemetry::metrics::Metrics,
};

#[derive(clap::Args)]
pub struct ConfigArg {
    /// The config file, YAML or JSON
    #[arg(long, env = "BUMPER_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigArg {
    /// The file's config, or else the default.
    pub fn load(&self) -> Result<Config, Failure> {
        let Some(path) = &self.config else { return parse(b"", "the default config") };
        let bytes = read(path)
            .map_err(|error| Failure::usage(format!("cannot read the config {}: {error}", path.display())))?;
        parse(&bytes, &path.display().to_string())
    }
}

pub fn parse(bytes: &[u8], file: &str) -> Result<Config, Failure> {
    Config::parse(bytes).map_err(|error| Failure::usage(error.in_file(file)))
}

/// Stops just past the limit, so that an endless file is refused like a large one.
fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(config::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "BUMPER_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, env = "BUMPER_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,

    /// The namespace that the controller runs in [default: an installed bumper's; for `run`, the pod's or the context's]
    #[arg(long, env = "BUMPER_CONTROLLER_NAMESPACE", value_name = "NAME", value_parser = namespace)]
    pub controller_namespace: Option<String>,

    /// How long to wait for an answer from the API server; four times that for a page of a list
    #[arg(long, env = "BUMPER_REQUEST_TIMEOUT", value_name = "DURATION", default_value = "15s", value_parser = positive)]
    request_timeout: Duration,
}

impl ClusterArgs {
    pub async fn connect(&self, metrics: &Metrics) -> Result<ApiClient, connect::Error> {
        let config = connect::load(self.kubeconfig.clone(), self.context.clone()).await?;
        connect::client(config, self.request_timeout, metrics.api_requests.clone())
    }
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("it is not the name of a namespace")
}

pub fn positive(text: &str) -> Result<Duration, String> {
    Some(duration::parse(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "it must be more than zero".into())
}
