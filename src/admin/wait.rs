//! Waits until dependents run with their sources' present content. This is what `bumper wait` does.
//!
//! ```text
//! watches ──► view ──► state ──► observe ──► verdict
//!                      what is   in which    pass, fail
//!                      owed?     words?      or go on?
//! ```
//!
//! Watches lag, each by its own amount, so together they can show a state that the cluster was never in. A verdict that
//! would end the wait therefore counts only if it follows from lists that were made for it.

mod observe;
pub mod subjects;
pub mod verdict;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use self::{
    observe::Observer,
    subjects::Subjects,
    verdict::{Judge, Report},
};
use super::{
    session::Session,
    view::watches::{Unready, WatchedView},
};
use crate::base::{object::Kind, selector::Selector};

/// Deadlines pass without any event, so the view is judged at least this often. That sends no request.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A burst of events is judged once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

pub struct Waiter<'a> {
    session: &'a Session,
    subjects: &'a Subjects,
    view: WatchedView,
    judge: Judge,
    /// Whether the present lists have yet to be judged.
    is_fresh: bool,
    pub notes: Notes,
}

/// What the user should know of the limits of a wait, as whole sentences. They are printed when it ends.
#[derive(Default)]
pub struct Notes {
    /// These narrow what a pass means.
    pub caveats: BTreeSet<String>,
    /// These may explain a timeout.
    pub hints: BTreeSet<String>,
}

/// What one look at the cluster found.
pub enum Progress {
    /// There is no verdict yet, as the waiter is still doing this.
    Reading(String),
    /// There is no verdict, because a watch is failing for this reason. It is being retried.
    Interrupted(String),
    Judged(Report),
}

impl<'a> Waiter<'a> {
    /// `selector` narrows the dependents by their labels. The error is a message for the user.
    pub async fn new(session: &'a Session, subjects: &'a Subjects, selector: &Selector) -> Result<Self, String> {
        let includes = |kind: &Kind| subjects.may_include(kind);
        let view = WatchedView::new(session, subjects.namespaces.as_ref(), selector, includes).await?;
        let notes = Notes { caveats: subjects.notes.clone(), hints: BTreeSet::new() };
        Ok(Self { session, subjects, view, judge: Judge::default(), is_fresh: true, notes })
    }

    /// Waits for the cluster to change or for a moment to pass, and then judges it.
    pub async fn next(&mut self) -> Result<Progress, String> {
        if self.view.is_watching() {
            sleep(SHORTEST_PAUSE).await;
            _ = timeout(LONGEST_PAUSE, self.view.changed()).await;
        }
        let (session, subjects, notes) = (self.session, self.subjects, &mut self.notes);
        let observed =
            self.view.look(|view| Observer { session, subjects, view, notes, halts: BTreeMap::new() }.observe());
        let report = match observed {
            Ok(observations) => self.judge.judge(observations?, Instant::now()),
            Err(Unready { query, failure: None }) => return Ok(Progress::Reading(format!("listing {query}"))),
            Err(Unready { query, failure: Some(failure) }) => {
                return Ok(Progress::Interrupted(format!("the watch of {query} is failing: {failure}")));
            }
        };
        let was_fresh = std::mem::replace(&mut self.is_fresh, false);
        if !report.verdict().ends_wait() || was_fresh {
            return Ok(Progress::Judged(report));
        }
        self.view.start_over().await;
        self.is_fresh = true;
        Ok(Progress::Reading("checking the result against fresh lists".into()))
    }
}
