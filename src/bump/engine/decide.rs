//! Decides whether a dependent is owed a bump.
//!
//! The dependent's record holds a digest of each source as the dependent last received it. [`decide`] compares those
//! digests with what the sources hold now, and [`compare`] gives each source a [`SourceState`]. Those findings
//! add up to a [`Summary`], and the first of these that applies is the decision:
//!
//! 1. `Skip`: the dependent is past a limit, or has a record from a newer bumper.
//! 2. `WaitForSync`: one of its sources, the digest key, or the pods that must settle a doubt have not been loaded yet.
//! 3. `Verify`: a source or the digest key differs from the record, but our cache may be the older of the two.
//! 4. `Pins`: its pins call for something that does not wait, such as a rollback. [`by_pins`] finds that.
//! 5. `WriteRecord`: the record is missing, or lacks a new reference. This comes before a bump, because a restart
//!    during the bump's wait would otherwise adopt the changed source, and the change would be lost.
//! 6. `Bump`: a source has changed, or [`by_mounts`] has found a rotation.
//! 7. `RefreshRecord`: a source has changed in a way that needs no bump.
//! 8. `AwaitRelease`: a source has changed, and someone else's new pod template is about to deliver that.
//! 9. `UpToDate`.
//!
//! Whether an owed bump may be sent now is a separate question, which `gate` answers.

mod adopt;
mod by_mounts;
mod by_pins;
mod by_pods;
mod compare;
mod summary;

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;

use self::compare::Comparison;
pub use self::{
    by_mounts::Rotations,
    by_pins::PinWork,
    by_pods::digest_of_contents,
    summary::{Save, Summary},
};
pub use super::finding::{Finding, FindingId, SourceState};
use super::{
    history::History,
    mounts::Mounts,
    pods::PodsOf,
    store::{Phase, SourceId, Sources},
};
use crate::{
    base::{
        name_map::NameMap,
        object::{Name, SourceKind, Uid},
    },
    bump::model::{
        delivery::DeliveredChange,
        dependent::Dependent,
        problem::Problem,
        record::{self, Record, StoredRecord},
        reference::{MAX_SOURCES, Reference},
        trim::dropped_entries,
        watch_plan::Target,
    },
    rule::Rule,
};

/// The part of the record's size limit that is set aside for its description of the last bump.
const LAST_BUMP_BYTES: usize = 2048;

/// Everything that a decision depends on.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Facts<'a> {
    pub rule: &'a Rule,
    pub dependent: &'a Dependent,
    pub history: &'a History,
    pub sources: &'a Sources,
    pub pods: PodsOf<'a>,
    pub mounts: &'a Mounts,
    pub target: Target,
    pub namespace: &'a str,
    pub now: Timestamp,
    /// Whether the config allows a source's `resourceVersion` to be compared with the dependent's.
    pub ordered_versions: bool,
    /// Whether another writer keeps removing the record. A bump then does not wait for the record to be restored.
    pub contested: bool,
    pub is_stateful_set: bool,
    /// A command writes no pins, and a dry run pretends to only once.
    pub may_write_pins: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// The dependent is left alone until its owner mends this problem.
    Skip(Problem),
    /// A watch that the dependent needs has not finished its first list.
    WaitForSync,
    /// This must be read from the API server before there can be a decision.
    Verify(LiveRead),
    Pins(PinWork),
    /// The record must be written soon, and the counter must stay as it is.
    WriteRecord,
    /// A bump is owed.
    Bump,
    /// The record should be brought up to date once the sources are quiet, and the counter must stay as it is.
    RefreshRecord,
    /// A change is still owed, but needs no bump if the release that is under way finishes.
    AwaitRelease,
    UpToDate,
}

/// Something that must be read from the API server, because our cached copy may be older than a record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LiveRead {
    Source(SourceId),
    DigestKey,
    /// The dependent with this uid, of which too little was kept while its namespace had no room for it.
    Dependent(Uid),
}

/// A decision, with the findings that led to it.
pub struct Assessment<'a> {
    pub decision: Decision,
    pub summary: Summary,
    /// The record as it should be without a bump: new references are added, and those that are gone are dropped.
    pub baseline: Arc<Record>,
    /// There is one finding for each source of each reference.
    pub findings: Vec<Finding<'a>>,
    /// Whether the digest key has changed, so that the dependent's Secrets were adopted again.
    pub rekeyed: bool,
}

pub fn decide<'a>(facts: &Facts<'a>) -> Assessment<'a> {
    let mut assessment = Assessment {
        decision: Decision::UpToDate,
        summary: Summary::default(),
        baseline: facts.history.baseline.clone(),
        findings: Vec::new(),
        rekeyed: false,
    };
    assessment.summary.skip = compare_all(facts, &mut assessment).err().map(Box::new);
    assessment.decision = assessment.summary.decision(facts.contested);
    assessment
}

/// Fills in the baseline, the findings and their summary.
fn compare_all<'a>(facts: &Facts<'a>, assessment: &mut Assessment<'a>) -> Result<(), Problem> {
    check_can_be_served(facts)?;
    assessment.drop_unused_entries(facts);
    assessment.summary.must_read_key = assessment.reconcile_digest_key(facts) == KeyCheck::MustBeRead;

    let Assessment { summary, baseline, findings, .. } = assessment;
    let mut source_count = 0;
    for reference in &facts.dependent.references {
        let Some(watch) = reference.watch else { continue };
        let phase = facts.sources.phase(watch, reference.kind);
        summary.is_loading |= phase == Phase::Loading;
        let lacks_key = summary.must_read_key && reference.kind == SourceKind::Secret;
        if phase == Phase::Synced && !lacks_key {
            Comparison::new(facts, reference, watch).run(baseline, findings, &mut source_count)?;
        } else {
            findings.push(Finding::unknown(reference));
        }
    }

    by_pins::withhold_rolled_back(findings, baseline);
    summary.is_loading |= facts.awaits_mounts();
    summary.rotations = facts.rotations(baseline);
    summary.awaits_release = summary.rotations.as_ref().is_some_and(|rotations| !rotations.deferred.is_empty());
    // A bump could not leave out a change that was rolled back and has no pin, so a rotation waits with that.
    if findings.iter().any(|it| it.state == SourceState::Withheld && it.pinned_to().is_none()) {
        summary.rotations.iter_mut().for_each(|rotations| rotations.defer());
    }

    // Without this note, a restarted bumper would not know that the release is newer than the change.
    let awaits_release =
        summary.awaits_release || findings.iter().any(|finding| finding.state == SourceState::InRelease);
    let release = awaits_release.then(|| facts.history.releases.note(facts.dependent)).flatten();
    if !summary.is_loading {
        by_pods::note_carried(facts, findings, baseline);
    }
    if baseline.release != release && !summary.is_loading {
        Arc::make_mut(baseline).release = release;
    }

    let may_be_owed =
        |it: &Finding<'_>| matches!(it.state, SourceState::Changed | SourceState::Unknown | SourceState::Unverified);
    if baseline.held.is_some() && !findings.iter().any(may_be_owed) {
        Arc::make_mut(baseline).held = None;
    }

    summary.save = need_to_save(baseline, facts.dependent);
    summary.pin_work = facts.pin_work(findings);
    summary.needs_all_findings = facts.needs_all_findings() || !facts.dependent.classes().is_empty();
    for finding in findings {
        summary.add(finding, baseline, facts.dependent);
    }
    match summary.decision(facts.contested) {
        Decision::WriteRecord | Decision::Bump | Decision::RefreshRecord => assessment.check_record_size(),
        _ => Ok(()),
    }
}

/// Compares one source of one reference. Returns `None` if only [`decide`] can tell, as the reference is not adopted yet.
pub fn compare_one<'r>(facts: &Facts<'_>, reference: &'r Reference, name: &Name) -> Option<Finding<'r>> {
    let watch = reference.watch.filter(|watch| facts.sources.phase(*watch, reference.kind) == Phase::Synced)?;
    let entry = facts.history.baseline.refs.get(&reference.id)?;
    let Finding { name, current, mounted, recorded, changed, changed_from, is_paused, pin, state, .. } =
        Comparison::new(facts, reference, watch).finding(entry, name.clone(), false);
    Some(Finding { reference, name, current, mounted, recorded, changed, changed_from, is_paused, pin, state })
}

fn need_to_save(baseline: &Arc<Record>, dependent: &Dependent) -> Save {
    if is_saved(baseline, dependent) {
        return Save::NotNeeded;
    }
    let references =
        |record: &Record| record.refs.iter().map(|(id, entry)| (id.clone(), entry.since)).collect::<Vec<_>>();
    let classes = |record: &Record| {
        let classes = record.csi.iter().flat_map(|it| it.classes.iter());
        classes.map(|(class, noted)| (class.clone(), noted.rotated)).collect::<Vec<_>>()
    };
    let differs_only_in_digests = dependent.record.record().is_some_and(|stored| {
        (stored.basis, &stored.key, &stored.last) == (baseline.basis, &baseline.key, &baseline.last)
            && references(stored) == references(baseline)
            && classes(stored) == classes(baseline)
            && (baseline.held.is_none() || baseline.held == stored.held)
            && stored.carried.as_deref().and_then(DeliveredChange::verdict)
                == baseline.carried.as_deref().and_then(DeliveredChange::verdict)
            && (baseline.release.is_some() || baseline.left.keys().all(|key| stored.left.contains_key(key)))
    });
    let was_trimmed = matches!(dependent.record, StoredRecord::Trimmed(_));
    if differs_only_in_digests && !was_trimmed { Save::Eventually } else { Save::Promptly }
}

/// Whether the dependent's annotation already holds this baseline. An empty baseline is not worth a write.
fn is_saved(baseline: &Arc<Record>, dependent: &Dependent) -> bool {
    baseline.is_empty() || dependent.record.is_exactly(baseline)
}

fn check_can_be_served(Facts { rule, dependent, .. }: &Facts<'_>) -> Result<(), Problem> {
    if let StoredRecord::Newer(format) = dependent.record {
        return Err(Problem::invalid(format!(
            "it is left alone, as {} has format {format}, from a newer bumper; upgrade, or remove the annotation",
            rule.record_key
        )));
    }
    if dependent.references.len() > MAX_SOURCES {
        return Err(Problem::too_many_sources());
    }
    Ok(())
}

#[derive(PartialEq)]
enum KeyCheck {
    Usable,
    /// The record names another digest key, and ours may be the outdated one.
    MustBeRead,
}

impl<'a> Assessment<'a> {
    /// The sources whose changes the dependent is owed. A bump delivers them all, also those that are in a release.
    pub fn changes(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.state.is_owed())
    }

    /// The sources that the dependent refers to by name, and that do not exist.
    pub fn missing(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.is_missing())
    }

    /// The record as it will be after the bump.
    pub fn record_after_bump(&self) -> Record {
        let mut record = Record::clone(&self.baseline);
        self.changes().for_each(|finding| finding.write_to(&mut record));
        // Only the lowered counter has shown the undo, and the bump raises that.
        self.findings.iter().filter(|it| it.stays_undone()).for_each(|it| it.owe_again_in(&mut record));
        self.summary.rotations.iter().for_each(|rotations| rotations.deliver(&mut record));
        (record.release, record.carried, record.left) = (None, None, NameMap::default());
        record.abandoned = None;
        record.rolled_back.take_if(|_| self.findings.iter().all(|finding| finding.state != SourceState::Withheld));
        record
    }

    /// Drops the entries of references that the dependent no longer has, unless a present reference inherits them. While
    /// old pods may still have those references, their entries are set aside instead.
    fn drop_unused_entries(&mut self, Facts { dependent, history, .. }: &Facts<'_>) {
        if self.baseline.earlier.is_empty() && self.baseline.refs.keys().all(|id| dependent.reference(id).is_some()) {
            return;
        }
        let entries =
            dependent.references.iter().filter_map(|it| Some((it.id.clone(), it.entry_in(&self.baseline)?.clone())));
        let refs = NameMap::from(entries.collect::<BTreeMap<_, _>>());
        let is_needed = history.releases.is_unfinished() && !refs.is_empty();
        let earlier =
            if is_needed { dropped_entries(&self.baseline, &dependent.references) } else { NameMap::default() };
        if (&refs, &earlier) != (&self.baseline.refs, &self.baseline.earlier) {
            let baseline = Arc::make_mut(&mut self.baseline);
            (baseline.refs, baseline.earlier) = (refs, earlier);
        }
    }

    /// Digests of Secrets can only be compared under the key that sealed them. If the record has another key or none,
    /// this drops its entries for Secrets, so that they are adopted under ours.
    fn reconcile_digest_key(&mut self, facts: &Facts<'_>) -> KeyCheck {
        let is_secret = |reference: &&Reference| reference.kind == SourceKind::Secret && reference.watch.is_some();
        let mut secrets = facts.dependent.references.iter().filter(is_secret).peekable();
        let cached = &facts.sources.digest_key;
        let (Some(key), Some(_)) = (&cached.key, secrets.peek()) else { return KeyCheck::Usable };
        match self.baseline.key.as_deref() {
            Some(recorded) if recorded == key.id() => return KeyCheck::Usable,
            Some(_) if cached.read_tick < facts.history.record_tick => return KeyCheck::MustBeRead,
            recorded => self.rekeyed = recorded.is_some(),
        }
        let baseline = Arc::make_mut(&mut self.baseline);
        baseline.key = Some(key.id().into());
        for reference in secrets {
            baseline.refs.remove(&reference.id);
        }
        KeyCheck::Usable
    }

    fn check_record_size(&self) -> Result<(), Problem> {
        let mut record = self.record_after_bump();
        (record.last, record.earlier) = (None, NameMap::default());
        // The baseline is written before the bump, and must be small enough to be read back.
        let is_unreadable = self.baseline.encode().len() > record::MAX_READ_BYTES - LAST_BUMP_BYTES;
        if is_unreadable || record.encode().len() > record::MAX_BYTES - LAST_BUMP_BYTES {
            return Err(Problem::limit("it is not bumped, as its record would pass the limit of 64 KiB"));
        }
        Ok(())
    }
}
