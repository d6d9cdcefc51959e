//! Paths into a dependent. A [`Path`] is any JSONPath, and is for reading. [`Fields`] is a plain chain of field
//! names, and is for writing.

use std::{fmt, str::FromStr};

use jsonpath_rust::{
    parser::{
        model::{JpQuery, Segment, Selector},
        parse_json_path,
    },
    query::js_path_process,
};
use serde_json::{Value, json};

use crate::base::names::clip;

const MAX_LENGTH: usize = 1024;
/// The JSONPath parser backtracks, so each level of nesting multiplies the time that it takes.
const MAX_DEPTH: usize = 6;

/// An RFC 9535 query. kubectl's spellings, `.spec.x` and `{.spec.x}`, are accepted too.
#[derive(Clone, Debug)]
pub struct Path {
    text: String,
    query: JpQuery,
}

impl Path {
    pub fn select<'a>(&self, value: &'a Value) -> impl Iterator<Item = &'a Value> + use<'a> {
        js_path_process(&self.query, value).into_iter().flatten().map(|found| found.val)
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("a path may have at most {MAX_LENGTH} characters"));
        }
        let bare = text.trim();
        let bare = bare.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(bare).trim();
        let text = if bare.starts_with(['.', '[']) { format!("${}", bracket_odd_names(bare)) } else { bare.into() };
        if depth(&text) > MAX_DEPTH {
            return Err(format!("a path may nest brackets and parentheses at most {MAX_DEPTH} levels deep"));
        }
        match parse_json_path(&text) {
            Ok(query) => Ok(Self { text, query }),
            Err(_) => Err(format!(
                "`{}` is not a JSONPath; write it like `$.spec.names[*]` or `$.metadata.labels['example.com/a-b']`",
                clip(bare, 120)
            )),
        }
    }
}

/// Returns how deeply brackets and parentheses are nested, not counting those in quotes.
fn depth(path: &str) -> usize {
    let (mut chars, mut quote, mut level, mut deepest) = (path.chars(), None, 0_usize, 0);
    while let Some(char) = chars.next() {
        match (quote, char) {
            (Some(_), '\\') => _ = chars.next(),
            (Some(open), _) if char == open => quote = None,
            (None, '\'' | '"') => quote = Some(char),
            (None, '[' | '(') => level += 1,
            (None, ']' | ')') => level = level.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(level);
    }
    deepest
}

/// Rewrites the field names that only kubectl allows after a dot, such as `.a-b` and `.example\.com/a`. RFC 9535
/// needs them in brackets, as in `['a-b']`.
fn bracket_odd_names(path: &str) -> String {
    let mut out = String::new();
    let mut rest = path;
    while let Some(first) = rest.chars().next() {
        let end = if first == '[' {
            rest.find(']').map_or(rest.len(), |end| end + 1)
        } else {
            let mut separators = rest.match_indices(['.', '[']).map(|(at, _)| at);
            let is_escaped = |at| rest[..at].ends_with('\\');
            separators.find(|&at| at > 0 && !is_escaped(at)).unwrap_or(rest.len())
        };
        let (part, tail) = rest.split_at(end);
        match part.strip_prefix('.') {
            Some(name) if name.contains(['-', '/', '\\']) => out.extend(["['", &name.replace("\\.", "."), "']"]),
            _ => out.push_str(part),
        }
        rest = tail;
    }
    out
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A path that a merge patch can follow without replacing a list or touching `status`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields(Vec<String>);

impl Fields {
    pub fn root() -> Self {
        Self(Vec::new())
    }

    /// Returns the path of `metadata.annotations` below this path.
    pub fn annotations(&self) -> Self {
        self.join("metadata").join("annotations")
    }

    pub fn join(&self, field: &str) -> Self {
        Self(self.0.iter().cloned().chain([field.to_owned()]).collect())
    }

    pub fn fields(&self) -> &[String] {
        &self.0
    }

    /// Returns what is at this path, or null if nothing is.
    pub fn get<'a>(&self, value: &'a Value) -> &'a Value {
        self.0.iter().fold(value, |value, field| &value[field])
    }

    /// Returns the merge patch that sets this path to `value`.
    pub fn patch(&self, value: Value) -> Value {
        self.0.iter().rfold(value, |value, field| json!({ field: value }))
    }
}

impl FromStr for Fields {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path: Path = text.parse()?;
        let fields = path.query.segments.iter().map(|segment| match segment {
            Segment::Selector(Selector::Name(name)) if !name.contains('\\') => {
                Some(name.trim_matches(['\'', '"']).to_owned())
            }
            _ => None,
        });
        match fields.collect::<Option<Vec<_>>>() {
            None => Err(format!("`{path}` must be plain fields: a merge patch through a list would replace the list")),
            Some(fields) if fields.is_empty() => Err("the path names no field".into()),
            Some(fields) if fields[0] == "status" => Err(format!("`{path}` is in `status`, which bumper never writes")),
            Some(fields) => Ok(Self(fields)),
        }
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// Combines two merge patches into one. Unlike applying a patch, this keeps nulls, so the result still deletes those
/// fields.
pub fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (target, patch) => *target = patch,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_selects_the_same_value() {
        let object = json!({"spec": {"a.com/b-c": [{"name": "x"}]}});
        for text in [
            "$.spec['a.com/b-c'][*].name",
            r".spec.a\.com/b-c[*].name",
            r"{.spec.a\.com/b-c[0].name}",
            "$..name",
            r#"$.spec.*[?(@.name=="x")].name"#,
        ] {
            assert_eq!(text.parse::<Path>().unwrap().select(&object).collect::<Vec<_>>(), ["x"], "{text}");
        }
    }

    #[test]
    fn a_written_path_is_plain_fields_outside_status() {
        let fields: Fields = "$.spec['pod-meta'].annotations".parse().unwrap();
        assert_eq!(fields.patch(json!(1)), json!({"spec": {"pod-meta": {"annotations": 1}}}));
        for text in ["$", "$.spec.a[0]", "$.spec.*", "$..a", "$.status.a", "spec a"] {
            assert!(text.parse::<Fields>().is_err(), "{text}");
        }
    }
}
