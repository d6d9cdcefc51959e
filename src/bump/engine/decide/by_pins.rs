//! What pins add to a decision. A pinned pod has the content that its template names, whenever it has started.
//!
//! So only a write of the pins delivers a change, and a write can deliver some changes without the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroI64,
    sync::Arc,
};

use super::{Assessment, Facts, Finding, SourceState, compare::Comparison};
use crate::{
    base::{
        failure::{Failure, FailureReason},
        object::{SourceKind, Uid},
        pins::{Pin, Pins, Suffix},
    },
    bump::{
        engine::{
            finding::{NoBumpReason, PinFinding},
            pin_memory::PinMemory,
        },
        model::{
            delivery::DeliveredChange, health::Readiness, outcome::Outcome, pinning::PodPins, pod::Pod, record::Record,
            rollback::WayBack, write_times::Moment,
        },
    },
    rule::Content,
};

/// What is to be done for a workload's pins. None of it waits for quiet, a window or a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PinWork {
    /// Its last bump has failed.
    RollBack,
    /// The revisions that its pins name must be looked for.
    Check,
    /// It has had a release or has just been created, or a pin names a revision that is lost.
    Move,
    /// A StatefulSet waits for a pod of the template that was taken back.
    DeletePod,
}

impl Comparison<'_, '_> {
    pub(super) fn pin(&self, name: &str) -> Option<PinFinding> {
        let Facts { dependent, namespace, sources, target, .. } = self.facts;
        let is_local = self.reference.kind == SourceKind::ConfigMap && *self.reference.namespace == **namespace;
        let (pinning, source) = (dependent.pinning.as_ref().filter(|_| is_local)?, self.source(name));
        let (named, is_wanted) = (pinning.pins.get(name), pinning.may_pin(name) && !self.is_muted(name));
        (named.is_some() || is_wanted).then(|| PinFinding {
            named,
            present: source.map(|source| Suffix::of(name, source.digest(Content::Data, None))),
            is_wanted,
            is_frozen: source.is_some_and(|source| source.is_paused)
                || sources.frozen.contains_key(&(target.rule, self.reference.source_key(&name.into()))),
            is_taken_back: self.is_taken_back(name),
        })
    }

    fn is_taken_back(&self, name: &str) -> bool {
        let Facts { dependent, history, namespace, .. } = self.facts;
        let was_for_it = |last: &DeliveredChange| last.may_be_of(&self.reference.label(name, namespace));
        let record = &history.baseline;
        // The record does not say what the bumps before the last were for.
        let goes_further = dependent.counter < record.count.saturating_sub(1);
        dependent.counter < record.count
            && !record.is_last_abandoned()
            && (goes_further || record.last.as_deref().is_some_and(was_for_it))
    }

    /// The state of a source that differs from the record, if it is pinned.
    pub(super) fn state_by_pin(&self, finding: &Finding<'_>) -> Option<SourceState> {
        let pin = finding.pin.filter(|pin| pin.named.is_some() && !self.is_muted(&finding.name))?;
        let has_it = pin.named == pin.present && self.facts.rule.content == Content::Data;
        Some(if has_it { SourceState::RecordOnly(NoBumpReason::AlreadyPinned) } else { SourceState::Changed })
    }
}

/// Withholds the changes that were rolled back. Once one of their sources holds something else, all are owed again.
pub(super) fn withhold_rolled_back(findings: &mut [Finding<'_>], baseline: &mut Arc<Record>) {
    use SourceState::{AwaitsPods, Changed, Unknown, Unverified, Withheld};
    let Some(rolled_back) = &baseline.rolled_back else { return };
    let is_in_doubt = findings.iter().any(|it| matches!(it.state, Unknown | Unverified | AwaitsPods));
    let (same, others): (Vec<_>, Vec<_>) = (findings.iter_mut().filter(|it| it.state == Changed))
        .partition(|it| rolled_back.sources.get(&it.key()) == Some(&it.content()));
    // A bump for another source could not leave out a change that has no pin.
    let can_be_left_out = others.is_empty() || same.iter().all(|it| it.pinned_to().is_some());
    if is_in_doubt || (same.len() == rolled_back.sources.len() && can_be_left_out) {
        for finding in same {
            finding.state = Withheld;
        }
    } else {
        Arc::make_mut(baseline).rolled_back = None;
    }
}

impl<'a> Facts<'a> {
    pub(super) fn pin_work(&self, findings: &[Finding<'_>]) -> Option<PinWork> {
        let memory = self.history.pins.as_ref().filter(|_| self.may_write_pins)?;
        let has_returned = findings.iter().filter_map(|it| it.pin?.present).any(|it| memory.awaited.contains(&it));
        if self.failure_to_roll_back(findings).is_some() {
            Some(PinWork::RollBack)
        } else if (memory.is_unchecked || has_returned) && self.rule.pins() {
            Some(PinWork::Check)
        } else if self.pins_after_move(findings).is_some() {
            Some(PinWork::Move)
        } else {
            self.stuck_pod().map(|_| PinWork::DeletePod)
        }
    }

    /// Whether pins make the finding for one source depend on the others, or on more than its reference.
    pub(super) fn needs_all_findings(&self) -> bool {
        let Some(memory) = &self.history.pins else { return false };
        self.history.baseline.rolled_back.is_some()
            || memory.open_release(self.now.into()).is_some()
            || !memory.lost.is_empty()
    }

    /// The way back from the last bump, for as long as the pod template is the one that this bump has made.
    pub fn way_back(&self) -> Option<&'a WayBack> {
        let (record, dependent) = (&self.history.baseline, self.dependent);
        let last = record.last.as_ref().filter(|_| record.carried.is_none() && dependent.counter == record.count)?;
        last.rollout_under(self.rule).filter(|rollout| dependent.has_template_of(rollout) && self.rule.pins())?;
        last.way_back.as_deref().filter(|way_back| way_back.counters.len() == dependent.counters().count())
    }

    /// Why the last bump is to be rolled back, if it is. The failure of a workload that was down before proves nothing.
    pub fn failure_to_roll_back(&self, findings: &[Finding<'_>]) -> Option<&'a Failure> {
        let (record, judge) = (&self.history.baseline, self.history.judge()?);
        self.way_back().filter(|_| self.dependent.hold.is_none())?;
        // The record's entries are restored through the findings, so none may be missing.
        if findings.iter().any(|it| it.state == SourceState::Unknown && it.reference.kind == SourceKind::ConfigMap) {
            return None;
        }
        let had_served = record.last.iter().flat_map(|last| &last.places).any(|place| place.role.can_halt());
        let has_failed = had_served && matches!(judge.outcome, Outcome::Failed(_));
        let late = self.history.pins.as_ref()?.late_failure.as_ref().filter(|(count, _)| *count == record.count);
        judge
            .obstacle
            .as_ref()
            .filter(|cause| has_failed && self.is_evidence_against_content(cause))
            .or(late.map(|(_, cause)| cause))
    }

    /// Whether a failure shows that pods have tried the content. One that only shows a stall halts the change, and ends by
    /// itself with the stall. A rollback would keep a good change from its workload until somebody acts.
    pub fn is_evidence_against_content(&self, cause: &Failure) -> bool {
        use FailureReason::{CheckFailed, Crashing, MissingConfig, NoProgress, NotReady, Reported};
        let health = &self.dependent.health;
        let is_harmed = |pod: &Pod| {
            !pod.is_available(self.now.into()) && pod.trouble.as_ref().is_some_and(|it| it.reason.is_harm())
        };
        // The status of a built-in kind does not tell a pod that is not ready from one that has no node.
        let has_own_word = health.replicas.is_none() && health.is_current() && health.readiness != Readiness::Ready;
        match cause.reason {
            Crashing | MissingConfig | CheckFailed => true,
            NotReady if !self.pods.all().is_empty() => self.pods.live().any(is_harmed),
            NotReady | NoProgress => has_own_word && self.pods.all().is_empty() && !self.pods.is_loading(),
            Reported => has_own_word,
            _ => false,
        }
    }

    /// The pins that a bump writes. Those that are frozen stay, unless the bump is for nothing else.
    pub fn pins_after_bump(&self, Assessment { findings, summary, .. }: &Assessment<'_>) -> Option<Pins> {
        let has_other_change = summary.rotated().next().is_some()
            || findings.iter().any(|it| it.state == SourceState::Changed && !it.is_frozen());
        let stays = |it: &Finding<'_>| {
            let is_frozen = it.is_frozen() && (has_other_change || !it.state.is_owed());
            it.pinned_to().is_some() && (is_frozen || it.state == SourceState::Withheld)
        };
        self.pins_with(findings, stays, true)
    }

    /// The pins that a release or a lost revision calls for, if those are others than the pod template has.
    pub fn pins_after_move(&self, findings: &[Finding<'_>]) -> Option<Pins> {
        let (memory, dependent) = (self.history.pins.as_ref()?, self.dependent);
        let release = memory.open_release(self.now.into()).filter(|_| dependent.hold.is_none());
        if release.is_none() && memory.lost.is_empty() {
            return None;
        }
        let serves = dependent.health.replicas.as_ref().is_some_and(|replicas| replicas.available > 0);
        let moves = |it: &Finding<'_>| {
            let Some(PinFinding { named, is_frozen, .. }) = it.pin else { return true };
            let is_lacking = it.state.is_owed() || it.state == SourceState::Withheld;
            // A workload that still serves gets a change only in its turn, also if its revision is lost.
            let must_be_mended = named.is_some_and(|named| memory.lost.contains(&named)) && !(is_lacking && serves);
            let comes_with = |release: Moment| match it.changed.version.0 {
                _ if is_frozen && memory.dropped.get(&it.name).is_some() => false,
                _ if named.is_none() && !is_lacking => true,
                _ if is_frozen => false,
                0 => it.changed.time <= release.time,
                _ => it.changed.version < release.version,
            };
            must_be_mended || (release.is_some_and(comes_with) && it.state != SourceState::Unverified)
        };
        let pins = self.pins_with(findings, |it| !moves(it), release.is_some())?;
        Some(pins).filter(|pins| dependent.pinning.as_ref().is_some_and(|own| !pins.iter().eq(own.pins.iter())))
    }

    /// An unready pod of a template that was taken back, or that a further bump has replaced before it was done. A
    /// StatefulSet does not replace that pod, and waits for it instead.
    pub fn stuck_pod(&self) -> Option<(&'a Pod, &'a Uid)> {
        let (memory, present) = (self.history.pins.as_ref().filter(|_| self.is_stateful_set)?, self.dependent.counter);
        let abandoned = self.history.baseline.abandoned.map_or(0, NonZeroI64::get);
        let proven = self.way_back().and_then(|way_back| way_back.counters.first().copied()).unwrap_or(present);
        let is_stuck = |pod: &&Pod| {
            let count = pod.counters[self.target.rule];
            let is_harmed = pod.trouble.as_ref().is_some_and(|trouble| trouble.reason.is_harm());
            (present < count && count <= abandoned) || (proven < count && count < present && is_harmed)
        };
        // Until its controller has seen the restored template, the pod would come back as it is.
        let replicas = self.dependent.health.replicas.as_ref().filter(|_| self.dependent.health.is_current())?;
        if memory.deleted.len() > replicas.wanted as usize {
            return None;
        }
        let unready = self.pods.live().filter(|pod| !pod.is_available(self.now.into()));
        unready.filter(is_stuck).find_map(|pod| match pod.pins.as_deref()? {
            PodPins::Pinned { uid, .. } => (!memory.deleted.contains(uid)).then_some((pod, uid)),
            PodPins::Missed => None,
        })
    }

    /// Moves each pin to its source's present content, unless it `stays`. With `tidies`, this also drops the pins of the
    /// ConfigMaps that are no longer followed.
    fn pins_with(&self, findings: &[Finding<'_>], stays: impl Fn(&Finding<'_>) -> bool, tidies: bool) -> Option<Pins> {
        let (pinning, PinMemory { lost, dropped, .. }) =
            (self.dependent.pinning.as_ref()?, &**self.history.pins.as_ref()?);
        let own = if pinning.pins.is_empty() && !pinning.pinnable.is_empty() { dropped } else { &pinning.pins };
        let is_followed = |name: &str| {
            findings.iter().any(|it| it.reference.kind == SourceKind::ConfigMap && it.reference.covers(name))
        };
        let is_kept = |(name, suffix): &(&str, Suffix)| is_followed(name) || !(tidies || lost.contains(suffix));
        let mut pins = BTreeMap::new();
        for (name, suffix) in own.iter().filter(is_kept) {
            pins.entry(name).or_insert(suffix);
        }
        let with_pin = || findings.iter().filter_map(|it| Some((it, it.pin?)));
        let staying: BTreeSet<_> = with_pin().filter(|(it, _)| stays(it)).map(|(it, _)| &it.name).collect();
        for (finding, pin) in with_pin().filter(|(it, _)| !staying.contains(&it.name)) {
            // A revision outlives its source, unless the deletion is itself a change.
            let target = pin.present.or(pin.named.filter(|_| !finding.state.is_owed()));
            let target =
                target.or_else(|| pinning.is_optional(&finding.name).then(|| Pin::empty(&finding.name).suffix));
            match target.filter(|suffix| pin.is_wanted && !lost.contains(suffix)) {
                Some(suffix) => pins.insert(&finding.name, suffix),
                None => pins.remove(&*finding.name),
            };
        }
        Some(Pins::new(&pins))
    }
}

impl Assessment<'_> {
    /// Narrows the changes to those that a pod template with these pins delivers.
    pub fn deliver_with(&mut self, pins: &Pins) {
        for finding in &mut self.findings {
            let names_other = |pin: PinFinding| pins.get(&finding.name).is_some_and(|it| Some(it) != pin.present);
            let is_left_out = finding.pin.is_some_and(names_other);
            if finding.state.is_owed() || finding.state == SourceState::Withheld || (is_left_out && finding.is_undone())
            {
                finding.state = if is_left_out { SourceState::Withheld } else { SourceState::Changed };
            }
        }
    }
}
