//! What the index tells whoever listens.

use super::write::{NotStored, Write};
use crate::{
    base::{
        copy_link::SourceKey,
        object::{Object, ObjectRef},
    },
    bump::{
        engine::store::SourceId,
        model::{dependent::DependentKey, problem::Problem, source::Source},
    },
};

/// A listener gets the events once the index has finished a change, and reads the present state from the index.
pub enum Event {
    /// A list has arrived or failed, or the index has otherwise learned more or less of what exists.
    CoverageChanged,
    /// The index has taken in the latest view of a source, which may be the same as before.
    SourceSeen(Box<SourceSeen>),
    /// The dependents of this source have been compared with it again.
    SourceCompared(SourceId),
    /// A source has become a copy of another, or has ceased to be one.
    LinkChanged(Box<LinkChange>),
    /// A dependent has come, gone or changed, or so has its bump.
    DependentChanged(DependentKey),
    /// The owner of a dependent should fix something. Each problem is emitted once.
    Problem(DependentKey, Box<(ObjectRef, Problem)>),
    /// The last change of a dependent has failed.
    ChangeFailed(DependentKey),
    /// The API server has stored this write.
    Written(DependentKey, Box<Write>),
    /// A dry run has left this write out.
    WouldWrite(DependentKey, Box<Write>),
    /// The API server stored a bump's record but not its counter.
    BumpSwallowed(DependentKey, Box<(ObjectRef, NotStored)>),
}

pub struct SourceSeen {
    pub id: SourceId,
    /// The object without its content.
    pub metadata: Object,
    /// Whether its content has changed. Of several watches that carry one source, only the first to see that says so.
    pub is_edited: bool,
    pub before: Option<Source>,
}

pub struct LinkChange {
    pub copy: SourceKey,
    pub origin: SourceKey,
    /// Whether it is still a copy of that origin, and has other keys of it than before.
    pub has_other_keys: bool,
}

impl Event {
    pub(super) fn problem(key: &DependentKey, dependent: ObjectRef, problem: Problem) -> Self {
        Self::Problem(key.clone(), Box::new((dependent, problem)))
    }
}
