//! `bumper wait` waits until dependents run with their sources' present content, and shows the progress.

mod progress;

use std::{pin::pin, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, timeout_at};

use self::progress::Display;
use super::{
    Failure,
    args::positive,
    object, output,
    session::{ScopeArgs, SessionArgs},
};
use crate::{
    admin::{
        inspect::{abbreviate, controller},
        session::Session,
        tree::{Node, State},
        wait::{
            Progress, Waiter,
            subjects::Subjects,
            verdict::{Report, Verdict},
        },
    },
    base::selector::Selector,
};

#[derive(clap::Args)]
pub struct Args {
    /// Dependents, or sources whose dependents are meant, such as deploy/web or cm/app [default: every dependent]
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    objects: Vec<String>,

    #[command(flatten)]
    scope: ScopeArgs,

    /// Wait only for the dependents whose labels match, such as app=web
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// How long to wait before failing
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive)]
    timeout: Duration,

    #[command(flatten)]
    session: SessionArgs,
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let mut display = Display::new();
    let result = timeout_at(Instant::now() + args.timeout, wait(args, &mut display)).await;
    display.clear()?;
    let Ok(report) = result else {
        return Err(Failure::new(format!("timed out after {:?}{}", args.timeout, display.unfinished())));
    };
    let report = report?;
    match (report.verdict(), report.standings.len()) {
        (Verdict::Failed, _) => {
            Err(Failure::new(format!("the wait has failed:{}", progress::list(&report, Verdict::Failed))))
        }
        // A mistyped selector must not let a pipeline pass.
        (_, 0) if args.selector.is_some() => Err(Failure::new("no dependent matches the selector")),
        (_, 0) => output::print("No dependents found, so there is nothing to wait for.\n"),
        (_, 1) => output::print("1 dependent is up to date.\n"),
        (_, count) => output::print(&format!("{count} dependents are up to date.\n")),
    }
}

/// Opens the session, and waits under its config. If that is hidden, the rules are assumed from the records.
async fn wait(args: &Args, display: &mut Display) -> Result<Report, Failure> {
    let names: Vec<_> = args.objects.iter().map(|it| object::split_kind_and_name(it)).collect::<Result<_, _>>()?;
    let selector = args.selector.clone().unwrap_or_default();
    let mut session = args.session.open().await?;
    let subjects = find_subjects(args, &session, &names).await?;
    let mut assumption = session.guess_config(subjects.namespaces.as_ref(), false).await.map_err(Failure::new)?;
    loop {
        if let Some(assumption) = &assumption {
            display.note(&format!(
                "You may not read the installed config, so the `workloads` preset is assumed for these rules: {}. For \
                 other kinds than Deployments, StatefulSets and DaemonSets, pass --config.",
                abbreviate(assumption.rule_names())
            ))?;
        }
        let report = follow(&session, &subjects, &selector, display).await?;
        // A rule's first record or first bump can show that the assumption was wrong, and the verdict with it.
        let learned = session.guess_config(subjects.namespaces.as_ref(), false).await.map_err(Failure::new)?;
        if learned == assumption {
            return Ok(report);
        }
        assumption = learned;
    }
}

async fn find_subjects(args: &Args, session: &Session, names: &[(&str, &str)]) -> Result<Subjects, Failure> {
    let namespace = args.scope.namespace(session);
    let mut objects = Vec::new();
    for (kind, name) in names {
        objects.push(object::get(session, namespace.unwrap_or_default(), kind, name).await?);
    }
    Ok(Subjects::find(session, namespace, objects).await)
}

/// Shows the progress, and returns the first report that has passed or failed.
async fn follow(
    session: &Session,
    subjects: &Subjects,
    selector: &Selector,
    display: &mut Display,
) -> Result<Report, Failure> {
    let mut waiter = Waiter::new(session, subjects, selector).await.map_err(Failure::new)?;
    let mut controller = pin!(controller::explain(session).fuse());
    loop {
        let progress = {
            let mut next = pin!(waiter.next());
            // The look at the Lease can take seconds, and must not hold up the wait.
            loop {
                tokio::select! {
                    progress = &mut next => break progress,
                    controller = &mut controller => controller_note(&controller).map_or(Ok(()), |it| display.note(&it))?,
                }
            }
        };
        for note in waiter.notes() {
            display.note(note)?;
        }
        let progress = progress.map_err(Failure::new)?;
        display.show(&progress)?;
        if let Progress::Judged(report) = progress
            && report.verdict() != Verdict::Waiting
        {
            return Ok(report);
        }
    }
}

fn controller_note(controller: &Node) -> Option<String> {
    let why = controller.detail.as_deref().unwrap_or_default();
    match controller.state? {
        State::Running => None,
        State::Unknown | State::NotFound => Some(format!("Cannot tell whether a controller is running: {why}.")),
        _ => Some(format!("No controller is seen: {why}. The wait goes on.")),
    }
}
