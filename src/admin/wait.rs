//! Waits until dependents run with their sources' present content. This is what `bumper wait` does.
//!
//! ```text
//! watches ──► view ──► observe ──► verdict
//!                      what is     pass, fail
//!                      owed?       or go on?
//! ```
//!
//! Watches lag, each by its own amount, so together they can show a state that the cluster was never in. A verdict that
//! would end the wait therefore counts only if it follows from lists that were made for it.

mod copies;
mod observe;
mod staged;
pub mod subjects;
pub mod verdict;
mod versions;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};

use self::{
    observe::Observer,
    subjects::Subjects,
    verdict::{Judge, Report, Verdict},
    view::{Reader, View},
};
use super::inspect::{
    Session, left_out,
    snapshot::{Snapshot, also_labelled},
    tree::cannot,
};
use crate::{
    base::{
        object::{Name, SourceKind},
        selector::Selector,
    },
    bump::{
        self,
        model::watch_plan::{WatchId, WatchPlan},
    },
    k8s::{
        Error, Query,
        discovery::{self, Availability, OtherVersions},
        health::Health,
        watch::Watch,
    },
    telemetry::metrics::Metrics,
};

/// Deadlines pass without any event, so the view is judged at least this often. That sends no request.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A burst of events is judged once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

pub struct Waiter<'a> {
    session: &'a Session,
    subjects: &'a Subjects,
    /// The namespaces that the config may or may not cover. In those, only a record shows that the controller acts.
    maybe_uncovered: BTreeSet<Name>,
    view: Arc<Mutex<View>>,
    changed: Arc<Notify>,
    health: Health,
    watches: JoinSet<()>,
    judge: Judge,
    /// Whether the present lists have yet to be judged.
    is_fresh: bool,
    notes: BTreeSet<String>,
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
        let mut notes = subjects.notes.clone();
        let mut config = session.config.clone();
        // Without this the index cannot excuse a change by its order, and so waits for the controller to record that.
        config.ordered_versions = false;
        let mut maybe_uncovered = BTreeSet::new();
        if let Some(namespaces) = &subjects.namespaces {
            let mut snapshot = Snapshot::new(session, None);
            snapshot.read_coverage(namespaces.clone()).await;
            let mut covered = BTreeSet::new();
            for namespace in namespaces {
                match snapshot.covers(namespace) {
                    Ok(true) => _ = covered.insert(namespace.clone()),
                    Ok(false) => _ = notes.insert(left_out::namespace_note(&session.config, namespace)),
                    Err(_) => _ = maybe_uncovered.insert(namespace.clone()),
                }
            }
            config.namespaces = Some(&covered | &maybe_uncovered);
            config.namespace_selector = None;
        }

        let watch_plan = Arc::new(WatchPlan::new(config));
        let queries = queries(session, &watch_plan, subjects, selector).await?;
        let mut view = View::new(watch_plan, queries, session.is_assumed());
        let key = match &session.controller_namespace {
            Some(namespace) if session.config.follows(SourceKind::Secret) => {
                bump::digest_key::read(&session.client, namespace).await.ok().flatten()
            }
            _ => None,
        };
        let sent_tick = view.engine.begin_request();
        view.engine.with_index(Instant::now(), |index| index.update_digest_key(key.clone(), sent_tick, Instant::now()));
        view.key = key;

        let metrics = Metrics::new().map_err(|error| error.to_string())?;
        Ok(Self {
            session,
            subjects,
            maybe_uncovered,
            view: Arc::new(Mutex::new(view)),
            changed: Arc::default(),
            health: Health::new(metrics.watch_up.clone(), metrics.kind_missing.clone(), metrics.watch_errors.clone()),
            watches: JoinSet::new(),
            judge: Judge::default(),
            is_fresh: true,
            notes,
        })
    }

    /// Waits for the cluster to change or for a moment to pass, and then judges it.
    pub async fn next(&mut self) -> Result<Progress, String> {
        if !self.watches.is_empty() {
            sleep(SHORTEST_PAUSE).await;
            _ = timeout(LONGEST_PAUSE, self.changed.notified()).await;
        }
        let report = match self.look()? {
            Progress::Judged(report) => report,
            no_verdict => return Ok(no_verdict),
        };
        let was_fresh = std::mem::replace(&mut self.is_fresh, false);
        if report.verdict() == Verdict::Waiting || was_fresh {
            return Ok(Progress::Judged(report));
        }
        self.watches.shutdown().await;
        self.view.lock().start_over();
        self.is_fresh = true;
        Ok(Progress::Reading("checking the result against fresh lists".into()))
    }

    /// What the user should know of the limits of this wait so far, as whole sentences.
    pub fn notes(&self) -> &BTreeSet<String> {
        &self.notes
    }

    /// Judges the view as it is, and starts the watches that this turns out to need.
    fn look(&mut self) -> Result<Progress, String> {
        let (shared, now) = (self.view.clone(), Instant::now());
        let mut view = shared.lock();
        let mut observer = Observer {
            subjects: self.subjects,
            commands: &self.session.commands,
            maybe_uncovered: &self.maybe_uncovered,
            reader: Reader::new(&view),
            notes: &mut self.notes,
            halts: BTreeMap::new(),
            now,
        };
        let observations = observer.observe();
        let unready = observer.reader.unready;
        for query in unready.keys().filter(|query| view.add_feed(query)) {
            self.start_watch(query);
        }
        Ok(match unready.into_iter().max_by_key(|(_, failure)| failure.is_some()) {
            Some((query, Some(failure))) => {
                Progress::Interrupted(format!("the watch of {query} is failing: {failure}"))
            }
            Some((query, None)) => Progress::Reading(format!("listing {query}")),
            None => Progress::Judged(self.judge.judge(observations?, now)),
        })
    }

    fn start_watch(&mut self, query: &Query) {
        let (view, changed, own_query) = (self.view.clone(), self.changed.clone(), query.clone());
        let on_event = move |event| {
            view.lock().on_event(&own_query, event);
            changed.notify_one();
        };
        let watch =
            Watch::new(&self.session.client, query.clone(), self.health.register(&query.kind.resource()), on_event);
        let (view, changed, query) = (self.view.clone(), self.changed.clone(), query.clone());
        self.watches.spawn(async move {
            watch.run_until(Error::is_forbidden).await;
            view.lock().on_forbidden(&query);
            changed.notify_one();
        });
    }
}

/// Returns the queries of the watch plan, without those for dependents that cannot be among the subjects.
async fn queries(
    session: &Session,
    watch_plan: &WatchPlan,
    subjects: &Subjects,
    selector: &Selector,
) -> Result<Vec<(WatchId, Query)>, String> {
    let mut queries = Vec::new();
    for (watch, mut query) in bump::queries(watch_plan) {
        if let WatchId::Dependents(_) = watch {
            if !subjects.may_include(&query.kind) {
                continue;
            }
            match discovery::availability(&session.client, &query.kind).await {
                Ok(Availability::Served(served)) if served.namespaced || query.namespace.is_none() => {
                    query.kind = served.kind;
                }
                Ok(Availability::Served(_) | Availability::NotInstalled) => continue,
                Ok(Availability::OtherVersions(versions)) => {
                    return Err(format!("{versions}; {}", OtherVersions::REMEDY));
                }
                Err(error) => return Err(cannot(&format!("discover {}", query.kind.api_version), &error)),
            }
            query = also_labelled(query, selector);
        }
        queries.push((watch, query));
    }
    Ok(queries)
}
