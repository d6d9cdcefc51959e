//! The limits on the memory that one namespace's dependents may make bumper keep.

use super::{pattern, problem::Problem};

/// A dependent is taken on only if its namespace then stays within this.
pub const MAX_BYTES_TO_ADMIT: usize = 56 << 20;
/// A dependent that is being served may grow until its namespace reaches this, so that a full namespace goes on working.
pub const MAX_BYTES_TO_KEEP: usize = 64 << 20;

/// Says that a dependent is not served, because its namespace has no room for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoRoom {
    /// One of its patterns could not be compiled.
    ForPatterns,
    /// It needs this many bytes.
    ForBytes(usize),
}

impl NoRoom {
    pub fn problem(self) -> Problem {
        let (what, limit) = match self {
            Self::ForPatterns => ("patterns", pattern::MAX_NAMESPACE_BYTES),
            Self::ForBytes(_) => ("references and records", MAX_BYTES_TO_ADMIT),
        };
        Problem::limit(format!(
            "it is not bumped until there is room, as the {what} of its namespace would pass the limit of {} MiB",
            limit >> 20
        ))
    }
}
