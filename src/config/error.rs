//! What is wrong with a config, and where.

use serde_saphyr::Location;

#[derive(Debug)]
pub struct Error {
    /// The line and the column, if they are known.
    position: Option<(u64, u64)>,
    cause: String,
}

impl Error {
    pub(super) fn new(cause: impl Into<String>) -> Self {
        Self { position: None, cause: cause.into() }
    }

    pub(super) fn at(location: Location, cause: impl Into<String>) -> Self {
        Self { position: Some((location.line(), location.column())), cause: cause.into() }
    }

    /// Formats the error as `FILE:LINE:COLUMN: cause`, which editors and CI systems turn into a link.
    pub fn in_file(&self, file: &str) -> String {
        match self.position {
            Some((line, column)) => format!("{file}:{line}:{column}: {}", self.cause),
            None => format!("{file}: {}", self.cause),
        }
    }
}

/// Rewords the parser's errors, so that they tell the author of a config what to write.
impl From<serde_saphyr::Error> for Error {
    fn from(error: serde_saphyr::Error) -> Self {
        use serde_saphyr::Error::{SerdeUnknownField, SerdeUnknownVariant, UnknownAnchor};
        let cause = match error.without_snippet() {
            SerdeUnknownField { field, expected, .. } => unknown("field", field, expected),
            SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected),
            UnknownAnchor { .. } => "an alias has no anchor; put a pattern that begins with `*` in quotes".into(),
            other => {
                let text = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                match text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause) {
                    "invalid u32" => "expected a whole number, 0 or more".into(),
                    "expected mapping start" => {
                        "expected fields, like `{a: b, c: d}` or `a: b` with a plain space; comments start with `#`"
                            .into()
                    }
                    "expected sequence start" => "expected a list, like `[a, b]`".into(),
                    "expected string scalar" => {
                        "expected one string, like the selector `a=b` or the path `$.spec.a`".into()
                    }
                    cause if cause.starts_with("while scanning an anchor or alias") => {
                        "a stray `*` or `&`; put a path with brackets in quotes".into()
                    }
                    cause if cause.contains("limits breached") => {
                        "the config is nested too deeply, or too large once its aliases are expanded".into()
                    }
                    cause => cause.into(),
                }
            }
        };
        match error.location() {
            Some(location) => Self::at(location, cause),
            None => Self::new(cause),
        }
    }
}

/// Describes an unknown field or value, and suggests a valid one if it looks like a typo.
fn unknown(what: &str, found: &str, expected: &[&str]) -> String {
    let found = crate::base::names::clip(found, 80);
    format!("unknown {what} `{found}`{} (valid here: {})", guess(&found, expected), expected.join(", "))
}

/// Continues a message with the valid name of which `found` looks like a typo, if there is one.
pub(super) fn guess(found: &str, valid: &[&str]) -> String {
    let distance = |name: &&&str| strsim::damerau_levenshtein(&found.to_lowercase(), &name.to_lowercase());
    let nearest = valid.iter().min_by_key(distance).filter(|name| distance(name) <= name.len() / 2);
    nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
