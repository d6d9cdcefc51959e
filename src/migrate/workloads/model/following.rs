//! How a controller follows one source of a workload. Both sides of the comparison are put in these terms.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::{
    base::{copy_link::SourceKey, digest::Digest},
    rule::Dialect,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Reloader,
    Wave,
}

impl Tool {
    pub fn dialect(self) -> Dialect {
        match self {
            Self::Reloader => Dialect::Reloader,
            Self::Wave => Dialect::Wave,
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The keys whose change restarts the workload. They are hashed, because bumper's references keep them so.
#[derive(Clone)]
pub enum Keys {
    All,
    Only(BTreeSet<Digest>),
}

impl Keys {
    pub fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::All, _) => true,
            (Self::Only(_), Self::All) => false,
            (Self::Only(own), Self::Only(other)) => own.is_superset(other),
        }
    }
}

#[derive(Clone)]
pub struct Followed {
    pub keys: Keys,
    /// Whether the creation of the source restarts the workload.
    pub on_create: bool,
    /// Whether the deletion of the source restarts the workload.
    pub on_delete: bool,
}

impl Followed {
    /// Adds another way in which the same source is followed.
    pub fn widen(&mut self, other: &Self) {
        match (&mut self.keys, &other.keys) {
            (Keys::Only(own), Keys::Only(more)) => own.extend(more),
            _ => self.keys = Keys::All,
        }
        self.on_create |= other.on_create;
        self.on_delete |= other.on_delete;
    }
}

/// How Reloader or Wave follows a source. If both do, `tool` is Reloader.
pub struct Old {
    pub tool: Tool,
    pub cause: Cause,
    pub followed: Followed,
}

pub type OldSources = BTreeMap<SourceKey, Old>;

/// What makes the old tool follow a source.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Annotation,
    /// A pattern matches the name, and bumper reads that pattern differently. The text says how.
    Pattern(String),
    AutoReloadAll,
}
