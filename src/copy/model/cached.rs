//! An object as it is cached. It keeps a digest in place of each value, which is enough to compare a copy with its
//! source.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::base::well_known::{MARK, OWNER_LABEL, PROPAGATION_LABEL, RELEASED};
use crate::base::{
    digest::Digest,
    object::{Name, Object, Strings, Uid, Version, elements},
    well_known,
};

/// The prefix of the finalizer that a Mirror puts on a source. The Mirror's uid follows it.
pub const SOURCE_FINALIZER: &str = "bumper.dev/mirror-";

/// The fields of a ConfigMap or Secret that hold its data.
pub const FIELDS: [&str; 2] = ["data", "binaryData"];

/// The namespace and name of an object. It is written as `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct NamespacedName {
    pub namespace: Name,
    pub name: Name,
}

/// A source, a copy, a namespace or any other object that a plan depends on.
#[derive(Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about an object")]
pub struct CachedObject {
    pub id: NamespacedName,
    pub uid: Uid,
    pub resource_version: Box<str>,
    pub deleting: bool,
    pub finalizers: Box<[String]>,
    pub owner_references: Box<[Value]>,
    pub labels: Box<[(Box<str>, Box<str>)]>,
    /// The values are kept as digests, because an annotation can hold all of an object's data.
    pub annotations: Box<[(Box<str>, Digest)]>,
    pub data: Box<[DataEntry]>,
    /// The type of a Secret. Other kinds have none.
    pub r#type: Option<Box<str>>,
    pub immutable: bool,
    pub no_copy: bool,
    pub is_paused: bool,
    pub is_ignored: bool,
    pub allowed_namespaces: Option<Box<str>>,
    /// The mark, if this is a copy that bumper wrote. A clone that someone made of a copy has none here, because its
    /// mark names another object.
    pub mark: Option<Box<Mark>>,
    pub release: Option<Box<Release>>,
    /// Whether most of the above is missing, because the store had no room for it. See [`Self::abridged`].
    pub is_abridged: bool,
}

/// One key of `data` or `binaryData`, with the digest of its value.
#[derive(Clone, Debug, PartialEq)]
pub struct DataEntry {
    pub field: &'static str,
    pub key: Box<str>,
    pub value: Digest,
}

/// The value of the [`MARK`] annotation. Its serialized form is frozen, so a change needs a new `v`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub v: u32,
    /// The object that bumper wrote this mark to.
    #[serde(rename = "at")]
    pub written_to: NamespacedName,
    /// The uid in the owner reference that bumper gave the copy.
    #[serde(rename = "anchor", default, skip_serializing_if = "Option::is_none")]
    pub owner_ref_uid: Option<Name>,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// The part of a mark that all copies of one source by one owner share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The owner, written as `Kind/name`.
    pub owner: String,
    pub uid: Uid,
    pub source: NamespacedName,
    /// The keys of the labels and annotations that bumper set, and so may remove. Any others belong to someone else.
    pub labels: Vec<String>,
    pub annotations: Vec<String>,
    /// A fingerprint of each owner, location and object that the content has passed through. They prevent copying in a
    /// loop.
    #[serde(rename = "trail")]
    pub visited: Vec<String>,
}

/// The value of the [`RELEASED`] annotation.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// A digest of the owner's uid, and of the copy's place and content when it was released.
    pub seal: Digest,
    /// The keys of the labels and annotations that bumper had set.
    pub labels: Vec<String>,
    pub annotations: Vec<String>,
}

impl Release {
    fn weight(&self) -> usize {
        weigh(self.labels.iter().chain(&self.annotations).map(String::as_str))
    }
}

impl Mark {
    pub const FORMAT: u32 = 1;

    fn weight(&self) -> usize {
        let Provenance { owner, uid, source, labels, annotations, visited } = &self.provenance;
        let lists = [labels, annotations, visited].into_iter().flatten().map(String::as_str);
        let names = [owner.as_str(), uid, &source.namespace, &source.name];
        weigh(lists.chain(names).chain(self.owner_ref_uid.as_deref()))
    }
}

/// Estimates the bytes that some strings take, each with its allocation and its place in a list.
fn weigh<'a>(texts: impl Iterator<Item = &'a str>) -> usize {
    texts.map(|text| 64 + text.len()).sum()
}

impl CachedObject {
    pub fn new(object: &Object) -> Self {
        let (id, annotations, metadata) = (NamespacedName::of(object), object.annotations(), &object.0["metadata"]);
        let data = FIELDS.into_iter().flat_map(|field| {
            Strings(&object.0[field]).iter().map(move |(key, value)| DataEntry {
                field,
                key: key.into(),
                value: Digest::of([value]),
            })
        });
        let mark = annotations.get(MARK).and_then(|text| serde_json::from_str::<Box<Mark>>(text).ok());
        Self {
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
            deleting: object.is_deleting(),
            finalizers: object.finalizers().map(Into::into).collect(),
            owner_references: elements(&metadata["ownerReferences"]).cloned().collect(),
            labels: object.labels().iter().map(|(key, value)| (key.into(), value.into())).collect(),
            annotations: annotations.iter().map(|(key, value)| (key.into(), Digest::of([value]))).collect(),
            data: data.collect(),
            r#type: object.0["type"].as_str().map(Into::into),
            immutable: object.0["immutable"] == true,
            no_copy: [annotations, object.labels()].iter().any(|it| it.flag(well_known::NO_COPY) == Some(true)),
            is_paused: object.is_paused(),
            is_ignored: annotations.flag(well_known::IGNORE) == Some(true),
            allowed_namespaces: annotations.get(well_known::ALLOWED_NAMESPACES).map(Into::into),
            mark: mark.filter(|mark| mark.v == Mark::FORMAT && mark.written_to == id),
            release: annotations.get(RELEASED).and_then(|text| serde_json::from_str(text).ok()),
            is_abridged: false,
            id,
        }
    }

    /// Estimates the bytes that the parts of unbounded size take in memory.
    pub fn weight(&self) -> usize {
        let keys = self.data.iter().map(|entry| &*entry.key).chain(self.annotations.iter().map(|(key, _)| &**key));
        let labels = self.labels.iter().flat_map(|(key, value)| [&**key, &**value]);
        let finalizers = self.finalizers.iter().map(String::as_str);
        let texts = [&self.allowed_namespaces, &self.r#type].into_iter().flatten().map(|text| &**text);
        let references = self.owner_references.iter().map(|reference| {
            let fields = Strings(reference).iter().map(|(_, value)| value);
            1024 + weigh(fields)
        });
        weigh(keys.chain(labels).chain(finalizers).chain(texts))
            + references.sum::<usize>()
            + self.mark.as_deref().map_or(0, Mark::weight)
            + self.release.as_deref().map_or(0, Release::weight)
    }

    /// Returns the object with only as much as tells whose it is, and whether it is likely to be a source.
    pub fn abridged(self) -> Self {
        let is_short = |text: &str| text.len() <= 512;
        let mut labels = self.labels.into_vec();
        labels.sort_by_key(|(key, _)| ![OWNER_LABEL, PROPAGATION_LABEL].contains(&&**key));
        labels.truncate(8);
        let ours = self.finalizers.into_iter().filter(|finalizer| finalizer.starts_with(SOURCE_FINALIZER));
        let mark = self.mark.map(|mut mark| {
            let provenance = &mut mark.provenance;
            (provenance.labels, provenance.annotations, provenance.visited) = Default::default();
            mark
        });
        Self {
            labels: labels.into(),
            finalizers: ours.take(16).collect(),
            mark: mark.filter(|mark| mark.weight() <= 2048),
            allowed_namespaces: self.allowed_namespaces.map(|list| if is_short(&list) { list } else { "".into() }),
            r#type: self.r#type.filter(|name| is_short(name)),
            owner_references: Box::default(),
            annotations: Box::default(),
            data: Box::default(),
            release: None,
            is_abridged: true,
            ..self
        }
    }

    /// Whether the object has the label by which it consents to being propagated.
    pub fn is_original(&self) -> bool {
        self.label(PROPAGATION_LABEL) == Some("original")
    }

    /// Yields the uid of each owner whose mark or finalizer the object has.
    pub fn claimants(&self) -> impl Iterator<Item = Uid> {
        self.mark.iter().map(|mark| mark.provenance.uid.clone()).chain(self.finalizing_mirrors().map(Uid::from))
    }

    pub fn version(&self) -> Version {
        Version::parse(&self.resource_version)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(own, _)| **own == *key).map(|(_, value)| &**value)
    }

    pub fn annotation(&self, key: &str) -> Option<Digest> {
        self.annotations.iter().find(|(own, _)| **own == *key).map(|(_, value)| *value)
    }

    /// Returns the mark if this object is a copy that the owner with this uid made.
    pub fn mark_of(&self, owner: &str) -> Option<&Mark> {
        self.mark.as_deref().filter(|mark| *mark.provenance.uid == *owner)
    }

    /// Returns the uids of the Mirrors that have a finalizer on this object.
    pub fn finalizing_mirrors(&self) -> impl Iterator<Item = &str> {
        self.finalizers.iter().filter_map(|finalizer| finalizer.strip_prefix(SOURCE_FINALIZER))
    }

    pub fn has_owner_reference(&self, uid: &str) -> bool {
        self.owner_references.iter().any(|reference| reference["uid"] == uid)
    }
}

impl NamespacedName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Object) -> Self {
        Self::new(object.namespace(), object.name())
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl From<String> for NamespacedName {
    fn from(text: String) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("", &text));
        Self::new(namespace, name)
    }
}

impl From<NamespacedName> for String {
    fn from(id: NamespacedName) -> Self {
        id.to_string()
    }
}
