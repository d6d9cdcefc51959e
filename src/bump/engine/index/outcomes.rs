//! Has the last change of each dependent judged, keeps the verdict in its record, and warns once of a failure or an undo.

use std::{sync::Arc, time::Instant};

use super::{Context, tracked::Tracked};
use crate::{
    base::object::Version,
    bump::{
        engine::{
            clock::after,
            history::Followed,
            pods::PodsOf,
            store::{SourceId, Sources},
            verdict::{Evidence, Judge, Ruling},
        },
        model::{
            dependent::{Dependent, DependentKey},
            health::Unobserved,
            outcome::Outcome,
            problem::{Problem, Reason},
            reference::{Narrowing, Reference},
            source::Source,
            write_times::Moment,
        },
    },
    rule::Rule,
};

impl Tracked {
    pub fn outcome(&self, rule: &Rule) -> Option<Outcome> {
        self.history.baseline.delivery()?.rollout_under(rule).filter(|_| !self.has_dry_run_record)?;
        Some(self.history.judge().map_or(Outcome::Unobserved(Unobserved::NoHealthRule), |judge| judge.outcome))
    }

    /// Judges the last change afresh. Returns the Warning that its outcome calls for, unless that has been given.
    pub(super) fn follow(&mut self, context: Context<'_>, pods: &PodsOf<'_>) -> Option<Problem> {
        let ruling = self.judge(context, pods);
        let record = &mut self.history.baseline;
        match ruling? {
            Ruling::Store(verdict) if verdict.as_ref() == record.delivery()?.verdict() => {}
            Ruling::Store(verdict) => Arc::make_mut(record).delivery_mut()?.rollout.as_mut()?.verdict = verdict,
            Ruling::Withdraw => {
                Arc::make_mut(record).carried = None;
                return self.follow(context, pods);
            }
        }
        let problem = self.warning(context.rule());
        let Followed { warned, judge, .. } = &mut **self.history.followed.as_mut()?;
        // A change that fails once more, after it had got going again, has a new cause.
        warned.take_if(|warned| *warned == Reason::RolloutFailed && judge.outcome == Outcome::Rolling);
        let problem = problem?;
        (warned.replace(problem.reason) != Some(problem.reason)).then_some(problem)
    }

    /// Returns `None` if there is no change to judge, or nothing to judge it by.
    fn judge(&mut self, context: Context<'_>, pods: &PodsOf<'_>) -> Option<Ruling> {
        let Self { dependent, history, has_dry_run_record, .. } = self;
        let (rule, record, followed) = (context.rule(), &*history.baseline, history.followed.take());
        let can_be_judged = !*has_dry_run_record && dependent.health.unobserved != Some(Unobserved::NoHealthRule);
        let delivery = record.delivery().filter(|_| can_be_judged)?;
        let (rollout, patience) = (delivery.rollout_under(rule)?, dependent.patience(rule));
        let id = (record.count, delivery.at, rollout.content);
        let followed = followed.filter(|followed| followed.id == id);

        let evidence = Evidence {
            rule: (context.key.target.rule, rule),
            patience,
            dependent,
            pods,
            rollout,
            bumped_to: record.carried.is_none().then_some(record.count),
            since: rollout.since.unwrap_or(Moment { time: delivery.at.into(), version: Version(0) }),
            has_younger_template: followed.as_ref().is_some_and(|it| history.releases.since > it.judge.first_version),
            generation: followed.as_ref().map_or(rollout.generation, |it| it.judge.generation_without_change),
            is_recent: context.time_of_day() < after(delivery.at, patience.deadline)
                || (context.pods.is_for_command && dependent.health.replicas.is_some()),
            lacks: &|| missing_requirement(dependent, context),
            unseen_for: context.unseen_for(),
            now: context.time_of_day().into(),
        };
        let was_taken_back = dependent.counter < record.count;
        let begin =
            || Box::new(Followed { id, judge: Judge::new(&evidence, context.now), was_taken_back, warned: None });
        let mut followed = followed.unwrap_or_else(begin);
        let ruling = followed.judge.judge(&evidence, context.wall_clock, context.now);
        history.followed = Some(followed);
        Some(ruling)
    }

    fn warning(&self, rule: &Rule) -> Option<Problem> {
        let (record, dependent, followed) = (&self.history.baseline, &self.dependent, self.history.followed.as_ref()?);
        let (count, delivery, judge) = (record.count, record.delivery()?, &followed.judge);
        let (reason, note) = match judge.outcome {
            Outcome::Failed(_) => {
                let (sources, cause) = (delivery.by.join(", "), judge.obstacle.as_ref()?);
                let note = match record.carried {
                    None => format!("bump {count}, for {sources}, has failed: {cause}"),
                    Some(_) => format!("the change of {sources}, which came without a bump, has failed: {cause}"),
                };
                let earlier = delivery.after.join(", ");
                let note = if earlier.is_empty() {
                    note
                } else {
                    format!("{note}; the change of {earlier} had failed before")
                };
                (Reason::RolloutFailed, note)
            }
            Outcome::Undone(by) => {
                let (pods, unless) = match dependent.pins() {
                    Some(_) => ("its pins name", ", unless it is halted or paused, or its copy is behind"),
                    None => ("some pods may still have", ""),
                };
                let harm = format!(
                    "{pods} the old content; restart the pods to deliver the change, as with `{}`{unless}",
                    dependent.restart_command()
                );
                (Reason::BumpUndone, format!("bump {count} was undone, so {harm}. The cause: {}", by.reason()))
            }
            Outcome::Done if dependent.counter < count && record.carried.is_none() && !followed.was_taken_back => {
                let (harm, cause) = (
                    "the pods restart needlessly, with the content that they already had",
                    dependent.undone_by.reason(),
                );
                let is_needless = dependent.has_template_of(delivery.rollout.as_ref()?) && rule.bumps_template();
                let note = format!("bump {count} was undone after its rollout, so {harm}. The cause: {cause}");
                is_needless.then_some((Reason::BumpUndone, note))?
            }
            _ => return None,
        };
        Some(Problem { reason, note })
    }

    /// When the outcome can next change by time alone.
    pub(super) fn outcome_changes_at(&self) -> Option<Instant> {
        self.history.judge()?.wake_at
    }

    /// The sources that the last change was of. The record's list counts only as far as the references cover it.
    pub(super) fn delivered_sources(&self, key: &DependentKey) -> Vec<SourceId> {
        let labels = self.history.baseline.delivery().into_iter().flat_map(|delivery| &delivery.by);
        let source_of = |label: &String| {
            let name = label.rsplit('/').next()?;
            let mut references = self.dependent.references.iter();
            let reference = references.find(|it| it.covers(name) && it.label(name, &key.namespace) == *label)?;
            Some(SourceId { watch: reference.watch?, namespace: reference.namespace.clone(), name: name.into() })
        };
        labels.filter_map(source_of).collect()
    }
}

/// Says which source or key the pods cannot start without, if one is known not to exist.
pub(super) fn missing_requirement(dependent: &Dependent, context: Context<'_>) -> Option<String> {
    let lacks = |reference| lack_of(dependent, &context.key.namespace, reference, context.sources);
    dependent.references.iter().find_map(lacks)
}

/// The same for one of the dependent's references.
pub(super) fn lack_of(
    dependent: &Dependent,
    namespace: &str,
    reference: &Reference,
    sources: &Sources,
) -> Option<String> {
    let name = reference.name().filter(|_| reference.required && reference.narrowing != Some(Narrowing::Selector))?;
    let (store, label) = (&sources.stores[reference.watch?], || reference.label(name, namespace));
    let Some(source) = store.source(&reference.namespace, name) else {
        return store.is_synced().then(|| format!("{} does not exist", label()));
    };
    let lacks = |key: &str| source.keys.contents_of(&[Source::key(key)]).next().is_none();
    let key = dependent.pods.as_ref()?.keys_required_of(reference.kind, name).find(|key| lacks(key))?;
    Some(format!("{} lacks the key {key}", label()))
}
