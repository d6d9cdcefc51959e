//! What a ConfigRollout's status goes through: a new change, a halt and its end, and new counts.

use std::collections::BTreeSet;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

use super::{
    history,
    member::{Member, worst_first},
    situation::{Content, RolloutEvent, Situation},
    state::State,
};
use crate::{
    base::{copy_link::SourceKey, digest::Digest, failure::FailureReason, object::Version},
    bump::{
        engine::{
            clock::{after, whole_seconds},
            index::OriginDependent,
        },
        model::{
            config_rollout::{
                ConfigRolloutStatus, Counts, FailedContent, HaltRequest, HaltedBy, MAX_LISTED, Phase, PreviousContent,
                Resume, RolloutSource,
            },
            place::RolloutId,
        },
    },
    rule::rollout::RolloutRule,
};

const MAX_FOLLOWED: usize = 16;
/// The status remembers at most this many failures. A rollout with more can only be resumed with `--all`.
const MAX_FAILURES: usize = 10_000;

impl ConfigRolloutStatus {
    /// Begins the rollout of the present content at its first step. `members` are those of the `last` change.
    pub(super) fn begin(
        rollout: RolloutId,
        source: &SourceKey,
        last: Option<&Self>,
        members: &[Member],
        situation: &Situation<'_>,
    ) -> Self {
        let Situation { content, users, now, .. } = situation;
        let (change, unfinished) = ((content.digest)(None), last.filter(|it| it.phase != Phase::Complete));
        let troubled = last.filter(|it| it.phase != Phase::Complete || it.counts.failed > 0);
        let cited: BTreeSet<_> = users.iter().filter_map(|it| Some(it.status.place_in(rollout)?.change)).collect();
        let earlier_changes =
            troubled.into_iter().flat_map(|it| [it.change_id()].into_iter().chain(it.follows.clone()));

        let halts = last.into_iter().flat_map(|it| &it.halted_by);
        let stands = |it: &&FailedContent| (content.digest)(it.keys.as_deref()) == it.digest;
        let has_crashed = |it: &&Member| {
            (it.halts() && !it.harm.lacks_answer())
                || (it.is_harmed() && it.harm.cause.as_ref().is_some_and(|it| it.reason == FailureReason::Crashing))
        };
        let broken = (halts
            .clone()
            .filter(|it| it.by != Some(HaltedBy::CheckUnanswered))
            .flat_map(|it| it.dependents.iter().flatten()))
        .chain(members.iter().filter(|it| !it.lacks_key()).filter(has_crashed).map(|it| &it.id))
        .chain(unfinished.into_iter().flat_map(|it| &it.broken));
        // The failures that were tolerated must not halt the new change in its first step, which tolerates none.
        let tolerated = users
            .iter()
            .filter(|it| it.failure().is_some() && it.status.place_in(rollout).is_some_and(|place| place.step > 1));
        let is_kept = |it: &&OriginDependent<'_>| !it.is_waiting();
        let accepted = users.iter().filter(is_kept).map(Member::fingerprint_of);
        let accepted = accepted.filter(|it| troubled.is_some_and(|earlier| earlier.accepted.contains(it)));

        let is_revert = unfinished.is_some_and(|it| {
            !it.is_revert && it.change != change && it.previous.is_some_and(|previous| previous.digest == change)
        });
        let previous = match unfinished {
            Some(it) if is_revert || !it.has_proven_itself() => it.previous,
            _ => (unfinished.map(|it| it.change).or(content.before).or(last.map(|it| it.change)))
                .map(|digest| PreviousContent { digest, left_at: content.changed_at }),
        };
        // Content that is rolled out again, as with other keys of it, is another change.
        let again = last.filter(|it| it.change == change).map(|it| Version(it.source_version.0.saturating_add(1)));
        Self {
            phase: Phase::Progressing,
            conditions: last.map(|it| it.conditions.clone()).unwrap_or_default(),
            observed_generation: None,
            source: RolloutSource { kind: source.kind, name: source.name.to_string() },
            change,
            source_version: content.version.max(again.unwrap_or_default()),
            started_at: whole_seconds(*now),
            step: 1,
            steps: 1,
            concerned: 0,
            counts: unfinished.map_or_else(Counts::default, |it| it.counts.clone()),
            verified: None,
            halted_by: halts.filter(stands).cloned().collect(),
            follows: earlier_changes
                .take(MAX_FOLLOWED + 1)
                .filter(|it| cited.contains(it))
                .take(MAX_FOLLOWED)
                .collect(),
            broken: sorted(broken.cloned()),
            previous,
            is_revert,
            accepted: sorted(accepted.chain(tolerated.filter(is_kept).map(Member::fingerprint_of))),
            resumed_at: last.map(|it| it.resumed_at.clone()).unwrap_or_default(),
            halted_at: last.map(|it| it.halted_at.clone()).unwrap_or_default(),
            approved_step: 0,
            is_checking: false,
            announced: Vec::new(),
            skips_steps: false,
            history: history::with_new_entry(last, situation),
        }
    }

    /// Rule 8: halts a released copy's content, which has failed elsewhere.
    pub(super) fn inherit_halt(&mut self) {
        self.halted_by = vec![FailedContent { keys: None, digest: self.change, dependents: None, by: None }];
    }

    /// Acts on a request to halt. Returns whether that was for the present change, and is news.
    pub(super) fn halt_by_hand(&mut self, request: &HaltRequest) -> bool {
        self.halted_at.clone_from(&request.at);
        let applies = request.change == self.change.to_string() && !self.is_halted_by_hand();
        if applies {
            self.skips_steps = false;
            self.halted_by.push(FailedContent {
                keys: None,
                digest: self.change,
                dependents: None,
                by: Some(HaltedBy::Hand),
            });
        }
        applies
    }

    /// Halts the change if too many members have failed, and ends a halt by rule 10.
    pub(super) fn review_halt(
        &mut self,
        rollout: RolloutId,
        members: &[Member],
        situation: &Situation<'_>,
    ) -> Option<RolloutEvent> {
        let Situation { steps, content, users, rule, now } = situation;
        // A Mirror can give a dependent other content than it has failed with, while the source stays the same.
        if !self.halted_by.is_empty() {
            let has_had_bump = |it: &&OriginDependent<'_>| {
                it.status.place_in(rollout).is_some_and(|place| self.follows.contains(&place.change))
            };
            let owed_again = users.iter().filter(|it| it.quiet_at.is_some() && !it.is_behind).filter(has_had_bump);
            let owed_again: BTreeSet<_> = owed_again.map(Member::id_of).filter(|id| self.broken.contains(id)).collect();
            let is_outdated = |it: &FailedContent| it.dependents.iter().flatten().any(|id| owed_again.contains(id));
            self.halted_by.retain(|it| !is_outdated(it));
        }

        let was_halted = !self.halted_by.is_empty();
        let failed = members.iter().filter(|it| it.halts() && !self.skips_steps);
        let is_intolerable = |it: &Member| self.step == 1 || it.lacks_key() || it.harm.lacks_answer();
        let tolerated = if failed.clone().any(is_intolerable) { 0 } else { steps.max_failures };
        if failed.clone().count() > tolerated {
            for member in failed.collect::<Vec<_>>() {
                self.note_failure(member, content);
            }
            let failed = worst_first(members.iter().filter(|it| it.is_harmed())).map(Member::mention).collect();
            return (!was_halted).then_some(RolloutEvent::Halted { step: self.step, failed });
        }

        let has_recovered = |it: &&Member| {
            let deadline = rule.health.patience().deadline;
            it.harm.cause.is_none()
                && !it.checks.is_open()
                && it.running_since.is_some_and(|since| after(since, deadline) <= *now)
        };
        let recovered: BTreeSet<_> =
            members.iter().filter(|_| was_halted).filter(has_recovered).map(|it| &it.id).collect();
        let is_over =
            |it: &FailedContent| it.dependents.as_ref().is_some_and(|ids| ids.iter().all(|id| recovered.contains(id)));
        (was_halted && self.halted_by.iter().all(is_over)).then(|| {
            self.halted_by.clear();
            RolloutEvent::Recovered
        })
    }

    /// Whether a dependent that uses these keys would get content with which another has failed.
    pub(super) fn halts_keys(&self, keys: Option<&[Digest]>) -> bool {
        let overlaps = |(a, b): (&Vec<Digest>, &[Digest])| a.iter().any(|key| b.contains(key));
        self.halted_by.iter().any(|it| it.keys.as_ref().zip(keys).is_none_or(overlaps))
    }

    /// Acts on a request to resume, which approves a step or else accepts the present harm. Returns whether the request was for the present change.
    pub(super) fn resume(&mut self, request: &Resume, steps: &RolloutRule, members: &mut [Member]) -> bool {
        self.resumed_at.clone_from(&request.at);
        if request.change != self.change.to_string() {
            return false;
        }
        self.skips_steps |= request.all;
        if self.phase == Phase::AwaitingApproval {
            let next = steps.approvals().iter().find(|step| **step > self.approved_step);
            self.approved_step = self.step.max(next.copied().unwrap_or_default());
            return true;
        }
        self.halted_by.clear();
        let mut harmed: Vec<_> = members.iter_mut().filter(|it| it.is_harmed()).collect();
        self.accepted = sorted(harmed.iter().map(|it| it.fingerprint()));
        for member in &mut harmed {
            member.harm.is_accepted = true;
        }
        true
    }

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

    fn note_failure(&mut self, member: &Member, content: &Content<'_>) {
        let by = match member.harm.cause.as_ref().map(|cause| cause.reason) {
            Some(FailureReason::CheckFailed) => Some(HaltedBy::CheckFailed),
            Some(FailureReason::CheckUnanswered) => Some(HaltedBy::CheckUnanswered),
            _ => None,
        };
        let is_same = |known: &FailedContent| known.keys == member.keys && known.by == by;
        if self.halted_by.len() < MAX_LISTED && !self.halted_by.iter().any(is_same) {
            let (keys, digest) = (member.keys.clone(), (content.digest)(member.keys.as_deref()));
            self.halted_by.push(FailedContent { keys, digest, dependents: Some(Vec::new()), by });
        }
        // One that only lacks a key has not been touched, and so has nothing to recover from.
        let cause = self
            .halted_by
            .iter_mut()
            .rev()
            .filter(|it| it.by != Some(HaltedBy::Hand))
            .max_by_key(|known| is_same(known));
        if let Some(ids) = cause.filter(|_| !member.lacks_key()).map(|it| it.dependents.get_or_insert_default())
            && let Err(position) = ids.binary_search(&member.id)
            && ids.len() < MAX_FAILURES / MAX_LISTED
        {
            ids.insert(position, member.id.clone());
        }
    }

    /// Whether its content is one that a later change can be reverted to, although some dependents may still wait for it.
    fn has_proven_itself(&self) -> bool {
        self.is_revert || (self.phase == Phase::Progressing && self.step > 1 && self.step == self.steps)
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

fn sorted(ids: impl Iterator<Item = String>) -> Vec<String> {
    ids.collect::<BTreeSet<_>>().into_iter().take(MAX_FAILURES).collect()
}
