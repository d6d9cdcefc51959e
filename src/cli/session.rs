//! The arguments shared by the commands that inspect a cluster, and the choice of the config that they use.

use super::{
    Failure,
    args::{ClusterArgs, ConfigArg, namespace, parse},
    output,
};
use crate::{
    admin::{
        install::{self, ConfigSource, RIGHT_TO_CONFIG},
        session::Session,
        view::assumed::Assumption,
    },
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
        // The config is loaded first, so that a bad file is reported even if the cluster cannot be reached.
        let config = self.config.load()?;
        self.open_in(self.cluster.connect(&*Metrics::new()?)?, config).await
    }

    /// Opens a session with the config from `--config`, or else the installed one, or else the default. Only the last
    /// may surprise the user, who is told of it.
    ///
    /// `loaded` is the result of [`ConfigArg::load`]. The caller passes it in because the file may be a pipe, which
    /// can be read only once.
    pub async fn open_in(&self, client: ApiClient, loaded: Config) -> Result<Session, Failure> {
        let client = client.patient();
        let given = self.cluster.controller_namespace.clone();
        let found = install::configs(&client, given.as_deref()).await?;
        let controller_namespace = given.or_else(|| match found.as_deref()? {
            [] => Some(client.namespace().into()),
            [only] => Some(only.namespace().into()),
            _ => None,
        });
        let qualified_name = |object: &Object| format!("{}/{}", object.namespace(), object.name());
        let (config, config_source) = match (&self.config.config, found.as_deref()) {
            (Some(file), _) => (loaded, ConfigSource::File(file.display().to_string())),
            (None, None) => (Assumption::default().config().map_err(Failure::new)?, ConfigSource::Hidden),
            (None, Some([])) => (loaded, ConfigSource::Default),
            (None, Some([only])) => {
                let text = only.0["data"]["config.yaml"].as_str().ok_or_else(|| {
                    Failure::usage(format!("the ConfigMap {} has no config.yaml; pass --config", qualified_name(only)))
                })?;
                (
                    parse(text.as_bytes(), &format!("the ConfigMap {}", qualified_name(only)))?,
                    ConfigSource::Installed(qualified_name(only)),
                )
            }
            (None, Some(several)) => {
                let names = several.iter().take(10).map(qualified_name).collect::<Vec<_>>().join(", ");
                return Err(Failure::usage(format!(
                    "several bumpers are installed ({names}); choose with --controller-namespace, or pass --config"
                )));
            }
        };
        let session =
            Session { client, config, config_source, controller_namespace, commands: self.cluster.commands() };
        if matches!(session.config_source, ConfigSource::Default) {
            output::note(&format!("Using {}.", session.config_source));
        }
        Ok(session)
    }
}

/// Fails if the installed config could not be read. A command calls this when an answer that is based on a
/// guess would mislead.
pub fn require_config(session: &Session) -> Result<(), Failure> {
    if !session.is_assumed() {
        return Ok(());
    }
    Err(Failure::new(format!(
        "you may not read the installed config, which takes {RIGHT_TO_CONFIG}; pass --controller-namespace if that \
         namespace is not `bumper`, or pass the config's text with --config"
    )))
}

/// If the installed config could not be read, assumes its rules from the records in the namespace, or with `None` in
/// all, and tells the user so.
pub async fn assume_hidden_config(session: &mut Session, namespace: Option<&str>) -> Result<(), Failure> {
    let namespaces = namespace.map(|namespace| [namespace.into()].into());
    if session.guess_config(namespaces.as_ref(), true).await.map_err(Failure::new)?.is_some() {
        output::note(&format!("Using {}. That takes {RIGHT_TO_CONFIG}.", session.config_source));
    }
    Ok(())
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

    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl ScopeArgs {
    /// Returns the namespace to look in, or `None` for all namespaces.
    pub fn namespace<'a>(&'a self, session: &'a Session) -> Option<&'a str> {
        (!self.all_namespaces).then(|| self.namespace.or_default(session))
    }
}
