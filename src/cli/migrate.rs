//! `bumper migrate` prints the Mirrors that replace another tool's copying.

use std::ffi::OsString;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{Failure, args::ClusterArgs, output};
use crate::{
    admin::install,
    base::object::SourceKind,
    k8s::ApiClient,
    migrate::reflector::{
        self,
        model::translate::{HandMade, translate},
    },
    telemetry::metrics::Metrics,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    /// Emberstack Reflector
    Reflector,
}

#[derive(clap::Args)]
pub struct Args {
    /// The tool whose annotations to read
    tool: Tool,

    /// Read only objects of this kind [default: both]
    #[arg(long, value_name = "KIND", ignore_case = true, value_parser = kind())]
    kind: Option<SourceKind>,

    /// Print SecretPropagations in place of Mirrors for the copies of Secrets that teams made by hand
    #[arg(long)]
    secret_propagations: bool,

    // It is ignored, so that one set of flags serves every command.
    #[arg(long = "config", hide = true)]
    _config: Option<OsString>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

fn kind() -> impl TypedValueParser<Value = SourceKind> {
    PossibleValuesParser::new(SourceKind::ALL.map(SourceKind::name))
        .map(|name| if name.eq_ignore_ascii_case("Secret") { SourceKind::Secret } else { SourceKind::ConfigMap })
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let Tool::Reflector = args.tool;
    let client = args.cluster.connect(&*Metrics::new()?)?.patient();
    let kinds = args.kind.map_or(SourceKind::ALL.to_vec(), |kind| vec![kind]);
    let inventory = reflector::take_inventory(&client, &kinds).await.map_err(|error| {
        Failure::new(format!("cannot list the namespaces, and the ConfigMaps or Secrets in all of them: {error}"))
    })?;
    let hand_made = if args.secret_propagations { HandMade::SecretPropagations } else { HandMade::Mirrors };
    let sections = translate(&inventory, controller_namespace(args, &client).await?.as_deref(), hand_made);

    for section in &sections {
        output::print(&section.to_yaml()?)?;
    }
    let mirrors: usize = sections.iter().map(|section| section.mirrors.len()).sum();
    let propagations: usize = sections.iter().map(|section| section.propagations.len()).sum();
    let propagations =
        if args.secret_propagations { format!(" SecretPropagations: {propagations}.") } else { String::new() };
    let notes: usize = sections.iter().map(|section| section.notes.len()).sum();
    output::note(&if sections.is_empty() {
        "Nothing has Reflector's annotations.".into()
    } else {
        format!(
            "Mirrors: {mirrors}.{propagations} Notes: {notes}. Nothing was written to the cluster. Read the output and stop \
             Reflector before you apply it."
        )
    });
    Ok(())
}

/// Returns the namespace that bumper runs in, or warns that it is unknown.
async fn controller_namespace(args: &Args, client: &ApiClient) -> Result<Option<String>, Failure> {
    if let Some(given) = &args.cluster.controller_namespace {
        return Ok(Some(given.clone()));
    }
    if let Some([only]) = install::configs(client, None).await?.as_deref() {
        return Ok(Some(only.namespace().into()));
    }
    output::note(
        "bumper's namespace is unknown, and no Secret is copied into or out of it. Pass --controller-namespace to \
         have such Secrets listed.",
    );
    Ok(None)
}
