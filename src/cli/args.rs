//! The arguments that several commands take.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::builder::{OsStringValueParser, TypedValueParser};

use super::{Failure, output};
use crate::{
    admin::commands::Commands,
    base::{duration, names::is_dns_label},
    config::{self, Config},
    k8s::{ApiClient, connect},
    telemetry::metrics::Metrics,
};

#[derive(clap::Args)]
pub struct ConfigArg {
    /// The config file, in YAML or JSON
    #[arg(long, env = "BUMPER_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigArg {
    /// Reads and parses the config file, and warns if it is empty. Returns the default config if no file was given.
    pub fn load(&self) -> Result<Config, Failure> {
        let (config, empty_file) = self.load_quietly()?;
        if let Some(file) = empty_file {
            output::note(&format!("warning: {file}: {NO_CONFIG}"));
        }
        Ok(config)
    }

    /// Like [`Self::load`], but returns the name of an empty file in place of the warning.
    pub fn load_quietly(&self) -> Result<(Config, Option<String>), Failure> {
        let Some(path) = &self.config else { return Ok((parse(b"", "the default config")?, None)) };
        let (bytes, file) = (read("config", path)?, path.display().to_string());
        Ok((parse(&bytes, &file)?, config::is_empty(&bytes).then_some(file)))
    }
}

/// What a warning says of an empty file.
pub const NO_CONFIG: &str = "it has no config, so bumper follows only KubeDirectorClusters";

pub fn parse(bytes: &[u8], file: &str) -> Result<Config, Failure> {
    Config::parse(bytes).map_err(|error| Failure::usage(error.in_file(file)))
}

/// Reads at most one byte more than the size limit, so that an endless file is refused like any other that is too
/// large. `what` names the file in an error.
pub fn read(what: &str, path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(config::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Failure::usage(format!("cannot read the {what} {}: {error}", path.display())))?;
    Ok(bytes)
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "BUMPER_KUBECONFIG", value_name = "FILE")]
    // clap's parser for paths refuses an empty one, which here counts as unset.
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, env = "BUMPER_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,

    /// The namespace that the controller runs in [default: an installed bumper's; for `run`, the pod's or the context's]
    #[arg(long, env = "BUMPER_CONTROLLER_NAMESPACE", value_name = "NAME", value_parser = namespace)]
    pub controller_namespace: Option<String>,

    /// How long to wait for a reply from the API server; a page of a list may take four times as long
    #[arg(long, env = "BUMPER_REQUEST_TIMEOUT", value_name = "DURATION", default_value = "15s", value_parser = positive)]
    request_timeout: Duration,
}

impl ClusterArgs {
    pub fn connect(&self, metrics: &Metrics) -> Result<ApiClient, connect::Error> {
        let config = connect::load(self.kubeconfig.clone(), self.context.as_deref())?;
        ApiClient::connect(config, self.request_timeout, metrics.api_requests.clone())
    }

    /// Returns what it takes to write commands that reach this same cluster.
    pub fn commands(&self) -> Commands {
        let started_as = std::env::args_os().next().map_or_else(|| "bumper".into(), PathBuf::from);
        let is_plugin = started_as.file_stem().is_some_and(|name| name == "kubectl-bumper");
        let program =
            if is_plugin { vec!["kubectl".into(), "bumper".into()] } else { vec![started_as.display().to_string()] };
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let flags = [("--kubeconfig", kubeconfig), ("--context", self.context.clone())].into_iter();
        let given = flags.filter_map(|(flag, value)| Some([flag.into(), value.filter(|value| !value.is_empty())?]));
        Commands { program, cluster_flags: given.flatten().collect() }
    }
}

/// Parses a flag whose value is the name of a namespace.
pub fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("it is not a valid name for a namespace")
}

/// Parses a flag whose value is a duration of more than zero.
pub fn positive(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text)?;
    if duration.is_zero() { Err("it must be more than zero".into()) } else { Ok(duration) }
}
