//! `bumper forget` shows the records, finalizers and ConfigRollouts that bumper has left, asks for confirmation, and removes them.

use std::io::{IsTerminal, Write, stderr, stdin};

use futures::{StreamExt, stream};
use serde::Serialize;

use super::{
    Failure,
    output::{self, Format},
    render::{self, Cell},
    session::{self, ScopeArgs, SessionArgs},
};
use crate::{
    admin::{
        forget::{Removal, search},
        inspect::controller,
        session::Session,
        tree::{State, cannot},
        view::{ClusterView, coverage::Coverage, state::DependentState},
    },
    base::selector::Selector,
};

const CONCURRENCY: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,

    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,

    /// Only show what would be removed
    #[arg(long)]
    dry_run: bool,

    /// Show what would be removed as JSON or YAML instead of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Serialize)]
struct Preview<'a> {
    config: String,
    items: &'a [Removal],
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let session = args.session.open().await?;
    session::require_config(&session)?;
    let namespace = args.scope.namespace(&session);
    let removals = search(&session.client, &session.config, namespace).await;
    let removals =
        removals.map_err(|error| Failure::new(format!("nothing was removed, as the search failed: {error}")))?;

    render::print_data_or_text(
        args.output,
        &Preview { config: session.config_source.to_string(), items: &removals },
        |text| {
            if !removals.is_empty() {
                text.table(table(&removals));
            }
        },
    )?;
    if let Some(namespace) = namespace {
        output::note(&format!("Only the namespace {namespace} was searched; -A searches all that the config covers."));
    }
    if removals.is_empty() {
        output::note("There is nothing to forget.");
        return Ok(());
    }
    warn_of_losses(&session, namespace, &removals).await;
    if args.dry_run {
        return Ok(());
    }
    // Finalizers come from copying, which works in every namespace, even in one that the config does not cover.
    let has_finalizers = removals.iter().any(|removal| !removal.finalizers.is_empty());
    refuse_if_running(&session, if has_finalizers { None } else { namespace }).await?;
    if !args.yes {
        confirm(removals.len())?;
    }
    remove(&session, &removals).await
}

fn table(removals: &[Removal]) -> Vec<Vec<Cell>> {
    let rows = removals.iter().map(|removal| {
        let namespace = if removal.namespace.is_empty() { "<none>" } else { &removal.namespace };
        let name = format!("{}/{}", removal.kind.name.to_lowercase(), removal.name);
        let parts = [&removal.records[..], &removal.finalizers].concat().join(",");
        vec![namespace.into(), name.into(), if removal.delete { "the object".into() } else { parts.into() }]
    });
    std::iter::once(["NAMESPACE", "NAME", "TO-REMOVE"].map(Cell::from).into()).chain(rows).collect()
}

async fn warn_of_losses(session: &Session, namespace: Option<&str>, removals: &[Removal]) {
    let view = ClusterView::list(session, namespace, &Selector::default()).await;
    let states = view.dependents().map(|dependent| DependentState::of(dependent).word());
    let count = states.filter(|state| matches!(state, State::Pending | State::Held)).count();
    if count > 0 {
        output::note(&format!(
            "Warning: this drops the bumps that are pending or held ({count}); see `bumper status`."
        ));
    }
    let pinned = view.all_dependents().filter(|it| it.status.dependent().pins().is_some()).count();
    if pinned > 0 {
        output::note(&format!(
            "Pins and revisions stay, as removing them would restart or break pods. The pinned workloads ({pinned}) get no \
             further change of a ConfigMap until the admission policy is deleted."
        ));
    }
    if removals.iter().any(|removal| !removal.finalizers.is_empty()) {
        output::note("Warning: without the finalizers, copies stay when their Mirror or source is deleted.");
    }
}

/// Fails if a controller is running, because it would restore what is removed. The exception is a namespace that
/// its config no longer covers.
async fn refuse_if_running(session: &Session, namespace: Option<&str>) -> Result<(), Failure> {
    if let Some(namespace) = namespace
        && Coverage::read(session, [namespace.into()].into()).await.covers(namespace) == Ok(false)
    {
        return Ok(());
    }
    let controller = controller::explain(session).await;
    if matches!(controller.state, Some(State::Unknown | State::NotFound)) {
        let why = controller.detail.unwrap_or_default();
        output::note(&format!("Warning: a controller may be running, and would restore what is removed: {why}."));
    }
    match (controller.state, &session.controller_namespace) {
        (Some(State::Running), Some(controller_namespace)) => Err(Failure::new(format!(
            "a controller is running, and would restore what is removed; stop it first, as with \
             `kubectl -n {controller_namespace} scale deployment -l app.kubernetes.io/name=bumper --replicas 0`, \
             after you have suspended any GitOps tool that would undo that"
        ))),
        _ => Ok(()),
    }
}

fn confirm(count: usize) -> Result<(), Failure> {
    let objects = if count == 1 { "object" } else { "objects" };
    _ = write!(stderr(), "Remove these from {count} {objects}? Counters stay, so nothing restarts. [y/N] ");
    let mut answer = String::new();
    if stdin().read_line(&mut answer)? == 0 || !stdin().is_terminal() {
        output::note("");
    }
    match &*answer.trim().to_lowercase() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new("nothing was removed; answer yes, or pass --yes")),
    }
}

async fn remove(session: &Session, removals: &[Removal]) -> Result<(), Failure> {
    let (total, mut done, mut failed) = (removals.len(), 0, 0);
    let removals =
        stream::iter(removals).map(|removal| async move { (removal, removal.remove(&session.client).await) });
    let mut results = removals.buffer_unordered(CONCURRENCY);
    while let Some((Removal { kind, namespace, name, delete, .. }, result)) = results.next().await {
        done += 1;
        if let Err(error) = result {
            failed += 1;
            let why = cannot(if *delete { "delete it" } else { "patch it" }, &error);
            output::note(&format!("{}: {why}", crate::base::object::spell(&kind.name, namespace, name, "")));
        }
        // Progress is reported about ten times, and less often for a short list.
        if done % total.div_ceil(10).max(CONCURRENCY) == 0 || done == total {
            output::note(&format!("Forgot {} of {total}.", done - failed));
        }
    }
    if failed == 0 {
        Ok(())
    } else {
        Err(Failure::new(format!("{failed} of the objects could not be changed; run the command again")))
    }
}
