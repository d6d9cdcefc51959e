//! The labels and annotations that a hand-made copy has of its own, which its Mirror must give it again.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::Deserialize;

use crate::{
    base::{
        names::{is_key, is_ours},
        object::{Object, SourceKind, Strings},
        well_known,
    },
    copy::model::{
        cached::{MARK, OWNER_LABEL, RELEASED},
        tool_marks::{REFLECTOR, is_tool_mark},
    },
};

/// A Mirror may have this many labels, and as many annotations.
const MAX_KEYS: usize = 64;
/// The most that the values of either may take together.
const MAX_BYTES: usize = 16 << 10;
/// A shorter value of a Secret would be found in an annotation by chance.
const MIN_SECRET_BYTES: usize = 5;

#[derive(Default)]
pub struct OwnMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The keys that a Mirror cannot or must not carry.
    pub unfit: Vec<String>,
}

impl OwnMetadata {
    pub fn of(kind: SourceKind, object: &Object) -> Self {
        let secrets = if kind == SourceKind::Secret { secret_texts(object) } else { Vec::new() };
        let mut unfit = Vec::new();
        let labels = carried(object.labels(), &[], &mut unfit);
        let annotations = carried(object.annotations(), &secrets, &mut unfit);
        Self { labels, annotations, unfit }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().chain(self.annotations.keys()).chain(&self.unfit).map(String::as_str)
    }
}

/// Returns the entries that a Mirror can carry, and adds the keys of the others to `unfit`.
fn carried(entries: Strings<'_>, secrets: &[String], unfit: &mut Vec<String>) -> BTreeMap<String, String> {
    let (mut kept, mut room) = (BTreeMap::new(), MAX_BYTES);
    for (key, value) in entries.iter().filter(|(key, _)| !is_bookkeeping(key)) {
        let is_allowed = is_key(key) && !is_ours(key) && !is_tool_mark(key);
        let is_printable = value.chars().all(is_plain) && !secrets.iter().any(|secret| value.contains(secret));
        if is_allowed && is_printable && kept.len() < MAX_KEYS && value.len() <= room {
            room -= value.len();
            kept.insert(key.to_owned(), value.to_owned());
        } else {
            unfit.push(key.to_owned());
        }
    }
    kept
}

/// Whether Reflector, bumper or kubectl wrote the key for its own use.
fn is_bookkeeping(key: &str) -> bool {
    key.starts_with(REFLECTOR) || [MARK, OWNER_LABEL, RELEASED, well_known::LAST_APPLIED].contains(&key)
}

/// Whether kubectl's YAML reads the character in a JSON string as JSON does.
fn is_plain(character: char) -> bool {
    let is_special = character.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character);
    !is_special || character == '\n'
}

/// Returns each value of a Secret in base64 and as text. An annotation that quotes one must not reach the output.
fn secret_texts(secret: &Object) -> Vec<String> {
    let values = secret.0["data"].as_object().into_iter().flat_map(|data| data.values());
    let texts = values.filter_map(|value| {
        let bytes = ByteString::deserialize(value).ok()?.0;
        Some([value.as_str()?.to_owned(), String::from_utf8_lossy(&bytes).trim().to_owned()])
    });
    texts.flatten().filter(|text| text.len() >= MIN_SECRET_BYTES).collect()
}
