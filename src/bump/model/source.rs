//! A source is a ConfigMap or Secret that dependents follow. Only digests of it are kept: its content is dropped as
//! soon as it is hashed.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    keys::{Item, Keys},
    write_times::WriteTimes,
};
use crate::{
    base::{
        digest::Digest,
        names::is_ours,
        object::{Object, Strings, Uid},
        well_known,
    },
    rule::{Content, rollout::OwnPace},
};

#[derive(Clone, Debug)]
pub struct Source {
    pub keys: Keys,
    /// The digest of all keys and their values.
    data: Digest,
    /// The digest of the labels and annotations.
    metadata: Digest,
    pub mute_annotations: MuteAnnotations,
    /// Whether it has `bumper.dev/pause`, which holds every bump that it would cause.
    pub is_paused: bool,
    pub pace: Option<Arc<OwnPace>>,
    /// Whether it claims to be a copy. Only the copier can say whether it is.
    pub has_copy_mark: bool,
    pub write_times: WriteTimes,
    /// An Event needs the uid. As bytes it takes a quarter of the memory that its text would.
    uid: [u8; 16],
}

/// The annotations by which a source asks not to cause bumps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MuteAnnotations {
    pub ignore: bool,
    pub reloader_ignore: bool,
    pub reloader_match: bool,
}

impl MuteAnnotations {
    pub fn of(source: &Object) -> Self {
        let annotations = source.annotations();
        Self {
            ignore: annotations.flag(well_known::IGNORE) == Some(true),
            reloader_ignore: annotations.is_true(well_known::RELOADER_IGNORE),
            reloader_match: annotations.is_true(well_known::RELOADER_MATCH),
        }
    }
}

impl Source {
    pub fn new(object: &Object) -> Self {
        Self::reduce(object, true)
    }

    /// Without `for_single_keys`, the result takes less memory, and [`Self::digest`] works only for all keys.
    pub fn reduce(object: &Object, for_single_keys: bool) -> Self {
        let mut items = Vec::new();
        for field in ["data", "binaryData"] {
            let entries = Strings(&object.0[field]).iter();
            let item = |(name, value)| Item { key: Self::key(name), content: Digest::of([field, name, value]), name };
            items.extend(entries.map(item));
        }
        items.sort_unstable();

        let labels = object.labels().iter().map(|(key, value)| ["label", key, value]);
        let annotations = object.annotations().iter().map(|(key, value)| ["annotation", key, value]);
        let mut metadata: Vec<_> = labels.chain(annotations).filter(|[_, key, _]| !is_bookkeeping(key)).collect();
        metadata.sort_unstable();

        Self {
            data: Digest::of(items.iter().map(|item| item.content)),
            keys: Keys::new(&items, for_single_keys),
            metadata: Digest::of(metadata.as_flattened()),
            mute_annotations: MuteAnnotations::of(object),
            is_paused: object.is_paused(),
            pace: OwnPace::read(object.annotations()).map(Arc::new),
            has_copy_mark: object.annotations().get(well_known::MARK).is_some(),
            write_times: WriteTimes::of(object),
            uid: u128::from_str_radix(&object.uid().replace('-', ""), 16).unwrap_or_default().to_be_bytes(),
        }
    }

    pub fn uid(&self) -> Uid {
        let hex = format!("{:032x}", u128::from_be_bytes(self.uid));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").as_str().into()
    }

    /// Whether the two differ in nothing that a rule with this `content` looks at.
    pub fn is_same_as(&self, other: &Self, content: Content) -> bool {
        let has_same_metadata = content == Content::Data || self.metadata == other.metadata;
        self.data == other.data && self.mute_annotations == other.mute_annotations && has_same_metadata
    }

    /// Hashes the name of a key, for use with [`Self::digest`].
    pub fn key(name: &str) -> Digest {
        Digest::of([name])
    }

    /// Hashes the names of some keys, and sorts the result.
    pub fn keys(names: &BTreeSet<String>) -> Box<[Digest]> {
        let sorted: BTreeSet<_> = names.iter().map(|name| Self::key(name)).collect();
        sorted.into_iter().collect()
    }

    /// Returns the digest of the given keys, which must be sorted, or with `None` of all keys.
    ///
    /// The digest of a Secret must be sealed with the digest key before it is stored.
    pub fn digest(&self, content: Content, keys: Option<&[Digest]>) -> Digest {
        let data = keys.map_or(self.data, |keys| Digest::of(self.keys.contents_of(keys)));
        match content {
            Content::Data => data,
            Content::All => Digest::of([data, self.metadata]),
        }
    }
}

/// Whether a label or annotation is one that bumper or kubectl keeps for itself. Those never count as a change.
fn is_bookkeeping(key: &str) -> bool {
    is_ours(key) || key == well_known::LAST_APPLIED
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::base::digest::DigestKey;

    fn digest(object: Value, content: Content) -> Digest {
        Source::new(&Object(object)).digest(content, None)
    }

    /// The expected values come from an independent implementation of docs/internals/record.md.
    #[test]
    fn digests_are_frozen() {
        let source = Source::new(&Object(json!({
            "metadata": {"labels": {"l": "1"}, "annotations": {"n": "2"}},
            "data": {"a": "1", "b": "2"},
            "binaryData": {"c": "Mw=="},
        })));
        let key = DigestKey::new(&[7; 32]).unwrap();
        let data = source.digest(Content::Data, None);
        assert_eq!(data.to_string(), "SObmBmpCn4bwFGyg");
        assert_eq!(source.digest(Content::All, None).to_string(), "HxFeOoA1NkpK-vy0");
        assert_eq!(source.digest(Content::Data, Some(&[Source::key("a")])).to_string(), "MsemYIb9E_-8cX9E");
        assert_eq!(key.seal("ns", "name", data).to_string(), "DnUPv0B7CPaOs0je");
        assert_eq!(key.id(), "rYbGti5t");
    }

    #[test]
    fn contents_that_look_alike_have_different_digests() {
        let objects = [
            json!({}),
            json!({"data": {"a": ""}}),
            json!({"data": {"a": "1;b=2"}}),
            json!({"data": {"a": "1", "b": "2"}}),
            json!({"data": {"a": "2", "b": "1"}}),
            json!({"data": {"ab": "c"}}),
            json!({"data": {"a": "bc"}}),
            json!({"binaryData": {"a": "bc"}}),
        ];
        let digests: std::collections::BTreeSet<_> =
            objects.iter().map(|it| digest(it.clone(), Content::Data)).collect();
        assert_eq!(digests.len(), objects.len());
    }

    #[test]
    fn metadata_counts_only_for_all_and_bookkeeping_never() {
        let with = |key: &str| json!({"metadata": {"annotations": {key: "x"}}});
        assert_eq!(digest(with("a"), Content::Data), digest(json!({}), Content::Data));
        assert_ne!(digest(with("a"), Content::All), digest(json!({}), Content::All));
        for key in ["bumper.dev/ignore", "kubectl.kubernetes.io/last-applied-configuration"] {
            assert_eq!(digest(with(key), Content::All), digest(json!({}), Content::All));
        }
    }
}
