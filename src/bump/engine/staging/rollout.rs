//! The rollout of one source's changes under one rule. It takes the ConfigRollout's status from one plan to the next.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;

use super::{
    approval,
    member::Member,
    situation::{Plan, RolloutEvent, Situation},
    state::{Change, State, Wait},
    step::{self, Places, Verdict},
    storage::Storage,
};
use crate::{
    base::{copy_link::SourceKey, digest::Digest},
    bump::{
        engine::{clock::after, index::OriginDependent},
        model::{
            config_rollout::{ConfigRolloutSpec, ConfigRolloutStatus, Phase},
            dependent::DependentKey,
            hold::Clearance,
            place::{Place, Role, RolloutId},
        },
    },
    rule::{RuleId, rollout::RolloutRule},
};

/// A change waits this long for its copies to catch up, so that all dependents are ranked together. It waits as long
/// for our own view of the source, if that is older than the stored change.
const CATCH_UP: Duration = Duration::from_secs(30);
/// The ConfigRollout of a deleted source stays this long, as `kubectl replace --force` creates the source again.
const REMOVAL_DELAY: Duration = Duration::from_secs(5);
/// Rule 8: it stays this long if its change has reached some dependents and is unfinished.
const REMOVAL_DELAY_IF_UNFINISHED: Duration = Duration::from_hours(24);
/// The status is written for the sake of its counts at most this often.
const COUNTS_INTERVAL: Duration = Duration::from_secs(1);

pub struct Rollout {
    pub id: RolloutId,
    /// The position of the rule in the config.
    pub rule: RuleId,
    pub source: SourceKey,
    pub storage: Storage,
    /// The dependents that the present change concerns, sorted by their keys. It is empty once the change is complete.
    pub members: Vec<Member>,
    places: Places,
    /// Whether the offers are for the source's present content.
    pub is_planned: bool,
    /// What has happened to the source's copies since the last plan.
    pub copy_news: Option<CopyNews>,
    /// The change that `members` are of.
    members_change: Option<Digest>,
    counted_at: Timestamp,
    /// Since when the source has been gone, or our view of it has lagged.
    waiting_since: Option<Timestamp>,
}

/// Rule 8: a change is the content that dependents receive.
#[derive(Clone, Copy, PartialEq)]
pub enum CopyNews {
    /// A Mirror copies other keys of the source than it did.
    OtherKeys,
    /// The source was a copy until now, and its origin's change is halted.
    ReleasedDuringHalt,
}

impl Rollout {
    pub fn new(id: RolloutId, rule: RuleId, source: SourceKey) -> Self {
        let (storage, members, places, counted_at) = Default::default();
        let (is_planned, copy_news, members_change, waiting_since) = Default::default();
        Self {
            id,
            rule,
            source,
            storage,
            members,
            places,
            is_planned,
            copy_news,
            members_change,
            counted_at,
            waiting_since,
        }
    }

    pub fn phase(&self) -> Option<Phase> {
        self.storage.status.as_ref().map(|status| status.phase)
    }

    /// Whether it is halted, and its source still exists.
    pub fn is_halted(&self) -> bool {
        self.phase() == Some(Phase::Halted) && self.waiting_since.is_none()
    }

    /// Whether nothing would be lost by forgetting this rollout.
    pub fn is_empty(&self) -> bool {
        self.storage.is_empty() && self.waiting_since.is_none()
    }

    pub fn member(&self, key: &DependentKey) -> Option<&Member> {
        self.members.get(self.position_of(key)?)
    }

    pub fn member_mut(&mut self, key: &DependentKey) -> Option<&mut Member> {
        self.position_of(key).and_then(|position| self.members.get_mut(position))
    }

    /// What this rollout says of a dependent's bump. Returns `None` if the dependent is not owed its change.
    pub fn offer(&self, key: &DependentKey) -> Option<Clearance> {
        let member = self.member(key).filter(|it| it.is_owed())?;
        let has_lost_place = member.offer == Clearance::InStep
            && !matches!(member.state, State::Admitted | State::Waiting(Wait::UntilLast))
            && !self.places.has_room_for(member);
        Some(match member.offer {
            Clearance::Halted => Clearance::Halted,
            _ if !self.is_planned => Clearance::Unplanned,
            Clearance::Unplanned => Clearance::Unplanned,
            // No bump goes before the API server has stored its step, so that a restart repeats nothing.
            _ if !self.storage.has_stored_step() => Clearance::NotStored,
            _ if has_lost_place => Clearance::LaterStep,
            offer => offer,
        })
    }

    /// Gives a dependent the place that it has been offered.
    pub fn admit(&mut self, key: &DependentKey, now: Timestamp) {
        let member = self.position_of(key).and_then(|position| self.members.get_mut(position));
        let Some(member) = member.filter(|it| it.state != State::Admitted) else { return };
        if member.role.can_halt() {
            self.places.take(member);
        }
        member.admit(now);
    }

    /// The place that a bump of this dependent records. `kept` is the one that its last bump has recorded.
    pub fn place_for_bump(
        &self,
        key: &DependentKey,
        kept: Option<Place>,
        rule: &RolloutRule,
        now: Timestamp,
    ) -> Option<Place> {
        let (status, member) = (self.storage.status.as_ref()?, self.member(key)?);
        // A failure after this bump says nothing about a change that the dependent has already passed with.
        let has_passed = member.role.can_halt()
            && (member.state == State::Passed || (member.has_soaked_for(rule.soak(), now) && !member.checks.is_open()));
        let before = match member.role {
            _ if rule.checks.is_empty() || (member.is_owed() && status.broken.contains(&member.id)) => None,
            role if role == Role::Inherited || !member.is_owed() => kept.and_then(|kept| kept.before),
            _ => Some(now.into()),
        };
        Some(Place {
            rollout: self.id,
            change: status.change_id(),
            step: kept.filter(|_| !member.is_owed()).map_or(status.step, |kept| kept.step),
            role: if has_passed { Role::Passed } else { member.role },
            before,
        })
    }

    /// Plans afresh.
    pub fn plan(&mut self, situation: &Situation<'_>) -> Plan {
        let mut plan = Plan::default();
        let status = self.status_to_plan(situation, &mut plan);
        self.is_planned = status.is_some();
        if let Some(status) = status {
            self.plan_change(status, situation, &mut plan);
        }
        if self.phase().is_none_or(|phase| phase == Phase::Complete) {
            self.members = Vec::new();
        }
        plan
    }

    /// Returns the status of the present change, or `None` if there is nothing to plan for now.
    fn status_to_plan(&mut self, situation: &Situation<'_>, plan: &mut Plan) -> Option<ConfigRolloutStatus> {
        let Situation { content, users, now, .. } = situation;
        let (copy_news, waiting_since) = (self.copy_news.take(), self.waiting_since.take().unwrap_or(*now));
        // This returns whether there is any time left to wait.
        let mut wait_for = |span: Duration| {
            plan.wake_at = Some(after(waiting_since, span)).filter(|end| now < end);
            self.waiting_since = plan.wake_at.map(|_| waiting_since);
            plan.wake_at.is_some()
        };
        let mut owed = users.iter().filter(|it| it.quiet_at.is_some() && !it.is_behind).peekable();
        let last = self.storage.status.as_ref();
        let unfinished = last.filter(|it| it.phase != Phase::Complete);
        let present = unfinished.filter(|it| it.change == (content.digest)(None));

        // With `onDelete: bump`, a deletion is a change too, and its rollout has to end first.
        if !content.exists && owed.peek().is_none() && present.is_none() {
            let has_begun = unfinished.is_some_and(|it| it.counts.bumped + it.counts.failed > 0);
            let may_return = has_begun && content.is_origin && self.storage.is_stored();
            if !self.storage.is_empty()
                && !wait_for(if may_return { REMOVAL_DELAY_IF_UNFINISHED } else { REMOVAL_DELAY })
            {
                self.storage.remove();
            }
            return None;
        }
        // An earlier leader may have created the ConfigRollout, and stopped before it wrote the status.
        let lacks_status = last.is_none() && self.storage.is_stored();
        if owed.peek().is_none() && unfinished.is_none() && !lacks_status {
            return None;
        }
        if let Some(status) = present.filter(|_| copy_news.is_none()) {
            let has_change = |it: &OriginDependent<'_>| it.status.place_in(self.id).map(|place| place.change);
            let change = status.change_id();
            if !owed.any(|it| has_change(it) == Some(change)) {
                return Some(status.clone());
            }
        }
        let lags =
            |it: &ConfigRolloutStatus| content.version < it.source_version && it.change != (content.digest)(None);
        if content.exists && last.is_some_and(lags) && wait_for(CATCH_UP) {
            return None;
        }
        let mut status = ConfigRolloutStatus::begin(self.id, &self.source, last, &self.members, situation);
        if copy_news == Some(CopyNews::ReleasedDuringHalt) {
            status.inherit_halt();
        }
        Some(status)
    }

    fn plan_change(&mut self, mut status: ConfigRolloutStatus, situation: &Situation<'_>, plan: &mut Plan) {
        let Situation { steps, now, .. } = *situation;
        (status.step, status.steps) = (status.step.clamp(1, steps.last_step()), steps.last_step());
        self.observe_members(&status, situation);
        self.act_on_requests(&mut status, situation, plan);
        plan.events.extend(status.review_halt(self.id, &self.members, situation));

        self.members.sort_by(|a, b| (a.rank, &a.key.name, &a.key).cmp(&(b.rank, &b.key.name, &b.key)));
        status.phase = loop {
            match step::plan(steps, &change(self.id, &status, situation), &mut self.members) {
                _ if !status.halted_by.is_empty() => break Phase::Halted,
                Verdict::Passed(next) if !status.skips_steps => status.step = next,
                Verdict::Passed(_) | Verdict::Undecided => break Phase::Progressing,
                // The counts are final once it is complete, so they must include the last rollback.
                Verdict::Complete if situation.users.iter().any(|it| it.status.awaits_rollback()) => {
                    break Phase::Progressing;
                }
                Verdict::Complete => break Phase::Complete,
            }
        };
        self.members.sort_by(|a, b| a.key.cmp(&b.key));
        self.places = Places::of(steps, status.step, &self.members);
        approval::withhold_offers(&mut status, steps, &mut self.members);
        let has_awaited = |it: &ConfigRolloutStatus| {
            (it.phase, it.step, it.change_id()) == (status.phase, status.step, status.change_id())
        };
        if status.phase == Phase::AwaitingApproval && !self.storage.status.as_ref().is_some_and(has_awaited) {
            plan.events.push(RolloutEvent::AwaitsApproval { step: status.step });
        }
        status.is_checking = self.members.iter().any(|it| it.awaits_checks(&change(self.id, &status, situation)));
        let opens_at = self.withhold_offers(&status, situation);

        let change = change(self.id, &status, situation);
        let quiet_times = situation.users.iter().filter_map(|it| it.quiet_at);
        let wake_times = self.members.iter().flat_map(|it| it.wake_times(&change)).chain(quiet_times).chain([opens_at]);
        let wake_at = wake_times.filter(|time| *time > now && status.phase != Phase::Complete).min();
        let counts_due = self.store(&status, now, plan);
        plan.wake_at = wake_at.into_iter().chain(counts_due).min();
    }

    /// Acts on what `bumper resume` and `bumper halt` have written. Each removes the other's request.
    fn act_on_requests(&mut self, status: &mut ConfigRolloutStatus, situation: &Situation<'_>, plan: &mut Plan) {
        let Some(ConfigRolloutSpec { resume, halt, .. }) = self.storage.spec().cloned() else { return };
        if let Some(request) = resume.filter(|request| request.at != status.resumed_at) {
            let is_approval = status.phase == Phase::AwaitingApproval && !request.all;
            if status.resume(&request, situation.steps, &mut self.members) {
                let resumed = RolloutEvent::Resumed { skips_steps: status.skips_steps };
                plan.events.push(if is_approval { RolloutEvent::Approved } else { resumed });
            }
            self.observe_members(status, situation);
        }
        if halt.is_some_and(|request| request.at != status.halted_at && status.halt_by_hand(&request)) {
            plan.events.push(RolloutEvent::HaltedByHand);
        }
    }

    fn observe_members(&mut self, status: &ConfigRolloutStatus, situation: &Situation<'_>) {
        let change = change(self.id, status, situation);
        let is_same_change = self.members_change.replace(change.id) == Some(change.id);
        let known = std::mem::take(&mut self.members).into_iter().filter(|_| is_same_change);
        let mut known: BTreeMap<_, _> = known.map(|it| (it.object.uid.clone(), it)).collect();
        for user in situation.users {
            let member = known.remove(&user.status.dependent().uid).unwrap_or_else(|| Member::new(user));
            self.members.extend(member.observe(user, &change));
        }
        self.members.extend(known.into_values().filter_map(Member::depart));
    }

    /// Takes back the offers that a halt, a missing key or a lagging copy forbids. Returns when the first may be taken.
    fn withhold_offers(&mut self, status: &ConfigRolloutStatus, situation: &Situation<'_>) -> Timestamp {
        let Situation { users, now, .. } = situation;
        let behind: Vec<_> = users.iter().filter(|it| it.is_behind).map(|it| it.status.key).collect();
        let known_since = self.members.iter().filter_map(|it| it.known_since).min();
        let catch_up = known_since.filter(|_| !behind.is_empty()).map(|since| after(since, CATCH_UP));
        let opens_at = users.iter().filter_map(|it| it.quiet_at).min().max(catch_up).unwrap_or(*now);
        let lacks_key = !status.skips_steps && self.members.iter().any(Member::lacks_key);
        for member in self.members.iter_mut().filter(|it| it.is_owed()) {
            let is_urgent = member.offer == Clearance::AtOnce;
            // Its pods have several changes, and nothing shows which has broken it. So a later one may be its fix.
            let may_be_mended = || {
                let user =
                    users.binary_search_by_key(&&member.key, |it| it.status.key).ok().and_then(|at| users.get(at));
                user.is_some_and(|it| it.status.is_owed_change_after(it.changed.version))
            };
            let has_halted_it = status.is_halted_by(&member.id) && !status.is_halted_by_hand();
            if member.state != State::Waiting(Wait::Held) && has_halted_it && may_be_mended() {
                member.offer = Clearance::AtOnce;
            } else if status.halts_keys(member.keys.as_deref()) || (status.phase == Phase::Halted && !is_urgent) {
                member.offer = Clearance::Halted;
            } else if lacks_key || (*now < opens_at && !is_urgent && member.state != State::Admitted) {
                member.offer = Clearance::Unplanned;
            } else if behind.binary_search(&&member.key).is_ok() {
                member.offer = Clearance::CopyBehind;
            }
        }
        opens_at
    }

    /// Makes the status the one to store, with new counts if those are due. Returns when they will be, if not now.
    fn store(&mut self, status: &ConfigRolloutStatus, now: Timestamp, plan: &mut Plan) -> Option<Timestamp> {
        let is_new_step = self.storage.status.as_ref().is_none_or(|earlier| !earlier.agrees_apart_from_counts(status));
        let mut counted = status.clone();
        counted.observed_generation = Some(self.storage.generation());
        counted.count(&self.source, &self.members, now);
        if let Some(verified) = counted.verified.filter(|_| !self.members.is_empty()) {
            let reached = self.members.iter().map(Member::mention).collect();
            plan.events.push(RolloutEvent::Completed { reached, verified });
        }

        // Counts that followed every bump would cost a write for each dependent.
        let is_busy = self.members.iter().any(|it| it.state == State::Admitted);
        let due = (!is_busy && counted != *status).then(|| after(self.counted_at, COUNTS_INTERVAL));
        if is_new_step || due.is_some_and(|due| due <= now) {
            (self.storage.status, self.counted_at) = (Some(counted), now);
            return None;
        }
        due
    }

    fn position_of(&self, key: &DependentKey) -> Option<usize> {
        self.members.binary_search_by(|member| member.key.cmp(key)).ok()
    }
}

fn change<'a>(rollout: RolloutId, status: &'a ConfigRolloutStatus, situation: &Situation<'_>) -> Change<'a> {
    let (soak, deadline) = (situation.steps.soak(), situation.rule.health.patience().deadline);
    let has_checks = !situation.steps.checks.is_empty() && !status.is_revert;
    Change { rollout, id: status.change_id(), status, soak, has_checks, deadline, now: situation.now }
}
