//! Begins a change, with what it takes over from the last one.

use std::collections::BTreeSet;

use super::{halt::sorted, history, member::Member, situation::Situation};
use crate::{
    base::{copy_link::SourceKey, failure::FailureReason, object::Version},
    bump::{
        engine::{clock::whole_seconds, index::OriginDependent},
        model::{
            config_rollout::{
                ConfigRolloutStatus, Counts, FailedContent, HaltedBy, Phase, PreviousContent, RolloutSource,
            },
            place::RolloutId,
        },
    },
};

const MAX_FOLLOWED: usize = 16;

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

    /// Whether its content is one that a later change can be reverted to, although some dependents may still wait for it.
    fn has_proven_itself(&self) -> bool {
        self.is_revert || (self.phase == Phase::Progressing && self.step > 1 && self.step == self.steps)
    }
}
