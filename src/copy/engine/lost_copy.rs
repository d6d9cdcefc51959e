//! A copy is *lost* if it was deleted to be replaced, and could not be created again. Until it is back, its owner
//! replaces no other copy, as that would probably be lost too.

use std::collections::BTreeSet;

use super::{
    observed::Observed,
    plan::{CopyState, CopyStatus, Plan, Problem},
};
use crate::{
    base::object::{Object, elements},
    copy::model::{cached::NamespacedName, reasons},
};

/// Returns the lost copy that the owner's status names, so that a new leader does not lose another.
pub fn stored(owner: &Object) -> Option<NamespacedName> {
    let entries = ["problems", "copyConfigmaps"].map(|list| elements(&owner.0["status"][list]));
    let entry = entries.into_iter().flatten().find(|entry| entry["reason"] == reasons::COPY_LOST)?;
    match entry["name"].as_str() {
        Some(name) => Some(NamespacedName::new(owner.namespace(), name)),
        None => Some(entry["copy"].as_str()?.to_owned().into()),
    }
}

/// Whether the copy is back, or there is no longer a reason to expect it back.
pub fn is_settled(lost: &NamespacedName, plan: &Plan, observed: &Observed<'_>) -> bool {
    match plan.copies.iter().find(|copy| copy.id == *lost).map(|copy| &copy.state) {
        Some(CopyState::Ready | CopyState::Detached) => true,
        Some(CopyState::Pending) => false,
        Some(CopyState::Blocked(problem)) => ![reasons::UNREADABLE, reasons::KEY_MISSING].contains(&problem.reason),
        None => [&observed.sources, &observed.namespaces, &observed.local_namespaces].iter().all(|it| it.is_current()),
    }
}

/// Takes the replacements of the other copies out of the plan.
pub fn hold_back_others(lost: &NamespacedName, plan: &mut Plan) {
    let held = plan.actions.extract_if(.., |action| action.is_replacement() && action.id() != lost);
    let held: BTreeSet<_> = held.map(|action| action.id().clone()).collect();
    for copy in plan.copies.iter_mut().filter(|copy| copy.state == CopyState::Pending && held.contains(&copy.id)) {
        let message = format!("the copy is kept as it is, until the replacement of {lost} succeeds");
        copy.state = CopyState::Blocked(Problem::new(reasons::WRITE_FAILED, message));
    }
}

/// Gives the lost copy its own reason, with the cause of the last failure if that is known.
pub fn report(lost: &NamespacedName, copies: &mut [CopyStatus]) {
    let Some(copy) = copies.iter_mut().find(|copy| copy.id == *lost) else { return };
    let cause = match &copy.state {
        CopyState::Pending => String::new(),
        CopyState::Blocked(problem) => format!(": {}", problem.message),
        CopyState::Ready | CopyState::Detached => return,
    };
    let message = format!("its replacement broke off after the request to delete it{cause}");
    copy.state = CopyState::Blocked(Problem::new(reasons::COPY_LOST, message));
}
