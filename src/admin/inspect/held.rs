//! Says what a held bump waits for, and what would let it go.

use std::collections::BTreeSet;

use super::{
    abbreviate, pause,
    rollouts::{self, source_of},
    rule_view::RuleView,
    snapshot::Snapshot,
    tree::{Remedy, cannot},
};
use crate::{
    base::{copy_link::SourceKey, well_known},
    bump::{
        engine::gate::Gate,
        model::{config_rollout::Phase, dependent::DependentKey, hold::Hold},
    },
};

struct Held {
    reason: String,
    remedy: Option<Remedy>,
}

/// Says what the dependent's bump waits for, or `None` if nothing holds it. Call [`Snapshot::read_rollouts`] first.
pub fn reason(snapshot: &Snapshot<'_>, key: &DependentKey) -> Option<String> {
    let Gate::Held(hold) = snapshot.gate(key)? else { return None };
    let reason = hold.reason(snapshot.watch_plan.rule(key.target));
    Some(match (hold, stage_of_dependent(snapshot, key, hold)) {
        (Hold::SourcePaused, _) => {
            format!("{reason}: {}", abbreviate(paused_sources(snapshot, key).iter().map(rollouts::label)))
        }
        (Hold::Staged(_), Some((_, held))) | (_, Some((Stage::Stopped | Stage::SkipsSteps, held))) => held.reason,
        (_, Some((_, held))) => format!("{reason}; {}", held.reason),
        (_, None) => reason,
    })
}

/// Says what would end the hold, if the user can end it.
pub async fn remedy(&RuleView { snapshot, key, kind, object, .. }: &RuleView<'_>) -> Option<Remedy> {
    let Gate::Held(hold) = snapshot.gate(key)? else { return None };
    let session = snapshot.session;
    match hold {
        Hold::Paused => Some(pause::how_to_end(session, kind, object)),
        Hold::UnreadableWindow => {
            let example = session.commands.annotate(kind, object, well_known::WINDOW, Some("Mon-Fri 22:00-04:00 UTC"));
            Some(Remedy::Hint(match example {
                Remedy::Fix(command) => format!("write the window that you mean, as in `{command}`"),
                Remedy::Hint(advice) => format!("write the window that you mean; for example, {advice}"),
            }))
        }
        Hold::SourcePaused => {
            let paused = paused_sources(snapshot, key);
            // A copy has its origin's pause.
            let origins: BTreeSet<_> = paused.iter().filter_map(|source| snapshot.lineage(source).last()).collect();
            pause::how_to_end_on_sources(session, origins).await
        }
        Hold::While(_) | Hold::Window(_) | Hold::Staged(_) => stage_of_dependent(snapshot, key, hold)?.1.remedy,
    }
}

fn paused_sources(snapshot: &Snapshot<'_>, key: &DependentKey) -> BTreeSet<SourceKey> {
    let Some(assessment) = snapshot.assessment(key) else { return BTreeSet::new() };
    assessment.changes().filter(|change| change.is_paused).map(source_of).collect()
}

/// Returns `None` if no staged rollout has a say in this hold.
fn stage_of_dependent(snapshot: &Snapshot<'_>, key: &DependentKey, hold: Hold) -> Option<(Stage, Held)> {
    let rule = snapshot.watch_plan.rule(key.target);
    let is_staged = matches!(hold, Hold::Staged(_)) || (matches!(hold, Hold::Window(_)) && rule.rollout.is_some());
    let assessment = is_staged.then(|| snapshot.assessment(key))??;
    let stages = assessment.changes().map(|change| stage(snapshot, &rule.name, &source_of(change)));
    stages.max_by_key(|(stage, _)| *stage)
}

/// If several of a dependent's sources have changed, the variant that comes last here is explained.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    SkipsSteps,
    InSteps,
    Stopped,
}

/// Says what the ConfigRollout of one changed source means for a dependent that is owed the change.
fn stage(snapshot: &Snapshot<'_>, rule: &str, source: &SourceKey) -> (Stage, Held) {
    let waits = "it waits for its step of the rollout";
    let commands = &snapshot.session.commands;
    let in_steps = |reason| (Stage::InSteps, Held { reason, remedy: None });
    let rollout = match snapshot.rollout(rule, source) {
        Ok(rollout) => rollout,
        Err((_, error)) if error.code() == Some(404) => {
            let reason = "the ConfigRollout CRD is not installed".into();
            return (Stage::Stopped, Held { reason, remedy: Some(Remedy::Fix(commands.install_crds())) });
        }
        Err((namespace, error)) => {
            let why = cannot(&format!("list the ConfigRollouts in {namespace}"), error);
            return in_steps(format!("{waits}, which may be halted: {why}"));
        }
    };
    let not_begun = || in_steps(format!("{waits}, which has yet to begin for {}", rollouts::label(source)));
    let Some((rollout, status)) = rollout.and_then(|it| Some((it, it.status.as_ref()?))) else { return not_begun() };
    let (name, progress) = (rollouts::label(&rollout.source), rollouts::progress(status));
    let present = snapshot.present(&rollout.source);
    if rollouts::halt(rollout).is_some() && present.as_ref().and_then(|it| it.keeps_halt_of(status)) != Some(false) {
        let reason = format!("the rollout of {name} is halted: {progress}");
        let remedy = Remedy::Hint(rollouts::how_to_end_halt(commands, &rollout.source));
        return (Stage::Stopped, Held { reason, remedy: Some(remedy) });
    }
    if status.phase == Phase::Complete || present.and_then(|it| it.is_change_of(status)) == Some(false) {
        return not_begun();
    }
    if status.skips_steps {
        let reason = format!("it is about to be bumped, as the change of {name} skips the steps and the windows");
        return (Stage::SkipsSteps, Held { reason, remedy: None });
    }
    let remedy = Remedy::Hint(format!(
        "if it is urgent, run `{}`",
        rollouts::command(commands, "resume --all", &rollout.source)
    ));
    (Stage::InSteps, Held { reason: format!("{waits} of {name}: {progress}"), remedy: Some(remedy) })
}
