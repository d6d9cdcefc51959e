//! The announcer turns what happens into [`Notice`]s, which become log lines, Events, metrics and notifications.
//!
//! It listens to the index's events and to the report of each plan. Nothing that it does affects a bump.
//!
//! | It remembers | In |
//! |---|---|
//! | Who has changed which keys, so that a bump can name its causes | [`causes`] |
//! | The mistakes on sources, and the sources that stay missing | [`near_misses`] |
//! | The messages that are being gathered, and the failures and halts that are not over | [`notifications`] |

mod causes;
mod edit_log;
mod near_misses;
mod notice;
mod notifications;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

pub use self::notice::Notice;
use self::{
    causes::EditLogs,
    near_misses::NearMisses,
    notifications::{Notifications, Subject},
};
use super::{
    cause::Cause,
    clock::Timers,
    decide::Assessment,
    index::{DependentStatus, Event, Index, SourceSeen},
    staging::PlanReport,
    store::SourceId,
};
use crate::{
    base::{
        copy_link::SourceKey,
        edit::Edit,
        object::{ObjectRef, Version},
    },
    bump::model::{dependent::DependentKey, problem::Problem},
    rule::RuleId,
};

/// A source's Warning waits this long, so that one Event tells of all the dependents that fail together.
const FAILURES_GATHER_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Announcer {
    edit_logs: EditLogs,
    near_misses: NearMisses,
    notifications: Notifications,
    agenda: Agenda,
}

/// What is to be said now, and what is to be looked at later.
#[derive(Default)]
struct Agenda {
    notices: Vec<Notice>,
    timers: Timers<Timer>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// Dependents of this rule have failed after a bump for this source.
    Failures(RuleId, SourceId),
    /// A source that the dependent's annotations name may have come or gone, or has been missing for long enough.
    MissingSources(DependentKey),
    /// This source may have near misses that are not yet reported.
    SourceProblems(SourceId),
    /// The time for gathering this message has ended.
    Draft(Subject),
    /// The dependents that have failed may be healthy again.
    Recoveries,
}

impl Announcer {
    pub(super) fn problems(&self, index: &Index, dependent: DependentStatus<'_>) -> Vec<Problem> {
        [dependent.dependent().problems.clone(), self.near_misses.of_sources(index, dependent)].concat()
    }

    pub(super) fn causes(&self, index: &Index, key: &DependentKey, assessment: &Assessment<'_>) -> Vec<Cause> {
        self.edit_logs.causes(index, &key.namespace, assessment)
    }

    /// Describes the edits of a source after a version, or with `None` its last edit.
    pub(super) fn edit_since(&self, source: &SourceKey, version: Option<Version>) -> Option<Edit> {
        version.map_or_else(|| self.edit_logs.last(source), |version| self.edit_logs.since(source, version))
    }

    pub(super) fn on_event(&mut self, index: &Index, event: Event, now: Instant) {
        let agenda = &mut self.agenda;
        match event {
            Event::CoverageChanged => self.near_misses.forget_deleted_sources(index),
            Event::SourceSeen(seen) => self.on_source(index, &seen, now),
            Event::SourceCompared(source) => self.near_misses.recheck_missing(index, &source, agenda, now),
            Event::LinkChanged(_) => {}
            Event::DependentChanged(key) => self.near_misses.on_dependent(index, &key, agenda, now),
            Event::Problem(key, problem) => {
                let (dependent, problem) = *problem;
                agenda.notices.push(Notice::Problem { key, dependent, problem });
            }
            Event::ChangeFailed(key) => {
                for source in index.status(&key).map(DependentStatus::delivered_sources).unwrap_or_default() {
                    agenda.timers.set_no_later(Timer::Failures(key.target.rule, source), now + FAILURES_GATHER_FOR);
                }
            }
            Event::Written(key, write) => {
                self.notifications.on_bump(index, &write, agenda, now);
                if let Some(dependent) = index.status(&key).filter(|_| write.patch.is_rollback) {
                    self.notifications.on_rollback(index, dependent, agenda, now);
                }
                agenda.notices.push(Notice::Written { key, write });
            }
            Event::WouldWrite(key, write) => agenda.notices.push(Notice::WouldWrite { key, write }),
            Event::BumpSwallowed(key, swallowed) => {
                let (dependent, cause) = *swallowed;
                agenda.notices.push(Notice::BumpSwallowed { key, dependent, cause });
            }
        }
    }

    pub(super) fn on_plan(&mut self, index: &Index, report: &PlanReport, now: Instant) {
        self.notifications.on_plan(index, &self.edit_logs, report, &mut self.agenda, now);
        for event in report.events.iter().cloned() {
            let source = index.source_ref(&report.source);
            self.agenda.notices.push(Notice::Rollout { rule: report.rule, source, event });
        }
    }

    pub(super) fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.agenda.notices)
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.agenda.timers.next()
    }

    pub(super) fn run_next_timer(&mut self, index: &Index, now: Instant) {
        let agenda = &mut self.agenda;
        match agenda.timers.pop_due(now) {
            Some(Timer::Failures(rule, source)) => self.report_failures(index, rule, &source, now),
            Some(Timer::MissingSources(key)) => self.near_misses.report_missing(index, &key, agenda, now),
            Some(Timer::SourceProblems(source)) => self.near_misses.report_on_source(index, &source, agenda),
            Some(Timer::Draft(subject)) => self.notifications.finish(index, &self.edit_logs, &subject, agenda, now),
            Some(Timer::Recoveries) => self.notifications.announce_recoveries(index, agenda, now),
            None => {}
        }
    }

    fn on_source(&mut self, index: &Index, seen: &SourceSeen, now: Instant) {
        self.near_misses.on_source(index, seen, &mut self.agenda, now);
        if !seen.is_edited {
            return;
        }
        self.edit_logs.add(index, seen);
        let key = index.source_key(&seen.id);
        let watches = index.watch_plan().watches_of(key.kind);
        let dependents = watches.flat_map(|watch| index.dependents_of(watch, &key.namespace, &key.name));
        // An object that several rules cover counts once.
        let uids: BTreeSet<_> = dependents.filter_map(|it| Some(&index.status(&it)?.dependent().uid)).collect();
        self.agenda.notices.push(Notice::SourceChanged {
            kind: key.kind,
            source: ObjectRef::of(key.kind.kind(), &seen.metadata),
            dependents: uids.len(),
            edit: self.edit_logs.last(&key),
        });
    }

    /// Reports the dependents of one rule in which the change of this source has failed.
    fn report_failures(&mut self, index: &Index, rule: RuleId, id: &SourceId, now: Instant) {
        let (source, keys) = (index.source_key(id), index.dependents_of(id.watch, &id.namespace, &id.name));
        let has_failed = |it: &DependentStatus<'_>| it.failure().is_some() && it.delivered_sources().contains(id);
        let of_rule = keys.iter().filter(|key| key.target.rule == rule).filter_map(|key| index.status(key));
        let mut failed = Vec::new();
        for dependent in of_rule.filter(has_failed) {
            self.notifications.on_failure(index, &source, dependent, &mut self.agenda, now);
            failed.push(dependent.mention());
        }
        if !failed.is_empty() {
            self.agenda.notices.push(Notice::BumpsFailed { rule, source: index.source_ref(&source), failed });
        }
    }
}
