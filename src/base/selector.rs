//! Label selectors, in the syntax of `kubectl -l`.
//!
//! A selector always displays in one canonical form, however it was written. The ids in a record include a digest of
//! that form, so it must never change.

use std::{collections::BTreeSet, fmt, str::FromStr};

use super::names::{clip, is_key, is_label_value};

/// Label keys, each with a test that its value must pass. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(BTreeSet<(String, Test)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    Exists,
    Absent,
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
}

impl Test {
    fn passes(&self, value: Option<&str>) -> bool {
        match self {
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
        }
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn requirements(&self) -> impl Iterator<Item = (&str, &Test)> {
        self.0.iter().map(|(key, test)| (key.as_str(), test))
    }

    /// Whether an object matches. `label` looks up the value of one of its labels.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, test)| test.passes(label(key)))
    }

    /// Returns the labels to set, or with `None` to remove, so that an object matches. Those that pass already are left
    /// alone. Returns `None` if the selector contradicts itself.
    pub fn changes_to_match<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> Option<Vec<(&str, Option<&str>)>> {
        let failing: BTreeSet<_> =
            self.0.iter().filter(|(key, test)| !test.passes(label(key))).map(|it| &it.0).collect();
        let changes = failing.into_iter().map(|key| {
            let tests = || self.0.iter().filter(move |(own, _)| own == key).map(|(_, test)| test);
            let listed = tests().filter_map(|test| if let Test::In(values) = test { Some(values) } else { None });
            let values = listed.flatten().map(String::as_str).chain(["true", "yes", ""]);
            let mut candidates = std::iter::once(None).chain(values.map(Some));
            Some((key.as_str(), candidates.find(|value| tests().all(|test| test.passes(*value)))?))
        });
        changes.collect()
    }

    /// Whether some labels match both.
    pub fn overlaps(&self, other: &Self) -> bool {
        Self(&self.0 | &other.0).changes_to_match(|_| None).is_some()
    }

    /// Adds a requirement. It refuses a key or a value that the API server would refuse.
    pub fn require(&mut self, key: &str, test: Test) -> Result<(), String> {
        if !is_key(key) {
            return Err(format!("`{}` is not a label key", clip(key, 80)));
        }
        if let Test::In(values) | Test::NotIn(values) = &test {
            if values.is_empty() {
                return Err(format!("`{key}` needs at least one value"));
            }
            if let Some(bad) = values.iter().find(|value| !is_label_value(value)) {
                return Err(format!("`{}` is not a label value", clip(bad, 80)));
            }
        }
        self.0.insert((key.into(), test));
        Ok(())
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut selector = Self::default();
        if text.trim().is_empty() {
            return Ok(selector);
        }
        // A comma ends a term, unless it is inside the parentheses of `in` or `notin`.
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        for term in terms {
            parse_term(term.trim()).and_then(|(key, test)| selector.require(key.trim(), test)).map_err(|why| {
                format!("invalid label selector: {why}; write it as for `kubectl -l`, like `app=web,tier in (a,b)`")
            })?;
        }
        Ok(selector)
    }
}

fn parse_term(term: &str) -> Result<(&str, Test), String> {
    let values = |list: &str| list.split(',').map(|value| value.trim().to_owned()).collect();
    if let Some((head, rest)) = term.split_once('(') {
        let list = rest.strip_suffix(')').ok_or("a `(` is not closed")?;
        match head.trim_end().rsplit_once(char::is_whitespace) {
            Some((key, "in")) => Ok((key, Test::In(values(list)))),
            Some((key, "notin")) => Ok((key, Test::NotIn(values(list)))),
            _ => Err("a `(` must follow `in` or `notin`".into()),
        }
    } else if let Some((key, value)) = term.split_once("!=") {
        Ok((key, Test::NotIn(values(value))))
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        Ok((key, Test::In(values(value))))
    } else {
        Ok(term.strip_prefix('!').map_or((term, Test::Exists), |key| (key, Test::Absent)))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |values: &BTreeSet<String>| values.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        let terms = self.0.iter().map(|(key, test)| match test {
            Test::Exists => key.clone(),
            Test::Absent => format!("!{key}"),
            Test::In(values) if values.len() == 1 => format!("{key}={}", list(values)),
            Test::NotIn(values) if values.len() == 1 => format!("{key}!={}", list(values)),
            Test::In(values) => format!("{key} in ({})", list(values)),
            Test::NotIn(values) => format!("{key} notin ({})", list(values)),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn equivalent_spellings_display_alike() {
        for text in ["b notin(y, x), a == 1 ,! c,d", "d,!c,a in (1),b notin (x,y)"] {
            assert_eq!(text.parse::<Selector>().unwrap().to_string(), "a=1,b notin (x,y),!c,d");
        }
    }

    #[test]
    fn a_missing_label_satisfies_only_the_negative_tests() {
        let labels = json!({"a": "1"});
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(|key| labels[key].as_str());
        assert!(["", "a", "a=1", "a in (1,2)", "b!=1", "!b", "b notin (1)"].into_iter().all(matches));
        assert!(!["b", "a=2", "a!=1", "!a", "b=", "a,b"].into_iter().any(matches));
    }

    #[test]
    fn only_the_labels_that_fail_are_changed_and_each_passes_all_of_its_tests() {
        let labels = json!({"a": "1", "b": "2"});
        for (text, expected) in [
            ("a in (0,1),b!=2", Some(vec![("b", None)])),
            ("a,a notin (1,true)", Some(vec![("a", Some("yes"))])),
            ("c in (x,y),c!=x", Some(vec![("c", Some("y"))])),
            ("a,!a", None),
        ] {
            let selector = text.parse::<Selector>().unwrap();
            assert_eq!(selector.changes_to_match(|key| labels[key].as_str()), expected, "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["a,", "a in (1", "a (1)", "a: b", "a=b=c", "=b", "a>1", "a in (1))"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
