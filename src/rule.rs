//! A rule: which dependents, where their references are, and what to write on them.
//!
//! A [`Rule`] is valid by construction. [`spec`] holds the form in which users write it.

pub mod condition;
pub mod path;
pub mod spec;
#[cfg(test)]
mod tests;
pub mod validated;

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use self::{
    condition::Condition,
    path::{Fields, Path},
};
use crate::base::{
    duration::DurationSpec,
    object::{Kind, Name, SourceKind},
    selector::Selector,
};

/// Followed by a rule's name, the annotation that holds its record.
pub const RECORD_PREFIX: &str = "seen.bumper.dev/";

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    /// The annotation that holds this rule's record.
    pub record_key: String,
    pub kinds: Vec<Kind>,
    pub selector: Selector,
    pub conditions: Vec<Condition>,
    pub sources: Vec<SourceRule>,
    pub workload: Option<Workload>,
    /// The full path of the counter, its key included.
    pub counter: Fields,
    pub patch: Option<Value>,
    pub hold_while: Vec<Condition>,
    pub content: Content,
    pub on_delete: OnDelete,
    pub quiet: Duration,
    pub max_wait: Duration,
    pub per_minute: u32,
}

#[derive(Clone, Debug)]
pub struct SourceRule {
    pub kind: SourceKind,
    pub selector: Selector,
    /// `None` is the dependent's own.
    pub namespace: Option<Name>,
    pub names: Names,
}

/// How to read the references of a dependent that has a pod template.
#[derive(Clone, Debug)]
pub struct Workload {
    pub template: Fields,
    pub dialects: BTreeSet<Dialect>,
    /// Whether it is in unless it opts out.
    pub auto: bool,
}

/// Whose opt-in annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Bumper,
    Reloader,
    Wave,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Bumper, Self::Reloader, Self::Wave];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bumper => "bumper",
            Self::Reloader => "reloader",
            Self::Wave => "wave",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Names {
    Fixed(Name),
    At(Path),
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    #[default]
    Data,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnDelete {
    #[default]
    Ignore,
    Bump,
}

macro_rules! deserialize_from_text {
    ($($type:ty),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }
    )*};
}
deserialize_from_text!(Fields, Path, Selector, DurationSpec);
