//! `bumper wait` waits until dependents run with their sources' present content, and shows the progress.

mod ending;
mod progress;

use std::{pin::pin, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, timeout_at};

use self::{ending::Ending, progress::Display};
use super::{
    Failure,
    args::positive,
    object,
    output::{self, Format},
    session::{ScopeArgs, SessionArgs},
};
use crate::{
    admin::{
        inspect::{abbreviate, controller},
        session::Session,
        tree::{Node, State},
        wait::{Notes, Progress, Waiter, subjects::Subjects, verdict::Verdict},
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

    /// Print one result as JSON or YAML, instead of the steps
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    session: SessionArgs,
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let (mut display, mut notes) = (Display::new(args.output.is_some()), Notes::default());
    let result = timeout_at(Instant::now() + args.timeout, wait(args, &mut display, &mut notes)).await;
    display.clear()?;
    let has_ended = result.ok().transpose()?.is_some();
    let (report, reading) = (display.latest, display.reading);
    let verdict = Some(report.verdict()).filter(|it| has_ended || !it.ends_wait()).unwrap_or(Verdict::Waiting);
    // A mistyped selector must not let a pipeline pass.
    if has_ended && report.standings.is_empty() && args.selector.is_some() {
        return Err(Failure::new("no dependent matches the selector"));
    }
    if !verdict.ends_wait() {
        notes.caveats.append(&mut notes.hints);
    }
    notes.caveats.iter().for_each(|note| output::note(&progress::one_line(note)));

    let ending = Ending { report, verdict, timeout: args.timeout, reading };
    match args.output {
        Some(format) => ending.print_data(&notes.caveats, format)?,
        None if ending.has_passed() => output::print(&ending.success())?,
        None => {}
    }
    if ending.has_passed() { Ok(()) } else { Err(ending.error()) }
}

/// Opens the session, and waits under its config. If that is hidden, the rules are assumed from the records.
async fn wait(args: &Args, display: &mut Display, notes: &mut Notes) -> Result<(), Failure> {
    let names: Vec<_> = args.objects.iter().map(|it| object::split_kind_and_name(it)).collect::<Result<_, _>>()?;
    let selector = args.selector.clone().unwrap_or_default();
    let mut session = args.session.open().await?;
    let subjects = find_subjects(args, &session, &names).await?;
    let mut assumption = session.guess_config(subjects.namespaces.as_ref(), false).await.map_err(Failure::new)?;
    loop {
        *notes = Notes::default();
        notes.caveats.extend(assumption.as_ref().map(|assumption| {
            let rules = abbreviate(assumption.rule_names());
            format!("Without --config, only workloads are covered: the `workloads` preset is assumed for these rules: {rules}.")
        }));
        follow(&session, &subjects, &selector, display, notes).await?;
        // A rule's first record or first bump can show that the assumption was wrong, and the verdict with it.
        let learned = session.guess_config(subjects.namespaces.as_ref(), false).await.map_err(Failure::new)?;
        if learned == assumption {
            return Ok(());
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

/// Shows the progress, until a report ends the wait.
async fn follow(
    session: &Session,
    subjects: &Subjects,
    selector: &Selector,
    display: &mut Display,
    notes: &mut Notes,
) -> Result<(), Failure> {
    let mut waiter = Waiter::new(session, subjects, selector).await.map_err(Failure::new)?;
    let mut controller = pin!(controller::explain(session).fuse());
    loop {
        let progress = {
            let mut next = pin!(waiter.next());
            // The look at the Lease can take seconds, and must not hold up the wait.
            loop {
                tokio::select! {
                    progress = &mut next => break progress,
                    controller = &mut controller => note_controller(&controller, display, notes)?,
                }
            }
        };
        notes.caveats.append(&mut waiter.notes.caveats);
        notes.hints.append(&mut waiter.notes.hints);
        let progress = progress.map_err(Failure::new)?;
        let has_ended = matches!(&progress, Progress::Judged(report) if report.verdict().ends_wait());
        display.show(progress)?;
        if has_ended {
            return Ok(());
        }
    }
}

/// Most teams may not read the Lease, which is worth a word only after a timeout.
fn note_controller(controller: &Node, display: &mut Display, notes: &mut Notes) -> Result<(), Failure> {
    let why = controller.detail.as_deref().unwrap_or_default();
    match controller.state {
        None | Some(State::Running) => {}
        Some(State::Unknown | State::NotFound) => {
            notes.hints.insert(format!("Cannot tell whether a controller is running: {why}."));
        }
        _ => display.note(&format!("No controller is seen: {why}. The wait goes on."))?,
    }
    Ok(())
}
