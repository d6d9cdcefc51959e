//! What a bump is for: which source has changed, in which keys, and by whose hand.

use std::fmt;

use crate::base::{copy_link::SourceKey, edit::Edit, object::Version};

/// One source whose change a bump delivers.
#[derive(Clone, Debug)]
pub struct Cause {
    /// The source as a record names it, such as `configmap/app`.
    pub(super) label: String,
    /// This is known only if bumper saw the change happen.
    pub(super) edit: Option<Edit>,
    /// The rotation of a CSI volume has none.
    pub(super) change: Option<Change>,
    /// The version of the source that the dependent had until this bump.
    pub(super) had: Version,
}

/// One state of a source. The change of a copy counts as that of its origin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub origin: SourceKey,
    pub version: Version,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)?;
        self.edit.as_ref().map_or(Ok(()), |edit| write!(f, " ({edit})"))
    }
}
