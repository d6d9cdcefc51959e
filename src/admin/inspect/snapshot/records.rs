//! Gives the state of each dependent in a snapshot. Where the user may not read the config or the digest key, the
//! dependent's record stands in for them.

use std::{collections::BTreeMap, time::Instant};

use super::Snapshot;
use crate::{
    admin::inspect::{
        assumed::{Evidence, has_entry, is_in},
        recorded::{Following, Recorded, Versions, is_compared},
        rollouts::source_of,
        tree::{Node, State},
    },
    base::object::{Name, SourceKind},
    bump::{
        engine::{
            decide::{Assessment, Decision, SourceState},
            gate::Gate,
        },
        model::{
            config_rollout::Phase,
            dependent::{Dependent, DependentKey},
            hold::{Clearance, Hold},
            record::Record,
            reference::{Narrowing, Reference},
        },
    },
    rule::{OnDelete, RuleId},
};

impl Snapshot<'_> {
    /// Returns `None` if the config is known.
    fn evidence(&self, key: &DependentKey) -> Option<&Evidence> {
        self.evidence.get(&self.engine.index().status(key)?.dependent().uid)
    }

    pub fn record(&self, key: &DependentKey) -> Option<&Record> {
        match self.evidence(key) {
            Some(evidence) => evidence.record(&self.watch_plan.rule(key.target).name),
            None => Some(self.engine.index().status(key)?.dependent().record.record()?),
        }
    }

    /// Whether the controller follows the dependent, or is about to.
    pub fn is_followed(&self, key: &DependentKey, dependent: &Dependent) -> bool {
        match self.evidence(key) {
            None => dependent.is_followed(),
            Some(_) if self.record(key).is_some() => true,
            Some(evidence) if self.watch_plan.rule(key.target).workload.is_none() => {
                evidence.records.is_empty() && dependent.is_followed()
            }
            Some(evidence) => evidence.is_new_under(key.target) && dependent.is_followed(),
        }
    }

    /// Whether only the record of a workload, and none of its annotations, suggests that it is followed.
    pub fn may_have_opted_out(&self, key: &DependentKey) -> bool {
        self.watch_plan.rule(key.target).workload.is_some() && self.evidence(key).is_some_and(|it| !it.has_opted_in)
    }

    /// Whether the dependent is followed, or has a problem to report. Assumed rules report a problem only once.
    pub fn is_reported(&self, key: &DependentKey, dependent: &Dependent) -> bool {
        let is_first = self
            .evidence(key)
            .is_none_or(|evidence| evidence.records.is_empty() && key.target.rule == RuleId::default());
        self.is_followed(key, dependent) || (is_first && !dependent.problems.is_empty())
    }

    /// Whether the controller has this reference too. An assumed rule has more of them than the real one.
    pub fn has_reference(&self, key: &DependentKey, dependent: &Dependent, reference: &Reference) -> bool {
        let is_recorded = || self.record(key).is_none_or(|record| is_in(record, reference));
        !self.session.is_assumed() || (self.is_followed(key, dependent) && is_recorded())
    }

    /// Names the Secrets that the dependent would follow if the config had `secrets: true`.
    pub fn unfollowed_secrets(&self, key: &DependentKey, dependent: &Dependent) -> Vec<String> {
        let secrets = dependent.references.iter().filter(|it| it.kind == SourceKind::Secret);
        let are_off = match self.record(key) {
            _ if !self.session.is_assumed() => !self.session.config.secrets,
            // A record names a digest key as soon as it has a Secret.
            Some(record) => record.key.is_none() && !secrets.clone().any(|it| is_in(record, it)),
            None => false,
        };
        let unfollowed = secrets.filter(|it| are_off && it.narrowing != Some(Narrowing::Kinds));
        unfollowed.map(|it| it.label(&it.name_text(), &key.namespace)).collect()
    }

    /// Under an assumed rule, only the findings of the references that the record has are kept.
    pub fn assessment(&self, key: &DependentKey) -> Option<Assessment<'_>> {
        let mut assessment = self.engine.index().status(key)?.assess(Instant::now());
        if let Some(record) = self.record(key).filter(|_| self.session.is_assumed()) {
            assessment.findings.retain(|finding| has_entry(record, finding.reference));
        }
        Some(assessment)
    }

    /// An assumed rule has no `rollout`, but an unfinished ConfigRollout shows that the real one has.
    pub fn gate(&self, key: &DependentKey) -> Option<Gate> {
        let gate = self.engine.index().status(key)?.gate(Instant::now());
        if !self.session.is_assumed() || matches!(gate, Gate::Held(_)) {
            return Some(gate);
        }
        let (rule, assessment) = (&self.watch_plan.rule(key.target).name, self.assessment(key)?);
        let rollouts = assessment.changes().filter_map(|change| self.rollout(rule, &source_of(change)).ok()?);
        let is_staged = rollouts.filter_map(|it| it.status.as_ref()).any(|status| status.phase != Phase::Complete);
        Some(if is_staged { Gate::Held(Hold::Staged(Clearance::Unplanned)) } else { gate })
    }

    /// Reads the versions of the sources whose digests cannot be compared.
    pub(super) async fn read_versions(&mut self) {
        let keys = self.engine.index().statuses().map(|status| status.key);
        let entries: Vec<_> = keys.flat_map(|key| self.uncompared(key)).map(|(_, entry, _)| entry).collect();
        self.versions = Versions::read(&self.session.client, &entries).await;
    }

    /// Returns each entry of the record that the index could not compare, with its id and its reference.
    fn uncompared(&self, key: &DependentKey) -> Vec<(Name, Recorded, Option<&Reference>)> {
        let (Some(status), Some(record), Some(assessment)) =
            (self.engine.index().status(key), self.record(key), self.assessment(key))
        else {
            return Vec::new();
        };
        let entries = record.refs.iter().filter_map(|(id, entry)| {
            let reference = status.dependent().reference(id);
            let mut findings = assessment.findings.iter().filter(|finding| finding.reference.id == *id);
            if reference.is_some() && findings.all(|finding| is_compared(finding, entry, !self.session.is_assumed())) {
                return None;
            }
            Some((id.clone(), Recorded::read(id, entry, &key.namespace)?, reference))
        });
        entries.collect()
    }

    /// For the id of each entry that the index could not compare, says what the versions of its sources show.
    pub fn by_version(&self, key: &DependentKey) -> BTreeMap<Name, Vec<Node>> {
        let bumps_on_delete = self.watch_plan.rule(key.target).on_delete == OnDelete::Bump;
        let nodes = self.uncompared(key).into_iter().map(|(id, entry, reference)| {
            let following = reference.and_then(|reference| {
                Some(Following {
                    reference,
                    selector: &self.watch_plan.sources[reference.watch?].selector,
                    bumps_on_delete,
                })
            });
            (id, self.versions.compare(entry, following.as_ref()))
        });
        nodes.collect()
    }

    pub fn state(&self, key: &DependentKey, dependent: &Dependent) -> State {
        let (Some(assessment), Some(gate), Ok(_)) = (self.assessment(key), self.gate(key), self.covers(&key.namespace))
        else {
            return State::Unknown;
        };
        if !self.is_followed(key, dependent) || matches!(assessment.decision, Decision::Skip(_)) {
            return State::NotFollowed;
        }
        let Some(record) = self.record(key) else { return State::NotAdopted };
        let by_version: Vec<_> = self.by_version(key).into_values().flatten().filter_map(|node| node.state).collect();
        let has = |state| assessment.findings.iter().any(|finding| finding.state == state);
        // The record tells of a release even where the source that it carries cannot be compared.
        let awaits_release = assessment.decision == Decision::AwaitRelease
            || (record.release.is_some() && by_version.contains(&State::Unknown));
        let lacks_entry = dependent.references.iter().any(|it| it.watch.is_some() && !has_entry(record, it));

        // What is known comes first, so that one source that cannot be read does not hide it.
        if awaits_release {
            State::Pending
        } else if assessment.changes().next().is_some() {
            if matches!(gate, Gate::Held(_)) { State::Held } else { State::Pending }
        } else if !self.session.is_assumed() && (assessment.rekeyed || lacks_entry) {
            State::NotAdopted
        } else if assessment.missing().next().is_some() || by_version.contains(&State::Missing) {
            State::MissingSource
        } else if has(SourceState::Unverified) || by_version.contains(&State::Unknown) {
            State::Unknown
        } else {
            State::UpToDate
        }
    }
}
