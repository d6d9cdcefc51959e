//! What a dependent's findings add up to. The decision follows from this alone.
//!
//! The index keeps a summary for each dependent. When one source changes, it replaces that source's finding, and so
//! need not compare the dependent's other sources again.

use std::collections::{BTreeMap, BTreeSet};

use super::{Decision, Finding, FindingId, LiveRead, PinWork, Rotations, SourceState};
use crate::{
    base::{digest::Digest, object::Name},
    bump::{
        engine::store::SourceId,
        model::{dependent::Dependent, problem::Problem, record::Record},
    },
};

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each says that a different thing is awaited")]
pub struct Summary {
    /// The problem for which the dependent cannot be served at all.
    pub(super) skip: Option<Box<Problem>>,
    pub(super) is_loading: bool,
    pub must_read_key: bool,
    pub save: Save,
    /// The sources for which a bump is owed, each with its digest or `None` if it is deleted. There is usually only
    /// one, so a sorted list takes much less memory than a map.
    changed: Vec<(FindingId, Option<Digest>)>,
    /// This is set if it follows secrets-store CSI volumes.
    pub rotations: Option<Box<Rotations>>,
    /// Whether a release is about to deliver a change.
    pub awaits_release: bool,
    /// Whether the pods must be listed before there can be a decision.
    pub awaits_pods: bool,
    pub(super) pin_work: Option<PinWork>,
    pub(super) needs_all_findings: bool,
    /// Most dependents have none of these, and then pay no memory for them.
    rare_findings: Option<Box<RareFindings>>,
}

#[derive(Default)]
struct RareFindings {
    /// Those of the changed sources that have `bumper.dev/pause`.
    paused: BTreeSet<FindingId>,
    /// Those of them whose pin stays where it is.
    frozen: BTreeSet<FindingId>,
    /// The sources that are to be pinned, and are not yet.
    unpinned: BTreeSet<FindingId>,
    unverified: BTreeMap<FindingId, SourceId>,
    /// The ids of the references whose source does not exist.
    missing: BTreeSet<Name>,
}

impl RareFindings {
    /// Adds a finding, in place of any earlier one for the same source.
    fn add(&mut self, id: &FindingId, finding: &Finding<'_>) {
        let reference = finding.reference;
        match reference.watch.filter(|_| finding.state == SourceState::Unverified) {
            Some(watch) => {
                let source = SourceId { watch, namespace: reference.namespace.clone(), name: finding.name.clone() };
                self.unverified.insert(id.clone(), source);
            }
            None => _ = self.unverified.remove(id),
        }
        if finding.is_missing() {
            self.missing.insert(reference.id.clone());
        } else {
            self.missing.remove(&reference.id);
        }
        let is_changed = finding.state == SourceState::Changed;
        for (set, is_member) in [
            (&mut self.paused, is_changed && finding.is_paused),
            (&mut self.frozen, is_changed && finding.is_frozen()),
            (&mut self.unpinned, finding.lacks_pin()),
        ] {
            if is_member {
                set.insert(id.clone())
            } else {
                set.remove(id)
            };
        }
    }

    fn is_empty(&self) -> bool {
        [&self.paused, &self.frozen, &self.unpinned].iter().all(|set| set.is_empty())
            && self.unverified.is_empty()
            && self.missing.is_empty()
    }
}

/// Whether the baseline has to be written to the dependent's annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Save {
    /// The annotation holds it already.
    #[default]
    NotNeeded,
    /// The annotation lacks only changes that need no bump.
    Eventually,
    /// If bumper restarted now, it could take a change for the baseline, and so miss it.
    Promptly,
}

impl Summary {
    /// `contested` is whether another writer keeps removing the record. A bump then does not wait for it to be restored.
    pub fn decision(&self, contested: bool) -> Decision {
        if let Some(problem) = &self.skip {
            return Decision::Skip(Problem::clone(problem));
        }
        if self.is_loading || self.awaits_pods {
            return Decision::WaitForSync;
        }
        if let Some(source) = self.rare_findings.as_ref().and_then(|it| it.unverified.values().next()) {
            return Decision::Verify(LiveRead::Source(source.clone()));
        }
        if self.must_read_key {
            return Decision::Verify(LiveRead::DigestKey);
        }
        if let Some(work) = self.pin_work {
            return Decision::Pins(work);
        }
        match (self.owes_bump(), self.save) {
            (true, Save::Promptly) if contested => Decision::Bump,
            (_, Save::Promptly) => Decision::WriteRecord,
            (true, _) => Decision::Bump,
            (false, Save::Eventually) => Decision::RefreshRecord,
            (false, Save::NotNeeded) if self.awaits_release => Decision::AwaitRelease,
            (false, Save::NotNeeded) => Decision::UpToDate,
        }
    }

    /// Adds a finding, in place of any earlier one for the same source. Returns whether that alters what is owed.
    pub fn add(&mut self, finding: &Finding<'_>, baseline: &Record, dependent: &Dependent) -> bool {
        let id = finding.id();
        let was_frozen = self.frozen().any(|frozen| *frozen == id);
        let mut rare_findings = self.rare_findings.take().map(|boxed| *boxed).unwrap_or_default();
        rare_findings.add(&id, finding);
        self.rare_findings = (!rare_findings.is_empty()).then(|| Box::new(rare_findings));

        if finding.state.is_owed() {
            // The source may have changed back to what the annotation still says. After a restart, that would be no change.
            let stored = dependent.record.record().and_then(|record| finding.recorded_in(record));
            if stored != finding.recorded_in(baseline) {
                self.save = Save::Promptly;
            }
        }
        self.awaits_release |= finding.state == SourceState::InRelease;
        self.awaits_pods |= finding.state == SourceState::AwaitsPods;

        let position = self.changed.binary_search_by(|(other, _)| other.cmp(&id));
        if finding.state != SourceState::Changed {
            return position.map(|position| self.changed.remove(position)).is_ok();
        }
        let digest = finding.current.map(|current| current.digest);
        match position {
            Ok(position) => {
                std::mem::replace(&mut self.changed[position].1, digest) != digest || was_frozen != finding.is_frozen()
            }
            Err(position) => {
                // A list's first allocation would otherwise have room for four.
                self.changed.reserve_exact(usize::from(self.changed.is_empty()));
                self.changed.insert(position, (id, digest));
                true
            }
        }
    }

    /// Whether the finding for one source can be replaced without a look at the others.
    pub fn can_be_amended(&self) -> bool {
        let awaits_something = self.is_loading || self.must_read_key || self.awaits_release || self.awaits_pods;
        self.skip.is_none() && !awaits_something && !self.needs_all_findings && self.pin_work.is_none()
    }

    pub fn owes_bump(&self) -> bool {
        self.has_changes() || self.rotated().next().is_some()
    }

    pub fn awaits_rollback(&self) -> bool {
        self.pin_work == Some(PinWork::RollBack)
    }

    /// The SecretProviderClasses for whose rotation a bump is owed.
    pub fn rotated(&self) -> impl Iterator<Item = &Name> {
        self.rotations.iter().flat_map(|rotations| rotations.owed.keys())
    }

    /// Whether a bump is owed for a source.
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// The sources for which a bump is owed, each with its digest or `None` if it is deleted.
    pub fn changes(&self) -> impl ExactSizeIterator<Item = &(FindingId, Option<Digest>)> {
        self.changed.iter()
    }

    pub fn change(&self, id: &FindingId) -> Option<&(FindingId, Option<Digest>)> {
        self.changed.get(self.changed.binary_search_by(|(other, _)| other.cmp(id)).ok()?)
    }

    /// Whether a pause holds the bump. It does not if the bump can leave the paused change out.
    pub fn has_paused_source(&self) -> bool {
        self.rare_findings.iter().flat_map(|it| &it.paused).any(|id| !self.leaves_out(id))
    }

    /// Whether the bump leaves out this change, which is halted or paused, and goes for the sake of the others.
    pub fn leaves_out(&self, id: &FindingId) -> bool {
        let owed = self.changed.len() + self.rotated().count();
        self.rare_findings.as_ref().is_some_and(|it| it.frozen.contains(id) && it.frozen.len() < owed)
    }

    /// The changes whose pins stay where they are.
    pub fn frozen(&self) -> impl Iterator<Item = &FindingId> {
        self.rare_findings.iter().flat_map(|it| &it.frozen)
    }

    pub fn lacks_pins(&self) -> bool {
        self.rare_findings.as_ref().is_some_and(|it| !it.unpinned.is_empty())
    }

    pub fn has_same_changes(&self, other: &Self) -> bool {
        self.changed == other.changed && self.frozen().eq(other.frozen()) && self.rotated().eq(other.rotated())
    }

    /// How many of the sources that the dependent names do not exist.
    pub fn missing_sources(&self) -> usize {
        self.rare_findings.as_ref().map_or(0, |it| it.missing.len())
    }
}
