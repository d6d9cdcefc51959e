//! The context in which one rule's treatment of one dependent is explained.

use crate::{
    admin::{session::Session, view::ClusterView},
    base::object::{Kind, Object},
    bump::model::dependent::DependentKey,
    rule::Rule,
};

/// A dependent as one rule sees it.
pub struct RuleView<'a> {
    pub session: &'a Session,
    pub view: &'a ClusterView,
    pub rule: &'a Rule,
    pub key: &'a DependentKey,
    pub kind: &'a Kind,
    /// The dependent, in the API version that the rule names.
    pub object: &'a Object,
}
