//! Explains a source's staged rollout under one rule: how its last change fares, and the steps that an edit would take.

use std::{collections::BTreeSet, time::Instant};

use k8s_openapi::jiff::Timestamp;

use super::{
    abbreviate, age, rollouts,
    snapshot::Snapshot,
    tree::{Node, State, cannot},
};
use crate::{
    base::copy_link::SourceKey,
    bump::{
        engine::staging::{
            candidates,
            plan::{Participant, Step, plan},
            standing::{Availability, Candidate, Standing},
        },
        model::{
            config_rollout::{ConfigRolloutStatus, Phase},
            hold::Clearance,
            record::Role,
        },
    },
    rule::{RuleId, rollout::RolloutRule},
};

/// `position` is that of the rule in the config, and `affected` names the dependents that a change would bump. Returns
/// `None` if the rule has no `rollout`, or has nothing to do with the source.
pub fn explain(snapshot: &Snapshot<'_>, id: RuleId, source: &SourceKey, affected: &BTreeSet<String>) -> Option<Node> {
    let rule = &snapshot.watch_plan.config.rules[id];
    let (node, commands) = (Node::new(format!("rollout under rule {}", rule.name)), &snapshot.session.commands);
    if snapshot.session.is_assumed() {
        let rollout = snapshot.rollout(&rule.name, source).ok()??;
        return Some(last_change(node, snapshot, &rollout.source, rollout.status.as_ref()?));
    }
    let steps = rule.rollout.as_ref()?;
    let mut ranked = Vec::new();
    let (users, candidates) = candidates::ranked(snapshot.engine.index(), id, source, Instant::now());
    for (status, candidate) in users.iter().map(|user| user.status).zip(candidates) {
        let (name, dependent) = (status.object_ref().to_string(), status.dependent());
        let is_closed = dependent.windows.as_ref().is_some_and(|it| it.next_opening(Timestamp::now()).is_some());
        let availability = if dependent.hold.is_some() || is_closed { Availability::Held } else { Availability::Free };
        ranked.extend(affected.contains(&name).then_some(Ranked { name, availability, candidate }));
    }
    let rollout = snapshot.rollout(&rule.name, source);
    if ranked.is_empty() && !matches!(rollout, Ok(Some(_))) {
        return None;
    }

    let last = rollout.clone().ok().flatten().and_then(|it| Some((&it.source, it.status.as_ref()?)));
    let mut node = match (&rollout, last) {
        (Err((_, error)), _) if error.code() == Some(404) => {
            node.is(State::Held).detail("the ConfigRollout CRD is not installed").fix(commands.install_crds())
        }
        (Err((namespace, error)), _) => node.unknown(cannot(&format!("list the ConfigRollouts in {namespace}"), error)),
        (_, Some((owner, status))) => last_change(node, snapshot, owner, status),
        (_, None) => node.detail("no change has been rolled out"),
    };
    let has_its_own = last.is_some_and(|(owner, _)| owner == source);
    if let Some(origin) = snapshot.lineage(source).skip(1).last().filter(|_| !has_its_own) {
        let advice = format!("`{}` shows the steps", rollouts::command(commands, "explain", origin));
        return Some(node.detail(format!("a copy shares the rollout of its origin, and {advice}")));
    }
    if !ranked.is_empty() {
        node = node.with([preview(steps, &ranked, last.map(|(_, status)| status))]);
    }
    Some(node)
}

fn last_change(node: Node, snapshot: &Snapshot<'_>, source: &SourceKey, status: &ConfigRolloutStatus) -> Node {
    let began = format!("the change began {} ago", age(status.started_at, Timestamp::now()));
    let mut node = node.is(State::Staged(status.phase)).detail(began).detail(rollouts::progress(status));
    let present = snapshot.present(source);
    if present.as_ref().and_then(|it| it.is_change_of(status)) == Some(false) {
        node = node.detail("the source has been edited since");
    }
    if status.phase == Phase::Halted && present.and_then(|it| it.keeps_halt_of(status)) != Some(false) {
        node = node.remedy(rollouts::how_to_end_halt(&snapshot.session.commands, source));
    }
    node
}

struct Ranked {
    name: String,
    availability: Availability,
    candidate: Candidate,
}

/// Asks the controller's own planner for the first step of an edit that concerns all of these dependents.
fn preview(rule: &RolloutRule, ranked: &[Ranked], last: Option<&ConfigRolloutStatus>) -> Node {
    let participants = ranked.iter().map(|Ranked { candidate, availability, .. }| Participant {
        order: candidate.order,
        keys: candidate.keys.as_deref(),
        role: role(candidate, last),
        standing: Standing::Owed(*availability),
    });
    let (concerned, participants) = (ranked.len(), participants.collect::<Vec<_>>());
    let step = Step { rule, number: 1, concerned, full_since: None, now: Timestamp::now() };
    let cleared = ranked.iter().zip(plan(&step, &participants).clearances);
    let goes = |(it, clearance): &(&Ranked, Clearance)| clearance.lets_go() && it.availability == Availability::Free;
    let first: Vec<_> = cleared.filter(goes).map(|(it, _)| &it.name).collect();

    let names = if first.is_empty() { "it waits for a dependent that is not held".into() } else { abbreviate(&first) };
    let mut nodes = vec![Node::new("step 1").detail(names)];
    let mut reached = first.len().max(1);
    for number in 2..=rule.last_step() {
        let places = rule.places(number, concerned).min(concerned);
        if places > reached {
            nodes.push(Node::new(format!("step {number}")).detail(format!("{places} of {concerned} dependents")));
            reached = places;
        }
    }
    Node::new("an edit of every key").detail(format!("each step soaks for {:?}", rule.soak())).with(nodes)
}

fn role(Candidate { signs, place, .. }: &Candidate, last: Option<&ConfigRolloutStatus>) -> Role {
    let unfinished = last.filter(|last| last.phase != Phase::Complete || last.counts.failed > 0);
    let has_last_change =
        place.zip(unfinished).is_some_and(|(it, last)| it.role.can_halt() && it.change == last.change_id());
    if signs.is_unobserved {
        Role::Unobserved
    } else if signs.is_healthy {
        Role::Healthy
    } else if has_last_change {
        Role::Inherited
    } else {
        Role::Unhealthy
    }
}
