//! What the rule's checks say of one member. Like its pods, they are evidence of whether the change harms it.
//!
//! The first question is about the time just before it got the change, for which Prometheus still has the samples. So no bump
//! waits for a query. The others follow during its soak, until one that was asked after the soak is in range.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{harm::Harm, state::Change};
use crate::{
    base::failure::{Failure, FailureReason},
    bump::engine::{clock::after, index::DependentStatus},
    rule::check::{Reading, Subject},
};

/// A member is asked about four times in a soak, within these bounds.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(15);
const FAILURES_IN_A_ROW: u32 = 2;

#[derive(Clone, Debug, Default)]
pub struct Checks {
    /// The end of the member's first soak. This is `None` while it is not soaking.
    soak_end: Option<Timestamp>,
    stage: Stage,
    /// The time that the first question is about.
    before: Option<Timestamp>,
    /// When the last question was asked, and its answer once that has come.
    last: Option<(Timestamp, Option<Reading>)>,
    /// What the last answer has said, unless that was in range.
    trouble: Option<String>,
    /// The answers that were out of range since the last that was in range, and what the latest said.
    failures: (u32, String),
    /// After a failure, the questions go on for as long as the member is judged.
    has_failed_once: bool,
    /// Whether the previous change may have broken it. Its metrics show that until its soak is over.
    is_recovering: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Stage {
    #[default]
    BeforeBump,
    FailedBeforeBump,
    Open,
    Passed,
}

/// Asks every check about one member.
#[derive(Clone, Debug)]
pub struct Question {
    pub asked_at: Timestamp,
    pub subject: Subject,
    /// The time that it is about, if that is not the present.
    pub time: Option<Timestamp>,
}

impl Checks {
    /// Begins the questions for a member that is soaking, unless they have begun. Without a time `before` the change,
    /// nothing excuses a failure.
    pub fn begin(&mut self, before: Option<Timestamp>, is_recovering: bool, has_halted: bool, change: &Change<'_>) {
        if self.soak_end.is_none() {
            let stage = if before.is_some() { Stage::BeforeBump } else { Stage::Open };
            let soak_end = Some(after(change.now, change.soak));
            *self = Self { soak_end, stage, before, is_recovering, has_failed_once: has_halted, ..Self::default() };
        }
    }

    /// Adds the checks' evidence to that of the pods.
    pub fn add_to(&self, harm: &mut Harm, change: &Change<'_>) {
        let is_waiting = matches!(self.stage, Stage::BeforeBump | Stage::Open);
        let since = self.soak_end.filter(|end| is_waiting && *end <= change.now && harm.cause.is_none());
        if self.failures.0 >= FAILURES_IN_A_ROW && !harm.has_failed {
            (harm.cause, harm.since) =
                (Some(Failure::new(FailureReason::CheckFailed, &self.failures.1)), Some(change.now));
            harm.has_failed = true;
        } else if let Some(since) = since {
            let why = self.trouble.as_deref().unwrap_or("Prometheus has yet to answer");
            (harm.cause, harm.since) = (Some(Failure::new(FailureReason::CheckUnanswered, why)), Some(since));
            harm.has_failed = after(since, change.deadline) <= change.now;
        }
    }

    /// For a member that is not soaking.
    pub fn stop(&mut self) {
        (self.soak_end, self.last) = (None, None);
    }

    /// Whether the member has already failed a check before its bump.
    pub fn proves_nothing(&self) -> bool {
        self.stage == Stage::FailedBeforeBump
    }

    pub fn is_settled(&self) -> bool {
        matches!(self.stage, Stage::FailedBeforeBump | Stage::Passed)
    }

    /// Whether the member is being asked about, and has yet to pass.
    pub fn is_open(&self) -> bool {
        self.soak_end.is_some() && !self.is_settled()
    }

    /// When the next question is due, if there is to be one and the last has been answered.
    pub fn due_at(&self, soak: Duration) -> Option<Timestamp> {
        let soak_end = self.soak_end.filter(|_| !self.is_settled() || self.has_failed_once)?;
        let Some((asked_at, answer)) = &self.last else { return Some(Timestamp::MIN) };
        let next = answer.as_ref().map(|_| after(*asked_at, (soak / 4).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)))?;
        // Two failures count only if some time lies between them.
        Some(if *asked_at < soak_end && self.failures.0 == 0 { next.min(soak_end) } else { next })
    }

    pub fn ask(&mut self, member: DependentStatus<'_>, now: Timestamp) -> Question {
        self.last = Some((now, None));
        let (object, pods) = (member.object_ref(), member.pods());
        let time = self.before.filter(|_| self.stage == Stage::BeforeBump);
        let subject = if time.is_some() || pods.live().next().is_none() {
            Subject::with_any_pod(&object.kind.name, &object.namespace, &object.name)
        } else {
            Subject::with_pods(&object.namespace, &object.name, pods.live().map(|pod| &*pod.name))
        };
        Question { asked_at: now, subject, time }
    }

    pub fn awaits(&self, question: &Question) -> bool {
        self.last == Some((question.asked_at, None))
    }

    pub fn take_answer(&mut self, question: &Question, answer: Reading) {
        if !self.awaits(question) {
            return;
        }
        let is_after_soak = self.soak_end.is_some_and(|end| end <= question.asked_at);
        self.trouble = (!matches!(answer, Reading::InRange(_))).then(|| answer.text().into());
        match (&answer, self.stage) {
            (Reading::OutOfRange(_), Stage::BeforeBump) => {
                (self.stage, self.has_failed_once) = (Stage::FailedBeforeBump, false);
            }
            (Reading::InRange(_) | Reading::NoValue(_), Stage::BeforeBump) => {
                (self.stage, self.last, self.trouble) = (Stage::Open, None, None);
                return;
            }
            (Reading::InRange(_), _) => {
                (self.failures.0, self.stage) = (0, if is_after_soak { Stage::Passed } else { Stage::Open });
            }
            (Reading::OutOfRange(text), _) if is_after_soak || !self.is_recovering => {
                self.failures = (self.failures.0.saturating_add(1), text.clone());
                self.has_failed_once |= self.failures.0 >= FAILURES_IN_A_ROW;
            }
            _ => {}
        }
        self.last = Some((question.asked_at, Some(answer)));
    }
}
