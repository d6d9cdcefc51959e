//! Which sources are copies of which, as the copier has told.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{
        copy_link::{CopyLink, SourceKey},
        digest::Digest,
        object::Uid,
    },
    bump::model::source::Source,
};

#[derive(Default)]
pub struct Origins {
    /// Two owners can both be about to create one copy. The later claim counts until the loser withdraws its own.
    by_copy: BTreeMap<SourceKey, Vec<Origin>>,
    copies: BTreeMap<SourceKey, BTreeSet<SourceKey>>,
    by_owner: BTreeMap<Uid, Vec<CopyLink>>,
    /// Whether the copier has told of all its copies.
    pub is_complete: bool,
}

/// Where one copy's content comes from.
pub struct Origin {
    pub source: SourceKey,
    /// The keys that are copied, hashed and sorted. `None` means all of them.
    pub keys: Option<Vec<Digest>>,
    owner: Uid,
}

impl Origins {
    /// Replaces the links of one owner. Returns those that have come or gone.
    pub fn set(&mut self, owner: &Uid, links: Vec<CopyLink>) -> Vec<CopyLink> {
        let old_links = self.by_owner.remove(owner).unwrap_or_default();
        for CopyLink { copy, .. } in &old_links {
            self.change_claims(copy, |claims| claims.retain(|claim| claim.owner != *owner));
        }
        for CopyLink { copy, origin, keys } in &links {
            let keys = keys.as_ref().map(|keys| Source::keys(keys).into_vec());
            let claim = Origin { source: origin.clone(), keys, owner: owner.clone() };
            self.change_claims(copy, |claims| claims.push(claim));
        }

        let missing_from = |these: &[CopyLink], those: &[CopyLink]| {
            let those: BTreeMap<_, _> = those.iter().map(|link| (&link.copy, link)).collect();
            these.iter().filter(|link| those.get(&link.copy) != Some(link)).cloned().collect::<Vec<_>>()
        };
        let differing = [missing_from(&old_links, &links), missing_from(&links, &old_links)].concat();
        if !links.is_empty() {
            self.by_owner.insert(owner.clone(), links);
        }
        differing
    }

    fn change_claims(&mut self, copy: &SourceKey, change: impl FnOnce(&mut Vec<Origin>)) {
        let mut claims = self.by_copy.remove(copy).unwrap_or_else(|| Vec::with_capacity(1));
        if let Some(Origin { source, .. }) = claims.last() {
            let copies = self.copies.entry(source.clone()).or_default();
            copies.remove(copy);
            if copies.is_empty() {
                self.copies.remove(source);
            }
        }
        change(&mut claims);
        if let Some(Origin { source, .. }) = claims.last() {
            self.copies.entry(source.clone()).or_default().insert(copy.clone());
            self.by_copy.insert(copy.clone(), claims);
        }
    }

    pub fn origin_of(&self, copy: &SourceKey) -> Option<&Origin> {
        self.by_copy.get(copy)?.last()
    }

    pub fn copies_of(&self, origin: &SourceKey) -> impl Iterator<Item = &SourceKey> {
        self.copies.get(origin).into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::object::SourceKind;

    #[test]
    fn a_copy_keeps_its_origin_when_an_owner_that_lost_the_race_for_it_withdraws() {
        let key =
            |namespace: &str| SourceKey { kind: SourceKind::ConfigMap, namespace: namespace.into(), name: "x".into() };
        let mut origins = Origins::default();
        for owner in ["winner", "loser"] {
            origins.set(&owner.into(), vec![CopyLink { copy: key("copy"), origin: key(owner), keys: None }]);
        }
        origins.set(&"loser".into(), Vec::new());
        assert_eq!(origins.origin_of(&key("copy")).map(|origin| &origin.source), Some(&key("winner")));
        assert_eq!(["winner", "loser"].map(|origin| origins.copies_of(&key(origin)).count()), [1, 0]);
    }
}
