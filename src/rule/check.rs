//! A *check* is a Prometheus query whose result must be in a range, for a member of a staged rollout to pass.

use serde::Deserialize;

use super::validated::RuleName;
use crate::base::names::clip;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Spec")]
pub struct Check {
    pub name: String,
    query: Vec<Part>,
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    name: RuleName,
    query: String,
    min: Option<f64>,
    max: Option<f64>,
}

/// A variable can only stand between double quotes, so it is known how to escape it.
#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Namespace { is_in_regex: bool },
    Name { is_in_regex: bool },
    Pods,
}

/// What a query is asked about.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub namespace: String,
    pub name: String,
    /// A regular expression for the names of its pods.
    pods: String,
}

/// What one query has given. If there are several, the variant that comes last here decides. Each text is a clause.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reading {
    InRange(String),
    /// Prometheus has answered, with no series or with NaN.
    NoValue(String),
    Error(String),
    OutOfRange(String),
}

impl Check {
    pub fn query_for(&self, subject: &Subject) -> String {
        let fill = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Namespace { is_in_regex: true } => in_string(&in_regex(&subject.namespace)),
            Part::Namespace { .. } => in_string(&subject.namespace),
            Part::Name { is_in_regex: true } => in_string(&in_regex(&subject.name)),
            Part::Name { .. } => in_string(&subject.name),
            Part::Pods => in_string(&format!("(?:{})", subject.pods)),
        };
        self.query.iter().map(fill).collect()
    }

    /// Takes the value of each series, or why there is none.
    pub fn read(&self, result: Result<Vec<f64>, String>) -> Reading {
        let name = &self.name;
        let read_one = |value: f64| match (self.min.filter(|min| value < *min), self.max.filter(|max| value > *max)) {
            _ if value.is_nan() => Reading::NoValue(format!("{name} is NaN")),
            (Some(min), _) => Reading::OutOfRange(format!("{name} is {}, below its min of {min}", rounded(value, min))),
            (_, Some(max)) => Reading::OutOfRange(format!("{name} is {}, above its max of {max}", rounded(value, max))),
            (None, None) => Reading::InRange(format!("{name} is {}", rounded(value, f64::NAN))),
        };
        match result {
            Ok(values) => values
                .into_iter()
                .map(read_one)
                .max()
                .unwrap_or(Reading::NoValue(format!("{name} has an empty result"))),
            Err(why) => Reading::Error(format!("for {name}, {why}")),
        }
    }
}

impl Subject {
    pub fn with_pods<'a>(namespace: &str, name: &str, pods: impl Iterator<Item = &'a str>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), pods: pods.map(in_regex).collect::<Vec<_>>().join("|") }
    }

    /// Stands for every pod that a workload has ever had, by the names that Kubernetes gives those.
    pub fn with_any_pod(kind: &str, namespace: &str, name: &str) -> Self {
        const RANDOM: &str = "[bcdfghjklmnpqrstvwxz24-9]";
        // A generated name keeps 58 characters of what it begins with, which for a Deployment ends in a hash.
        let (stem, rest) = match (kind, name.get(..46).filter(|_| name.len() > 46)) {
            ("StatefulSet", _) => (name, "-[0-9]+".into()),
            (_, Some(stem)) => (stem, ".+".into()),
            ("DaemonSet", _) => (name, format!("-{RANDOM}{{5}}")),
            _ => (name, format!("-{RANDOM}+-{RANDOM}{{5}}")),
        };
        Self { namespace: namespace.into(), name: name.into(), pods: in_regex(stem) + &rest }
    }
}

impl Reading {
    pub fn text(&self) -> &str {
        let (Self::InRange(text) | Self::NoValue(text) | Self::Error(text) | Self::OutOfRange(text)) = self;
        text
    }
}

impl TryFrom<Spec> for Check {
    type Error = String;

    fn try_from(Spec { name: RuleName(name), query, min, max }: Spec) -> Result<Self, String> {
        let (low, high) = (min.unwrap_or(f64::MIN), max.unwrap_or(f64::MAX));
        if min.or(max).is_none() || !low.is_finite() || !high.is_finite() || low > high {
            return Err(format!(
                "the check `{name}` needs a number in `max`, in `min`, or in both with `min` the lower"
            ));
        }
        let query = parse(&query).map_err(|why| format!("the query of the check `{name}` {why}"))?;
        Ok(Self { name, query, min, max })
    }
}

/// Finds the variables in a query. An error continues a sentence about the query.
fn parse(query: &str) -> Result<Vec<Part>, String> {
    if query.trim().is_empty() {
        return Err("is empty".into());
    }
    let (mut parts, mut text, mut characters) = (Vec::new(), String::new(), query.chars().peekable());
    // The character that ends the string or the comment that is open.
    let (mut end, mut is_in_regex) = (None, false);
    while let Some(character) = characters.next() {
        if character == '$' && end != Some('\n') && characters.peek().is_some_and(char::is_ascii_alphabetic) {
            let name: String = std::iter::from_fn(|| characters.next_if(char::is_ascii_alphanumeric)).collect();
            let variable = match (&*name, end == Some('"')) {
                ("namespace", true) => Part::Namespace { is_in_regex },
                ("name", true) => Part::Name { is_in_regex },
                ("pods", true) if is_in_regex => Part::Pods,
                ("pods", _) => return Err("must have $pods in a regular expression, as in pod=~\"$pods\"".into()),
                ("namespace" | "name", _) => return Err(format!("must have ${name} between double quotes")),
                _ => {
                    return Err(format!("has ${}, but the variables are $namespace, $name and $pods", clip(&name, 40)));
                }
            };
            parts.extend([Part::Text(std::mem::take(&mut text)), variable]);
            continue;
        }
        match (end, character) {
            (None, '#') => end = Some('\n'),
            (None, '"' | '\'' | '`') => (end, is_in_regex) = (Some(character), text.trim_end().ends_with('~')),
            _ if end == Some(character) => end = None,
            _ => {}
        }
        text.push(character);
        if character == '\\' && matches!(end, Some('"' | '\'')) {
            text.extend(characters.next());
        }
    }
    parts.push(Part::Text(text));
    if end.is_some_and(|end| end != '\n') { Err("has a string that never ends".into()) } else { Ok(parts) }
}

fn in_regex(name: &str) -> String {
    let is_special = |it: char| it.is_ascii_punctuation() && it != '-';
    name.chars().flat_map(|it| is_special(it).then_some('\\').into_iter().chain([it])).collect()
}

fn in_string(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

/// Keeps four significant digits, unless the value would then read like the limit that it has passed.
fn rounded(value: f64, limit: f64) -> f64 {
    format!("{value:.3e}").parse().ok().filter(|rounded: &f64| rounded.total_cmp(&limit).is_ne()).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(query: &str) -> Result<Check, String> {
        serde_json::from_value(json!({"name": "errors", "query": query, "min": 0, "max": 0.05}))
            .map_err(|it| it.to_string())
    }

    #[test]
    fn a_name_stays_a_name_in_a_string_and_in_a_regular_expression() {
        let subject = Subject::with_pods("shop", r#"a.b"} or x{y="\"#, ["web-1", "w.b|.*"].into_iter());
        let query = check(r#"x{ns="$namespace", a="$name", b =~ "$name_.+$", pod!~"$pods"} # "$cost"#)
            .unwrap()
            .query_for(&subject);
        let expected = [
            r#"x{ns="shop", a="a.b\"} or x{y=\"\\", b =~ "a\\.b\\\"\\} or x\\{y\\=\\\"\\\\_.+$", "#,
            r#"pod!~"(?:web-1|w\\.b\\|\\.\\*)"} # "$cost"#,
        ];
        assert_eq!(query, expected.concat());
    }

    #[test]
    fn a_variable_that_could_not_be_escaped_is_refused() {
        for (query, complaint) in [
            ("$name", "between double quotes"),
            ("x{a='$name'}", "between double quotes"),
            (r#"x{a=`"$namespace"`}"#, "between double quotes"),
            (r#"x{a="\\"} + $name"#, "between double quotes"),
            (r#"x{pod="$pods"}"#, "in a regular expression"),
            (r#"x{pod=~"$pod"}"#, "the variables are"),
            (r#"x{a="\"}"#, "never ends"),
            (" ", "is empty"),
        ] {
            assert!(check(query).unwrap_err().contains(complaint), "{query}");
        }
    }

    #[test]
    fn one_series_out_of_range_fails_and_nothing_passes_without_a_number_for_each() {
        let read = |values: &[f64]| check("x").unwrap().read(Ok(values.to_vec()));
        assert_eq!(read(&[0.0, 0.05]), Reading::InRange("errors is 0.05".into()));
        assert_eq!(
            read(&[0.0, f64::NAN, 1.0 / 3.0]),
            Reading::OutOfRange("errors is 0.3333, above its max of 0.05".into())
        );
        assert_eq!(read(&[0.050_001]).text(), "errors is 0.050001, above its max of 0.05");
        assert_eq!(read(&[f64::NEG_INFINITY]).text(), "errors is -inf, below its min of 0");
        assert!(matches!([read(&[]), read(&[0.0, f64::NAN])], [Reading::NoValue(_), Reading::NoValue(_)]));
    }

    #[test]
    fn the_pattern_for_any_pod_leaves_out_those_of_a_workload_with_a_longer_name() {
        let matches = |kind, pod| {
            regex::Regex::new(&format!("^{}$", Subject::with_any_pod(kind, "shop", "web").pods)).unwrap().is_match(pod)
        };
        assert!(
            matches("Deployment", "web-7d9f6c5b8-x2x4k")
                && matches("StatefulSet", "web-12")
                && matches("DaemonSet", "web-x2x4k")
        );
        assert!(!matches("Deployment", "web-api-7d9f6c5b8-x2x4k") && !matches("Deployment", "web-api-x2x4k"));
    }
}
