//! Who has taken a dependent's counter back, and what its owner can do about that.

use super::workload::template::apply_removes_counter;
use crate::{
    base::object::{Object, elements},
    rule::Rule,
};

/// Who has probably taken a counter back, as far as the dependent shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UndoneBy {
    #[default]
    Someone,
    /// Its last applied configuration has a null where the counter goes.
    ClientSideApply,
    /// It has a controller among its owner references.
    Operator,
}

impl UndoneBy {
    pub fn of(rule: &Rule, object: &Object) -> Self {
        if apply_removes_counter(object, &rule.counter) {
            Self::ClientSideApply
        } else if elements(&object.0["metadata"]["ownerReferences"]).any(|owner| owner["controller"] == true) {
            Self::Operator
        } else {
            Self::Someone
        }
    }

    /// Says what took the counter back, and how to keep that from happening again.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Someone => {
                "the counter was taken back, as `kubectl rollout undo` and `kubectl replace` do; if an operator resets \
                 this object, write a rule for the operator's resource instead"
            }
            Self::ClientSideApply => {
                "the manifest has a bare `annotations:` where the counter goes, so each client-side apply removes the \
                 counter; delete that line, use server-side apply, or have the rule keep its `counter` in the \
                 pod template's labels"
            }
            Self::Operator => {
                "the counter was taken back, probably by the operator that owns this object; write a rule for the \
                 operator's resource instead"
            }
        }
    }
}
