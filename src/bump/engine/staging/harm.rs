//! Says whether a change harms one member. An outcome covers only the time in which the member is rolling. Before its
//! turn and during its soak, this looks at the pods that have the change.

use k8s_openapi::jiff::Timestamp;

use super::state::{Change, State};
use crate::{
    base::failure::{Failure, FailureReason},
    bump::{
        engine::{clock::after, index::OriginDependent},
        model::{
            health::Readiness,
            pod::{Pod, Started},
            write_times::Second,
        },
    },
};

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about the member")]
pub struct Harm {
    /// What is wrong with the member. Unless it has failed, that may yet pass, as a pod's start does.
    pub cause: Option<Failure>,
    /// Since when there has been a cause.
    pub since: Option<Timestamp>,
    /// When the oldest of the pods that are in trouble was created.
    pub oldest_pod: Option<Timestamp>,
    pub has_failed: bool,
    /// Whether `bumper resume` has accepted its failure.
    pub is_accepted: bool,
    pub is_rolled_back: bool,
    /// Whether it has no available pod at all.
    pub is_down: bool,
    /// Whether a pod is available with the change.
    pub has_available_pod: bool,
    /// When a pod that has crashed will have run for long enough to count as available.
    pub wake_at: Option<Timestamp>,
    /// How many of its pods were in trouble for reasons of their own.
    excused: Option<usize>,
}

impl Harm {
    /// `continues` is whether the member is in the same phase as at the last look: before its turn, rolling or soaking.
    pub fn look_at(&mut self, user: &OriginDependent<'_>, state: State, continues: bool, change: &Change<'_>) {
        let (status, now) = (user.status, Second::from(change.now));
        let is_owed = state.is_owed();
        if !continues || self.cause.as_ref().is_some_and(|cause| cause.reason.is_of_check()) {
            self.since = None;
        }
        if !continues {
            self.excused = None;
        }
        let pods = status.pods();
        let with_change = pods.live().filter(|pod| has_change(pod, user, is_owed));
        self.has_available_pod = with_change.clone().any(|pod| pod.is_available(now));
        self.wake_at = with_change.filter_map(|pod| pod.available_at).filter(|at| *at > now).min().map(Into::into);
        (self.is_down, self.is_rolled_back) = (!status.serves(now), user.rolled_back.is_some());

        self.oldest_pod = None;
        let found = if state == State::Passed {
            None
        } else if let Some(lacks) = user.lacks.as_ref().filter(|_| is_owed) {
            // Rule 7. The same apply may yet bring a pod template that does without the key.
            Some((Failure::new(FailureReason::MissingConfig, lacks), user.quiet_at.is_some_and(|at| at <= change.now)))
        } else if let Some(failure) = user.failure().filter(|it| !is_owed && it.reason.blames_change()) {
            Some((failure.clone(), true))
        } else if pods.is_loading() {
            return;
        } else if pods.all().is_empty() {
            // A status does not tell a new pod from one that has relapsed.
            by_status(user, state).inspect(|_| self.oldest_pod = Some(Timestamp::MIN))
        } else {
            self.by_pods(user, state, change)
        };
        let found = found.or_else(|| Some((user.failure().filter(|_| state == State::Left)?.clone(), true)));

        self.since = found.is_some().then(|| self.since.unwrap_or(change.now));
        // While it is rolling, its outcome has a deadline that begins again with each step of progress.
        let deadline = self.since.filter(|_| state != State::Rolling).map(|since| after(since, change.deadline));
        self.has_failed = found.as_ref().is_some_and(|(_, is_hopeless)| *is_hopeless && state != State::Rolling)
            || (state == State::Rolling && user.failure().is_some())
            || deadline.is_some_and(|deadline| deadline <= change.now);
        self.cause = found.map(|(cause, _)| cause);
    }

    /// Rule 4: whatever trouble a member is in when it leaves is a failure.
    pub fn make_final(&mut self) {
        self.has_failed = self.cause.is_some() && !self.lacks_answer();
    }

    /// Whether all that is wrong is that a check has given no value.
    pub fn lacks_answer(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.reason == FailureReason::CheckUnanswered)
    }

    /// Whether it is more than a pod that is starting beside others that serve.
    pub fn is_grave(&self) -> bool {
        self.cause.as_ref().is_some_and(|it| {
            it.reason.blames_change() && !self.lacks_answer() && (self.is_down || it.reason != FailureReason::NotReady)
        })
    }

    /// Returns the worst trouble of the pods that have the change, and whether it fails the member at once.
    fn by_pods(&mut self, user: &OriginDependent<'_>, state: State, change: &Change<'_>) -> Option<(Failure, bool)> {
        let (status, now, pods) = (user.status, Second::from(change.now), user.status.pods());
        let is_owed = state.is_owed();
        let in_trouble = pods.live().filter(|pod| !pod.is_available(now));
        let in_trouble =
            in_trouble.filter_map(|pod| Some((pod, pod.trouble.as_deref().filter(|it| it.reason.is_harm())?)));

        let delivery = status.record().delivery();
        let excused = *self.excused.get_or_insert_with(|| match state {
            _ if is_owed => in_trouble.clone().filter(|(pod, _)| pod.created < user.changed.time).count(),
            State::Soaking => {
                let short = delivery.and_then(|it| it.rollout.as_ref()?.short).unwrap_or(0);
                in_trouble.clone().count().min(short as usize)
            }
            _ => 0,
        });
        let excused = if self.is_down && !is_owed { 0 } else { excused };
        let harmed = in_trouble.filter(|(pod, trouble)| {
            let crashed_before = trouble.reason == FailureReason::Crashing && pod.crashed_run < user.changed.time;
            has_change(pod, user, is_owed) && !crashed_before
        });
        let restarts = status.dependent().patience(status.rule()).restarts.get();
        let is_hopeless = |(pod, trouble): &(&Pod, &Failure)| match trouble.reason {
            FailureReason::Crashing => pod.restarts >= restarts,
            reason => reason == FailureReason::MissingConfig,
        };
        let (_, worst) = harmed.clone().min_by_key(|(_, it)| it.reason).filter(|_| harmed.clone().count() > excused)?;
        self.oldest_pod = harmed.clone().map(|(pod, _)| pod.created.into()).min();
        Some((worst.clone(), harmed.filter(is_hopeless).count() > excused))
    }
}

/// Before the member's turn, a pod from the very second of the edit is no evidence, as it may have the old content.
fn has_change(pod: &Pod, user: &OriginDependent<'_>, is_owed: bool) -> bool {
    if let Some((revisions, pinned_to)) = pod.revisions().zip(user.pinned_to) {
        return !is_owed && !user.is_pin_undone && revisions.contains(&pinned_to);
    }
    match pod.started(user.changed) {
        Started::After => !user.is_behind,
        Started::Unsure => !is_owed,
        Started::Before => false,
    }
}

/// Where no pods are seen, the status decides alone.
fn by_status(user: &OriginDependent<'_>, state: State) -> Option<(Failure, bool)> {
    let (health, delivery) = (&user.status.dependent().health, user.status.record().delivery());
    let short = delivery.and_then(|it| it.rollout.as_ref()?.short).unwrap_or(0);
    let is_unwell = match (state, health.replicas.as_deref()) {
        (State::Soaking, Some(_)) => health.missing_pods() > short,
        (State::Rolling, Some(it)) => health.is_current() && it.updated > 0 && it.available < it.updated + it.old,
        (State::Soaking | State::Rolling, None) => health.is_current() && health.readiness != Readiness::Ready,
        _ => false,
    };
    let is_reported = health.readiness == Readiness::Failed;
    let reason = if is_reported { FailureReason::Reported } else { FailureReason::NotReady };
    is_unwell.then(|| (Failure::new(reason, ""), is_reported))
}
