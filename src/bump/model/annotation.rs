//! Reads the values of the annotations that users put on dependents and sources.

use super::problem::Problem;
use crate::base::{names::clip, object::Strings, well_known::PAUSE};

/// Reads an annotation that must be "true" or "false", in any letter case. Any other value is added to `problems`.
pub(super) fn flag(annotations: Strings<'_>, key: &str, problems: &mut Vec<Problem>) -> Option<bool> {
    let (value, flag) = (annotations.get(key)?, annotations.flag(key));
    if flag.is_none() {
        let effect = if key == PAUSE { "holds bumps until it is mended" } else { "is ignored" };
        let note = format!("{key} {effect}: it must be \"true\" or \"false\", not `{}`", clip(value, 40));
        problems.push(Problem::invalid(note));
    }
    flag
}

/// Reads an annotation that Reloader or Wave obeys only if it is exactly "true". A value that is neither that nor
/// "false" is added to `problems`.
pub(super) fn exact_flag(annotations: Strings<'_>, key: &str, problems: &mut Vec<Problem>) -> bool {
    let is_true = annotations.is_true(key);
    if let Some(value) = annotations.get(key).filter(|_| !is_true && annotations.flag(key) != Some(false)) {
        problems.push(Problem::invalid(format!(
            "{key} is ignored: it must be exactly \"true\", not `{}`",
            clip(value, 40)
        )));
    }
    is_true
}
