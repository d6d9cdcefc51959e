//! The arguments of the commands that are about the staged rollouts of one source. Those need no config.

use std::ffi::OsString;

use super::{
    Failure,
    args::{ClusterArgs, parse},
    object,
    session::NamespaceArg,
};
use crate::{
    admin::{install::ConfigSource, requests, session::Session},
    base::{copy_link::SourceKey, object::SourceKind},
    bump::model::config_rollout,
    telemetry::metrics::Metrics,
};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// A source or a ConfigRollout, named as for kubectl, such as cm/app
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,

    #[command(flatten)]
    namespace: NamespaceArg,

    /// Take only the rollout under this rule [default: every rule]
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,

    // It is ignored, so that one set of flags serves every command.
    #[arg(long = "config", hide = true)]
    _config: Option<OsString>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl SourceArgs {
    /// Connects, and returns the source with the one rule that is meant, if not all are.
    pub async fn find(&self) -> Result<(Session, SourceKey, Option<String>), Failure> {
        let argument = self.object.join("/");
        let (kind, name) = object::split_kind_and_name(&argument)?;
        let session = Session {
            client: self.cluster.connect(&*Metrics::new()?)?.patient(),
            config: parse(b"rules: []", "the empty config")?,
            config_source: ConfigSource::Default,
            controller_namespace: None,
            commands: self.cluster.commands(),
        };
        let (kind, namespace) = (object::resolve(&session, kind).await?.kind, self.namespace.or_default(&session));
        let (source, rule) = match SourceKind::ALL.into_iter().find(|source| source.kind() == kind) {
            Some(kind) => (SourceKey { kind, namespace: namespace.into(), name: name.into() }, self.rule.clone()),
            None if kind.is_same_as(&config_rollout::kind()) => {
                let rollout = requests::read(&session.client, namespace, name).await.map_err(Failure::new)?;
                if self.rule.as_ref().is_some_and(|rule| *rule != rollout.spec.rule) {
                    return Err(Failure::usage(format!("{argument} is of another rule than --rule names")));
                }
                (rollout.source, Some(rollout.spec.rule))
            }
            None => {
                return Err(Failure::usage(format!(
                    "name a ConfigMap, a Secret or a ConfigRollout; `bumper explain {argument}` says which one holds it"
                )));
            }
        };
        Ok((session, source, rule))
    }
}
