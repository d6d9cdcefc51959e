//! Keeps a ConfigRollout's list of its last changes, which outlasts the Events.

use super::{
    member::{Member, worst_first},
    situation::Situation,
};
use crate::{
    base::{
        copy_link::SourceKey,
        failure::{Failure, FailureReason},
        object::SourceKind,
    },
    bump::{
        engine::clock::whole_seconds,
        model::config_rollout::{ConfigRolloutStatus, Counts, MAX_HISTORY, PastChange, Phase},
    },
};

/// An entry names at most this many keys, and as many field managers.
const MAX_NAMED: usize = 10;

/// Puts an entry for the change that is beginning before those of the `last` one.
pub fn with_new_entry(last: Option<&ConfigRolloutStatus>, situation: &Situation<'_>) -> Vec<PastChange> {
    let (content, earlier) = (&situation.content, last.map_or(&[][..], |last| &last.history));
    // Content that is rolled out again, as after the rollback of another source's change, is no further edit.
    if last.is_some_and(|last| last.change == (content.digest)(None)) && !earlier.is_empty() {
        return earlier.to_vec();
    }
    // An edit of keys that nobody uses makes no revision, so the one that pods have may be older than the last content.
    let pinned = situation.users.iter().find_map(|user| user.pinned_to.filter(|it| Some(*it) != content.revision));
    let edit = (content.edit_since)(last.map(|last| last.source_version)).unwrap_or_default();
    let entry = PastChange {
        at: whole_seconds(content.changed_at),
        managers: edit.managers.into_iter().take(MAX_NAMED).collect(),
        keys: edit.keys.into_iter().take(MAX_NAMED).collect(),
        key_count: edit.key_count,
        revision: content.revision,
        previous_revision: earlier.first().map_or(pinned.or(content.revision_before), |previous| previous.revision),
        is_revert: false,
        phase: Phase::Progressing,
        counts: Counts::default(),
        cause: None,
    };
    std::iter::once(entry).chain(earlier.iter().cloned()).take(MAX_HISTORY).collect()
}

/// Brings the entry of the present change up to date. It keeps its cause after a recovery, and gives it up only for one
/// that says more about the change.
pub fn update(status: &mut ConfigRolloutStatus, source: &SourceKey, members: &[Member]) {
    let Some(entry) = status.history.first_mut() else { return };
    (entry.phase, entry.counts, entry.is_revert) = (status.phase, status.counts.clone(), status.is_revert);
    let failed = || worst_first(members.iter().filter(|it| it.harm.has_failed));
    let has_tried = |it: &&Member| {
        it.harm.cause.as_ref().is_some_and(|it| it.reason.is_harm() || it.reason == FailureReason::CheckFailed)
    };
    let telling = failed().filter(has_tried).find_map(|it| describe(it, source));
    entry.cause = telling.or(entry.cause.take()).or_else(|| failed().find_map(|it| describe(it, source)));
}

/// Whoever reads a ConfigRollout must learn neither the names in another namespace nor the keys of a Secret.
fn describe(member: &Member, source: &SourceKey) -> Option<String> {
    let (object, cause) = (&member.object, member.harm.cause.as_ref()?);
    if object.namespace != source.namespace {
        // What a check says comes from the config and from Prometheus, and names no object.
        let message = if cause.reason.is_of_check() { &cause.message } else { "" };
        return Some(format!(
            "in another namespace, {}",
            Failure { exit_code: cause.exit_code, ..Failure::new(cause.reason, message) }
        ));
    }
    let may_name_key = source.kind == SourceKind::Secret
        || (cause.reason == FailureReason::MissingConfig && cause.message.to_lowercase().contains("secret"));
    let message = if may_name_key && !cause.reason.is_of_check() { String::new() } else { cause.message.clone() };
    Some(format!("in {}, {}", object.label(&source.namespace), Failure { message, ..cause.clone() }))
}
