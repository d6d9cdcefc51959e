//! Explains a source's staged rollout under one rule: how its last change fares, and the steps that an edit would take.

use std::{collections::BTreeSet, time::Instant};

use k8s_openapi::jiff::Timestamp;

use super::{abbreviate, age, rollouts};
use crate::{
    admin::{
        commands::Commands,
        tree::{Node, State},
        view::{
            ClusterView,
            rollouts::{LastChange, source_of},
        },
    },
    base::copy_link::SourceKey,
    bump::{
        engine::{
            index::DependentStatus,
            staging::forecast::{self, Forecast},
        },
        model::config_rollout::Phase,
    },
    rule::{RuleId, rollout::RolloutRule},
};

/// `affected` names the dependents that a change would bump. Returns `None` if the rule has no `rollout`, or has nothing
/// to do with the source.
pub fn explain(
    view: &ClusterView,
    commands: &Commands,
    id: RuleId,
    source: &SourceKey,
    affected: &BTreeSet<String>,
) -> Option<Node> {
    let rule = &view.watch_plan.config.rules[id];
    let read = view.last_change(rule, source);
    let last = read.as_ref().ok().and_then(Option::as_ref);
    let is_bumped = |status: DependentStatus<'_>| affected.contains(&status.object_ref().to_string());
    let (stored, now) = (last.map(|it| it.status), Instant::now());
    let is_halted = |status: DependentStatus<'_>| {
        let assessment = status.assess(now);
        let mut changes = assessment.changes().filter_map(|it| view.last_change(rule, &source_of(it)).ok()?);
        changes.any(|change| change.halt.is_some() && change.source != source)
    };
    let forecast = forecast::next_edit(view.index(), id, source, stored, is_bumped, is_halted, now);
    if forecast.is_none() && last.is_none() {
        return None;
    }

    let node = Node::new(format!("rollout under rule {}", rule.name));
    let node = match &read {
        Ok(Some(last)) => explain_last(node, commands, last, &source.namespace),
        Ok(None) => node.detail("no change has been rolled out"),
        Err(unread) if unread.is_not_installed() => {
            node.is(State::Held).detail(rollouts::NOT_INSTALLED).fix(commands.install_crds())
        }
        Err(unread) => node.unknown(rollouts::cannot_list(unread)),
    };
    let Some(steps) = view.index().steps_for(id, source) else { return Some(node) };
    let origin = view.first_origin(source);
    if origin != *source && last.is_none_or(|last| last.source != source) {
        let advice = format!("`{}` shows the steps", rollouts::command(commands, "explain", &origin));
        return Some(node.detail(format!("a copy shares the rollout of its origin, and {advice}")));
    }
    Some(node.with(forecast.map(|forecast| explain_next(&steps, &forecast, &source.namespace))))
}

fn explain_last(node: Node, commands: &Commands, last: &LastChange<'_>, home: &str) -> Node {
    let began = format!("the change began {} ago", age(last.status.started_at, Timestamp::now()));
    let mut node = node.is(State::Staged(last.status.phase)).detail(began).detail(rollouts::progress(last.status));
    if last.is_outdated {
        node = node.detail("the source has been edited since");
    }
    match last.status.phase {
        _ if last.halt.is_some() => node.remedy(rollouts::how_to_end_halt(commands, last.source, last.status, home)),
        Phase::AwaitingApproval => node.remedy(rollouts::how_to_approve(commands, last.source)),
        _ => node,
    }
}

fn explain_next(steps: &RolloutRule, Forecast { concerned, first, later_steps }: &Forecast<'_>, home: &str) -> Node {
    let names = abbreviate(first.iter().map(|status| status.object_ref().label(home)));
    let names = if first.is_empty() { "it waits for a dependent that is not held".into() } else { names };
    let later = later_steps.iter().map(|(number, reached)| (*number, format!("{reached} of {concerned} dependents")));
    let mut previous = 0;
    let explain_step = |(number, who): (usize, String)| {
        let needs_approval = steps.approvals().iter().any(|it| (previous + 1..=number).contains(it));
        previous = number;
        Node::new(format!("step {number}")).detail(if needs_approval { format!("after approval, {who}") } else { who })
    };
    let checks: Vec<_> = steps.checks.iter().map(|check| &*check.name).collect();
    let checks = if checks.is_empty() { String::new() } else { format!(", with the checks {}", checks.join(", ")) };
    let node = Node::new("an edit of every key").detail(format!("each step soaks for {:?}{checks}", steps.soak()));
    node.with([(1, names)].into_iter().chain(later).map(explain_step))
}
