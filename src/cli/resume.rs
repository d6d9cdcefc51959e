//! `bumper resume` lets a staged rollout go on after a halt, or skip its steps.

use std::{ffi::OsString, time::Duration};

use super::{
    Failure,
    args::{ClusterArgs, parse, positive},
    object, output,
    session::NamespaceArg,
};
use crate::{
    admin::{
        inspect::pause,
        install::ConfigSource,
        resume::{self, Resumer},
        session::Session,
        tree::Remedy,
    },
    base::{copy_link::SourceKey, object::SourceKind},
    bump::model::{config_rollout, source::Source},
    telemetry::metrics::Metrics,
};

#[derive(clap::Args)]
pub struct Args {
    /// A source or a ConfigRollout, named as for kubectl, such as cm/app
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,

    #[command(flatten)]
    namespace: NamespaceArg,

    /// Let this change skip its remaining steps and the windows
    #[arg(long)]
    all: bool,

    /// Resume only the rollout under this rule [default: every rule]
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,

    /// How long to wait for the controller to see the latest edit, and again for it to act
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive)]
    timeout: Duration,

    // It is ignored, so that one set of flags serves every command.
    #[arg(long = "config", hide = true)]
    _config: Option<OsString>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let argument = args.object.join("/");
    let (kind, name) = object::split_kind_and_name(&argument)?;
    let session = Session {
        client: args.cluster.connect(&*Metrics::new()?)?.patient(),
        config: parse(b"rules: []", "the empty config")?,
        config_source: ConfigSource::Default,
        controller_namespace: None,
        commands: args.cluster.commands(),
    };
    let (client, namespace) = (&session.client, args.namespace.or_default(&session));
    let kind = object::resolve(&session, kind).await?.kind;
    let (source, rule) = match SourceKind::ALL.into_iter().find(|source| source.kind() == kind) {
        Some(kind) => (SourceKey { kind, namespace: namespace.into(), name: name.into() }, args.rule.clone()),
        None if kind.is_same_as(&config_rollout::kind()) => {
            let rollout = resume::read(client, namespace, name).await.map_err(Failure::new)?;
            if args.rule.as_ref().is_some_and(|rule| *rule != rollout.spec.rule) {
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

    let resumer = Resumer { client, source, rule, all: args.all, patience: args.timeout };
    let object = resumer.read_source().await.map_err(Failure::new)?;
    if let Some(paused) = object.as_ref().filter(|object| Source::new(object).is_paused) {
        let action = match pause::how_to_end(&session, &resumer.source.kind.kind(), paused) {
            Remedy::Fix(command) => format!("run `{command}`"),
            Remedy::Hint(advice) => advice,
        };
        output::note(&format!("The source is paused, so its bumps are held until you {action}."));
    }
    for change in resumer.find(object.as_ref()).await.map_err(Failure::new)? {
        output::print(&format!("{}\n", resumer.resume(&change).await.map_err(Failure::new)?))?;
    }
    Ok(())
}
