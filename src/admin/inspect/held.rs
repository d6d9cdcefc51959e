//! Says what a held bump waits for, and what would let it go.

use std::collections::BTreeSet;

use super::{abbreviate, lag, pause, rollouts, rule_view::RuleView};
use crate::{
    admin::{
        commands::Commands,
        tree::Remedy,
        view::{
            feed::Unread,
            rollouts::{LastChange, source_of},
            state::DependentState,
        },
    },
    base::{copy_link::SourceKey, well_known},
    bump::{
        engine::gate::Gate,
        model::{config_rollout::Phase, hold::Hold},
    },
};

/// Says what the dependent's bump waits for, or `None` if nothing holds it.
pub fn reason(state: &DependentState<'_>, commands: &Commands) -> Option<String> {
    let Gate::Held(hold) = state.gate else { return None };
    let reason = hold.reason(state.dependent.status.rule());
    Some(match (hold, staged(state, commands, hold)) {
        (Hold::SourcePaused, _) => {
            format!(
                "{reason}: {}",
                abbreviate(
                    paused_sources(state).iter().map(|it| rollouts::label(it, &state.dependent.status.key.namespace))
                )
            )
        }
        (Hold::Window(_), Some(Staged { stage: Stage::InSteps, reason: step, .. })) => format!("{reason}; {step}"),
        (_, Some(staged)) => staged.reason,
        (_, None) => reason,
    })
}

/// Says what would end the hold, if the user can end it.
pub async fn remedy(
    &RuleView { session, view, kind, object, .. }: &RuleView<'_>,
    state: &DependentState<'_>,
) -> Option<Remedy> {
    let Gate::Held(hold) = state.gate else { return None };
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
            // A copy has its origin's pause.
            let origins: BTreeSet<_> = paused_sources(state).iter().map(|source| view.first_origin(source)).collect();
            pause::how_to_end_on_sources(session, &origins).await
        }
        Hold::RolledBack | Hold::RotationLoop => None,
        Hold::While(_) | Hold::Window(_) | Hold::Staged(_) | Hold::StagedElsewhere(_) => {
            staged(state, &session.commands, hold)?.remedy
        }
    }
}

fn paused_sources(state: &DependentState<'_>) -> BTreeSet<SourceKey> {
    state.changes().filter(|change| change.is_paused).map(source_of).collect()
}

/// What one staged rollout means for a dependent that is owed its change.
struct Staged {
    stage: Stage,
    reason: String,
    remedy: Option<Remedy>,
}

/// If several of a dependent's sources have changed, the variant that comes last here is explained.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    SkipsSteps,
    InSteps,
    CopyBehind,
    Stopped,
}

/// Returns `None` if no staged rollout has a say in this hold.
fn staged(state: &DependentState<'_>, commands: &Commands, hold: Hold) -> Option<Staged> {
    let (view, rule) = (state.dependent.view, state.dependent.status.rule());
    let home = &state.dependent.status.key.namespace;
    let has_a_say = matches!(hold, Hold::Staged(_)) || (matches!(hold, Hold::Window(_)) && rule.rollout.is_some());
    let sources = state.changes().filter(|_| has_a_say).map(source_of);
    let rollouts = sources.map(|source| explain(commands, &source, home, view.last_change(rule, &source)));
    let copies = lag::undelivered(state.dependent).filter(|_| has_a_say).take(1);
    let copies = copies.map(|reason| Staged { stage: Stage::CopyBehind, reason, remedy: None });
    rollouts.chain(copies).max_by_key(|it| it.stage)
}

fn explain(
    commands: &Commands,
    source: &SourceKey,
    home: &str,
    last: Result<Option<LastChange<'_>>, Unread>,
) -> Staged {
    let waits = "it waits for its step of the rollout";
    let (stage, reason, remedy) = match last {
        Err(unread) if unread.is_not_installed() => {
            (Stage::Stopped, rollouts::NOT_INSTALLED.into(), Some(Remedy::Fix(commands.install_crds())))
        }
        Err(unread) => {
            (Stage::InSteps, format!("{waits}, which may be halted: {}", rollouts::cannot_list(&unread)), None)
        }
        Ok(Some(LastChange { source, status, halt: Some(_), .. })) => {
            let reason =
                format!("the rollout of {} is halted: {}", rollouts::label(source, home), rollouts::progress(status));
            (Stage::Stopped, reason, Some(Remedy::Hint(rollouts::how_to_end_halt(commands, source, status, home))))
        }
        Ok(Some(LastChange { source, status, is_outdated: false, .. })) if status.phase != Phase::Complete => {
            let name = rollouts::label(source, home);
            if status.phase == Phase::AwaitingApproval {
                let reason = format!("the rollout of {name} awaits approval: {}", rollouts::progress(status));
                (Stage::Stopped, reason, Some(Remedy::Hint(rollouts::how_to_approve(commands, source))))
            } else if status.skips_steps {
                let reason =
                    format!("it is about to be bumped, as the change of {name} skips the steps and the windows");
                (Stage::SkipsSteps, reason, None)
            } else {
                let advice = format!("if it is urgent, run `{}`", rollouts::command(commands, "resume --all", source));
                (
                    Stage::InSteps,
                    format!("{waits} of {name}: {}", rollouts::progress(status)),
                    Some(Remedy::Hint(advice)),
                )
            }
        }
        Ok(_) => {
            (Stage::InSteps, format!("{waits}, which has yet to begin for {}", rollouts::label(source, home)), None)
        }
    };
    Staged { stage, reason, remedy }
}
