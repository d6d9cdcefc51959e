//! Tests on a dependent's fields, for `where` and `holdWhile`.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::path::{Fields, Path};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Spec")]
pub struct Condition {
    path: Path,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists(bool),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    path: Path,
    r#in: Option<Vec<String>>,
    not_in: Option<Vec<String>>,
    exists: Option<bool>,
}

impl TryFrom<Spec> for Condition {
    type Error = &'static str;

    fn try_from(spec: Spec) -> Result<Self, Self::Error> {
        let test = match (spec.r#in, spec.not_in, spec.exists) {
            (Some(values), None, None) => Test::In(values),
            (None, Some(values), None) => Test::NotIn(values),
            (None, None, Some(exists)) => Test::Exists(exists),
            _ => return Err("a condition takes exactly one of `in`, `notIn` and `exists`"),
        };
        Ok(Self { path: spec.path, test })
    }
}

impl Condition {
    /// Whether the object meets the condition. If the path selects several values, `in` needs at least one of them
    /// to be listed, and `notIn` needs none to be.
    pub fn holds(&self, object: &Value) -> bool {
        let mut found = self.path.select(object).filter(|value| !value.is_null());
        let among = |value: &Value, values: &[String]| match value {
            Value::String(text) => values.contains(text),
            Value::Bool(_) | Value::Number(_) => values.contains(&value.to_string()),
            _ => false,
        };
        match &self.test {
            Test::In(values) => found.any(|value| among(value, values)),
            Test::NotIn(values) => !found.any(|value| among(value, values)),
            Test::Exists(exists) => found.next().is_some() == *exists,
        }
    }

    /// Whether it is certain that no object meets both.
    pub fn contradicts(&self, other: &Self) -> bool {
        let path = self.path.to_string();
        let has_one_value = path.parse::<Fields>().is_ok();
        path == other.path.to_string()
            && match (&self.test, &other.test) {
                (Test::In(own), Test::In(others)) => has_one_value && own.iter().all(|it| !others.contains(it)),
                (Test::In(wanted), Test::NotIn(barred)) | (Test::NotIn(barred), Test::In(wanted)) => {
                    wanted.iter().all(|it| barred.contains(it))
                }
                (Test::Exists(false), Test::In(_) | Test::Exists(true))
                | (Test::In(_) | Test::Exists(true), Test::Exists(false)) => true,
                _ => false,
            }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.test {
            Test::In(values) => write!(f, "{} in [{}]", self.path, values.join(", ")),
            Test::NotIn(values) => write!(f, "{} notIn [{}]", self.path, values.join(", ")),
            Test::Exists(exists) => write!(f, "{} exists: {exists}", self.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds(test: &str, object: &Value) -> bool {
        serde_saphyr::from_str::<Condition>(&format!("{{path: $.a, {test}}}")).unwrap().holds(object)
    }

    #[test]
    fn scalars_are_compared_as_text() {
        assert!(holds("in: [3]", &json!({"a": "3"})));
        assert!(holds("in: ['3']", &json!({"a": 3})));
        assert!(holds("in: [true]", &json!({"a": true})));
        assert!(holds("in: [True]", &json!({"a": "True"})));
        assert!(!holds("notIn: [x]", &json!({"a": "x"})));
    }

    #[test]
    fn a_missing_path_satisfies_only_not_in_and_exists_false() {
        for object in [json!({}), json!({"a": null})] {
            let results = ["in: [x]", "exists: true", "notIn: [x]", "exists: false"].map(|test| holds(test, &object));
            assert_eq!(results, [false, false, true, true]);
        }
    }
}
