//! The arguments of the commands that look at a cluster, and the config that they then use.

use super::{
    Failure,
    args::{ClusterArgs, ConfigArg, namespace, parse},
    output,
};
use crate::{
    admin::inspect::{Session, install, install::ConfigSource},
    base::object::Object,
    config::Config,
    k8s::ApiClient,
    telemetry::metrics::Metrics,
};

#[derive(clap::Args)]
pub struct SessionArgs {
    #[command(flatten)]
    pub config: ConfigArg,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl SessionArgs {
    pub async fn open(&self) -> Result<Session, Failure> {
        // A bad file is reported whatever the state of the cluster.
        let config = self.config.load()?;
        self.open_in(self.cluster.connect(&*Metrics::new()?).await?, config).await
    }

    /// Takes `--config`, or else the installed config, or else the default, and says which.
    /// `loaded` is from [`ConfigArg::load`], which must run only once, as the file may be a pipe.
    pub async fn open_in(&self, client: ApiClient, loaded: Config) -> Result<Session, Failure> {
        let given = self.cluster.controller_namespace.clone();
        let found = install::configs(&client, given.as_deref()).await?;
        let controller_namespace = given.or_else(|| match found.as_deref()? {
            [] => Some(client.namespace().into()),
            [only] => Some(only.namespace().into()),
            _ => None,
        });
        let place = |it: &Object| format!("{}/{}", it.namespace(), it.name());
        let (config, config_source) = match (&self.config.config, found.as_deref()) {
            (Some(file), _) => (loaded, ConfigSource::File(file.display().to_string())),
            (None, None) => (loaded, ConfigSource::Hidden),
            (None, Some([])) => (loaded, ConfigSource::Default),
            (None, Some([only])) => {
                let text = only.0["data"]["config.yaml"].as_str().ok_or_else(|| {
                    Failure::usage(format!("the ConfigMap {} has no config.yaml; pass --config", place(only)))
                })?;
                (
                    parse(text.as_bytes(), &format!("the ConfigMap {}", place(only)))?,
                    ConfigSource::Installed(place(only)),
                )
            }
            (None, Some(several)) => {
                let places = several.iter().take(10).map(place).collect::<Vec<_>>().join(", ");
                return Err(Failure::usage(format!(
                    "several bumpers are installed ({places}); choose with --controller-namespace, or pass --config"
                )));
            }
        };
        output::note(&format!("Using {config_source}."));
        Ok(Session { client, config, config_source, controller_namespace })
    }
}

/// For an answer that could only mislead if the config is not the controller's.
pub fn require_config(session: &Session) -> Result<(), Failure> {
    match session.config_source {
        ConfigSource::Hidden => Err(Failure::new(
            "the installed config is unknown, as you may not list its ConfigMap; \
             pass its namespace with --controller-namespace, or its text with --config",
        )),
        _ => Ok(()),
    }
}

#[derive(clap::Args)]
pub struct NamespaceArg {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
}

impl NamespaceArg {
    pub fn or_default<'a>(&'a self, session: &'a Session) -> &'a str {
        self.namespace.as_deref().unwrap_or(session.client.namespace())
    }
}

#[derive(clap::Args)]
pub struct ScopeArgs {
    #[command(flatten)]
    namespace: NamespaceArg,

    /// All namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl ScopeArgs {
    /// `None` is all.
    pub fn namespace<'a>(&'a self, session: &'a Session) -> Option<&'a str> {
        (!self.all_namespaces).then(|| self.namespace.or_default(session))
    }
}
