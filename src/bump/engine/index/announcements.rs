//! Gathers what happens to a change into one message for each destination in `notify`.
//!
//! Bumps and failures come one by one, perhaps over hours. The first ones are gathered for a moment and announced,
//! with the number of dependents that still wait. Later ones of the same change are not announced.
//!
//! The end of a failure or a halt is handed over for each destination that may have heard of it. Only the outbox knows
//! whether it has.

mod failures;
mod recoveries;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use self::failures::OpenFailures;
pub(super) use self::recoveries::announce_recoveries;
use super::{
    Index, Notice, Timer,
    candidates::Tie,
    causes::{Cause, Change},
};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::Digest,
        news::{News, Topic},
        object::{Name, ObjectRef, Version},
    },
    bump::{
        engine::staging::{
            rollout::{Rollout, RolloutEvent},
            standing::Candidate,
        },
        model::{
            config_rollout::{self, Phase},
            dependent::DependentKey,
            outcome::Outcome,
        },
    },
    config::Config,
};

/// A message goes once no dependent has been added to it for this long,
const GATHER_QUIET: Duration = Duration::from_secs(2);
/// and this long after its first dependent at the latest.
const GATHER_LIMIT: Duration = Duration::from_secs(10);
/// The announced changes are tidied when this many more have come than were kept the last time.
const TIDY_SLACK: usize = 256;

/// Identifies one message.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subject {
    change: Change,
    topic: Topic,
    /// The position of the destination in the config.
    destination: usize,
}

#[derive(Default)]
pub(super) struct Announcements {
    /// The draft of each message, or `None` once it has been handed over.
    drafts: BTreeMap<Subject, Option<Draft>>,
    /// How many subjects were kept when they were last tidied.
    kept: usize,
    open_failures: OpenFailures,
}

struct Draft {
    started: Instant,
    /// The key is the dependent's uid, so that an object counts once even if several rules cover it.
    dependents: BTreeMap<Name, ObjectRef>,
    /// The oldest version of the source that any of them had before its bump.
    had: Option<Version>,
}

impl Index {
    pub(super) fn announce_bump(&mut self, dependent: &ObjectRef, causes: &[Cause], now: Instant) {
        for Cause { change, had, .. } in causes {
            self.gather(Topic::Bumped, change, dependent, Some(*had), now);
        }
    }

    pub(super) fn announce_failure(&mut self, source: &SourceKey, key: &DependentKey, now: Instant) {
        let Some(tracked) = self.dependents.get(key) else { return };
        let mut change = self.change_of(source);
        // If the dependent is owed the present change, it has failed with an earlier one, and can still fail with this.
        if tracked.summary.changes().any(|((_, name), _)| *name == source.name) {
            change.version = Version(change.version.0.saturating_sub(1));
        }
        self.gather(Topic::Failed, &change, &tracked.object_ref(&self.watch_plan, key), None, now);
        recoveries::await_recovery(self, &change.origin, key, now);
    }

    fn gather(&mut self, topic: Topic, change: &Change, dependent: &ObjectRef, had: Option<Version>, now: Instant) {
        for position in audience(&self.watch_plan.config, topic, &dependent.namespace) {
            let subject = Subject { change: change.clone(), topic, destination: position };
            let new_draft = || Some(Draft { started: now, dependents: BTreeMap::new(), had });
            if let Some(draft) = self.announcements.drafts.entry(subject.clone()).or_insert_with(new_draft) {
                draft.dependents.insert(dependent.uid.clone(), dependent.clone());
                draft.had = draft.had.min(had);
                self.timers.set(Timer::Announce(subject), Some((now + GATHER_QUIET).min(draft.started + GATHER_LIMIT)));
            }
        }
    }

    /// Hands over a message whose time for gathering has ended.
    pub(super) fn finish_draft(&mut self, subject: &Subject, now: Instant) {
        let Some(draft) = self.announcements.drafts.get_mut(subject).and_then(Option::take) else { return };
        let Subject { change: Change { origin, version }, topic, destination } = subject;
        let incident = (*topic == Topic::Failed).then(|| failure_incident(origin));
        let id = Digest::of([origin.kind.name(), &origin.namespace, &origin.name, &version.0.to_string()]);
        // After a recovery, the same change can fail in other dependents, and that is no duplicate.
        let failed = draft.dependents.keys().filter(|_| *topic == Topic::Failed);
        let id = failed.fold(id, |id, uid| Digest::of([id.as_ref(), uid.as_bytes()]));
        let mut dependents: Vec<_> = draft.dependents.into_values().collect();
        dependents.sort_by_cached_key(ToString::to_string);
        let mut news = News { incident, ..self.news(*destination, *topic, id, origin, dependents, now) };
        if let Some(had) = draft.had.filter(|_| news.source.is_some()) {
            news.edit = self.edit_logs.get(origin).and_then(|log| log.since(had, None, origin.kind));
        } else if self.change_of(origin) != subject.change {
            news.edit = None;
        }
        self.notices.push(Notice::Announce { destination: *destination, news });
        self.tidy_announcements(now);
    }

    /// Announces that a staged rollout is halted, is so no longer, or is complete.
    ///
    /// Nothing shows whether the previous leader's message about a halt has arrived, so each leader announces it again.
    pub(super) fn announce_rollout<'t>(
        &mut self,
        rollout: &mut Rollout,
        events: &[RolloutEvent<usize>],
        (ties, candidates): (&'t [Tie], &[Candidate]),
        now: Instant,
    ) {
        recoveries::announce_end_of_halt(self, rollout, events, now);
        let watch_plan = self.watch_plan.clone();
        let Some(status) = rollout.storage.status.as_ref().filter(|_| !watch_plan.config.notify.is_empty()) else {
            return;
        };
        let rollout_id = config_rollout::id(&watch_plan.config.rules[rollout.rule].name, &rollout.source);
        let id = Digest::of([rollout_id.as_ref(), status.change_id().as_ref(), status.resumed_at.as_bytes()]);
        let topic = if events.iter().any(|event| matches!(event, RolloutEvent::Completed { .. })) {
            Topic::Completed
        } else if status.phase == Phase::Halted && rollout.announced_halt.replace(id) != Some(id) {
            Topic::Halted
        } else {
            return;
        };

        let has_change = |it: &Candidate| it.place.is_some_and(|place| place.change == status.change_id());
        // Only the event knows of a failure that no outcome shows yet. A later leader has no event.
        let halted_by = |position: usize| {
            events
                .iter()
                .any(|event| matches!(event, RolloutEvent::Halted { failed, .. } if failed.contains(&position)))
        };
        let describe = |(position, (tie, it)): (usize, (&'t Tie, &Candidate))| {
            let has_failed = || halted_by(position) || (it.place.is_some() && it.signs.has_failed());
            let is_named = if topic == Topic::Halted { has_failed() } else { has_change(it) };
            (is_named || it.owed.is_some() || has_change(it)).then_some((&tie.key, is_named))
        };
        let concerned: Vec<_> = ties.iter().zip(candidates).enumerate().filter_map(describe).collect();
        for (position, destination) in watch_plan.config.notify.iter().enumerate().filter(|(_, it)| it.wants(topic)) {
            let mut covered = concerned.iter().filter(|(key, _)| destination.covers(&key.namespace)).peekable();
            if covered.peek().is_none() {
                continue;
            }
            let named = covered
                .filter(|(_, is_named)| *is_named)
                .filter_map(|(key, _)| Some(self.dependents.get(*key)?.object_ref(&watch_plan, key)));
            let incident = (topic == Topic::Halted).then_some(rollout_id);
            let news = News { incident, ..self.news(position, topic, id, &rollout.source, named.collect(), now) };
            self.notices.push(Notice::Announce { destination: position, news });
        }
    }

    fn news(
        &self,
        destination: usize,
        topic: Topic,
        id: Digest,
        origin: &SourceKey,
        dependents: Vec<ObjectRef>,
        now: Instant,
    ) -> News {
        let covers = |namespace: &str| self.watch_plan.config.notify[destination].covers(namespace);
        let source = covers(&origin.namespace).then(|| origin.clone());
        let waiting = self.all_candidates(origin, now).filter(|(tie, it)| is_waiting(it) && covers(&tie.key.namespace));
        News {
            id: Digest::of([id.as_ref(), topic.name().as_bytes(), &destination.to_be_bytes()]),
            topic,
            incident: None,
            ending: None,
            time: self.wall_clock.time_at(now),
            source_kind: origin.kind,
            edit: source.as_ref().and_then(|source| self.edit_logs.get(source)?.last(source.kind)),
            source,
            dependents,
            waiting: waiting.count(),
        }
    }

    /// Forgets the announced changes of which no further bump or failure can come.
    fn tidy_announcements(&mut self, now: Instant) {
        if self.announcements.drafts.len() > 2 * self.announcements.kept + TIDY_SLACK {
            let mut drafts = std::mem::take(&mut self.announcements.drafts);
            drafts.retain(|Subject { change, .. }, draft| {
                draft.is_some() || (self.change_of(&change.origin) == *change && self.is_spreading(&change.origin, now))
            });
            (self.announcements.kept, self.announcements.drafts) = (drafts.len(), drafts);
        }
    }

    /// Whether any dependent of a source, or of its copies, still waits for a change or is rolling with one.
    pub(super) fn is_spreading(&self, source: &SourceKey, now: Instant) -> bool {
        self.all_candidates(source, now).any(|(_, it)| is_waiting(&it) || it.signs.outcome == Some(Outcome::Rolling))
    }

    /// The dependents of a source and of its copies, under every rule.
    fn all_candidates(&self, source: &SourceKey, now: Instant) -> impl Iterator<Item = (Tie, Candidate)> {
        (0..self.watch_plan.config.rules.len()).flat_map(move |rule| {
            let (ties, candidates) = self.candidates(rule, source, now);
            ties.into_iter().zip(candidates)
        })
    }
}

/// The positions of the destinations that want to hear of this topic in this namespace.
fn audience(config: &Config, topic: Topic, namespace: &str) -> impl Iterator<Item = usize> {
    let destinations = config.notify.iter().enumerate();
    destinations.filter(move |(_, it)| it.wants(topic) && it.covers(namespace)).map(|(position, _)| position)
}

/// All failures with changes of one source are one incident. That of a halt is the id of its rollout.
fn failure_incident(origin: &SourceKey) -> Digest {
    Digest::of([Topic::Failed.name(), origin.kind.name(), &origin.namespace, &origin.name])
}

/// Whether a dependent is owed the change, or will be once its copy has caught up.
fn is_waiting(candidate: &Candidate) -> bool {
    candidate.owed.is_some() || candidate.is_behind
}
