//! Reads the values of the annotations that users put on dependents.

use super::problem::Problem;
use crate::base::{names::clip, object::Strings};

/// Reads an annotation that must be "true" or "false". Any other value is ignored, and added to `problems`.
pub(super) fn flag(annotations: Strings<'_>, key: &str, problems: &mut Vec<Problem>) -> Option<bool> {
    let value = annotations.get(key)?;
    let flag = value.parse().ok();
    if flag.is_none() {
        let note = format!("{key} is ignored: it must be \"true\" or \"false\", not `{}`", clip(value, 40));
        problems.push(Problem::invalid(note));
    }
    flag
}
