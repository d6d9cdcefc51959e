//! What the secrets-store CSI driver has put into a pod's volume, as its SecretProviderClassPodStatus shows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::write_times::{Second, WriteTimes};
use crate::base::{
    digest::Digest,
    name_map::NameMap,
    names::is_dns_subdomain,
    object::{Kind, Name, Object, elements},
};

/// The most classes that one workload follows.
pub const MAX_CLASSES: usize = 16;
/// For each class, the record notes what at most this many pods have started with.
pub const MAX_NOTED_PODS: usize = 16;

pub fn kind() -> Kind {
    Kind::new("secrets-store.csi.x-k8s.io/v1", "SecretProviderClassPodStatus", "secretproviderclasspodstatuses")
}

/// Names a class for a record or a message.
pub fn label(class: &str) -> String {
    format!("secretproviderclass/{class}")
}

/// One class in one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub pod: Name,
    pub class: Name,
    /// The digest of its objects' ids and versions, in whatever order they are listed.
    pub content: Digest,
    /// When the content last changed, or at the latest.
    pub changed: Second,
    pub created: Second,
    pub is_first_generation: bool,
}

impl Mount {
    pub fn read(object: &Object) -> Option<Self> {
        let (status, times) = (&object.0["status"], WriteTimes::of(object));
        let name = |field: &str| status[field].as_str().filter(|name| is_dns_subdomain(name)).map(Name::from);
        let objects = elements(&status["objects"]);
        let mut objects: Vec<_> =
            objects.map(|it| ["id", "version"].map(|field| it[field].as_str().unwrap_or(""))).collect();
        objects.sort_unstable();
        Some(Self {
            pod: name("podName")?,
            class: name("secretProviderClassName")?,
            content: Digest::of(objects.as_flattened()),
            changed: times.any,
            created: times.created,
            is_first_generation: object.generation() <= 1,
        })
    }
}

/// What the record holds of a workload's volumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StartingContents {
    pub classes: NameMap<StartingContent>,
}

/// What the pods have started with, for one class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StartingContent {
    /// What each of the oldest pods has started with, as some providers give each pod other versions. The key is a digest of
    /// the pod's name and creation time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pods: BTreeMap<Digest, Digest>,
    /// When a pod was last rotated before bumper first saw the class. No write up to that time needs a bump.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<Second>,
    /// The first rotation that has yet to be delivered. This outlasts the objects that have shown it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotated: Option<Rotation>,
    /// The content for which the last bump for this class was sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bumped_for: Option<Digest>,
    /// How many times running the pods of such a bump have been rotated at what may have been their first poll.
    #[serde(default)]
    pub early: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rotation {
    pub at: Second,
    pub content: Digest,
}

impl StartingContents {
    /// Returns the part that bumper could have written for a workload with these classes.
    pub fn trimmed_to(&self, classes: &[Name]) -> Option<Box<Self>> {
        let mut trimmed = self.clone();
        trimmed.classes.retain(|class, content| classes.contains(class) && content.pods.len() <= MAX_NOTED_PODS);
        (!trimmed.classes.is_empty()).then(|| Box::new(trimmed))
    }
}

impl StartingContent {
    /// Whether some pod is known to have started with this content, or the pods were bumped for it.
    pub fn has(&self, content: Digest) -> bool {
        self.bumped_for == Some(content) || self.pods.values().any(|noted| *noted == content)
    }

    /// Whether the pods have started with other versions than they were bumped for.
    pub fn differs_from_last_bump(&self) -> bool {
        !self.pods.is_empty() && self.pods.values().all(|noted| Some(*noted) != self.bumped_for)
    }
}
