//! Digests, which show whether content has changed without keeping the content.
//!
//! Records and copies store these digests. Computing them differently would restart every app, so it must never
//! change.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use sha2::{Digest as _, Sha256};

/// The first 96 bits of a SHA-256 hash. It displays as 16 characters of URL-safe base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest([u8; 12]);

impl Digest {
    /// Hashes a list of parts. Each part is preceded by its length, so `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hash = Sha256::new();
        frame(parts, |bytes| hash.update(bytes));
        Self::truncate(&hash.finalize().into())
    }

    fn truncate(full: &[u8; 32]) -> Self {
        Self(std::array::from_fn(|at| full[at]))
    }

    /// Returns the first eight characters. They are enough for an id, where nobody gains from forging a collision.
    pub fn short(self) -> String {
        URL_SAFE_NO_PAD.encode(&self.0[..6])
    }
}

/// Passes each part to `write`, preceded by its length.
fn frame<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>, mut write: impl FnMut(&[u8])) {
    for part in parts {
        write(&(part.as_ref().len() as u64).to_be_bytes());
        write(part.as_ref());
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(|()| D::Error::custom("expected a digest"))
    }
}

impl FromStr for Digest {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let bytes = URL_SAFE_NO_PAD.decode(text).map_err(drop)?;
        bytes.try_into().map(Self).map_err(drop)
    }
}

/// The key with which the digests of Secrets are sealed before they are recorded.
///
/// Anyone who can read a dependent can read its record. Without the key, they could guess a Secret's value and check
/// the guess against its digest.
#[derive(Clone)]
pub struct DigestKey {
    mac: Hmac<Sha256>,
    id: String,
}

impl DigestKey {
    pub const BYTES: usize = 32;

    /// Returns `None` if the key is too short to be safe.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        if bytes.len() < Self::BYTES {
            return None;
        }
        let mac = Hmac::new_from_slice(bytes).ok()?;
        let id = Digest::of([b"bumper-digest-key", bytes]).short();
        Some(Self { mac, id })
    }

    /// Returns a name for this key that reveals nothing about its bytes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Turns the digest of a Secret's content into one that only a holder of this key can compute. The Secret's
    /// namespace and name are included, so a record does not reveal that two Secrets are equal.
    pub fn seal(&self, namespace: &str, name: &str, content: Digest) -> Digest {
        let mut mac = self.mac.clone();
        frame([b"Secret", namespace.as_bytes(), name.as_bytes(), content.as_ref()], |bytes| mac.update(bytes));
        Digest::truncate(&mac.finalize().into_bytes().into())
    }
}
