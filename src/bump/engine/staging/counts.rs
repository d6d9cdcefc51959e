//! What a ConfigRollout tells its readers: the counts and the conditions.

use std::collections::BTreeSet;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

use super::{
    history,
    member::{Member, worst_first},
    state::State,
};
use crate::{
    base::copy_link::SourceKey,
    bump::{
        engine::clock::whole_seconds,
        model::config_rollout::{ConfigRolloutStatus, Counts, FailedContent, MAX_LISTED, Phase},
    },
};

impl ConfigRolloutStatus {
    /// Brings the counts and the conditions up to date.
    pub(super) fn count(&mut self, source: &SourceKey, members: &[Member], now: Timestamp) {
        let is_halted = self.phase == Phase::Halted;
        let failed = members.iter().filter(|it| it.harm.has_failed || (is_halted && it.is_harmed()));
        let local = worst_first(failed.clone()).filter(|it| it.object.namespace == source.namespace);
        let waiting = members.iter().filter(|it| it.is_owed());
        let mut counts = Counts {
            bumped: members.len() - waiting.clone().count(),
            waiting: waiting.clone().count(),
            rolled_back: failed.clone().filter(|it| it.harm.is_rolled_back).count(),
            failed: failed.count(),
            failed_dependents: local
                .take(MAX_LISTED)
                .map(|it| format!("{}/{}", it.object.kind.name, it.object.name))
                .collect(),
        };
        // A halt goes on naming a dependent that has been deleted, also after a restart.
        let is_gone = |id: &String| members.iter().all(|it| it.id != *id);
        let misses_cause = |it: &FailedContent| it.dependents.as_ref().is_none_or(|ids| ids.iter().any(is_gone));
        if counts.failed < self.counts.failed && self.halted_by.iter().any(misses_cause) {
            counts = Counts { bumped: counts.bumped, waiting: counts.waiting, ..self.counts.clone() };
        }
        let waiting: BTreeSet<_> = waiting.filter(|_| !self.broken.is_empty()).map(|it| &it.id).collect();
        self.broken.retain(|id| is_halted || waiting.contains(id));
        self.announced.retain(|_| is_halted);
        let is_verified = |it: &&Member| {
            matches!(it.state, State::Soaking | State::Passed) && !it.harm.has_failed && !it.checks.proves_nothing()
        };
        self.verified = (self.phase == Phase::Complete).then(|| members.iter().filter(is_verified).count());
        (self.concerned, self.counts) = (members.len(), counts);
        history::update(self, source, members);
        self.set_conditions(source, now);
    }

    /// `Reconciling` and `Stalled` are the names that kstatus reads, and with it Flux.
    fn set_conditions(&mut self, source: &SourceKey, now: Timestamp) {
        let Self { phase, step, steps, concerned, counts: Counts { failed, .. }, .. } = &*self;
        let resume = format!("run `bumper resume {}/{} -n {}`", source.kind.lowercase(), source.name, source.namespace);
        let message = match (phase, self.verified) {
            (Phase::AwaitingApproval, _) => {
                format!("The change awaits approval in step {step} of {steps}. To give it, {resume}")
            }
            (Phase::Progressing, _) if self.is_revert => "The previous change is being taken back".into(),
            (Phase::Progressing, _) => format!("The change is in step {step} of {steps}"),
            (Phase::Complete, Some(verified)) if verified < *concerned => {
                format!(
                    "Every dependent has been given the change, but only {verified} of {concerned} were seen to run with it"
                )
            }
            (Phase::Complete, _) => "Every dependent runs with the change".into(),
            (Phase::Halted, _) if self.is_halted_by_hand() => {
                format!("The change was halted by hand. Edit or revert the source, or {resume}")
            }
            (Phase::Halted, _) if *failed == 0 && self.halted_by.iter().all(|it| it.dependents.is_some()) => {
                format!(
                    "The change is halted, until what had failed has run with it for the deadline. To go on now, {resume}"
                )
            }
            (Phase::Halted, _) => {
                format!("The change is halted, with {failed} failed at present. Edit or revert the source, or {resume}")
            }
        };
        let condition = |(name, holds): (&str, bool)| {
            let status = if holds { "True" } else { "False" };
            let standing = self.conditions.iter().find(|it| it.type_ == name && it.status == status);
            Condition {
                last_transition_time: standing.map_or(Time(whole_seconds(now)), |it| it.last_transition_time.clone()),
                type_: name.into(),
                status: status.into(),
                reason: format!("{phase:?}"),
                message: message.clone(),
                observed_generation: None,
            }
        };
        let (is_complete, is_halted) = (*phase == Phase::Complete, *phase == Phase::Halted);
        let all = [
            ("Complete", is_complete),
            ("Halted", is_halted),
            ("Reconciling", !is_complete && !is_halted),
            ("Stalled", is_halted),
        ];
        self.conditions = all.map(condition).into();
    }
}
