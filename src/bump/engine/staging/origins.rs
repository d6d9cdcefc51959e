//! Which sources are copies of which, as the copier has told.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{
        copy_link::{CopyLink, SourceKey},
        digest::Digest,
        object::Name,
    },
    bump::model::source::Source,
};

#[derive(Default)]
pub struct Origins {
    by_copy: BTreeMap<SourceKey, Origin>,
    copies: BTreeMap<SourceKey, BTreeSet<SourceKey>>,
    by_owner: BTreeMap<Name, Vec<CopyLink>>,
    /// Whether the copier has told of all its copies.
    pub is_complete: bool,
}

/// Where one copy's content comes from.
pub struct Origin {
    pub source: SourceKey,
    /// The keys that are copied, hashed and sorted. `None` means all of them.
    pub keys: Option<Vec<Digest>>,
    owner: Name,
}

impl Origins {
    /// Replaces the links of one owner. Returns those that have come or gone.
    pub fn set(&mut self, owner: &Name, links: Vec<CopyLink>) -> Vec<CopyLink> {
        let old_links = self.by_owner.remove(owner).unwrap_or_default();
        for CopyLink { copy, .. } in &old_links {
            if self.by_copy.get(copy).is_some_and(|origin| origin.owner == *owner) {
                self.unlink(copy);
            }
        }
        for CopyLink { copy, origin, keys } in &links {
            self.unlink(copy);
            let keys = keys.as_ref().map(|keys| Source::keys(keys).into_vec());
            self.by_copy.insert(copy.clone(), Origin { source: origin.clone(), keys, owner: owner.clone() });
            self.copies.entry(origin.clone()).or_default().insert(copy.clone());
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

    fn unlink(&mut self, copy: &SourceKey) {
        let Some(Origin { source, .. }) = self.by_copy.remove(copy) else { return };
        let copies = self.copies.entry(source.clone()).or_default();
        copies.remove(copy);
        if copies.is_empty() {
            self.copies.remove(&source);
        }
    }

    pub fn origin_of(&self, copy: &SourceKey) -> Option<&Origin> {
        self.by_copy.get(copy)
    }

    pub fn copies_of(&self, origin: &SourceKey) -> impl Iterator<Item = &SourceKey> {
        self.copies.get(origin).into_iter().flatten()
    }
}
