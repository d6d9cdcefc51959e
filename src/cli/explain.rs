//! `bumper explain` prints a tree that explains one dependent or one source.

use serde::Serialize;

use super::{
    Failure,
    output::Format,
    render,
    session::{NamespaceArg, SessionArgs},
};
use crate::{
    admin::inspect::{
        Session, dependent, source,
        tree::{Node, cannot},
    },
    base::object::SourceKind,
    k8s::{discovery, discovery::ApiResource},
};

#[derive(clap::Args)]
pub struct Args {
    /// A dependent or a source, named as for kubectl, such as deploy/web or cm/app
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,

    #[command(flatten)]
    namespace: NamespaceArg,

    /// Print JSON or YAML instead of a tree
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Serialize)]
struct Explanation<'a> {
    config: String,
    #[serde(flatten)]
    tree: &'a Node,
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let argument = args.object.join("/");
    let (kind, name) = split_kind_and_name(&argument)?;
    let session = args.session.open().await?;
    let ApiResource { kind, namespaced, .. } = resolve(&session, kind).await?;

    let namespace = if namespaced { args.namespace.or_default(&session) } else { "" };
    let object = session.client.get(&kind, namespace, name).await.map_err(|error| {
        let within = if namespaced { format!(" in the namespace {namespace}") } else { String::new() };
        if error.is_not_found() {
            Failure::new(format!("the {} {name} was not found{within}", kind.name))
        } else {
            Failure::new(cannot(&format!("get the {} {name}{within}", kind.name), &error))
        }
    })?;
    let tree = match SourceKind::ALL.into_iter().find(|source| source.kind() == kind) {
        Some(kind) => source::explain(&session, kind, &object).await,
        None => dependent::explain(&session, &kind, &object).await?,
    };
    render::print_data_or_text(
        args.output,
        &Explanation { config: session.config_source.to_string(), tree: &tree },
        |text| {
            text.tree(&tree);
        },
    )
}

/// Splits `KIND/NAME`. The name becomes part of a URL, so one that would change the URL's meaning is refused.
fn split_kind_and_name(argument: &str) -> Result<(&str, &str), Failure> {
    let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['/', '%', '?', '#', ' ']);
    match argument.split_once('/') {
        Some((kind, name)) if !kind.is_empty() && is_name(name) => Ok((kind, name)),
        _ => Err(Failure::usage(format!("expected KIND/NAME, like deploy/web or cm/app, and not `{argument}`"))),
    }
}

/// Finds the kind that the user typed. The core group and the groups of the config's rules are tried first, which
/// saves requests and gives them precedence if the name is ambiguous.
async fn resolve(session: &Session, typed: &str) -> Result<ApiResource, Failure> {
    let rule_versions = session.config.rules.iter().flat_map(|rule| &rule.kinds).map(|kind| kind.api_version.clone());
    let mut likely: Vec<_> = ["v1".into()].into_iter().chain(rule_versions).collect();
    likely.dedup();
    for version in &likely {
        let mut served = discovery::resources_in(&session.client, version).await?.into_iter();
        if let Some(found) = served.find(|served| served.is_called(typed)) {
            return Ok(found);
        }
    }
    for version in discovery::versions(&session.client).await? {
        // Errors are ignored, so that an aggregated API that is down does not hide the groups after it.
        let mut served = discovery::resources_in(&session.client, &version).await.into_iter().flatten();
        if let Some(found) = served.find(|served| served.is_called(typed)) {
            return Ok(found);
        }
    }
    Err(Failure::new(format!("the server has no kind called `{typed}`; `kubectl api-resources` lists them")))
}
