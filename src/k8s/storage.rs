//! Finds out whether the API server keeps two kinds in the same store.
//!
//! Each etcd counts its own resourceVersions. Those of two kinds can therefore be compared only if one etcd holds both,
//! which is not so for an aggregated API, or with `--etcd-servers-overrides`.

use super::{ApiClient, Error, Query};
use crate::base::object::Version;

/// Returns whether one store holds the objects of both queries. If it does, a list of the second that is made between
/// two lists of the first has a version between theirs.
pub async fn is_shared(client: &ApiClient, first: &Query, second: &Query) -> Result<bool, Error> {
    let before = client.store_version(first).await?;
    let between = client.store_version(second).await?;
    let after = client.store_version(first).await?;
    Ok(is_one_sequence([before, between, after]))
}

/// A version of 0 was not a number, and says nothing about order.
fn is_one_sequence(versions: [Version; 3]) -> bool {
    versions.is_sorted() && !versions.contains(&Version(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_in_order_are_one_sequence() {
        for (versions, expected) in
            [([7, 7, 7], true), ([7, 8, 9], true), ([7, 3, 9], false), ([7, 12, 9], false), ([0, 0, 0], false)]
        {
            assert_eq!(is_one_sequence(versions.map(Version)), expected, "{versions:?}");
        }
    }
}
