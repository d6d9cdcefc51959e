//! Finds the workloads that would restart if bumper wrote their record.
//!
//! That write passes through admission like any other. A mutating policy that is newer than a workload then changes its
//! pod template. So the write is tried as a server-side dry run, and the template in the reply is compared.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{abbreviate, bare_annotations};
use crate::{
    admin::{
        session::Session,
        tree::{Node, State, cannot},
        view::coverage::Coverage,
    },
    base::object::{Name, Object, ObjectRef},
    bump::{
        engine::patch::Patch,
        model::{
            dependent::{Dependent, DependentKey},
            record::Record,
            watch_plan::{DependentWatch, Target, WatchPlan},
            workload::template::{Revision, apply_removes_counter},
        },
    },
    k8s::{ApiClient, Error, Query},
};

const CONCURRENCY: usize = 8;

/// The lists get this long, and then the dry runs do. What is left of a large cluster is reported as unknown.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// How often one workload is tried, if others keep writing to it.
const ATTEMPTS: usize = 3;

/// Returns nothing if no rule has a pod template. The same lists serve to warn of bare `annotations:`.
pub async fn check(session: &Session) -> Vec<Node> {
    if session.config.rules.iter().all(|rule| rule.workload.is_none()) {
        return Vec::new();
    }
    let watch_plan = WatchPlan::new(session.config.clone());
    let prober = Prober { client: &session.client, watch_plan: &watch_plan, denied: Mutex::default() };
    let mut results = Results::default();

    let mut trials = prober.list_all(&mut results.unknowns).await;
    let coverage = Coverage::read(session, trials.iter().map(|trial| trial.key.namespace.clone()).collect()).await;
    results.unknowns.extend(coverage.unknowns());
    trials.retain(|trial| coverage.covers(&trial.key.namespace) == Ok(true));

    let losing_counter = trials.iter().filter(|trial| trial.apply_removes_counter);
    let warning = bare_annotations::check(losing_counter.map(|trial| trial.workload.to_string()).collect());
    prober.try_all(in_turns(trials), &mut results).await;
    [results.into_node()].into_iter().chain(warning).collect()
}

/// A write of one workload's record, and the template that the workload had at the version which the write requires.
struct Trial {
    key: DependentKey,
    workload: ObjectRef,
    patch: Patch,
    template: Revision,
    apply_removes_counter: bool,
}

enum Outcome {
    Unchanged,
    Mutated(ObjectRef),
    Unknown(String),
}

#[derive(Default)]
struct Results {
    total: usize,
    unchanged: usize,
    mutated: BTreeSet<String>,
    /// The reasons why some workloads were not tried.
    unknowns: BTreeSet<String>,
}

struct Prober<'a> {
    client: &'a ApiClient,
    watch_plan: &'a WatchPlan,
    /// Where the user may not patch. The other workloads there are not tried, which spares the audit log.
    denied: Mutex<BTreeSet<(Target, Name)>>,
}

impl Prober<'_> {
    async fn list_all(&self, unknowns: &mut BTreeSet<String>) -> Vec<Trial> {
        let has_template = |target: &Target| self.watch_plan.rule(*target).workload.is_some();
        let watches = self.watch_plan.dependents.iter().filter(|watch| watch.targets.iter().any(has_template));
        let (watches, trials) = (watches.collect::<Vec<_>>(), Mutex::default());
        let lists = stream::iter(&watches).map(|watch| self.list(watch, &trials)).buffer_unordered(CONCURRENCY);
        let finished: Vec<_> = lists.take_until(sleep(TIME_LIMIT)).collect().await;
        if finished.len() < watches.len() {
            unknowns.insert(format!("not all workloads were listed within {TIME_LIMIT:?}"));
        }
        unknowns.extend(finished.into_iter().filter_map(Result::err));
        trials.into_inner()
    }

    async fn list(&self, watch: &DependentWatch, trials: &Mutex<Vec<Trial>>) -> Result<(), String> {
        let query = Query::new(watch.kind.clone(), watch.scope.clone()).labelled(&watch.selector);
        let add = |object| trials.lock().extend(watch.targets.iter().filter_map(|target| self.trial(*target, &object)));
        self.client.list(&query, add).await.map(drop).map_err(|error| cannot(&format!("list {query}"), &error))
    }

    /// Returns `None` if the object has no pod template, or if the controller would write no record on it.
    fn trial(&self, target: Target, object: &Object) -> Option<Trial> {
        let key = DependentKey::of(target, object);
        let dependent = Dependent::new(self.watch_plan, &key, object).ok().filter(Dependent::is_followed)?;
        // Admission sees a write of the record whatever that holds, so the sources need not be read.
        let patch =
            Patch::without_bump(self.watch_plan.rule(target), &dependent, &Record::empty(dependent.uid.clone()), None);
        let workload = ObjectRef::of(self.watch_plan.kind(target).clone(), object);
        let apply_removes_counter = apply_removes_counter(object, &self.watch_plan.rule(target).counter);
        Some(Trial { key, workload, patch, template: dependent.template?, apply_removes_counter })
    }

    async fn try_all(&self, trials: Vec<Trial>, results: &mut Results) {
        results.total = trials.len();
        let dry_runs = stream::iter(trials).map(|trial| self.outcome(trial)).buffer_unordered(CONCURRENCY);
        let outcomes: Vec<_> = dry_runs.take_until(sleep(TIME_LIMIT)).collect().await;
        if outcomes.len() < results.total {
            let left = results.total - outcomes.len();
            results.unknowns.insert(format!("{left} did not finish within {TIME_LIMIT:?}"));
        }
        for outcome in outcomes {
            match outcome {
                Outcome::Unchanged => results.unchanged += 1,
                Outcome::Mutated(workload) => results.mutated.extend([workload.to_string()]),
                Outcome::Unknown(why) => results.unknowns.extend([why]),
            }
        }
    }

    async fn outcome(&self, trial: Trial) -> Outcome {
        let (place, workload) = ((trial.key.target, trial.key.namespace.clone()), trial.workload.clone());
        let denial = || Outcome::Unknown(format!("you may not patch {}", workload.kind.resource()));
        if self.denied.lock().contains(&place) {
            return denial();
        }
        match self.dry_run(trial).await {
            Ok(outcome) => outcome,
            Err(error) if error.is_not_found() => Outcome::Unchanged,
            Err(error) if error.is_missing_right() => {
                self.denied.lock().insert(place);
                denial()
            }
            Err(error) => Outcome::Unknown(format!("the dry run on {workload} failed: {error}")),
        }
    }

    async fn dry_run(&self, mut trial: Trial) -> Result<Outcome, Error> {
        let DependentKey { target, namespace, name } = trial.key.clone();
        let (rule, kind) = (self.watch_plan.rule(target), self.watch_plan.kind(target));
        let mut attempt = 1;
        let reply = loop {
            match self.client.patch_dry_run(kind, &namespace, &name, &trial.patch.body).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
                reply => break reply?,
            }
            let Some(fresh) = self.trial(target, &self.client.get(kind, &namespace, &name).await?) else {
                return Ok(Outcome::Unchanged);
            };
            trial = fresh;
        };
        let admitted = Revision::of(&reply, rule);
        let restarts = admitted.is_none_or(|admitted| admitted.restarts(trial.template));
        Ok(if restarts { Outcome::Mutated(trial.workload) } else { Outcome::Unchanged })
    }
}

/// Lets the namespaces take turns. Policies mostly go by namespace, so even a check that runs out of time meets them.
fn in_turns(mut trials: Vec<Trial>) -> Vec<Trial> {
    let mut counts = BTreeMap::<Name, usize>::new();
    trials.sort_by_cached_key(|trial| {
        let count = counts.entry(trial.key.namespace.clone()).or_default();
        *count += 1;
        *count
    });
    trials
}

impl Results {
    fn into_node(self) -> Node {
        let Self { total, unchanged, mutated, unknowns } = self;
        let mut node = Node::new("pod templates").is(State::Ok);
        if total > 0 || unknowns.is_empty() {
            node = node.detail(format!("a dry run of the record's write leaves {unchanged} of {total} as they are"));
        }
        if !unknowns.is_empty() {
            node = node.unknown(abbreviate(unknowns));
        }
        if mutated.is_empty() {
            return node;
        }
        let restarted = |workload| Node::new(workload).is(State::Warning).detail("admission would change its template");
        node.is(State::Warning)
            .remedy("a mutating policy is newer than these, so their pods restart when bumper writes the record; restart them first, at a time that suits you, or exempt bumper's ServiceAccount from the policy")
            .with(mutated.into_iter().map(restarted))
    }
}
