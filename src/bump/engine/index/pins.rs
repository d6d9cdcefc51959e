//! The part of the index's work that only pinned workloads need.

use std::{collections::BTreeSet, time::Instant};

use super::{Context, Index, tracked::Tracked};
use crate::{
    base::{
        copy_link::SourceKey,
        failure::Failure,
        object::{Name, Uid},
        pins::{Pins, Suffix},
    },
    bump::{
        engine::pin_memory::PinMemory,
        model::{
            dependent::DependentKey,
            pinning::PodPins,
            problem::{Problem, Reason},
        },
    },
    rule::RuleId,
};

/// Something that a job asks of the revisions loop. The answer is handed back like that of any request.
#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    /// Find the revisions that these pins name, or make them again. `present` has those of what the sources hold.
    FindRevisions {
        pins: Pins,
        present: Vec<Suffix>,
    },
    DeletePod {
        name: Name,
        uid: Uid,
    },
}

impl Index {
    /// Takes in that a revision has been deleted. The workloads that name it must look for it again.
    pub fn doubt_revision(&mut self, namespace: &Name, suffix: Suffix, now: Instant) {
        let watch_plan = self.watch_plan.clone();
        let targets: BTreeSet<_> = watch_plan.dependents.iter().flat_map(|watch| &watch.targets).collect();
        for key in targets.into_iter().flat_map(|target| self.keys_in(*target, Some(namespace))).collect::<Vec<_>>() {
            if self.dependents.get(&key).and_then(|it| it.dependent.pins()).is_some_and(|pins| pins.has(suffix)) {
                self.remember(&key, now, |memory| memory.is_unchecked = true);
            }
        }
    }

    /// `lost` lists the revisions that an errand has neither found nor made.
    pub(super) fn end_errand(&mut self, key: &DependentKey, errand: Errand, lost: Vec<Suffix>, now: Instant) {
        match errand {
            Errand::FindRevisions { pins, present }
                if self.dependents.get(key).and_then(|it| it.dependent.pins()) == Some(&pins) =>
            {
                let awaited = lost.iter().copied().filter(|suffix| !present.contains(suffix)).collect();
                self.remember(key, now, |it| (it.is_unchecked, it.lost, it.awaited) = (false, lost, awaited));
            }
            Errand::FindRevisions { .. } => {}
            Errand::DeletePod { uid, .. } => self.remember(key, now, |memory| memory.deleted.push(uid)),
        }
    }

    /// Takes in that a staged rollout has found a dependent to fail, whatever the outcome of its last bump says.
    pub(super) fn note_failure(&mut self, key: &DependentKey, cause: Failure, now: Instant) {
        let Some(tracked) = self.dependents.get(key) else { return };
        let (count, known) = (tracked.history.baseline.count, tracked.history.pins.as_ref().map(|it| &it.late_failure));
        let is_news = known.is_some_and(|known| known.as_ref().is_none_or(|(of, _)| *of != count));
        if is_news && tracked.facts(self.context(key, now)).is_evidence_against_content(&cause) {
            self.remember(key, now, |memory| memory.late_failure = Some((count, cause)));
        }
    }

    /// Freezes the pins of a source and of its copies for as long as its change is halted. A copy that is behind may still
    /// hold what has failed, so its pins stay frozen too.
    pub(super) fn freeze_pins(&mut self, rule: RuleId, origin: &SourceKey, is_halted: bool, now: Instant) {
        let earlier = self.sources.frozen.extract_if(.., |(of, _), its_origin| *of == rule && its_origin == origin);
        let earlier: BTreeSet<_> = earlier.map(|((_, source), _)| source).collect();
        // A source that has become a copy may still have a rollout, but the copies now belong to that of its origin.
        let is_origin = self.origin_of(origin).as_ref() == Some(origin);
        let present: BTreeSet<_> = (self.source_and_copies(origin).into_iter())
            .filter_map(|it| (is_halted || (is_origin && it.is_behind)).then_some(it.source))
            .collect();
        self.sources.frozen.extend(present.iter().map(|source| ((rule, source.clone()), origin.clone())));
        for source in earlier.symmetric_difference(&present) {
            let watches = self.watch_plan.watches_for(source);
            let keys: Vec<_> = watches.flat_map(|it| self.dependents_of(it, &source.namespace, &source.name)).collect();
            for key in &keys {
                self.reassess(key, now);
            }
        }
    }

    fn remember(&mut self, key: &DependentKey, now: Instant, change: impl FnOnce(&mut PinMemory)) {
        if let Some(memory) = self.dependents.get_mut(key).and_then(|tracked| tracked.history.pins.as_mut()) {
            change(memory);
            self.reassess(key, now);
        }
    }
}

impl Tracked {
    pub(super) fn problems_of_pins(&self, context: Context<'_>) -> Vec<Problem> {
        let Some((pins, memory)) = self.dependent.pins().zip(self.history.pins.as_ref()) else { return Vec::new() };
        let lost = pins.iter().find(|(_, suffix)| memory.lost.contains(suffix)).map(|(source, _)| Problem {
            reason: Reason::RevisionLost,
            note: format!(
                "its pin of configmap/{source} names a revision that is gone, so no new pod can start until that pin has moved"
            ),
        });
        let pods = context.pods.of(context.key, &self.dependent);
        let is_missed = context.rule().pins() && pods.live().any(|pod| pod.pins.as_deref() == Some(&PodPins::Missed));
        let missed = is_missed.then(|| Problem {
            reason: Reason::PodNotPinned,
            note: "a pod reads its ConfigMaps themselves, although its template has pins; install the admission policy that \
                   `bumper policy` prints, and restart the pod"
                .into(),
        });
        lost.into_iter().chain(missed).collect()
    }
}
