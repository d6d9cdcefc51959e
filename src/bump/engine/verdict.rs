//! Judges the last change that was delivered to a dependent. A verdict needs evidence: the change passes because pods run
//! with it, and fails because they do not.
//!
//! [`Evidence`] says what the status and the pods show at present. A [`Judge`] adds what only time can tell, and the
//! first of these that applies is the outcome:
//!
//! 1. `done`, once the change has arrived. Nothing changes that later, but an undo of its pins.
//! 2. `undone`, if the pod template has gone back to one whose pods lack the change.
//! 3. `failed`, if it has failed before. Progress ends that where no pod has crashed, and so does the end of a cause for
//!    which the change was not to blame, or the first pod that tries the change after a stall.
//! 4. `failed`, if every new pod is doomed.
//! 5. `unobserved`, while the rollout cannot proceed.
//! 6. `failed`, if the status says so, or if there has been no progress for the deadline, which does not run in an outage.
//! 7. `rolling`.
//!
//! A command or a restarted controller has not seen what this judge has. So wherever the status alone would lead them to
//! another outcome, the judge has its [`Verdict`] stored in the record.

mod evidence;
mod obstacle;

use std::time::{Duration, Instant};

pub use self::{evidence::Evidence, obstacle::Outage};
use super::{clock::WallClock, pods::PodsOf};
use crate::{
    base::{
        digest::Digest,
        failure::{Failure, FailureReason},
        object::Version,
    },
    bump::model::{
        delivery::{FailedAttempt, Verdict},
        health::Readiness,
        outcome::Outcome,
        write_times::Second,
    },
};

/// A custom kind must stay healthy for this long, as an operator may write a stale status just before it acts.
const STEADY_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about a change")]
pub struct Judge {
    pub outcome: Outcome,
    /// Why it has failed, or what keeps it from being done while it is rolling.
    pub obstacle: Option<Failure>,
    /// Whether it has failed, and a later pod template is under way that may mend that.
    pub is_retried: bool,
    pub needs_pods: bool,
    /// When the outcome can next change by time alone.
    pub wake_at: Option<Instant>,
    /// The dependent's version when the judge first saw it. A template that came later has only pods with the change.
    pub first_version: Version,
    /// The last generation whose template lacked the change. It rises with an undo, which can itself be undone.
    pub generation_without_change: i64,
    /// Whether the rollout had finished when the judge first saw it. A pod that is not available at present then says nothing against it.
    was_finished: bool,
    progress: Progress,
    /// The digest of the status that the judge first saw, until the operator has replaced that with one that is not ready.
    idle_status: Option<Digest>,
    /// Whether it has seen any pod. If they are all gone later, a status that still counts some is out of date.
    has_seen_pods: bool,
    arrived_at: Option<Instant>,
    /// The dependent's version when its pods were last looked at.
    looked_at: Version,
}

/// The furthest that the rollout has come. A pod that is replaced again and again makes no progress.
#[derive(Clone, Copy, Debug)]
struct Progress {
    score: i64,
    at: Instant,
    /// The end of the grace period of the old pod for which the rollout was last seen to wait.
    waits_until: Option<Instant>,
    /// The length of the outages for which `at` has been moved on.
    unseen_for: Duration,
    /// Scores compare only for one template and one number of replicas.
    template: Option<Digest>,
    wanted: u32,
}

/// What a judge wants of the record.
pub enum Ruling {
    /// The record should hold this verdict.
    Store(Option<Verdict>),
    /// The release that carried the change has been undone, so it has no outcome any longer.
    Withdraw,
}

impl Judge {
    pub fn new(evidence: &Evidence<'_>, now: Instant) -> Self {
        let Evidence { dependent, rollout, .. } = evidence;
        Self {
            outcome: Outcome::Rolling,
            obstacle: None,
            is_retried: false,
            needs_pods: false,
            wake_at: None,
            first_version: dependent.version(),
            generation_without_change: rollout.generation,
            was_finished: rollout.verdict.is_none() && evidence.has_finished_once(),
            progress: Progress::of(evidence, now),
            idle_status: dependent.health.status,
            has_seen_pods: false,
            arrived_at: None,
            looked_at: Version(0),
        }
    }

    /// Whether the change has broken the dependent, or has left a pod of it unavailable so far.
    pub fn has_found_harm(&self) -> bool {
        match self.outcome {
            Outcome::Failed(reason) => reason.blames_change(),
            _ => self.obstacle.as_ref().is_some_and(|obstacle| obstacle.reason.is_harm()),
        }
    }

    pub fn judge(&mut self, evidence: &Evidence<'_>, clock: WallClock, now: Instant) -> Ruling {
        let (health, mut verdict) = (&evidence.dependent.health, evidence.rollout.verdict.clone());
        self.idle_status.take_if(|idle| Some(*idle) != health.status && health.readiness == Readiness::Unready);
        // An operation can end without moving `changed`, if that is a time in whole seconds.
        let has_moved = evidence.has_changed() || (health.must_change() && self.idle_status.is_none());
        let is_finished = evidence.is_finished(has_moved);
        let template = evidence.dependent.template.map(|template| template.digest);
        if self.note_progress(evidence, now) && health.replicas.is_some() {
            verdict.take_if(|it| matches!(it, Verdict::Failed(it) if it.cause.reason != FailureReason::Crashing && it.template == template));
        }
        if !evidence.template_has_change() {
            self.generation_without_change = health.generation;
        }
        (self.obstacle, self.wake_at, self.is_retried) = (None, None, false);

        let was_done = self.outcome == Outcome::Done || verdict == Some(Verdict::Done);
        if !evidence.has_lost_pins() && (was_done || self.has_arrived(evidence, is_finished, now)) {
            (self.outcome, self.needs_pods) = (Outcome::Done, false);
            let is_shown = evidence.rollout.verdict.is_none() && evidence.shows_done(self.was_finished);
            return Ruling::Store((!is_shown).then_some(Verdict::Done));
        }
        let is_undone = evidence.is_undone(is_finished);
        if is_undone && evidence.bumped_to.is_none() {
            return Ruling::Withdraw;
        }
        if !is_undone {
            verdict = self.look_for_failure(evidence, verdict, has_moved, clock, now);
        }
        if evidence.is_called_complete() && !self.was_finished && !(is_finished && evidence.is_steady()) {
            verdict = verdict.or(Some(Verdict::Rolling));
        }
        self.outcome = match (&verdict, health.unobserved) {
            _ if is_undone => Outcome::Undone(evidence.dependent.undone_by),
            (Some(Verdict::Failed(failed)), _) => {
                self.obstacle = Some(failed.cause.clone());
                Outcome::Failed(failed.cause.reason)
            }
            (_, Some(why)) => Outcome::Unobserved(why),
            (_, None) => Outcome::Rolling,
        };
        self.plan_next_look(evidence, is_finished, clock);
        Ruling::Store(verdict)
    }

    /// Returns whether the rollout has come further than ever before.
    fn note_progress(&mut self, evidence: &Evidence<'_>, now: Instant) -> bool {
        self.progress.at += evidence.unseen_for.saturating_sub(self.progress.unseen_for);
        self.progress.unseen_for = evidence.unseen_for;
        // Kubernetes has promised an old pod its grace period, so the deadline has not run while that pod was there.
        if let Some(end) = self.progress.waits_until.take() {
            self.progress.at = self.progress.at.max(end.min(now));
        }
        let (earlier, present) = (self.progress, Progress::of(evidence, now));
        let is_comparable = (earlier.template, earlier.wanted) == (present.template, present.wanted);
        let has_progressed = is_comparable && present.score > earlier.score;
        let could_not_proceed = matches!(self.outcome, Outcome::Unobserved(_) | Outcome::Undone(_));
        if matches!(self.outcome, Outcome::Failed(_)) && !has_progressed && earlier.template == present.template {
            self.progress.score = earlier.score.max(present.score);
        } else if has_progressed || could_not_proceed || earlier.template != present.template {
            self.progress = present;
        } else if !is_comparable {
            self.progress = Progress { at: earlier.at, ..present };
        }
        has_progressed
    }

    fn has_arrived(&mut self, evidence: &Evidence<'_>, is_finished: bool, now: Instant) -> bool {
        if self.was_finished && !evidence.is_recent {
            return true;
        }
        let has_arrived = if self.was_finished && evidence.dependent.health.replicas.is_some() {
            !evidence.pods.is_loading() && evidence.old_pods().next().is_none()
        } else {
            let have_pods_gone = self.has_seen_pods && matches!(evidence.pods, PodsOf::Seen(pods) if pods.is_empty());
            evidence.has_arrived(is_finished) && !have_pods_gone
        };
        self.has_seen_pods |= !evidence.pods.all().is_empty();
        self.arrived_at = has_arrived.then(|| self.arrived_at.unwrap_or(now));
        let steady_for = if evidence.dependent.health.replicas.is_some() { Duration::ZERO } else { STEADY_FOR };
        self.wake_at = self.arrived_at.map(|since| since + steady_for).filter(|steady_at| *steady_at > now);
        has_arrived && self.wake_at.is_none()
    }

    /// Returns the verdict that follows this one.
    fn look_for_failure(
        &mut self,
        evidence: &Evidence<'_>,
        verdict: Option<Verdict>,
        has_moved: bool,
        clock: WallClock,
        now: Instant,
    ) -> Option<Verdict> {
        let (health, template) = (&evidence.dependent.health, evidence.dependent.template.map(|it| it.digest));
        let failed = |cause| Some(Verdict::Failed(Box::new(FailedAttempt { cause, time: evidence.now, template })));
        let can_proceed = health.unobserved.is_none();
        self.obstacle = evidence.obstacle().filter(|it| can_proceed || it.reason.is_harm());

        let (mut verdict, mut attempt_began) = (verdict, None);
        if let Some(Verdict::Failed(earlier)) = &verdict {
            let is_superseded = |it: &Failure| {
                let is_other = it.reason != earlier.cause.reason && !evidence.pods.all().is_empty();
                is_other && (!earlier.cause.reason.blames_change() || (earlier.cause.is_stall() && it.reason.is_harm()))
            };
            match self.obstacle.clone().filter(is_superseded) {
                Some(obstacle) if !obstacle.reason.blames_change() => return failed(obstacle),
                Some(_) => (verdict, self.progress.at) = (Some(Verdict::Mended), now),
                None if earlier.template != template && can_proceed => attempt_began = Some(earlier.time),
                None => return verdict,
            }
        }
        let is_report_new = verdict != Some(Verdict::Mended) && (attempt_began.is_none() || health.is_current());
        let is_reported = is_report_new && evidence.reports_failure(has_moved);
        let cause = self.failure(evidence, attempt_began, is_reported, clock, now);
        self.is_retried = attempt_began.is_some() && cause.is_none();
        cause.map_or(verdict, failed)
    }

    /// With `attempt_began`, only the pods that are younger than that count.
    fn failure(
        &mut self,
        evidence: &Evidence<'_>,
        attempt_began: Option<Second>,
        is_reported: bool,
        clock: WallClock,
        now: Instant,
    ) -> Option<Failure> {
        if evidence.pods.is_loading() || self.arrived_at.is_some() {
            return None;
        }
        if evidence.dependent.health.unobserved.is_some() {
            return evidence.doom(attempt_began);
        }
        let waits_for_old_pods = self.obstacle.as_ref().is_some_and(|it| it.reason == FailureReason::Terminating);
        let grace_ends = evidence.old_pods().filter_map(|pod| pod.grace_end).filter(|_| waits_for_old_pods);
        self.progress.waits_until =
            grace_ends.max().filter(|end| *end > evidence.now).map(|end| clock.instant_at(end.into()));
        let deadline = self.progress.waits_until.unwrap_or(self.progress.at) + evidence.patience.deadline;
        self.wake_at = Some(deadline).filter(|deadline| *deadline > now);

        let stalled = || self.obstacle.clone().unwrap_or_else(|| Failure::new(FailureReason::NoProgress, ""));
        evidence.doom(attempt_began).or_else(|| (now >= deadline || is_reported).then(stalled))
    }

    /// A rollout that is not under way needs its pods only where they could show more than its status does.
    fn plan_next_look(&mut self, evidence: &Evidence<'_>, is_finished: bool, clock: WallClock) {
        if !evidence.pods.is_loading() {
            self.looked_at = evidence.dependent.version();
        }
        let health = &evidence.dependent.health;
        let is_stall = self.obstacle.as_ref().is_some_and(Failure::is_stall);
        self.needs_pods = match self.outcome {
            Outcome::Rolling => true,
            Outcome::Failed(reason) if self.is_retried || is_stall || !reason.blames_change() => {
                is_finished || health.unobserved.is_none()
            }
            Outcome::Unobserved(_) => {
                is_finished || health.replicas.as_ref().is_some_and(|it| it.ready < it.updated + it.old)
            }
            Outcome::Undone(_) => is_finished && self.looked_at != evidence.dependent.version(),
            Outcome::Failed(_) | Outcome::RolledBack | Outcome::Done => is_finished,
        };
        let pods_change = evidence.next_change().filter(|_| self.needs_pods).map(|time| clock.instant_at(time.into()));
        self.wake_at = self.wake_at.into_iter().chain(pods_change).min();
    }
}

impl Progress {
    fn of(evidence: &Evidence<'_>, at: Instant) -> Self {
        let Evidence { dependent, .. } = evidence;
        let wanted = dependent.health.replicas.as_ref().map_or(0, |replicas| replicas.wanted);
        Self {
            score: evidence.score(),
            at,
            waits_until: None,
            unseen_for: evidence.unseen_for,
            template: dependent.template.map(|template| template.digest),
            wanted,
        }
    }
}
