//! Plans one rollout from what the index knows, and says which bumps may go and what has happened.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    Planned, Rollouts,
    member::{Member, worst_first},
    rollout::Rollout,
    situation::{Content, RolloutEvent, Situation},
};
use crate::{
    base::{
        copy_link::SourceKey,
        edit::Edit,
        news::Mention,
        object::{Name, Version},
    },
    bump::{
        engine::index::{Decisions, ForPins, Index, OriginDependent},
        model::{
            config_rollout::{ConfigRolloutStatus, Phase},
            dependent::DependentKey,
            place::RolloutId,
        },
    },
    rule::RuleId,
};

/// Describes the edits of a source after a version, or with `None` its last edit.
type EditSince<'a> = &'a dyn Fn(&SourceKey, Option<Version>) -> Option<Edit>;

/// How a rollout stands after a plan.
pub struct PlanReport {
    pub rollout: RolloutId,
    pub rule: RuleId,
    pub source: SourceKey,
    /// This is `None` if no change is being rolled out, or has been.
    pub status: Option<ConfigRolloutStatus>,
    pub events: Vec<RolloutEvent>,
    /// During a halt, the dependents that the change has harmed, the worst first.
    pub harmed: Vec<Mention>,
    /// During a halt and while it awaits approval, the namespaces of all members.
    pub namespaces: BTreeSet<Name>,
}

impl Rollouts {
    /// Plans the rollout that is due next. Returns `None` if that cannot be planned yet.
    pub(in crate::bump::engine) fn plan_next(
        &mut self,
        index: &Index,
        edit_since: EditSince<'_>,
        now: Instant,
    ) -> Option<(Decisions, PlanReport)> {
        let id = self.schedule.pop(|id| Some(self.by_id.get(&id)?.rollout.source.namespace.clone()), now)?;
        let planned = self.plan(index, id, edit_since, now);
        if planned.is_some() && self.rollout(id).is_some_and(Rollout::is_empty) {
            self.by_id.remove(&id);
        }
        self.begin_request(index, id);
        self.ask_checks(index, id, index.wall_clock().time_at(now));
        planned
    }

    fn plan(
        &mut self,
        index: &Index,
        id: RolloutId,
        edit_since: EditSince<'_>,
        now: Instant,
    ) -> Option<(Decisions, PlanReport)> {
        let Planned { rollout, not_before } = self.by_id.get_mut(&id)?;
        *not_before = now;
        // A plan that lacked some dependents could give their places to others. The rollout is kept until all are known.
        let (source, rule) = (rollout.source.clone(), &index.watch_plan().config.rules[rollout.rule]);
        let origin = index.origin_of(&source).filter(|_| index.knows_all_dependents(rollout.rule, &source))?;
        let users = if origin == source { users(index, rollout.rule, &source, now) } else { Vec::new() };
        let cached = index.cached(&source);
        let [revision, revision_before] = index.revisions_of(&source);
        let content = Content {
            version: cached.map(|it| it.freshness.version).unwrap_or_default(),
            changed_at: cached.map(|it| it.changed_from(rule.content).0).unwrap_or_default().into(),
            is_origin: origin == source,
            exists: origin == source && index.present(&source).is_some(),
            digest: &|keys| index.digest_of(&source, rule.content, keys),
            before: index.digest_before_edit(&source, rule.content),
            revision,
            revision_before,
            edit_since: &|version| edit_since(&source, version),
        };

        let before = needs_for_pods(rollout);
        let (steps, clock) = (&*index.steps_for(rollout.rule, &source)?, index.wall_clock());
        let plan = rollout.plan(&Situation { rule, steps, content, users: &users, now: clock.time_at(now) });
        *not_before = self.schedule.pause(&source.namespace, users.len(), now);
        if let Some(time) = plan.wake_at {
            self.schedule.request(id, clock.instant_at(time));
        }

        let (after, report) = (needs_for_pods(rollout), report(rollout, plan.events));
        let mut ranked: Vec<_> = rollout.members.iter().filter(|it| it.is_owed()).collect();
        ranked.sort_by_key(|it| (it.rank, &it.key.name));
        let mut affected: Vec<_> = ranked.into_iter().map(|it| it.key.clone()).collect();
        // One that is no longer owed this change may have been waiting for nothing else.
        let is_owed = |key: &DependentKey| rollout.member(key).is_some_and(Member::is_owed);
        affected.extend(before.keys().filter(|key| !is_owed(key)).cloned());

        let for_pins = rule.pins().then(|| for_pins(rollout));
        let soaking = self.note_members(id, &before, &after);
        let clearances =
            affected.into_iter().filter_map(|key| Some((self.clear(index, id, &key, now)?, key))).collect();
        Some((Decisions { clearances, soaking, for_pins }, report))
    }

    /// Keeps `memberships` true. Returns the members for which the need of pods has begun or ended.
    fn note_members(
        &mut self,
        id: RolloutId,
        before: &BTreeMap<DependentKey, bool>,
        after: &BTreeMap<DependentKey, bool>,
    ) -> Vec<(DependentKey, bool)> {
        for key in after.keys().filter(|key| !before.contains_key(key)) {
            self.memberships.entry(key.clone()).or_default().insert(id);
        }
        for key in before.keys().filter(|key| !after.contains_key(key)) {
            if self.memberships.get_mut(key).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.memberships.remove(key);
            }
        }
        let only_in = |these: &BTreeMap<DependentKey, bool>, those: &BTreeMap<_, _>, begins| {
            let keys = these.iter().filter(|(key, needs)| **needs && those.get(*key) != Some(&true));
            keys.map(|(key, _)| (key.clone(), begins)).collect::<Vec<_>>()
        };
        [only_in(after, before, true), only_in(before, after, false)].concat()
    }
}

/// The dependents of a source and of its copies under one rule, sorted by their keys.
pub(super) fn users<'a>(index: &'a Index, rule: RuleId, origin: &SourceKey, now: Instant) -> Vec<OriginDependent<'a>> {
    index.dependents_of_origin(origin, now).filter(|user| user.status.key.target.rule == rule).collect()
}

/// For each member, whether the rollout needs its pods.
fn needs_for_pods(rollout: &Rollout) -> BTreeMap<DependentKey, bool> {
    rollout.members.iter().map(|it| (it.key.clone(), it.needs_pods())).collect()
}

fn for_pins(rollout: &Rollout) -> ForPins {
    let failed = rollout.members.iter().filter(|it| {
        it.is_to_blame_for_failure() && !it.is_owed() && !it.harm.is_rolled_back && !it.harm.lacks_answer()
    });
    ForPins {
        rule: rollout.rule,
        origin: rollout.source.clone(),
        is_halted: rollout.is_halted(),
        failed: failed.filter_map(|it| Some((it.key.clone(), it.harm.cause.clone()?))).collect(),
    }
}

fn report(rollout: &Rollout, events: Vec<RolloutEvent>) -> PlanReport {
    let members =
        rollout.members.iter().filter(|_| matches!(rollout.phase(), Some(Phase::Halted | Phase::AwaitingApproval)));
    PlanReport {
        rollout: rollout.id,
        rule: rollout.rule,
        source: rollout.source.clone(),
        status: rollout.storage.status.clone(),
        events,
        harmed: worst_first(members.clone().filter(|it| it.is_harmed())).map(Member::mention).collect(),
        namespaces: members.map(|it| it.object.namespace.clone()).collect(),
    }
}
