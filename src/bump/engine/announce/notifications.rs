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
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use self::failures::OpenFailures;
use super::{
    Agenda, Timer,
    causes::{EditLogs, TIDY_SLACK, is_spreading},
    notice::Notice,
};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::Digest,
        news::{Mention, News, Topic},
        object::{Uid, Version},
    },
    bump::{
        engine::{
            cause::{Cause, Change},
            index::{DependentStatus, Index, Write},
            staging::{PlanReport, RolloutEvent},
        },
        model::{config_rollout::Phase, outcome::Outcome, place::RolloutId},
    },
};

/// A message goes once no dependent has been added to it for this long,
const GATHER_QUIET: Duration = Duration::from_secs(2);
/// and this long after its first dependent at the latest.
const GATHER_LIMIT: Duration = Duration::from_secs(10);

/// Identifies one message.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    change: Change,
    topic: Topic,
    /// The position of the destination in the config.
    destination: usize,
}

#[derive(Default)]
pub struct Notifications {
    /// The draft of each message, or `None` once it has been handed over.
    drafts: BTreeMap<Subject, Option<Draft>>,
    /// How many subjects were kept when they were last tidied.
    kept: usize,
    open_failures: OpenFailures,
    /// For each rollout whose halt this process has announced, the id of that message.
    open_halts: BTreeMap<RolloutId, Digest>,
}

struct Draft {
    started: Instant,
    /// The key is the dependent's uid, so that an object counts once even if several rules cover it.
    dependents: BTreeMap<Uid, Mention>,
    /// The oldest version of the source that any of them had before its bump.
    had: Option<Version>,
}

impl Notifications {
    pub(super) fn on_bump(&mut self, index: &Index, write: &Write, agenda: &mut Agenda, now: Instant) {
        for Cause { change, had, .. } in &write.causes {
            let Some(change) = change else { continue };
            for destination in audience(index, Topic::Bumped, &write.dependent.namespace) {
                let subject = Subject { change: change.clone(), topic: Topic::Bumped, destination };
                self.gather(subject, write.dependent.clone().into(), Some(*had), agenda, now);
            }
        }
    }

    pub(super) fn on_rollback(
        &mut self,
        index: &Index,
        dependent: DependentStatus<'_>,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        for source in dependent.delivered_sources().iter().map(|id| index.source_key(id)) {
            for destination in audience(index, Topic::RolledBack, &dependent.key.namespace) {
                let subject = Subject { change: index.change_of(&source), topic: Topic::RolledBack, destination };
                self.gather(subject, dependent.mention(), None, agenda, now);
            }
        }
    }

    pub(super) fn on_failure(
        &mut self,
        index: &Index,
        source: &SourceKey,
        dependent: DependentStatus<'_>,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        let mut change = index.change_of(source);
        // If the dependent is owed the present change, it has failed with an earlier one, and can still fail with this.
        if dependent.is_owed(source) {
            change.version = Version(change.version.0.saturating_sub(1));
        }
        // The message about a rollback tells of the failure too.
        let hears_of_rollback = |destination: &usize| {
            dependent.outcome() == Some(Outcome::RolledBack)
                && index.watch_plan().config.notify[*destination].wants(Topic::RolledBack)
        };
        for destination in audience(index, Topic::Failed, &dependent.key.namespace).filter(|it| !hears_of_rollback(it))
        {
            let subject = Subject { change: change.clone(), topic: Topic::Failed, destination };
            self.gather(subject, dependent.mention(), None, agenda, now);
            self.await_recovery(&change.origin, destination, dependent.key, agenda, now);
        }
    }

    /// Announces that a staged rollout is halted, is so no longer, awaits approval, or is complete.
    ///
    /// A leader announces a halt again only if its predecessor has not noted that the message has arrived.
    pub(super) fn on_plan(
        &mut self,
        index: &Index,
        edit_logs: &EditLogs,
        report: &PlanReport,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        self.announce_end_of_halt(index, report, agenda, now);
        let PlanReport { rollout, source, status: Some(status), events, harmed, namespaces, .. } = report else {
            return;
        };
        let id = Digest::of([rollout.0.as_ref(), status.change_id().as_ref(), status.resumed_at.as_bytes()]);
        let reached = events.iter().find_map(|event| match event {
            RolloutEvent::Completed { reached, .. } => Some(reached),
            _ => None,
        });
        let (topic, dependents) = match reached {
            Some(reached) => (Topic::Completed, reached),
            None if status.phase == Phase::Halted && self.open_halts.insert(*rollout, id) != Some(id) => {
                (Topic::Halted, harmed)
            }
            None if events.iter().any(|it| matches!(it, RolloutEvent::AwaitsApproval { .. })) => {
                (Topic::AwaitingApproval, &Vec::new())
            }
            None => return,
        };

        let destinations = index.watch_plan().config.notify.iter().enumerate();
        for (position, destination) in destinations.filter(|(_, it)| it.wants(topic)) {
            let named: Vec<_> =
                dependents.iter().filter(|it| destination.covers(&it.dependent.namespace)).cloned().collect();
            if named.is_empty() && !namespaces.iter().any(|namespace| destination.covers(namespace)) {
                continue;
            }
            let mut news = news(index, position, topic, id, source, named, now);
            news.incident = (topic == Topic::Halted).then_some(rollout.0);
            news.is_by_hand = status.is_halted_by_hand() && news.dependents.is_empty();
            let names_all = news.dependents.len() == dependents.len();
            news.verified = status.verified.filter(|verified| names_all && *verified < dependents.len());
            news.edit = news.source.as_ref().and_then(|source| edit_logs.last(source));
            let (destination, is_known) = (position, status.announced.contains(&news.id));
            agenda.notices.push(if is_known {
                Notice::AnnouncedBefore { destination, news }
            } else {
                Notice::Announce { destination, news }
            });
        }
    }

    /// Hands over a message whose time for gathering has ended.
    pub(super) fn finish(
        &mut self,
        index: &Index,
        edit_logs: &EditLogs,
        subject: &Subject,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        let Some(draft) = self.drafts.get_mut(subject).and_then(Option::take) else { return };
        let Subject { change: Change { origin, version }, topic, destination } = subject;
        let id = Digest::of([origin.kind.name(), &origin.namespace, &origin.name, &version.0.to_string()]);
        // After a recovery, the same change can fail in other dependents, and that is no duplicate.
        let failed = draft.dependents.keys().filter(|_| *topic == Topic::Failed);
        let id = failed.fold(id, |id, uid| Digest::of([id.as_ref(), uid.as_bytes()]));
        let mut dependents: Vec<_> = draft.dependents.into_values().collect();
        dependents.sort_by_cached_key(|mention| mention.dependent.to_string());

        let mut news = news(index, *destination, *topic, id, origin, dependents, now);
        news.incident = (*topic == Topic::Failed).then(|| failure_incident(origin));
        news.edit = news.source.as_ref().and_then(|source| match draft.had {
            Some(had) => edit_logs.since(source, had),
            None => edit_logs.last(source).filter(|_| index.change_of(source) == subject.change),
        });
        agenda.notices.push(Notice::Announce { destination: *destination, news });
        self.tidy(index);
    }

    fn gather(&mut self, subject: Subject, mention: Mention, had: Option<Version>, agenda: &mut Agenda, now: Instant) {
        let new_draft = || Some(Draft { started: now, dependents: BTreeMap::new(), had });
        if let Some(draft) = self.drafts.entry(subject.clone()).or_insert_with(new_draft) {
            draft.dependents.insert(mention.dependent.uid.clone(), mention);
            draft.had = draft.had.min(had);
            agenda.timers.set(Timer::Draft(subject), Some((now + GATHER_QUIET).min(draft.started + GATHER_LIMIT)));
        }
    }

    /// Forgets the announced changes of which no further bump or failure can come.
    fn tidy(&mut self, index: &Index) {
        if self.drafts.len() > 2 * self.kept + TIDY_SLACK {
            self.drafts.retain(|Subject { change, .. }, draft| {
                draft.is_some() || (index.change_of(&change.origin) == *change && is_spreading(index, &change.origin))
            });
            self.kept = self.drafts.len();
        }
    }
}

/// Begins a message. It names the source only if the destination covers its namespace.
fn news(
    index: &Index,
    destination: usize,
    topic: Topic,
    id: Digest,
    origin: &SourceKey,
    dependents: Vec<Mention>,
    now: Instant,
) -> News {
    let covers = |namespace: &str| index.watch_plan().config.notify[destination].covers(namespace);
    let waiting =
        index.dependents_of_origin(origin, now).filter(|user| user.is_waiting() && covers(&user.status.key.namespace));
    // An object that several rules cover counts once.
    let waiting: BTreeSet<_> = waiting.map(|user| &user.status.dependent().uid).collect();
    News {
        id: Digest::of([id.as_ref(), topic.name().as_bytes(), &destination.to_be_bytes()]),
        topic,
        incident: None,
        ending: None,
        is_by_hand: false,
        verified: None,
        time: index.wall_clock().time_at(now),
        source_kind: origin.kind,
        source: covers(&origin.namespace).then(|| origin.clone()),
        edit: None,
        dependents,
        waiting: waiting.len(),
    }
}

/// The positions of the destinations that want to hear of this topic in this namespace.
fn audience(index: &Index, topic: Topic, namespace: &str) -> impl Iterator<Item = usize> {
    let destinations = index.watch_plan().config.notify.iter().enumerate();
    destinations.filter(move |(_, it)| it.wants(topic) && it.covers(namespace)).map(|(position, _)| position)
}

/// All failures with changes of one source are one incident. That of a halt is the id of its rollout.
fn failure_incident(origin: &SourceKey) -> Digest {
    Digest::of([Topic::Failed.name(), origin.kind.name(), &origin.namespace, &origin.name])
}
