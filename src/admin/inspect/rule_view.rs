//! The context in which one rule's treatment of one dependent is explained.

use super::snapshot::Snapshot;
use crate::{
    base::object::{Kind, Object},
    bump::model::dependent::DependentKey,
    rule::Rule,
};

/// A dependent as one rule sees it.
pub struct RuleView<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub rule: &'a Rule,
    pub key: &'a DependentKey,
    pub kind: &'a Kind,
    /// The dependent, in the API version that the rule names.
    pub object: &'a Object,
}
