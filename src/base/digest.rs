//! Fingerprints of content.
//!
//! Records and copies store these, so how they are computed must never change: it would restart every app.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest as _, Sha256};

/// The first 96 bits of a SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest([u8; 12]);

impl Digest {
    /// Each part is hashed after its length, so that no two lists of parts run together alike.
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hash = Sha256::new();
        frame(parts, |bytes| hash.update(bytes));
        Self::truncate(&hash.finalize().into())
    }

    fn truncate(full: &[u8; 32]) -> Self {
        Self(std::array::from_fn(|at| full[at]))
    }

    /// Eight characters, for telling apart what nobody has a motive to make collide.
    pub fn short(self) -> String {
        URL_SAFE_NO_PAD.encode(&self.0[..6])
    }
}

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

impl FromStr for Digest {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or(())
    }
}

/// The key under which the digests of Secrets are recorded, so that a reader cannot test guesses.
#[derive(Clone)]
pub struct DigestKey {
    mac: Hmac<Sha256>,
    id: String,
}

impl DigestKey {
    pub const BYTES: usize = 32;

    /// `None` for a key too short to be safe.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mac = Hmac::new_from_slice(bytes).ok().filter(|_| bytes.len() >= Self::BYTES)?;
        let id = Digest::of([b"bumper-digest-key", bytes]).short();
        Some(Self { mac, id })
    }

    /// Tells keys apart, and reveals nothing of them.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn seal(&self, namespace: &str, name: &str, content: Digest) -> Digest {
        let mut mac = self.mac.clone();
        frame([b"Secret", namespace.as_bytes(), name.as_bytes(), content.as_ref()], |bytes| mac.update(bytes));
        Digest::truncate(&mac.finalize().into_bytes().into())
    }
}
