//! Halts a change, and ends a halt.

use std::collections::BTreeSet;

use super::{
    member::{Member, worst_first},
    situation::{Content, RolloutEvent, Situation},
};
use crate::{
    base::{digest::Digest, failure::FailureReason},
    bump::{
        engine::{clock::after, index::OriginDependent},
        model::{
            config_rollout::{ConfigRolloutStatus, FailedContent, HaltRequest, HaltedBy, MAX_LISTED, Phase, Resume},
            place::RolloutId,
        },
    },
    rule::rollout::RolloutRule,
};

/// The status remembers at most this many failures. A rollout with more can only be resumed with `--all`.
const MAX_FAILURES: usize = 10_000;

impl ConfigRolloutStatus {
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
}

pub(super) fn sorted(ids: impl Iterator<Item = String>) -> Vec<String> {
    ids.collect::<BTreeSet<_>>().into_iter().take(MAX_FAILURES).collect()
}
