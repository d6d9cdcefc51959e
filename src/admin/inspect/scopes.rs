//! Chooses between one request for each namespace and one for the whole cluster.

use std::collections::BTreeSet;

use crate::base::object::Name;

/// Beyond this many namespaces, one list or watch of the whole cluster is cheaper than one for each.
pub const MAX_SEPARATE_NAMESPACES: usize = 20;

/// Returns the scopes of the lists that cover these namespaces. `None` is the whole cluster.
pub fn covering(namespaces: impl IntoIterator<Item = Name>) -> BTreeSet<Option<Name>> {
    let scopes: BTreeSet<_> = namespaces.into_iter().map(Some).collect();
    if scopes.len() > MAX_SEPARATE_NAMESPACES { [None].into() } else { scopes }
}
