//! `bumper explain` prints a tree that explains one dependent or one source.

use serde::Serialize;

use super::{
    Failure, object,
    output::Format,
    render,
    session::{NamespaceArg, SessionArgs},
};
use crate::{
    admin::inspect::{dependent, source, tree::Node},
    base::object::SourceKind,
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
    let (kind, name) = object::split_kind_and_name(&argument)?;
    let session = args.session.open().await?;
    let (kind, object) = object::get(&session, args.namespace.or_default(&session), kind, name).await?;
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
