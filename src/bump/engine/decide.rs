//! The decision: compare what a dependent has been told with what its sources hold.
//!
//! A bump needs a difference, and proof that our view is no older than the record's.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    history::History,
    store::{Before, CachedSource, Phase, Sources, Store},
};
use crate::{
    base::object::{Name, SourceKind, Version},
    bump::model::{
        dependent::{Dependent, Hold},
        problem::Problem,
        record,
        record::{Entry, Record, StoredRecord, VersionedDigest},
        reference::{MAX_SOURCES, Reference},
        source::Source,
    },
    rule::{OnDelete, Rule},
};

/// How many departed members of a pattern or selector are remembered, should they come back.
pub const DEPARTED: usize = 32;

/// Everything that a decision depends on.
pub struct Facts<'a> {
    pub rule: &'a Rule,
    pub dependent: &'a Dependent,
    pub history: &'a History,
    pub sources: &'a Sources,
    /// Whether versions of different kinds can be compared.
    pub ordered: bool,
    /// Whether a rival keeps removing the record, so that saving it must not hold up a bump.
    pub contested: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Nothing,
    /// It cannot be served until its owner mends this.
    Skip(Problem),
    /// A watch that it needs is still on its first list.
    Wait,
    Hold(Hold),
    /// Read these live, then decide again.
    Verify(Vec<LiveRead>),
    /// Write the record, and leave the counter.
    Record,
    Bump,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LiveRead {
    Source { watch: usize, namespace: Name, name: Name },
    DigestKey,
}

pub struct Assessment<'a> {
    pub decision: Decision,
    /// The record with all that needs no bump brought up to date.
    pub known: Arc<Record>,
    /// How each source stands.
    pub findings: Vec<Finding<'a>>,
    /// Whether the entries of Secrets were adopted again under a new key.
    pub rekeyed: bool,
}

pub struct Finding<'a> {
    pub reference: &'a Reference,
    pub name: Name,
    /// What it holds now. `None` is absent, or unknown.
    pub now: Option<VersionedDigest>,
    pub state: SourceState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceState {
    /// It cannot be read.
    Unknown,
    Same,
    /// It differs, but our view may be the older one.
    Doubtful,
    /// It differs, but the dependent need not be told.
    Had,
    Changed,
}

pub fn decide<'a>(facts: &Facts<'a>) -> Assessment<'a> {
    let mut assessment = Assessment {
        decision: Decision::Nothing,
        known: facts.history.known.clone(),
        findings: Vec::new(),
        rekeyed: false,
    };
    assessment.decision = facts.examine(&mut assessment).unwrap_or_else(Decision::Skip);
    assessment
}

impl<'a> Assessment<'a> {
    pub fn changes(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.state == SourceState::Changed)
    }

    pub fn missing(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|it| it.now.is_none() && it.state != SourceState::Unknown && it.member().is_none())
    }

    /// The record as it will be once the changes are delivered.
    pub fn delivered(&self) -> Record {
        let mut record = Record::clone(&self.known);
        self.changes().for_each(|finding| finding.enter(&mut record));
        record
    }
}

impl Finding<'_> {
    fn member(&self) -> Option<&Name> {
        self.reference.name_match.name().is_none().then_some(&self.name)
    }

    fn enter(&self, record: &mut Record) {
        if let Some(entry) = record.refs.get_mut(&self.reference.id) {
            entry.set(self.member(), self.now);
        }
    }
}

impl<'a> Facts<'a> {
    fn examine(&self, assessment: &mut Assessment<'a>) -> Result<Decision, Problem> {
        let references = &self.dependent.references;
        if let StoredRecord::Newer(format) = self.dependent.record {
            return Err(Problem::invalid(format!(
                "it is left alone, as {} has format {format}, from a newer bumper; upgrade, or remove the annotation",
                self.rule.record_key
            )));
        }
        if references.len() > MAX_SOURCES {
            return Err(Problem::too_many_sources());
        }
        let asked = |id: &Name| references.binary_search_by(|reference| reference.id.cmp(id)).is_ok();
        if !assessment.known.refs.keys().all(asked) {
            Arc::make_mut(&mut assessment.known).refs.retain(|id, _| asked(id));
        }

        let key_in_doubt = !self.settle_key(assessment);
        let mut loading = false;
        for reference in references {
            let Some(store) = reference.watch.map(|watch| &self.sources.stores[watch]) else { continue };
            let key = if reference.kind == SourceKind::Secret { self.sources.key.phase } else { Phase::Synced };
            loading |= store.phase == Phase::Loading || key == Phase::Loading;
            if store.phase == Phase::Synced
                && key == Phase::Synced
                && !(key_in_doubt && reference.kind == SourceKind::Secret)
            {
                Comparison { facts: self, reference, store }.run(assessment)?;
            } else {
                let name = reference.name_match.text().into();
                assessment.findings.push(Finding { reference, name, now: None, state: SourceState::Unknown });
            }
        }
        if loading { Ok(Decision::Wait) } else { self.conclude(assessment, key_in_doubt) }
    }

    fn conclude(&self, assessment: &Assessment<'_>, key_in_doubt: bool) -> Result<Decision, Problem> {
        let doubtful = assessment.findings.iter().filter(|finding| finding.state == SourceState::Doubtful);
        let doubts: Vec<_> = (doubtful.filter_map(|Finding { reference, name, .. }| {
            Some(LiveRead::Source {
                watch: reference.watch?,
                namespace: reference.namespace.clone(),
                name: name.clone(),
            })
        }))
        .chain(key_in_doubt.then_some(LiveRead::DigestKey))
        .collect();
        if !doubts.is_empty() {
            return Ok(Decision::Verify(doubts));
        }

        let changed = assessment.changes().next().is_some();
        let unsaved = !assessment.known.refs.is_empty() && self.dependent.record.record() != Some(&assessment.known);
        if !changed && !unsaved {
            return Ok(Decision::Nothing);
        }
        // Measured without the last bump, for which there is room to spare.
        let mut next = assessment.delivered();
        next.last = None;
        if next.encode().len() > record::MAX_BYTES - 2048 {
            return Err(Problem::limit("it is not bumped, as its record would pass the limit of 64 KiB"));
        }
        // The baseline is saved before a bump starts to wait, so that a restart cannot lose the change.
        Ok(match self.dependent.hold {
            None if changed && (!unsaved || self.contested) => Decision::Bump,
            Some(hold) if !unsaved => Decision::Hold(hold),
            _ => Decision::Record,
        })
    }

    /// Brings the record under our digest key. False if it must first be read again.
    fn settle_key(&self, assessment: &mut Assessment<'_>) -> bool {
        let secrets =
            || self.dependent.references.iter().filter(|it| it.kind == SourceKind::Secret && it.watch.is_some());
        let Some(key) = self.sources.key.key.as_ref().filter(|_| secrets().next().is_some()) else { return true };
        match assessment.known.key.as_deref() {
            Some(id) if id == key.id() => return true,
            Some(_) if self.sources.key.read < self.history.known_since => return false,
            other => assessment.rekeyed = other.is_some(),
        }
        let known = Arc::make_mut(&mut assessment.known);
        known.key = Some(key.id().into());
        for reference in secrets() {
            known.refs.remove(&reference.id);
        }
        true
    }
}

/// One reference against the store that holds its sources.
struct Comparison<'c, 'a> {
    facts: &'c Facts<'a>,
    reference: &'a Reference,
    store: &'a Store,
}

impl<'a> Comparison<'_, 'a> {
    fn run(&self, assessment: &mut Assessment<'a>) -> Result<(), Problem> {
        let reference = self.reference;
        let mut names: BTreeSet<Name> = match reference.name_match.name() {
            Some(name) => [name.clone()].into(),
            None => self.store.names_in(&reference.namespace).filter(|name| reference.covers(name)).cloned().collect(),
        };
        let counted = assessment.findings.iter().filter(|it| it.now.is_some() || it.member().is_none()).count();
        if counted + names.iter().filter(|name| self.now(name).is_some()).count() > MAX_SOURCES {
            return Err(Problem::too_many_sources());
        }

        if !assessment.known.refs.contains_key(&reference.id) {
            let entry = self.adopt(&names);
            Arc::make_mut(&mut assessment.known).refs.insert(reference.id.clone(), entry);
        }
        let entry = &assessment.known.refs[&reference.id];
        names.extend(entry.members.keys().cloned());

        let mut departed: Vec<_> = entry.members.iter().filter(|(name, _)| self.now(name).is_none()).collect();
        departed.sort_by_key(|(_, sighting)| std::cmp::Reverse(sighting.at));
        let surplus: BTreeSet<_> = departed.into_iter().skip(DEPARTED).map(|(name, _)| name).collect();

        let first = assessment.findings.len();
        for name in names {
            let now =
                self.now(&name).and_then(|source| self.sight(&name, source, self.cached(&name)?.freshness.version));
            let mut finding = Finding { reference, name, now, state: SourceState::Same };
            finding.state = self.compare(entry, &finding, surplus.contains(&finding.name));
            assessment.findings.push(finding);
        }
        for finding in assessment.findings[first..].iter().filter(|finding| finding.state == SourceState::Had) {
            finding.enter(Arc::make_mut(&mut assessment.known));
        }
        Ok(())
    }

    /// The baseline of a new reference: what its sources held when the dependent took it on.
    fn adopt(&self, names: &BTreeSet<Name>) -> Entry {
        let since = self.facts.dependent.version();
        let mut entry = Entry { since, ..Entry::default() };
        for (name, cached) in names.iter().filter_map(|name| Some((name, self.cached(name)?))) {
            // The watch of the sources can be ahead of the watch of the dependents.
            let overtaken =
                self.facts.ordered && self.facts.history.live && since > Version(0) && cached.changed > since;
            let sighting = match &cached.before {
                Before::Absent(_) if overtaken => None,
                Before::Was(source) if overtaken => self.sight(name, source, Version(cached.changed.0 - 1)),
                _ => cached.now.as_ref().and_then(|source| self.sight(name, source, cached.freshness.version)),
            };
            entry.set(self.reference.name_match.name().is_none().then_some(name), sighting);
        }
        entry
    }

    fn compare(&self, entry: &Entry, finding: &Finding<'_>, surplus: bool) -> SourceState {
        let Facts { rule, history, .. } = self.facts;
        let told = entry.get(finding.member());
        if told.map(|told| told.digest) == finding.now.map(|now| now.digest) {
            return SourceState::Same;
        }

        let cached = self.cached(&finding.name);
        let later_than_told = told.zip(cached).is_some_and(|(told, cached)| cached.freshness.version > told.at);
        let certain =
            later_than_told || self.store.read(&self.reference.namespace, &finding.name) > history.known_since;
        // A mark beyond the dependent's own version is from another etcd's history.
        let changed_before = |mark: Version| {
            self.facts.ordered
                && mark <= self.facts.dependent.version()
                && cached.is_some_and(|cached| cached.changed < mark)
        };

        let ignored_departure = finding.now.is_none() && rule.on_delete == OnDelete::Ignore;
        if ignored_departure && !surplus {
            return if later_than_told && changed_before(entry.since) { SourceState::Had } else { SourceState::Same };
        }
        if !certain {
            return SourceState::Doubtful;
        }
        let awaited = self.facts.ordered
            && told.is_none()
            && self.reference.name_match.is_written_as(&finding.name)
            && matches!(cached, Some(CachedSource { before: Before::Absent(since), .. }) if history.awaits(&self.reference.id, *since));
        let had = ignored_departure || awaited || changed_before(entry.since) || changed_before(history.restarted);
        if had || cached.is_some_and(|cached| self.is_muted(cached)) { SourceState::Had } else { SourceState::Changed }
    }

    fn is_muted(&self, cached: &CachedSource) -> bool {
        match (&cached.now, &cached.before) {
            (Some(source), _) | (None, Before::Was(source)) => self.reference.mutes(source.mute_annotations),
            (None, _) => false,
        }
    }

    fn cached(&self, name: &str) -> Option<&'a CachedSource> {
        self.store.get(&self.reference.namespace, name)
    }

    fn now(&self, name: &str) -> Option<&'a Source> {
        self.store.source(&self.reference.namespace, name)
    }

    fn sight(&self, name: &str, source: &Source, at: Version) -> Option<VersionedDigest> {
        let digest = source.digest(self.facts.rule.content, self.reference.keys.as_deref());
        let digest = match self.reference.kind {
            SourceKind::ConfigMap => digest,
            SourceKind::Secret => self.facts.sources.key.key.as_ref()?.seal(&self.reference.namespace, name, digest),
        };
        Some(VersionedDigest { digest, at })
    }
}
