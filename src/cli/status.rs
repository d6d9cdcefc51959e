//! `bumper status` lists the dependents, with the state, the last bump and the rollout of each.

mod names;
mod table;

use std::{collections::BTreeSet, time::Instant};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use self::names::Named;
use super::{
    Failure,
    output::{self, Format},
    render,
    session::{self, ScopeArgs, SessionArgs},
};
use crate::{
    admin::{
        inspect::{
            abbreviate,
            events::{Events, Known},
            held, lag, left_out, recorded,
        },
        session::Session,
        tree::State,
        view::{ClusterView, assumed::MAY_HAVE_OPTED_OUT, dependent::DependentView, state::DependentState},
    },
    base::{
        failure::{self, FailureReason},
        selector::Selector,
    },
    bump::{
        engine::{gate::Gate, index::DependentStatus},
        model::hold::Hold,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// Dependents, their Pods, or sources whose dependents are meant, such as web, deploy/web or cm/app [default: every
    /// dependent]
    #[arg(value_name = "[KIND/]NAME")]
    names: Vec<String>,

    #[command(flatten)]
    scope: ScopeArgs,

    /// List only the dependents whose labels match, such as app=web
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// Print JSON, YAML, or the table with all of its columns
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,

    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
    Wide,
}

#[derive(Serialize)]
struct Status<'a> {
    config: String,
    items: &'a [Row<'a>],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    rule: &'a str,
    counter: i64,
    state: State,
    /// What the bump waits for, if the state is `held`.
    #[serde(skip_serializing_if = "Option::is_none")]
    held: Option<String>,
    #[serde(skip)]
    is_held_by_rollback: bool,
    #[serde(skip)]
    has_bump_since_rollback: bool,
    last_bump: Option<LastBump<'a>>,
    rollout: Option<State>,
    /// This is set if it has pins, or should have. It is `false` for as long as one is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pinned: Option<bool>,
    /// The cause, if the rollout has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<&'a failure::Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<PodCounts>,
    /// A pod that has crashed and is not available at present, whatever the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    crashing: Option<failure::Failure>,
    /// Its problems, and the Warning Events that may still hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// The sources whose state the user cannot tell, each with the reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unknown_sources: Vec<String>,
    /// The changes that have yet to reach the copies that it uses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lagging_copies: Vec<String>,
    /// The Secrets that it uses while the config lacks `secrets: true`. The state does not cover them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unfollowed_secrets: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
struct PodCounts {
    ready: usize,
    wanted: usize,
}

impl PodCounts {
    /// A custom kind's status has no counts that bumper knows, so its pods are counted.
    fn of(status: DependentStatus<'_>) -> Option<Self> {
        let Some(replicas) = &status.dependent().health.replicas else {
            let pods = status.pods();
            let ready = pods.live().filter(|pod| pod.available_at.is_some()).count();
            return Some(Self { ready, wanted: pods.live().count() }).filter(|counts| counts.wanted > 0);
        };
        Some(Self { ready: replicas.ready.try_into().ok()?, wanted: replicas.wanted.try_into().ok()? })
    }
}

/// The part of the record's `last` that is for people. Scripts rely on its having exactly these fields.
#[derive(Clone, Copy, Serialize)]
struct LastBump<'a> {
    at: Timestamp,
    by: &'a [String],
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let mut session = args.session.open().await?;
    let namespace = args.scope.namespace(&session).map(str::to_owned);
    let namespace = namespace.as_deref();
    session::assume_hidden_config(&mut session, namespace).await?;
    let named = Named::find_all(&session, namespace, &args.names).await?;
    let mut view = ClusterView::list(&session, namespace, &args.selector.clone().unwrap_or_default()).await;
    view.list_for(&session.client, |view| view.dependents().for_each(|it| _ = lag::lags(it))).await;
    let events = Events::warnings_in(&session, namespace).await;

    let is_meant = |it: &DependentView<'_>| named.is_empty() || named.iter().any(|name| name.stands_for(*it));
    let chosen: Vec<_> = view.dependents().filter(is_meant).collect();
    let mut rows: Vec<_> = chosen.iter().map(|dependent| row(&session, events.as_ref().ok(), *dependent)).collect();
    rows.sort_by_key(|row| (row.namespace, row.kind, row.name, row.rule));

    let format = match args.output {
        Some(Output::Json) => Some(Format::Json),
        Some(Output::Yaml) => Some(Format::Yaml),
        Some(Output::Wide) | None => None,
    };
    render::print_data_or_text(format, &Status { config: session.config_source.to_string(), items: &rows }, |text| {
        if !rows.is_empty() {
            text.table(table::table(&rows, namespace.is_none(), args.output == Some(Output::Wide)));
        }
    })?;
    if format.is_none() {
        table::print_notes(&rows, namespace.is_none());
        print_unfollowed_secrets(view.all_dependents().filter(|it| it.may_be_covered()).filter(is_meant));
    }
    let doubtful = chosen.iter().filter(|it| it.may_have_opted_out());
    let doubtful = abbreviate(doubtful.map(|it| &*it.status.key.name));
    if !doubtful.is_empty() {
        output::note(&format!("On {doubtful}, {MAY_HAVE_OPTED_OUT}."));
    }
    for why in view.unknowns() {
        output::note(&format!("Some states may be unknown: {why}."));
    }
    if let Err(why) = &events {
        output::note(&format!("Some Warnings may be left out: {why}."));
    }
    if let Some(namespace) = namespace.filter(|namespace| view.coverage.covers(namespace) == Ok(false)) {
        output::note(&left_out::namespace_note(&session.config, namespace));
    }
    let is_guess = session.is_assumed();
    if is_guess {
        output::note(
            "Only workloads and KubeDirectorClusters are listed. For other kinds, use `bumper explain`, or pass --config.",
        );
    }
    let why = Vec::from_iter(view.unlisted_dependents()).join("; ");
    if !why.is_empty() {
        // The real config may have no rule for a kind that is only assumed.
        if !(is_guess && view.has_listed_dependents()) {
            return Err(Failure::new(format!("the list is incomplete: {why}")));
        }
        output::note(&format!("Some dependents may be left out: {why}."));
    }

    let within = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let is_found = |name: &Named| chosen.iter().any(|dependent| name.stands_for(*dependent));
    let unmatched =
        abbreviate(args.names.iter().zip(&named).filter(|(_, name)| !is_found(name)).map(|(typed, _)| typed));
    if !unmatched.is_empty() {
        return Err(Failure::new(format!(
            "no dependent was found for {unmatched}{within}; `bumper explain KIND/NAME` says why an object is none"
        )));
    }
    if rows.is_empty() && format.is_none() {
        output::note(&format!("No dependents found{within}."));
    }
    Ok(())
}

fn row<'a>(session: &Session, events: Option<&Events>, dependent: DependentView<'a>) -> Row<'a> {
    let (state, status, kind) = (DependentState::of(dependent), dependent.status, dependent.kind());
    let (key, word) = (status.key, state.word());
    let last = dependent.record().and_then(|record| record.last.as_ref());
    let known = Known {
        problems: dependent.problems(),
        last_bump: last.map(|last| last.at),
        has_outcome: dependent.record().is_some(),
        awaits_write: word.may_await_write(),
        ..Known::default()
    };
    let problems = known.problems.iter().map(|problem| problem.note.clone());
    let reported = events.into_iter().flat_map(|events| events.warnings(session, &status.dependent().uid, &known));
    let by_version = recorded::explain(state.by_version.values().flatten());
    let unknown = by_version.into_iter().filter(|node| node.state == Some(State::Unknown));
    Row {
        api_version: &kind.api_version,
        kind: &kind.name,
        namespace: &key.namespace,
        name: &key.name,
        rule: &status.rule().name,
        counter: status.dependent().counter,
        state: word,
        held: (word == State::Held).then(|| held::reason(&state, &session.commands)).flatten(),
        is_held_by_rollback: state.gate == Gate::Held(Hold::RolledBack),
        has_bump_since_rollback: dependent.bump_since_rollback().is_some(),
        last_bump: last.map(|last| LastBump { at: last.at, by: &last.by }),
        rollout: dependent.outcome().map(State::Rollout),
        pinned: if status.lacks_pins() { Some(false) } else { status.dependent().pins().map(|_| true) },
        failure: status.failure(),
        pods: PodCounts::of(status),
        crashing: status.outage(Instant::now()).map(|it| it.cause).filter(|it| it.reason == FailureReason::Crashing),
        warnings: problems.chain(reported.map(|event| format!("{}, {}", event.reason, event.text()))).collect(),
        unknown_sources: unknown.map(|node| format!("{}: {}", node.subject, node.detail.unwrap_or_default())).collect(),
        lagging_copies: lag::undelivered(dependent).collect(),
        unfollowed_secrets: dependent.unfollowed_secrets(),
    }
}

/// Names the Secrets that are not followed, also those of a workload that uses nothing else and so has no row.
fn print_unfollowed_secrets<'a>(dependents: impl Iterator<Item = DependentView<'a>>) {
    let secrets = dependents.flat_map(|dependent| {
        let user = format!("{}/{}", dependent.kind().name.to_lowercase(), dependent.status.key.name);
        dependent.unfollowed_secrets().into_iter().map(move |secret| format!("{secret} of {user}"))
    });
    let secrets = abbreviate(secrets.collect::<BTreeSet<_>>());
    if !secrets.is_empty() {
        output::note(&format!(
            "These Secrets are not followed, which takes `secrets: true` in bumper's config: {secrets}."
        ));
    }
}
