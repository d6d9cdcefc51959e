//! `bumper explain` prints a tree that explains one dependent, one source, or one owner of copies.

use serde::Serialize;

use super::{
    Failure, object,
    output::Format,
    render,
    session::{self, NamespaceArg, SessionArgs},
};
use crate::{
    admin::{
        inspect::{copies, dependent, headline, owner, rollouts, source},
        requests,
        tree::Node,
    },
    base::object::{Kind, ObjectRef, SourceKind},
    bump::model::config_rollout,
    copy::model::{cached::NamespacedName, owner::OwnerKind},
};

#[derive(clap::Args)]
pub struct Args {
    /// A dependent, one of its Pods, a source, a copy, a Mirror or a propagation, named as for kubectl, such as deploy/web or cm/app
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
    let mut session = args.session.open().await?;
    let namespace = args.namespace.or_default(&session).to_owned();
    session::assume_hidden_config(&mut session, Some(&namespace)).await?;
    let resource = object::resolve(&session, kind).await?;
    let print = |tree: &Node| {
        let explanation = Explanation { config: session.config_source.to_string(), tree };
        render::print_data_or_text(args.output, &explanation, |text| {
            text.home.clone_from(&namespace);
            text.tree(tree);
        })
    };
    let Some(object) = object::find(&session, &resource, &namespace, name).await? else {
        if let Some(kind) = source_kind(&resource.kind)
            && let Some(tree) = copies::absent::explain(&session, kind, &NamespacedName::new(&namespace, name)).await
        {
            print(&tree)?;
        }
        return Err(object::not_found(&resource, &namespace, name));
    };
    if resource.kind.is_same_as(&config_rollout::kind()) {
        let source = requests::read(&session.client, &namespace, name).await.map_err(Failure::new)?.source;
        let command = rollouts::command(&session.commands, "explain", &source);
        return Err(Failure::usage(format!("a rollout is explained with its source: run `{command}`")));
    }
    let named = ObjectRef::of(resource.kind.clone(), &object);
    let (kind, object) = owner::workload_of(&session, resource.kind, object).await.map_err(Failure::new)?;
    let owner_kind = OwnerKind::ALL.into_iter().find(|owner| owner.kind().is_same_as(&kind));
    let tree = match (source_kind(&kind), owner_kind) {
        (Some(kind), _) => source::explain(&session, kind, &object).await,
        (_, Some(kind)) => copies::owner::explain(&session, kind, &object).await,
        _ => dependent::explain(&session, &kind, &object).await?,
    };
    let tree = headline::add(tree, source_kind(&kind).is_some());
    print(&if *named.uid == *object.uid() {
        tree
    } else {
        tree.detail(format!("it controls {}", named.label(&namespace)))
    })
}

fn source_kind(kind: &Kind) -> Option<SourceKind> {
    SourceKind::ALL.into_iter().find(|source| source.kind() == *kind)
}
