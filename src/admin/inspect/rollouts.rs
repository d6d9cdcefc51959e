//! Words a staged rollout, and names its source.

use super::abbreviate;
use crate::{
    admin::{
        commands::{Commands, Operand},
        view::feed::Unread,
    },
    base::{copy_link::SourceKey, names::clip, object::spell},
    bump::model::config_rollout::{ConfigRolloutStatus, HaltedBy},
};

pub const NOT_INSTALLED: &str = "the ConfigRollout CRD is not installed";

/// Says why the ConfigRollouts could not be read.
pub fn cannot_list(unread: &Unread) -> String {
    unread.cannot_list(&format!(
        "the ConfigRollouts in {}",
        unread.query.namespace.as_deref().unwrap_or("all namespaces")
    ))
}

/// Names a source for someone who has asked about the namespace `home`.
pub fn label(source: &SourceKey, home: &str) -> String {
    spell(source.kind.name(), &source.namespace, &source.name, home)
}

/// Names a source in a command line, as `-n shop configmap/app`.
pub fn arguments(source: &SourceKey) -> String {
    format!("-n {} {}/{}", source.namespace, source.kind.lowercase(), source.name)
}

/// Returns one of bumper's commands for the source.
pub fn command(commands: &Commands, verb: &str, source: &SourceKey) -> String {
    commands.bumper(verb, Operand { kind: &source.kind.kind(), namespace: &source.namespace, name: &source.name })
}

pub fn how_to_end_halt(commands: &Commands, source: &SourceKey, status: &ConfigRolloutStatus, home: &str) -> String {
    let (name, resume) = (label(source, home), command(commands, "resume", source));
    if status.halted_by.iter().all(|it| it.by == Some(HaltedBy::CheckUnanswered)) {
        format!("mend Prometheus or the query, or go on unchecked with `{resume}`")
    } else if status.counts.failed == 0 {
        format!("correct or revert {name}, or go on with `{resume}`")
    } else if status.counts.rolled_back > 0 {
        let history = command(commands, "history --diff", source);
        format!("correct or revert what `{history}` shows, or accept the failures with `{resume}`")
    } else {
        format!("correct or revert {name}, or accept the failures with `{resume}`")
    }
}

pub fn how_to_approve(commands: &Commands, source: &SourceKey) -> String {
    format!("approve it with `{}`", command(commands, "resume", source))
}

/// Says how far a change has come, as in `step 1 of 3, 1 bumped, 2 waiting, 1 failed: deployment/web`.
pub fn progress(status: &ConfigRolloutStatus) -> String {
    let counts = &status.counts;
    let mut parts = vec![
        if status.skips_steps { "without steps".into() } else { format!("step {} of {}", status.step, status.steps) },
        format!("{} bumped", counts.bumped),
        format!("{} waiting", counts.waiting),
    ];
    parts.extend(
        status.verified.filter(|it| *it < status.concerned).map(|verified| format!("only {verified} verified")),
    );
    if counts.failed > 0 {
        let names = abbreviate(counts.failed_dependents.iter().map(|name| clip(name, 320).to_lowercase()));
        let names = if names.is_empty() { " in other namespaces".into() } else { format!(": {names}") };
        parts.push(format!("{} failed{names}", counts.failed));
    }
    parts.extend((counts.rolled_back > 0).then(|| format!("{} rolled back", counts.rolled_back)));
    parts.extend(status.is_halted_by_hand().then(|| "halted by hand".into()));
    // A dependent that fails a check stays `done`, unless it is rolled back, so nothing else gives this cause.
    let is_by_check =
        status.halted_by.iter().any(|it| it.by.is_some_and(|by| by != HaltedBy::Hand)) && counts.rolled_back == 0;
    let cause = status.history.first().and_then(|it| it.cause.as_ref()).filter(|_| is_by_check);
    parts.join(", ") + &cause.map(|cause| format!("; {}", clip(cause, 640))).unwrap_or_default()
}
