//! A dependent as the controller sees it. Where the config is a guess, its record says how much of that guess holds.

use std::collections::BTreeMap;

use super::{
    ClusterView,
    assumed::{Evidence, has_entry, is_in},
    feed::Unread,
};
use crate::{
    base::object::{Kind, Name, Object, SourceKind},
    bump::{
        engine::index::DependentStatus,
        model::{
            dependent::DependentKey,
            outcome::Outcome,
            problem::Problem,
            record::{Record, StoredRecord},
            reference::{Narrowing, Reference},
        },
    },
    rule::RuleId,
};

/// One dependent under one rule.
#[derive(Clone, Copy)]
pub struct DependentView<'a> {
    pub view: &'a ClusterView,
    pub status: DependentStatus<'a>,
    /// This is `None` if the config is known.
    evidence: Option<&'a Evidence>,
}

impl ClusterView {
    pub fn dependent(&self, key: &DependentKey) -> Option<DependentView<'_>> {
        self.index().status(key).map(|status| DependentView::new(self, status))
    }

    /// Every object that a rule applies to, whether or not it is followed.
    pub fn all_dependents(&self) -> impl Iterator<Item = DependentView<'_>> {
        self.index().statuses().map(|status| DependentView::new(self, status))
    }

    /// Each dependent that the controller follows, or reports a problem with.
    pub fn dependents(&self) -> impl Iterator<Item = DependentView<'_>> {
        self.all_dependents().filter(|it| it.is_reported() && it.may_be_covered())
    }

    /// Whether the controller has this rule for the object's kind. A guess has more rules than the real config.
    pub fn has_rule_for(&self, key: &DependentKey) -> bool {
        self.evidence.is_none() || self.dependent(key).is_some_and(DependentView::is_reported)
    }

    /// The object's records whose rules could not even be guessed, by the names of those rules.
    pub fn records_without_rule(&self, object: &Object) -> BTreeMap<String, StoredRecord> {
        let mut records = if self.evidence.is_some() { Evidence::of(object).records } else { BTreeMap::new() };
        for known in self.all_dependents().filter(|it| *it.status.dependent().uid == *object.uid() && it.is_reported())
        {
            records.remove(&known.status.rule().name);
        }
        records
    }
}

impl<'a> DependentView<'a> {
    fn new(view: &'a ClusterView, status: DependentStatus<'a>) -> Self {
        Self { view, status, evidence: view.evidence.as_ref().and_then(|all| all.get(&status.dependent().uid)) }
    }

    pub fn kind(self) -> &'a Kind {
        self.view.watch_plan.kind(self.status.key.target)
    }

    /// The record that is stored on it.
    pub fn record(self) -> Option<&'a Record> {
        match self.evidence {
            Some(evidence) => evidence.record(&self.status.rule().name),
            None => Some(self.status.dependent().record.record()?),
        }
    }

    pub fn outcome(self) -> Option<Outcome> {
        self.status.outcome()
    }

    /// If its outcome is a rollback that a further bump has followed, returns the counts of the two.
    pub fn bump_since_rollback(self) -> Option<(i64, i64)> {
        let record = self.status.record();
        let taken_back = record.rolled_back.as_ref().filter(|_| self.outcome() == Some(Outcome::RolledBack))?.count;
        (taken_back < record.count).then_some((taken_back, record.count))
    }

    /// Reads its pods, and says why they are not known if they are not.
    pub fn read_pods(self) -> Result<(), Unread> {
        let has_pods = self.status.dependent().pods.is_some() && self.is_followed();
        if has_pods { self.view.read_pods(&self.status.key.namespace) } else { Ok(()) }
    }

    /// The SecretProviderClasses whose rotations the controller follows for it.
    pub fn classes(self) -> impl Iterator<Item = &'a Name> {
        let is_noted = move |class: &Name| self.record().and_then(|it| it.csi.as_ref()?.classes.get(class)).is_some();
        self.status.dependent().classes().iter().filter(move |class| self.is_certain() || is_noted(class))
    }

    /// Reads what its CSI volumes hold, and says why that is not known if it is not and it matters.
    pub fn read_mounts(self) -> Result<(), Unread> {
        // Even a class that does not count must be loaded, or the engine would not decide.
        let has_classes = !self.status.dependent().classes().is_empty();
        let read = if has_classes { self.view.read_mounts(&self.status.key.namespace) } else { Ok(()) };
        // Without the driver there are no mounts, unless it has been removed.
        let mut noted = self.record().into_iter().flat_map(|it| &it.csi).flat_map(|it| it.classes.iter());
        let has_had_mounts = noted.any(|(_, class)| !class.pods.is_empty());
        let read =
            read.or_else(|unread| if unread.is_not_installed() && !has_had_mounts { Ok(()) } else { Err(unread) });
        if self.classes().next().is_some() { read.and(self.read_pods()) } else { Ok(()) }
    }

    /// What its owner should fix, on the dependent itself and on its sources.
    pub fn problems(self) -> Vec<Problem> {
        self.view.engine.problems(self.status.key)
    }

    /// Whether the controller is known to see it as this view does. If not, only its record counts.
    pub fn is_certain(self) -> bool {
        self.evidence.is_none() && self.view.coverage.covers(&self.status.key.namespace).is_ok()
    }

    pub fn may_be_covered(self) -> bool {
        self.view.coverage.covers(&self.status.key.namespace) != Ok(false)
    }

    /// Whether the controller follows it, or is about to.
    pub fn is_followed(self) -> bool {
        let has_sources = self.status.dependent().is_followed();
        match self.evidence {
            None => has_sources,
            Some(_) if self.record().is_some() => true,
            Some(evidence) if self.status.rule().workload.is_none() => evidence.records.is_empty() && has_sources,
            Some(evidence) => evidence.is_new_under(self.status.key.target) && has_sources,
        }
    }

    /// Whether it is followed, or has a problem to report. Of the rules of a guess, only the first reports a problem.
    fn is_reported(self) -> bool {
        let is_first_rule = self.status.key.target.rule == RuleId::default();
        let reports = self.evidence.is_none_or(|evidence| evidence.records.is_empty() && is_first_rule);
        self.is_followed() || (reports && !self.status.dependent().problems.is_empty())
    }

    /// Whether only the record of a workload, and none of its annotations, suggests that it is followed.
    pub fn may_have_opted_out(self) -> bool {
        self.status.rule().workload.is_some() && self.evidence.is_some_and(|it| !it.has_opted_in)
    }

    /// The references that the controller has too. A guessed rule has more of them than the real one.
    pub fn references(self) -> impl Iterator<Item = &'a Reference> {
        self.status.dependent().references.iter().filter(move |reference| self.has_reference(reference))
    }

    pub fn has_reference(self, reference: &Reference) -> bool {
        self.is_certain() || (self.is_followed() && self.record().is_none_or(|record| is_in(record, reference)))
    }

    /// Whether the controller is known to follow the reference with the same settings, so that digests compare.
    pub fn can_compare(self, reference: &Reference) -> bool {
        self.is_certain() || self.record().is_none_or(|record| has_entry(record, reference))
    }

    /// Names the Secrets that it would follow if the config had `secrets: true`.
    pub fn unfollowed_secrets(self) -> Vec<String> {
        let secrets = self.status.dependent().references.iter().filter(|it| it.kind == SourceKind::Secret);
        let are_off = match (self.evidence, self.record()) {
            (None, _) => !self.view.watch_plan.config.secrets,
            // A record names a digest key as soon as it has a Secret.
            (Some(_), Some(record)) => record.key.is_none() && !secrets.clone().any(|it| is_in(record, it)),
            (Some(_), None) => false,
        };
        let unfollowed = secrets.filter(|it| are_off && it.narrowing != Some(Narrowing::Kinds));
        unfollowed.map(|it| it.label(&it.name_text(), &self.status.key.namespace)).collect()
    }
}
