//! One dependent's part in one change: whether it waits for it, or how it fares with it. The numbers are those of the
//! rules in `docs/rollouts.md`.
//!
//! A tenant can write its dependents' records and status, so the times here are by bumper's own clock. A restart loses
//! them, and the soak then begins again.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{
    checks::Checks,
    harm::Harm,
    state::{Change, State, Wait},
};
use crate::{
    base::{
        digest::Digest,
        failure::{Failure, FailureReason},
        news::Mention,
        object::ObjectRef,
    },
    bump::{
        engine::{clock::after, index::OriginDependent},
        model::{
            dependent::DependentKey,
            health::{Readiness, Unobserved},
            hold::Clearance,
            outcome::Outcome,
            place::{Place, Role},
            pod::Started,
            write_times::Moment,
        },
    },
};

/// The clocks of bumper and the API server may differ by this much.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

#[derive(Clone, Debug)]
pub struct Member {
    pub key: DependentKey,
    pub object: ObjectRef,
    /// Identifies it in the ConfigRollout, without giving away its name.
    pub id: String,
    /// The keys of the origin that it uses, hashed and sorted. `None` means all of them.
    pub keys: Option<Vec<Digest>>,
    pub rank: Rank,
    pub role: Role,
    pub state: State,
    pub harm: Harm,
    pub checks: Checks,
    /// What this rollout says of its bump, while it waits for one.
    pub offer: Clearance,
    /// The counter's value after its last bump.
    count: i64,
    /// When this process first found that the change concerns it.
    pub known_since: Option<Timestamp>,
    /// When it first got a place.
    admitted_at: Option<Timestamp>,
    /// When one of its pods first ceased to be available during its soak.
    relapsed_at: Option<Timestamp>,
    /// Since when it has run with the change, and has not failed.
    pub running_since: Option<Timestamp>,
    /// The length of the outages for which its times have been moved on.
    unseen_for: Duration,
}

/// Rule 1: who goes first. The names decide among equals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// Whether it is left out of `rollout.first`, and its `bumper.dev/order`.
    pub order: (bool, u32),
    /// One that has yet to pass with the previous change has the least to lose.
    is_unscathed: bool,
    /// A Deployment keeps its old pods until new ones are available.
    loses_a_pod: bool,
    last_bump: Option<Timestamp>,
}

impl Member {
    pub fn new(user: &OriginDependent<'_>) -> Self {
        Self {
            key: user.status.key.clone(),
            id: Self::id_of(user),
            object: user.status.object_ref(),
            keys: None,
            rank: Rank::default(),
            role: Role::Unhealthy,
            state: State::Waiting(Wait::Held),
            harm: Harm::default(),
            checks: Checks::default(),
            offer: Clearance::Unplanned,
            count: 0,
            known_since: None,
            admitted_at: None,
            relapsed_at: None,
            running_since: None,
            unseen_for: user.unseen_for,
        }
    }

    pub fn id_of(user: &OriginDependent<'_>) -> String {
        Digest::of([&*user.status.dependent().uid]).short()
    }

    pub fn fingerprint_of(user: &OriginDependent<'_>) -> String {
        Self { count: user.count(), ..Self::new(user) }.fingerprint()
    }

    /// Takes in what the index knows at present. Returns `None` if the change does not concern this dependent.
    pub fn observe(mut self, user: &OriginDependent<'_>, change: &Change<'_>) -> Option<Self> {
        let (status, dependent, was) = (user.status, user.status.dependent(), self.state);
        self.stop_clocks_for_outage(user.unseen_for);
        self.known_since.get_or_insert(change.now);
        let place = status.place_in(change.rollout);
        let present = place.filter(|place| place.change == change.id);
        let earlier = place.filter(|place| change.status.follows.contains(&place.change));
        // A dependent that is younger than a change has started with it. Unless its record is forged, it is owed nothing.
        let is_younger = Timestamp::from(dependent.created) > after(change.status.started_at, CLOCK_SKEW);

        if user.quiet_at.is_some() || (user.is_behind && present.is_none()) {
            self.role = if is_younger { Role::Unobserved } else { self.role_before_bump(user, earlier, change) };
            self.state = self.wait(user, earlier, change);
        } else {
            self.role = self.role_with_change(user, present, earlier, change).filter(|_| !is_younger)?;
            self.state = self.progress(user, present, change);
        }
        // A later bump for another source must not move the time that the checks compare with.
        let before = present.or(earlier).and_then(|place| place.before).map(Timestamp::from);
        let before = before.or((self.role != Role::Inherited).then_some(change.status.started_at));
        self.judge(user, was, before, change);

        (self.keys, self.count) = (user.keys.clone(), user.count());
        self.rank = Rank {
            order: (!dependent.goes_first, dependent.order),
            is_unscathed: self.role != Role::Inherited,
            loses_a_pod: self.object.kind.name != "Deployment",
            last_bump: status.record().last.as_ref().map(|last| last.at),
        };
        let accepted = &change.status.accepted;
        self.harm.is_accepted = !accepted.is_empty() && accepted.binary_search(&self.fingerprint()).is_ok();
        Some(self)
    }

    /// Rule 4, for a dependent that has been deleted or no longer uses the source. Returns it only if that is a failure.
    pub fn depart(mut self) -> Option<Self> {
        if matches!(self.state, State::Rolling | State::Soaking) {
            self.harm.make_final();
        }
        // Another dependent may be created under its name.
        (self.key, self.state, self.running_since) = (DependentKey::default(), State::Left, None);
        self.is_to_blame_for_failure().then_some(self)
    }

    pub fn admit(&mut self, now: Timestamp) {
        self.state = State::Admitted;
        self.admitted_at.get_or_insert(now);
    }

    /// Neither a soak nor a deadline runs while bumper cannot see the member.
    fn stop_clocks_for_outage(&mut self, unseen_for: Duration) {
        let lost = unseen_for.saturating_sub(std::mem::replace(&mut self.unseen_for, unseen_for));
        let Self { known_since, admitted_at, relapsed_at, running_since, harm, .. } = self;
        for time in [known_since, admitted_at, relapsed_at, running_since, &mut harm.since].into_iter().flatten() {
            *time = after(*time, lost);
        }
    }

    /// Rules 1 and 2. One that has once been seen to serve stays able to halt the change.
    fn role_before_bump(&self, user: &OriginDependent<'_>, earlier: Option<Place>, change: &Change<'_>) -> Role {
        // Its outcome does not show whether it has passed the checks.
        let is_unproven = change.has_checks
            || matches!(
                user.outcome(),
                Some(Outcome::Rolling | Outcome::Undone(_) | Outcome::Failed(FailureReason::NoProgress))
            );
        let was_member = earlier.is_some_and(|place| place.role.can_halt());
        if change.status.broken.contains(&self.id) || (was_member && (is_unproven || is_broken(user))) {
            Role::Inherited
        } else if !is_broken(user) && (self.role.can_halt() || user.status.serves(change.now.into())) {
            Role::Healthy
        } else {
            Role::Unhealthy
        }
    }

    fn role_with_change(
        &self,
        user: &OriginDependent<'_>,
        present: Option<Place>,
        earlier: Option<Place>,
        change: &Change<'_>,
    ) -> Option<Role> {
        if let Some(place) = present {
            return Some(place.role);
        }
        // Rule 6: it has got the change without a bump, by a release or with pods that were replaced.
        let is_of_change = |since: Moment| since.version >= change.status.source_version;
        if let Some(carried) = user.carried.filter(|it| it.since.is_some_and(is_of_change)) {
            let replicas = user.status.dependent().health.replicas.as_ref();
            let served = replicas.map_or(carried.was == Readiness::Ready, |it| carried.short < Some(it.wanted));
            return Some(if served || self.role.can_halt() { Role::Healthy } else { Role::Unhealthy });
        }
        // An edit of keys that it does not use leaves it with the earlier change, which may have yet to prove itself.
        let is_undecided =
            |place: &Place| place.step == 1 || user.outcome() != Some(Outcome::Done) || self.role == Role::Inherited;
        // Rule 10: a halt can end only if those that have caused it are still looked at.
        let has_earlier_change = earlier.filter(|place| place.role.can_halt()).is_some_and(|it| is_undecided(&it));
        (has_earlier_change || change.status.is_halted_by(&self.id)).then_some(Role::Inherited)
    }

    fn wait(&mut self, user: &OriginDependent<'_>, earlier: Option<Place>, change: &Change<'_>) -> State {
        let (status, cleared, health) = (user.status, user.status.cleared(), &user.status.dependent().health);
        let elsewhere = cleared.by.filter(|by| *by != change.rollout).map(|_| cleared.clearance);
        // Rule 9. A pod that has started since the source left its previous content has what is being taken back.
        let has_what_is_reverted = change.status.previous.filter(|_| change.status.is_revert).is_some_and(|previous| {
            let left = Moment { time: previous.left_at.into(), ..Moment::default() };
            earlier.is_some() || status.pods().live().any(|pod| pod.started(left) != Started::Before)
        });
        let is_urgent = change.status.skips_steps
            || has_what_is_reverted
            || is_broken(user)
            || (change.status.broken.contains(&self.id) && !status.record().is_last_abandoned());
        let is_held = user.is_held
            || user.is_behind
            || user.quiet_at.is_none_or(|quiet_at| quiet_at > after(change.now, change.deadline))
            || (elsewhere == Some(Clearance::Halted) && change.status.halted_by.is_empty())
            || (user.is_outside_window && !is_urgent && !self.harm.has_failed)
            || (!self.role.can_halt() && health.replicas.is_none() && status.pods().is_loading());
        if cleared.clearance == Clearance::Halted {
            self.admitted_at = None;
        }
        // Giving up a place does not restart this clock, or a tenant could take one again and again.
        let is_overdue = self.admitted_at.is_some_and(|since| after(since, change.deadline) <= change.now);
        let is_stuck = is_overdue && (!user.is_queued || self.state == State::Waiting(Wait::Stuck));
        let is_being_written = status.pending().is_some_and(|pending| pending.is_claimed);
        let keeps_place = is_being_written || (cleared.clearance.allows_bump() && !is_held);

        State::Waiting(match () {
            () if self.state == State::Admitted && keeps_place && !is_stuck => return State::Admitted,
            () if is_held => Wait::Held,
            () if is_urgent && !is_stuck => Wait::Urgent,
            () if !self.role.can_halt() || health.unobserved.is_some() => Wait::UntilLast,
            () if is_stuck => Wait::Stuck,
            () if elsewhere.is_some_and(Clearance::is_later_turn) => Wait::Elsewhere,
            () => Wait::ForPlace,
        })
    }

    fn progress(&self, user: &OriginDependent<'_>, place: Option<Place>, change: &Change<'_>) -> State {
        let (status, outcome) = (user.status, user.outcome());
        // A dry run has no outcomes.
        let is_done = matches!(outcome, None | Some(Outcome::Done));
        let has_left = (place.is_some() && status.is_taken_back())
            || status.dependent().health.unobserved == Some(Unobserved::NoReplicas);
        let has_moved_on = !is_done || has_left || status.has_later_template();
        let is_judged_for = if has_moved_on { change.soak } else { change.soak.max(change.deadline) };
        // A restarted bumper has not seen it pass. But its step has, and that was long ago.
        let is_old =
            status.record().last.as_ref().is_some_and(|it| after(it.at, change.soak + change.deadline) <= change.now);
        let passed_unseen = self.is_owed() && is_done && is_old && place.is_some_and(|it| it.step < change.status.step);
        match outcome {
            _ if passed_unseen && !change.status.is_halted_by(&self.id) => State::Passed,
            _ if self.role == Role::Passed || self.state == State::Passed => State::Passed,
            _ if self.has_soaked_for(is_judged_for, change.now) && !self.awaits_checks(change) => State::Passed,
            _ if is_done && !has_left => State::Soaking,
            Some(Outcome::Rolling) => State::Rolling,
            Some(Outcome::Failed(reason)) if reason.blames_change() => State::Rolling,
            _ => State::Left,
        }
    }

    /// Rules 4 to 7: finds out whether the change harms it.
    fn judge(&mut self, user: &OriginDependent<'_>, was: State, time_before: Option<Timestamp>, change: &Change<'_>) {
        let had_change = matches!(was, State::Rolling | State::Soaking);
        let before = self.harm.clone();
        let was_in_relapse = self.relapsed_at.is_some() && before.cause.is_some();
        self.harm.look_at(user, self.state, was == self.state || (!had_change && self.is_owed()), change);
        // One that is only kept from starting its pods has not been taken away, and goes on when that is mended.
        let is_obstructed = user.failure().is_some_and(|failure| !failure.reason.blames_change());
        if (self.state == State::Left && !is_obstructed) || (had_change && self.is_owed()) {
            // Its pods may be gone by now, so those of the previous look count too.
            if self.harm.cause.is_none() && (had_change || before.has_failed) {
                self.harm = before;
            }
            self.harm.make_final();
        }
        if change.has_checks && self.state == State::Soaking && self.role.can_halt() {
            self.checks.begin(time_before, self.role == Role::Inherited, change.status.is_halted_by(&self.id), change);
            self.checks.add_to(&mut self.harm, change);
        } else {
            self.checks.stop();
        }
        // Rule 5. A pod that was available and is so no longer begins the soak again when it is back, but not the deadline.
        let soak = self
            .running_since
            .filter(|since| was == State::Soaking && (was_in_relapse || change.now < after(*since, change.soak)));
        let has_relapsed =
            self.state == State::Soaking && self.harm.oldest_pod.zip(soak).is_some_and(|(pod, soak)| pod <= soak);
        self.relapsed_at = self.relapsed_at.filter(|_| soak.is_some()).or(has_relapsed.then_some(change.now));
        if has_relapsed || (was_in_relapse && self.harm.cause.is_none()) {
            self.running_since = None;
        }
        if has_relapsed {
            self.harm.has_failed |= self.relapsed_at.is_some_and(|first| after(first, change.deadline) <= change.now);
        }
        let is_running = match self.state {
            State::Soaking | State::Passed => !self.harm.has_failed,
            State::Waiting(_) => !self.harm.has_failed && self.harm.has_available_pod,
            // Rule 10. After an undo, a later pod template can bring it the change all the same.
            State::Left => {
                !self.harm.has_failed && self.harm.has_available_pod && user.outcome() == Some(Outcome::Done)
            }
            State::Admitted | State::Rolling => false,
        };
        let goes_on =
            had_change || was == State::Passed || self.is_owed() || (was, self.state) == (State::Left, State::Left);
        let since = self.running_since.filter(|_| goes_on);
        self.running_since = is_running.then(|| since.unwrap_or(change.now));
    }

    pub fn is_owed(&self) -> bool {
        self.state.is_owed()
    }

    /// Whether it has its place, and has yet to run with the change or to fail.
    pub fn is_under_way(&self) -> bool {
        self.state == State::Admitted || (self.state == State::Rolling && !self.harm.has_failed)
    }

    /// Whether it counts towards the size of a step. One that has failed keeps its place.
    pub fn holds_place(&self) -> bool {
        match self.state {
            State::Waiting(_) => false,
            _ if self.state == State::Left || self.checks.proves_nothing() => self.is_to_blame_for_failure(),
            _ => self.role.can_halt() || self.role == Role::Passed,
        }
    }

    /// Whether it has the change or is about to get it, and has yet to pass the rule's checks.
    pub fn awaits_checks(&self, change: &Change<'_>) -> bool {
        let is_under_way = match self.state {
            State::Waiting(_) => self.offer.allows_bump(),
            State::Admitted | State::Rolling => true,
            State::Soaking => !self.checks.is_settled() || self.harm.has_failed,
            State::Passed | State::Left => false,
        };
        change.has_checks && self.role.can_halt() && is_under_way && !self.harm.is_accepted
    }

    /// Whether it has failed in a way that counts against the change, unless `bumper resume` has accepted that.
    pub fn halts(&self) -> bool {
        self.is_to_blame_for_failure() && !self.harm.is_accepted
    }

    /// Whether a halt names it. That includes one that is down or crashing with the change, and has yet to fail.
    pub fn is_harmed(&self) -> bool {
        self.is_to_blame_for_failure() || (self.role.can_halt() && self.harm.is_grave())
    }

    /// Rule 7: whether its bump would give it pods that cannot start.
    pub fn lacks_key(&self) -> bool {
        let is_foreseen = |cause: &Failure| cause.reason == FailureReason::MissingConfig && cause.pod.is_none();
        self.role.can_halt() && !self.harm.is_accepted && self.harm.cause.as_ref().is_some_and(is_foreseen)
    }

    /// Since when its pods have been in trouble with the change, if it is still open whether that is a failure.
    pub fn doubtful_since(&self) -> Option<Timestamp> {
        self.harm.since.filter(|_| self.role.can_halt() && !self.harm.has_failed && !self.harm.is_accepted)
    }

    pub fn has_soaked_for(&self, span: Duration, now: Timestamp) -> bool {
        let has_run_for_long = self.running_since.is_some_and(|since| after(since, span) <= now);
        self.state == State::Soaking && has_run_for_long && self.harm.cause.is_none()
    }

    /// The pods of one that is owed a bump are read anyway.
    pub fn needs_pods(&self) -> bool {
        self.role.can_halt() && !self.is_owed() && self.state != State::Passed
    }

    /// When it can next be found in another state, though nothing happens to it.
    pub fn wake_times(&self, change: &Change<'_>) -> impl Iterator<Item = Timestamp> {
        let starts = [self.admitted_at.filter(|_| self.is_owed()), self.harm.since, self.running_since];
        let soak_end = self.running_since.map(|since| after(since, change.soak));
        let deadline = change.deadline;
        starts
            .into_iter()
            .flatten()
            .map(move |since| after(since, deadline))
            .chain([soak_end, self.harm.wake_at, self.checks.due_at(change.soak)].into_iter().flatten())
    }

    /// Identifies its last bump, without giving away its name.
    pub fn fingerprint(&self) -> String {
        Digest::of([&*self.object.uid, &self.count.to_string()]).short()
    }

    pub fn mention(&self) -> Mention {
        Mention { dependent: self.object.clone(), failure: self.harm.cause.clone() }
    }

    pub fn is_to_blame_for_failure(&self) -> bool {
        let blames_change = |cause: &Failure| cause.reason.blames_change();
        self.role.can_halt() && self.harm.has_failed && self.harm.cause.as_ref().is_some_and(blames_change)
    }
}

/// Rule 6: those that are down come first.
pub fn worst_first<'a>(members: impl Iterator<Item = &'a Member>) -> impl Iterator<Item = &'a Member> {
    let mut members: Vec<_> = members.collect();
    members.sort_by_key(|it| (!it.is_harmed(), !it.harm.is_down, !it.harm.has_failed, &it.object.name));
    members.into_iter()
}

/// Whether its last change has broken it. A rollout that has merely stalled has not.
fn is_broken(user: &OriginDependent<'_>) -> bool {
    matches!(user.outcome(), Some(Outcome::Failed(reason)) if reason.blames_change() && reason != FailureReason::NoProgress)
}
