//! Follows each bump to its outcome, and warns once when it fails or is undone.

use std::{sync::Arc, time::Instant};

use super::{
    Event, Index, Timer,
    tracked::{Context, Tracked},
};
use crate::bump::{
    engine::{history::Followed, store::SourceId},
    model::{
        dependent::DependentKey,
        outcome::Outcome,
        problem::{Problem, Reason},
    },
};

impl Tracked {
    pub fn outcome(&self, context: Context<'_>) -> Option<Outcome> {
        let rule = context.watch_plan.rule(context.key.target);
        let outcome = Outcome::of(rule, &self.dependent, &self.history.baseline, context.time_of_day());
        outcome.filter(|_| !self.has_dry_run_record)
    }

    /// Whether this process has seen the rollout of the last bump finish.
    pub fn has_finished_once(&self) -> bool {
        self.history.followed.has_finished && self.history.followed.count == self.history.baseline.count
    }

    /// Notes the present outcome, and returns the Warning that it calls for, unless that has been given.
    fn follow(&mut self, context: Context<'_>) -> Option<Problem> {
        let (rule, count) = (context.watch_plan.rule(context.key.target), self.history.baseline.count);
        let last = self.history.baseline.last.as_ref().filter(|_| !self.has_dry_run_record)?;
        let has_same_template = last.rollout.as_ref()?.has_template_of(&self.dependent);
        if self.history.followed.count != count {
            self.history.followed = Followed { count, first_seen: self.dependent.version(), ..Followed::default() };
        }
        let (outcome, is_taken_back) = (self.outcome(context), self.dependent.counter < count);
        let has_later_template =
            self.history.releases.since > self.history.followed.first_seen || !(has_same_template || is_taken_back);
        let has_change = outcome == Some(Outcome::Done) || has_later_template;
        self.history.followed.has_finished |= has_change && self.dependent.health.runs_only_present_template();

        let (reason, note) = match (outcome, self.history.followed.has_finished) {
            (Some(failed @ Outcome::Failed(_)), false) => {
                let note = format!("bump {count}, for {}, has failed: {}", last.by.join(", "), failed.reason()?);
                (Reason::RolloutFailed, note)
            }
            (Some(Outcome::Undone(by)), false) => {
                let harm = format!(
                    "some pods may still have the old content; restart them to deliver it, as with `{}`",
                    self.dependent.restart_command()
                );
                (Reason::BumpUndone, format!("bump {count} was undone, so {harm}. The cause: {}", by.reason()))
            }
            (_, true) if is_taken_back => {
                // Every pod has had the change, so nothing is left to follow. The record has to say so, as the object
                // alone would look the same had the rollout not finished.
                Arc::make_mut(&mut self.history.baseline).last.as_mut()?.rollout = None;
                let (harm, cause) = (
                    "the pods restart needlessly, with the content that they already had",
                    self.dependent.undone_by.reason(),
                );
                let note = format!("bump {count} was undone after its rollout, so {harm}. The cause: {cause}");
                (has_same_template && rule.bumps_template()).then_some((Reason::BumpUndone, note))?
            }
            _ => return None,
        };
        (self.history.followed.warned.replace(reason) != Some(reason)).then_some(Problem { reason, note })
    }

    /// The sources that the last bump was for. The record's list counts only as far as the references cover it.
    pub(super) fn last_bump_sources(&self, key: &DependentKey) -> Vec<SourceId> {
        let labels = self.history.baseline.last.iter().flat_map(|last| &last.by);
        let source_of = |label: &String| {
            let name = label.rsplit('/').next()?;
            let mut references = self.dependent.references.iter();
            let reference = references.find(|it| it.covers(name) && it.label(name, &key.namespace) == *label)?;
            Some(SourceId { watch: reference.watch?, namespace: reference.namespace.clone(), name: name.into() })
        };
        labels.filter_map(source_of).collect()
    }
}

impl Index {
    /// Looks at the outcome of a dependent's last bump, and sets the timer for its deadline.
    pub(super) fn follow_outcome(&mut self, key: &DependentKey, now: Instant) {
        let Some(tracked) = self.dependents.get_mut(key) else { return };
        let context = Context::new(&self.watch_plan, key, &self.sources, self.wall_clock, now);
        if let Some(problem) = tracked.follow(context) {
            if problem.reason == Reason::RolloutFailed {
                self.events.push(Event::BumpFailed(key.clone()));
            }
            self.events.push(Event::problem(key, tracked.object_ref(&self.watch_plan, key), problem));
        }

        let rolling =
            tracked.history.baseline.last.as_ref().filter(|_| tracked.outcome(context) == Some(Outcome::Rolling));
        let deadline = rolling.map(|last| self.wall_clock.instant_at(last.deadline(self.watch_plan.rule(key.target))));
        self.timers.set((key.clone(), Timer::Deadline), deadline);
    }
}
