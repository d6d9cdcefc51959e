//! What the record holds so that a bump can be rolled back, and what it says once one has been.

use serde::{Deserialize, Serialize};

use super::{mount::StartingContents, versioned_digest::VersionedDigest};
use crate::base::{digest::Digest, failure::Failure, name_map::NameMap, pins::Pins};

/// What a workload was like before a bump that has moved a pin. If that bump followed one that had yet to be done, this
/// goes back to before both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WayBack {
    /// The value of each of the rule's counters. 0 stands for its absence.
    pub counters: Box<[i64]>,
    #[serde(default, skip_serializing_if = "Pins::is_empty")]
    pub pins: Pins,
    /// What the record had for each source that has been delivered since, by its `Finding::key`.
    pub sources: NameMap<Earlier>,
    /// What its pods had started with, so that a rotation which the bump has delivered is owed again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csi: Option<Box<StartingContents>>,
}

/// The fields of a record's entry that are about one source.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<VersionedDigest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mounted: Option<Digest>,
}

/// A bump that has failed and was rolled back. Its changes are withheld for as long as each of its sources holds the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RolledBack {
    /// The value to which it had raised the counter.
    pub count: i64,
    pub cause: Failure,
    /// The digest of what each source held, by its `Finding::key`. It is `None` for one that was deleted.
    pub sources: NameMap<Option<Digest>>,
}
