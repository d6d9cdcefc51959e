//! Words a staged rollout, and names its source.

use super::abbreviate;
use crate::{
    admin::{
        commands::{Commands, Operand},
        view::feed::Unread,
    },
    base::{copy_link::SourceKey, names::clip},
    bump::model::config_rollout::ConfigRolloutStatus,
};

pub const NOT_INSTALLED: &str = "the ConfigRollout CRD is not installed";

/// Says why the ConfigRollouts could not be read.
pub fn cannot_list(unread: &Unread) -> String {
    unread.cannot_list(&format!(
        "the ConfigRollouts in {}",
        unread.query.namespace.as_deref().unwrap_or("all namespaces")
    ))
}

/// Names a source as `configmap/shop/app`.
pub fn label(source: &SourceKey) -> String {
    format!("{}/{}/{}", source.kind.lowercase(), source.namespace, source.name)
}

/// Names a source in a command line, as `-n shop configmap/app`.
pub fn arguments(source: &SourceKey) -> String {
    format!("-n {} {}/{}", source.namespace, source.kind.lowercase(), source.name)
}

/// Returns one of bumper's commands for the source.
pub fn command(commands: &Commands, verb: &str, source: &SourceKey) -> String {
    commands.bumper(verb, Operand { kind: &source.kind.kind(), namespace: &source.namespace, name: &source.name })
}

pub fn how_to_end_halt(commands: &Commands, source: &SourceKey) -> String {
    format!(
        "correct or revert {}, or accept the failures with `{}`",
        label(source),
        command(commands, "resume", source)
    )
}

/// Says how far a change has come, as in `step 1 of 3, 1 bumped, 2 waiting, 1 failed: Deployment/web`.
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
        let names = abbreviate(counts.failed_dependents.iter().map(|name| clip(name, 320)));
        let names = if names.is_empty() { " in other namespaces".into() } else { format!(": {names}") };
        parts.push(format!("{} failed{names}", counts.failed));
    }
    parts.extend((counts.rolled_back > 0).then(|| format!("{} rolled back", counts.rolled_back)));
    parts.join(", ")
}
