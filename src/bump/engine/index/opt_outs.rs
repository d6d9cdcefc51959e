//! Warns when a workload stops following a source whose change it is still owed. No bump will deliver that change, and
//! the owner may not know, as a GitOps tool can remove an opt-in by itself.

use std::collections::BTreeSet;

use super::tracked::Tracked;
use crate::{
    base::names::clip,
    bump::model::{
        dependent::Dependent,
        problem::{Problem, Reason},
        reference::Reference,
    },
};

impl Tracked {
    /// Returns the Warning, if the step to this later state of the workload drops a change.
    pub(super) fn lost_opt_in(&self, new: &Dependent, namespace: &str) -> Option<Problem> {
        // New pods start with the present content. A workload that is past a limit gets another Warning.
        if self.pending.is_none() || new.template?.restarts(self.dependent.template?) || new.is_incomplete() {
            return None;
        }
        let dropped = self.summary.changes().filter_map(|((id, name), _)| {
            let old = self.dependent.reference(id)?;
            let covers = |it: &Reference| it.kind == old.kind && it.namespace == old.namespace && it.covers(name);
            (new.reference(id).is_none() && !new.references.iter().any(covers)).then(|| old.label(name, namespace))
        });
        let dropped = Vec::from_iter(dropped.collect::<BTreeSet<_>>());
        if dropped.is_empty() {
            return None;
        }
        let mut note = format!(
            "it no longer follows {}, whose change it was still owed; to deliver that, restart its pods, as with `{}`",
            clip(&dropped.join(", "), 512),
            new.restart_command()
        );
        if new.flux_flag.is_some() {
            note += ". Flux removes an opt-in that kubectl has added, so put it in the manifest";
        }
        Some(Problem { reason: Reason::OptInLost, note })
    }
}
