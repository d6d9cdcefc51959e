//! The name of a namespace, or a pattern of such names in which `*` stands for any text.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de::Error};

use super::names::{clip, is_dns_label};

/// A name like `kube-system`, or a pattern like `team-*`. It must match the whole name, and a `*` may match nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamespacePattern(String);

impl NamespacePattern {
    /// Whether it matches this namespace. A cluster-scoped object has the empty namespace, which not even `*` matches.
    pub fn matches(&self, namespace: &str) -> bool {
        let Some((prefix, after_prefix)) = self.0.split_once('*') else { return self.0 == namespace };
        let (middle, suffix) = after_prefix.rsplit_once('*').unwrap_or(("", after_prefix));
        let between = namespace.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        // The earliest place for each part leaves the most room for the later ones, so no other needs to be tried.
        let has_parts =
            |text: &str| middle.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some();
        !namespace.is_empty() && between.is_some_and(has_parts)
    }

    /// Whether some namespace matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self.ends(), other.ends()) {
            (None, _) => other.matches(&self.0),
            (_, None) => self.matches(&other.0),
            // Whatever lies between the stars of one fits into a star of the other.
            (Some((prefix, suffix)), Some((other_prefix, other_suffix))) => {
                (prefix.starts_with(other_prefix) || other_prefix.starts_with(prefix))
                    && (suffix.ends_with(other_suffix) || other_suffix.ends_with(suffix))
            }
        }
    }

    /// What stands before its first `*`, and after its last.
    fn ends(&self) -> Option<(&str, &str)> {
        Some((self.0.split_once('*')?.0, self.0.rsplit_once('*')?.1))
    }

    /// Returns the one namespace that it names, or `None` if it has a `*`.
    pub fn name(&self) -> Option<&str> {
        (!self.0.contains('*')).then_some(&self.0)
    }
}

impl FromStr for NamespacePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_dns_label(&text.replace('*', "x")) {
            return Ok(Self(text.into()));
        }
        // The text is escaped in the message, because the fault may be an invisible character.
        Err(format!(
            "`{}` is not the name of a namespace, or a pattern like `team-*`; only `*` has a special meaning",
            clip(&text.escape_debug().to_string(), 120)
        ))
    }
}

impl<'de> Deserialize<'de> for NamespacePattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

impl fmt::Display for NamespacePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        for (text, matched, unmatched) in [
            ("team", ["team", "team"], ["team-a", "my-team"]),
            ("team*", ["team", "team-a"], ["my-team", "tea"]),
            ("*-dev", ["a-dev", "a-dev-dev"], ["dev", "a-dev-b"]),
            ("ab*ba", ["abba", "ab-ba"], ["aba", "abb"]),
            ("a*b*c*d", ["abcd", "a-c-b-c-d"], ["a-c-b-d", "abd"]),
            ("*", ["a", "kube-system"], ["", ""]),
        ] {
            let pattern: NamespacePattern = text.parse().unwrap();
            assert!(matched.iter().all(|name| pattern.matches(name)), "{text}");
            assert!(!unmatched.iter().any(|name| pattern.matches(name)), "{text}");
        }
    }

    #[test]
    fn what_no_namespace_can_match_is_refused() {
        for text in ["", "Team-*", "team-.*", "team-?", "a,b", "-*", "*-", &"a".repeat(64)] {
            assert!(text.parse::<NamespacePattern>().is_err(), "{text}");
        }
    }
}
