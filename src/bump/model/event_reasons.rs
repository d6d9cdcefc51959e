//! The reasons of those Events that the commands read back, apart from the Events of a problem.

pub const BUMPED: &str = "Bumped";
pub const BUMP_FAILING: &str = "BumpFailing";
pub const HALTED: &str = "Halted";
pub const ROLLED_BACK: &str = "RolledBack";
