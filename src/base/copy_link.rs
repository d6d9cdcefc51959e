//! What the copying loop tells the bumping loop, so that a source and its copies share one staged rollout.
//!
//! Anyone can forge a copy's mark. So only the copier in the same process can say what is a copy.

use std::collections::BTreeSet;

use super::object::{Name, SourceKind, Uid};

/// The most steps that a walk takes along a chain of copies, in either direction. A step leads from a copy to its source.
///
/// It counts steps, not objects: an origin has the depth 0, and its copy has the depth 1. A copy with this depth is still
/// traced to its origin, so a walk sees at most one object more than this. Forged marks can make a chain endless.
pub const MAX_COPY_DEPTH: usize = 16;

/// Names a ConfigMap or Secret in bumper's own cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceKey {
    pub kind: SourceKind,
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CopyLink {
    pub copy: SourceKey,
    pub origin: SourceKey,
    /// The keys that are copied. `None` means all of them.
    pub keys: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug)]
pub enum CopyNews {
    /// These are all the copies that the Mirror or ConfigMapPropagation with this uid keeps, or is about to create.
    Links { owner: Uid, links: Vec<CopyLink> },
    /// Whether every owner has told of its links. Until then, nothing is known of a source that has a copy's mark.
    IsComplete(bool),
}
