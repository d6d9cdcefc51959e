//! A *revision* is an immutable ConfigMap that holds one content of a source. A *pin* makes a pod read a revision in
//! place of that source.
//!
//! `revisions/policy.yaml` reads pins and names revisions exactly as this module does. Pod templates store the result,
//! so neither form may change.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{
    digest::Digest,
    names::is_dns_subdomain,
    object::{Name, Object, Strings},
    well_known::{PINS, REVISION},
};

/// A longer annotation pins nothing. That bounds what the policy costs.
const MAX_PINS_CHARS: usize = 16 << 10;
/// This leaves room for a hyphen and a suffix in a name of 253 characters.
const MAX_STEM_BYTES: usize = 242;

/// Identifies one content of one source. It displays as ten hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suffix([u8; 5]);

/// One revision, within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pin {
    pub source: Name,
    pub suffix: Suffix,
}

/// The value of the annotation `bumper.dev/pins`, such as `configmap/app=5f1c09ab77,configmap/db=…`.
///
/// It keeps the text as it was written, because a rollback must restore the pod template exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins(Box<str>);

impl Suffix {
    /// `data` is the digest of all that the source holds, as [`digest_of_data`] gives it.
    pub fn of(source: &str, data: Digest) -> Self {
        let digest = Digest::of([source.as_bytes(), data.as_ref()]);
        Self(std::array::from_fn(|at| digest.as_ref()[at]))
    }
}

impl Pin {
    /// The pin of what this ConfigMap holds, if that is the content of `source`.
    pub fn of(source: &str, configmap: &Object) -> Self {
        Self { source: source.into(), suffix: Suffix::of(source, digest_of_data(configmap)) }
    }

    /// The pin of an optional source that does not exist. Without it, every new pod would read that once it is created.
    pub fn empty(source: &str) -> Self {
        Self::of(source, &Object(serde_json::Value::Null))
    }

    /// A name that is cut off loses its dots, as no hyphen may follow one.
    pub fn revision_name(&self) -> String {
        let Self { source, suffix } = self;
        match source.get(..MAX_STEM_BYTES).filter(|_| source.len() > MAX_STEM_BYTES) {
            Some(stem) => format!("{}-{suffix}", stem.replace('.', "-")),
            None => format!("{source}-{suffix}"),
        }
    }
}

impl Pins {
    /// Reads the annotations of a pod template or a pod.
    pub fn read(annotations: Strings<'_>) -> Self {
        Self(annotations.get(PINS).filter(|text| text.chars().count() <= MAX_PINS_CHARS).unwrap_or_default().into())
    }

    /// Leaves out the pins for which the annotation has no room.
    pub fn new(pins: &BTreeMap<&str, Suffix>) -> Self {
        let mut room = MAX_PINS_CHARS + 1;
        let items = pins.iter().map(|(source, suffix)| format!("configmap/{source}={suffix}"));
        let fits = |item: &String| room.checked_sub(item.len() + 1).map(|rest| room = rest).is_some();
        Self(items.take_while(fits).collect::<Vec<_>>().join(",").into())
    }

    /// The annotation's value, or `None` if there is to be no annotation.
    pub fn text(&self) -> Option<&str> {
        Some(&*self.0).filter(|text| !text.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name and the suffix of each item that is well formed.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Suffix)> {
        self.0.split(',').filter_map(|item| {
            let (source, suffix) = item.strip_prefix("configmap/")?.split_once('=')?;
            Some((source, suffix.parse().ok().filter(|_| is_dns_subdomain(source))?))
        })
    }

    /// If a source is listed twice, its first pin counts.
    pub fn get(&self, source: &str) -> Option<Suffix> {
        let mut suffixes = self.0.split(',').filter_map(|item| item.strip_prefix("configmap/")?.strip_prefix(source));
        suffixes.find_map(|rest| rest.strip_prefix('=')?.parse().ok())
    }

    pub fn has(&self, suffix: Suffix) -> bool {
        self.iter().any(|(_, own)| own == suffix)
    }

    /// Those of its pins that `other` lacks.
    pub fn missing_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Pin> {
        let missing = self.iter().filter(|(source, suffix)| other.get(source) != Some(*suffix));
        missing.map(|(source, suffix)| Pin { source: source.into(), suffix })
    }
}

/// Whether an object is labelled as a revision. It is then never a source.
pub fn is_revision(object: &Object) -> bool {
    object.labels().get(REVISION).is_some()
}

/// The digest of a ConfigMap's keys and values. It is the one that records hold for the whole of a source.
pub fn digest_of_data(configmap: &Object) -> Digest {
    let entries = |field| {
        let item = move |(key, value)| (Digest::of([key]), Digest::of([field, key, value]));
        Strings(&configmap.0[field]).iter().map(item)
    };
    let mut items: Vec<_> = entries("data").chain(entries("binaryData")).collect();
    items.sort_unstable();
    Digest::of(items.into_iter().map(|(_, content)| content))
}

impl fmt::Display for Suffix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for Suffix {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let is_well_formed = text.len() == 10 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let number = u64::from_str_radix(text, 16).ok().filter(|_| is_well_formed).ok_or(())?;
        let [_, _, _, bytes @ ..] = number.to_be_bytes();
        Ok(Self(bytes))
    }
}

impl Serialize for Suffix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Suffix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(|()| D::Error::custom("expected a revision's suffix"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pins(text: &str) -> Pins {
        Pins::read(Strings(&json!({PINS: text})))
    }

    #[test]
    fn the_name_of_a_revision_is_frozen() {
        let content = Object(json!({"data": {"a": "1", "b": "2"}, "binaryData": {"c": "Mw=="}}));
        assert_eq!(digest_of_data(&content).to_string(), "SObmBmpCn4bwFGyg");
        assert_eq!(Pin::of("app", &content).revision_name(), "app-f612736604");
    }

    #[test]
    fn long_names_give_valid_names_that_differ() {
        let names = ["b", "c"].map(|end| format!("{}.{}", "a".repeat(MAX_STEM_BYTES - 1), end.repeat(11)));
        let [one, other] = names.map(|source| Pin::of(&source, &Object(json!({}))).revision_name());
        assert!(is_dns_subdomain(&one) && one.len() == 253 && one != other);
    }

    #[test]
    fn malformed_items_are_passed_over_and_the_first_of_two_counts() {
        let pins = pins("x,secret/a=0000000000,configmap/a=+000000001,configmap/a=00000000ab,configmap/a=00000000cd");
        assert_eq!(pins.get("a").unwrap().to_string(), "00000000ab");
        assert_eq!((pins.iter().count(), pins.get("b")), (2, None));
    }

    #[test]
    fn what_is_written_is_never_too_long_to_be_read() {
        let (names, suffix): (Vec<_>, _) = ((0..99).map(|n| format!("{n:0>253}")).collect(), Suffix([1; 5]));
        let written = Pins::new(&names.iter().map(|name| (name.as_str(), suffix)).collect());
        assert_eq!(pins(written.text().unwrap()).iter().count(), 59);
        assert!(pins(&format!("configmap/a=0000000000,{}", "x".repeat(MAX_PINS_CHARS))).is_empty());
    }
}
