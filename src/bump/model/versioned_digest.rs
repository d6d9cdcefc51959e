//! How a record says which content of a source a dependent has.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::base::{digest::Digest, object::Version};

/// What a source held at one of its versions, written `digest@version`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VersionedDigest {
    pub digest: Digest,
    pub at: Version,
}

impl VersionedDigest {
    /// Stands for content that bumper never saw. It differs from every real digest, so it gives one bump.
    pub fn unknown(at: Version) -> Self {
        Self { digest: Digest::of(["unknown"]), at }
    }
}

impl Serialize for VersionedDigest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}@{}", self.digest, self.at.0))
    }
}

impl<'de> Deserialize<'de> for VersionedDigest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let malformed = || D::Error::custom("expected digest@version");
        let (digest, version) = text.split_once('@').ok_or_else(malformed)?;
        let digest = digest.parse().map_err(|()| malformed())?;
        let version = version.parse().map_err(|_| malformed())?;
        Ok(Self { digest, at: Version(version) })
    }
}
