//! Remembers when a source left the content that a workload's pods have.
//!
//! If the source comes back to that content, the digests agree again. But a pod that started in between has the content
//! that was taken back, and for that pod the revert is a change.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    finding::{self, Finding, FindingId, SourceState},
    pods::PodsOf,
};
use crate::{
    base::{digest::Digest, object::Name},
    bump::model::{
        record::{MAX_LEFT, Record},
        write_times::{Moment, Second},
    },
};

/// A kubelet may report a start this long after it, so a revert is not forgotten sooner.
const REPORT_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Departures {
    trails: BTreeMap<FindingId, Trail>,
    /// Whether a pod that started with the previous content of some source is not available.
    pub have_harmed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Trail {
    /// The departure from the content that the record has.
    present: Option<Departure>,
    /// The departure that the last bump was for, until that bump is done.
    bumped: Option<Departure>,
}

#[derive(Clone, Copy, Debug)]
struct Departure {
    /// The content that the source left, and the one that it went to. `None` is its absence.
    from: Option<Digest>,
    to: Option<Digest>,
    at: Moment,
    /// The record's count at that time. A bump since then replaces every pod.
    count: i64,
    /// Whether every pod had the content that was left.
    was_settled: bool,
    returned_at: Option<Instant>,
}

/// What a comparison has found for one source, as far as it matters here.
pub struct Sighting {
    id: FindingId,
    state: SourceState,
    content: Option<Digest>,
    recorded: Option<Digest>,
    changed_from: Moment,
    changed_by: Second,
    is_required: bool,
    can_be_pinned: bool,
}

impl Sighting {
    pub fn of(finding: &Finding<'_>) -> Self {
        Self {
            id: finding.id(),
            state: finding.state,
            content: finding.content(),
            recorded: finding.recorded,
            changed_from: finding.changed_from,
            changed_by: finding.changed.time,
            is_required: finding.reference.required,
            can_be_pinned: finding.pin.is_some(),
        }
    }
}

impl Departures {
    /// When the source left the recorded content, which it may have again by now.
    pub fn left_recorded(&self, id: &FindingId, record: &Record) -> Option<Moment> {
        let remembered = self.trails.get(id).and_then(|trail| trail.present).filter(|it| it.count == record.count);
        remembered.map(|departure| departure.at).or_else(|| noted(id, record))
    }

    /// When the source left this content for that of the last bump, if all pods had it until then.
    pub fn left_before_bump(&self, id: &FindingId, content: Option<Digest>) -> Option<Moment> {
        self.trails.get(id)?.bumped.filter(|departure| departure.from == content).map(|departure| departure.at)
    }

    /// Looks for a pod that started with the source's previous content, and is not available.
    pub fn look_for_harm(&mut self, sighting: &Sighting, pods: &PodsOf<'_>, now: Second) {
        let departure = self.trails.get(&sighting.id).and_then(|trail| trail.present);
        self.have_harmed |=
            departure.filter(|it| it.to != sighting.content || it.from == sighting.content).is_some_and(|departure| {
                let mut harmed = pods.reading_source(sighting.can_be_pinned).filter(|pod| !pod.is_available(now));
                harmed.any(|pod| pod.has_started_between(departure.at, sighting.changed_by))
            });
    }

    /// When the earliest revert that has shown no such pod can be forgotten.
    pub fn next_expiry(&self) -> Option<Instant> {
        self.trails.values().filter_map(|trail| trail.present?.returned_at).min().map(|time| time + REPORT_DELAY)
    }

    /// Prepares to note all of these sightings, and forgets the sources that are not among them.
    pub fn begin_again(&mut self, sightings: &[Sighting]) {
        self.have_harmed = false;
        if !self.trails.is_empty() {
            // A reference whose sources cannot be read has one sighting for all of them.
            let unread: BTreeSet<_> =
                sightings.iter().filter(|it| it.state == SourceState::Unknown).map(|it| &it.id.0).collect();
            let sighted: BTreeSet<_> = sightings.iter().map(|it| &it.id).collect();
            self.trails.retain(|id, _| sighted.contains(id) || unread.contains(&id.0));
        }
    }

    /// Takes in what was found for one source, and keeps its note in the record true. `is_settled` says whether the last
    /// change has reached every pod.
    pub fn note(
        &mut self,
        sighting: &Sighting,
        record: &mut Arc<Record>,
        pods: &PodsOf<'_>,
        is_settled: bool,
        now: Instant,
    ) {
        let Sighting { id, state, content, recorded, .. } = sighting;
        if matches!(state, SourceState::Unknown | SourceState::Unverified) {
            return;
        }
        let mut trail = self.trails.remove(id).unwrap_or_default();
        if let Some(earlier) = trail.present.take_if(|it| it.count != record.count || it.from != *recorded) {
            trail.bumped =
                Some(earlier).filter(|it| it.was_settled && it.count != record.count && it.from != *recorded);
        }
        trail.bumped.take_if(|_| is_settled);

        let (noted_at, count) = (noted(id, record), record.count);
        let begin =
            |at| Departure { from: *recorded, to: *content, at, count, was_settled: is_settled, returned_at: None };
        trail.present = trail.present.or(noted_at.map(|at| Departure { was_settled: false, ..begin(at) }));
        // With `onDelete: ignore` an absence is not owed, and yet a pod can start without an optional source.
        let is_gone =
            content.is_none() && recorded.is_some() && *state == SourceState::Unchanged && !sighting.is_required;
        let is_lacking = state.is_owed() || *state == SourceState::Withheld;
        if is_lacking || is_gone || *state == SourceState::AwaitsPods {
            trail.present.get_or_insert(begin(sighting.changed_from)).returned_at = None;
        } else if content == recorded {
            trail.present.take_if(|it| *it.returned_at.get_or_insert(now) + REPORT_DELAY <= now);
        } else if content.is_some() || *state != SourceState::Unchanged {
            trail.present = None;
        }

        // A restarted bumper, and a command, must know of the pods that a revert would leave behind.
        let has_strays = |it: &Departure| {
            pods.reading_source(sighting.can_be_pinned).any(|pod| pod.has_started_between(it.at, Second::MAX))
        };
        let may_note = is_lacking && record.left.len() < MAX_LEFT;
        match (trail.present, noted_at) {
            (None, Some(_)) => _ = Arc::make_mut(record).left.remove(&key(id)),
            (Some(departure), None) if may_note && (*state == SourceState::InRelease || has_strays(&departure)) => {
                Arc::make_mut(record).left.insert(key(id), departure.at);
            }
            _ => {}
        }
        if trail.present.is_some() || trail.bumped.is_some() {
            self.trails.insert(id.clone(), trail);
        }
    }
}

fn noted(id: &FindingId, record: &Record) -> Option<Moment> {
    if record.left.is_empty() { None } else { record.left.get(&key(id)).copied() }
}

fn key((reference, name): &FindingId) -> Name {
    finding::key(reference, name)
}
