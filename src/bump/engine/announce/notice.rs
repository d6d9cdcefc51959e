//! What the announcer has to say.

use crate::{
    base::{
        edit::Edit,
        news::{Mention, News},
        object::{ObjectRef, SourceKind},
    },
    bump::{
        engine::{
            index::{NotStored, Write},
            staging::RolloutEvent,
        },
        model::{dependent::DependentKey, problem::Problem},
    },
    rule::RuleId,
};

/// Something that should become a log line, an Event or a metric.
#[derive(Debug)]
pub enum Notice {
    SourceChanged {
        kind: SourceKind,
        source: ObjectRef,
        dependents: usize,
        edit: Option<Edit>,
    },
    /// This is to be sent to the destination at this position in `notify`.
    Announce {
        destination: usize,
        news: News,
    },
    /// An earlier leader has sent this, and the destination has accepted it.
    AnnouncedBefore {
        destination: usize,
        news: News,
    },
    Problem {
        key: DependentKey,
        dependent: ObjectRef,
        problem: Problem,
    },
    /// A source that some dependent follows has a label or an annotation that cannot be used.
    SourceProblem {
        source: ObjectRef,
        problem: Problem,
    },
    /// These dependents have failed with a change of this source, under this rule.
    BumpsFailed {
        rule: RuleId,
        source: ObjectRef,
        failed: Vec<Mention>,
    },
    /// Something has happened to the staged rollout of this source, under this rule.
    Rollout {
        rule: RuleId,
        source: ObjectRef,
        event: RolloutEvent,
    },
    /// The API server has stored this write.
    Written {
        key: DependentKey,
        write: Box<Write>,
    },
    /// A dry run has left this write out.
    WouldWrite {
        key: DependentKey,
        write: Box<Write>,
    },
    /// The API server stored a bump's record but not its counter. The retry will find the record stored and end,
    /// so the bump is lost.
    BumpSwallowed {
        key: DependentKey,
        dependent: ObjectRef,
        cause: NotStored,
    },
}
