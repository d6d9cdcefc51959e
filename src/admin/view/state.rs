//! Says whether a dependent has its sources' present content. The commands word this, or wait for it.
//!
//! The answer is that of the controller's own `decide` and `gate`. Where the user may not read the config or the digest
//! key, the [versions](super::versions) in the dependent's record stand in for them.

use std::{collections::BTreeMap, time::Instant};

use super::{
    assumed::has_entry,
    dependent::DependentView,
    rollouts::{LastChange, source_of},
    versions::{self, Compared},
};
use crate::{
    admin::tree::State,
    base::object::Name,
    bump::{
        engine::{
            decide::{Assessment, Decision, Finding, Rotations, SourceState, digest_of_contents},
            gate::Gate,
        },
        model::{
            config_rollout::Phase,
            hold::{Clearance, Hold},
            outcome::Outcome,
            problem::Problem,
            record::Record,
        },
    },
};

/// How far a dependent is from having its sources' present content.
#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    /// The controller leaves it alone until this problem is mended.
    Skipped(Problem),
    NotFollowed,
    /// Its record has yet to be written, or lacks a reference.
    NotAdopted,
    /// Someone else's new pod template carries a change, and has yet to replace the old pods.
    InRelease,
    /// A bump is owed, and waits only for `quiet` or for its turn.
    Pending,
    Held(Hold),
    /// A source differs from the record, but our view of it may be the older of the two.
    Unverified,
    MissingSource,
    /// A source cannot be compared, and may have changed.
    Unknown,
    UpToDate,
}

pub struct DependentState<'a> {
    pub dependent: DependentView<'a>,
    pub delivery: Delivery,
    /// The answer for the bump that is owed. If none is, it is the answer for a change that is seen now.
    pub gate: Gate,
    /// What the engine has found for each source.
    pub findings: Vec<Finding<'a>>,
    /// What it has found for the sources that the controller follows with other settings than the assumed ones.
    pub approximate: Vec<Finding<'a>>,
    /// For the id of each entry of the record that the engine could not compare, what the versions show.
    pub by_version: BTreeMap<Name, Vec<Compared<'a>>>,
    pub rotations: Rotations,
}

impl<'a> DependentState<'a> {
    pub fn of(dependent: DependentView<'a>) -> Self {
        let (view, status, now) = (dependent.view, dependent.status, Instant::now());
        let references = &status.dependent().references;
        // Even a reference that does not count must be loaded, or the engine would not decide.
        for reference in references {
            view.read_sources(reference);
        }
        let has_unread_pods = dependent.read_pods().is_err();
        let has_unread_mounts = dependent.read_mounts().is_err();
        let mut assessment = status.assess(now);
        let incomparable = assessment.findings.extract_if(.., |it| !dependent.can_compare(it.reference));
        let approximate = incomparable.filter(|it| dependent.has_reference(it.reference)).collect();
        let by_version = versions::of_uncompared(dependent, &assessment.findings);

        let by_versions_alone = Delivery::by_versions(by_version.values().flatten());
        let rotations = assessment.summary.rotations.as_deref().cloned().unwrap_or_default();
        let is_owed = assessment.changes().next().is_some() || !rotations.owed.is_empty();
        let is_rolled_back = !is_owed && assessment.findings.iter().any(|it| it.state == SourceState::Withheld);
        let lasting_hold = is_rolled_back
            .then_some(Hold::RolledBack)
            .or((!is_owed && !rotations.stopped.is_empty()).then_some(Hold::RotationLoop));
        let gate = lasting_hold.map_or_else(|| gate(dependent, &assessment, now), Gate::Held);
        // The record tells of a release even where the engine cannot, as it lacks the rule, a digest or the order of versions.
        let may_be_in_release = (is_owed && !view.watch_plan.config.ordered_versions)
            || (!is_owed && !dependent.is_certain())
            || by_version.values().flatten().any(|it| it.unproven.is_some() || it.state() == Some(State::Unknown));
        let lacks_entry = |record: &Record| {
            let classes = |record: &Record| record.csi.as_ref().map_or(0, |noted| noted.classes.len());
            references.iter().any(|it| it.watch.is_some() && !has_entry(record, it))
                || classes(record) < classes(&assessment.baseline)
        };

        // What is known comes first, so that one source that cannot be read does not hide it.
        let delivery = match (&assessment.decision, dependent.record(), gate) {
            (Decision::Skip(problem), ..) => Delivery::Skipped(problem.clone()),
            _ if !dependent.is_followed() => Delivery::NotFollowed,
            (_, None, _) => Delivery::NotAdopted,
            (Decision::AwaitRelease, ..) => Delivery::InRelease,
            (_, Some(record), _) if record.release.is_some() && may_be_in_release => Delivery::InRelease,
            (.., Gate::Held(hold)) if is_owed || lasting_hold.is_some() => Delivery::Held(hold),
            _ if is_owed => Delivery::Pending,
            (_, Some(record), _) if dependent.is_certain() && (assessment.rekeyed || lacks_entry(record)) => {
                Delivery::NotAdopted
            }
            _ if assessment.findings.iter().any(|it| it.state == SourceState::Unverified) => Delivery::Unverified,
            // The controller has seen a pod that started with content that has since been taken back.
            (_, Some(record), _) if has_unread_pods && !record.left.is_empty() => Delivery::Unverified,
            _ if assessment.missing().next().is_some() => Delivery::MissingSource,
            _ if has_unread_mounts || dependent.classes().any(|it| rotations.unknown.contains_key(it)) => {
                Delivery::Unknown
            }
            _ => by_versions_alone,
        };
        Self { dependent, delivery, gate, findings: assessment.findings, approximate, by_version, rotations }
    }

    /// The sources whose changes it is owed.
    pub fn changes(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.state.is_owed())
    }

    /// The changes that it runs with, and that checks may judge.
    pub fn checked_changes(&self) -> impl Iterator<Item = LastChange<'a>> {
        let DependentView { view, status, .. } = self.dependent;
        let may_have_checks = !status.rule().checks().is_empty() || !self.dependent.is_certain();
        let is_checked = may_have_checks && status.outcome() == Some(Outcome::Done);
        let findings =
            self.findings.iter().chain(&self.approximate).filter(move |it| is_checked && !it.state.is_owed());
        findings.filter_map(move |it| view.last_change(status.rule(), &source_of(it)).ok()?)
    }

    /// The sources whose pins an undo has taken back.
    pub fn undone(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.is_undone())
    }

    /// Whether an undo has taken back a change that is halted or paused, so that a restart would not deliver it.
    pub fn has_undone_frozen_change(&self) -> bool {
        let DependentView { view, status, .. } = self.dependent;
        let halt = |it: &Finding<'_>| view.last_change(status.rule(), &source_of(it)).ok()??.halt;
        self.undone().any(|it| it.is_paused || halt(it).is_some())
    }

    /// Whether its outcome is that of all that it is owed, as a release carries that.
    pub fn is_owed_only_carried_change(&self) -> bool {
        let carried = self.dependent.record().and_then(|record| record.carried.as_ref()?.rollout.as_ref());
        carried.filter(|_| self.delivery == Delivery::InRelease).is_some_and(|carried| {
            let compared = self.changes().map(|change| change.current.map(|current| current.at));
            let uncompared = self.by_version.values().flatten().filter_map(|it| it.unproven).map(Some);
            let newest = carried.since.map(|since| since.version);
            let has_no_later_write = compared.chain(uncompared).all(|version| version.is_some() && version <= newest);
            has_no_later_write
                || (self.by_version.is_empty() && carried.content == Some(digest_of_contents(self.changes())))
        })
    }

    /// The word for this state. It is `unknown` if the config may not cover the dependent's namespace.
    pub fn word(&self) -> State {
        let DependentView { view, status, .. } = self.dependent;
        view.coverage.covers(&status.key.namespace).map_or(State::Unknown, |_| self.delivery.word())
    }
}

/// A guessed rule has no `rollout`, but an unfinished ConfigRollout shows that the real one has.
fn gate(dependent: DependentView<'_>, assessment: &Assessment<'_>, now: Instant) -> Gate {
    let DependentView { view, status, .. } = dependent;
    let changes = assessment.changes().filter_map(|it| view.last_change(status.rule(), &source_of(it)).ok()?);
    // All are read, and not only the first, as each may have to be named as the reason for a hold.
    let unfinished = changes.filter(|change| change.status.phase != Phase::Complete).count();
    let noted = dependent.record().and_then(|record| record.held).filter(|_| unfinished == 0);
    match (status.gate(now), noted) {
        (Gate::Open | Gate::Delayed { .. } | Gate::Held(Hold::Staged(_)), Some(hold)) => {
            Gate::Held(Hold::StagedElsewhere(hold))
        }
        (Gate::Open | Gate::Delayed { .. }, _) if unfinished > 0 && !status.dependent().needs_clearance => {
            Gate::Held(Hold::Staged(Clearance::Unplanned))
        }
        (gate, _) => gate,
    }
}

impl Delivery {
    /// What sources add up to of which only the versions are known.
    pub fn by_versions<'a, 'v: 'a>(sources: impl Iterator<Item = &'a Compared<'v>>) -> Self {
        sources.fold(Self::UpToDate, |so_far, source| match source.state() {
            Some(State::Missing) => Self::MissingSource,
            Some(State::Unknown) if so_far == Self::UpToDate => Self::Unknown,
            _ => so_far,
        })
    }

    pub fn word(&self) -> State {
        match self {
            Self::Skipped(_) | Self::NotFollowed => State::NotFollowed,
            Self::NotAdopted => State::NotAdopted,
            Self::InRelease | Self::Pending => State::Pending,
            Self::Held(_) => State::Held,
            Self::MissingSource => State::MissingSource,
            Self::Unverified | Self::Unknown => State::Unknown,
            Self::UpToDate => State::UpToDate,
        }
    }
}
