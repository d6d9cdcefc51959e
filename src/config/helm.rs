//! Reads the config in a values file of the Helm chart.
//!
//! Helm reads YAML 1.1, keeps every number as a float, and writes `config` out again. So a word without quotes may
//! reach bumper as another one: `yes` as `true`, `010` as `8`, and `1.10` as `1.1`.

mod scalar;
mod schema;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use serde::Deserialize;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span};

use super::{Config, Error, Fields, File, decode, is_empty, only_document};

/// In these fields, `yes` means `true` to bumper too.
const BOOLEAN_FIELDS: [&str; 8] =
    ["secrets", "csi", "orderedVersions", "propagations", "secretPropagations", "auto", "exists", "pin"];

/// A word in `config` that Helm replaces with another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rewrite {
    /// Where the word begins in the file, in bytes.
    offset: usize,
    pub line: usize,
    pub written: String,
    pub read: String,
}

/// What the chart would install from a values file.
#[derive(Debug)]
pub struct Reading {
    pub config: Config,
    /// Whether the file has no config, so that `config` is the default one.
    pub is_empty: bool,
    pub rewrites: Vec<Rewrite>,
}

/// The values that hold the config.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Values<C> {
    config: Option<C>,
    config_text: Option<String>,
}

pub fn parse(bytes: &[u8]) -> Result<Reading, Error> {
    let text = decode(bytes)?;
    // The config comes first, as its errors have a line. So do the rewrites, as they explain a wrong type.
    let reading = read_config(text.clone())?;
    if reading.rewrites.is_empty() {
        schema::check(&only_document(&text)?).map_err(Error::new)?;
    }
    Ok(reading)
}

fn read_config(mut text: String) -> Result<Reading, Error> {
    // This also refuses a file that is nested too deeply for `Walk`.
    let Values::<Fields> { config, config_text } = only_document(&text)?;
    let has_fields = config.is_some_and(|fields| !fields.is_empty());
    if let Some(config_text) = config_text.filter(|text| !text.is_empty()) {
        if has_fields {
            return Err(Error::new("give `config` or `configText`, not both"));
        }
        let config = Config::parse(config_text.as_bytes()).map_err(|error| Error::new(error.in_file("configText")))?;
        return Ok(Reading { config, is_empty: is_empty(config_text.as_bytes()), rewrites: Vec::new() });
    }

    let rewrites = Walk::rewrites_in_config(&text);
    for rewrite in rewrites.iter().rev() {
        if text.get(rewrite.range()) == Some(&rewrite.written) {
            text.replace_range(rewrite.range(), &rewrite.read);
        }
    }
    let config = only_document::<Values<File>>(&text)?.config.unwrap_or_default().build()?;
    Ok(Reading { config, is_empty: !has_fields, rewrites: rewrites.into_iter().collect() })
}

impl Rewrite {
    fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.written.len()
    }
}

/// A pass over the parser's events, which unlike parsed values tell how each word was written.
struct Walk<'a> {
    events: Box<dyn Iterator<Item = (Event<'a>, Span)> + 'a>,
    /// The rewrites under each anchor. An alias can bring them into `config` from elsewhere in the file.
    anchored: BTreeMap<usize, BTreeSet<Rewrite>>,
}

impl<'a> Walk<'a> {
    fn rewrites_in_config(text: &'a str) -> BTreeSet<Rewrite> {
        let events = Parser::new_from_str(text).map_while(Result::ok);
        let mut walk = Self { events: Box::new(events), anchored: BTreeMap::new() };
        walk.events.find(|(event, _)| matches!(event, Event::MappingStart(..)));
        walk.fields(Some("config"))
    }

    /// Returns the next node's first event, or `None` at the end of the list or the mapping.
    fn next_node(&mut self) -> Option<(Event<'a>, Span)> {
        let is_end = |event: &Event| matches!(event, Event::SequenceEnd | Event::MappingEnd);
        self.events.find(|(event, _)| event.is_node() || is_end(event)).filter(|(event, _)| !is_end(event))
    }

    /// Reads a mapping to its end. Returns the rewrites in the field `only`, or with `None` in all fields.
    fn fields(&mut self, only: Option<&str>) -> BTreeSet<Rewrite> {
        let mut rewrites = BTreeSet::new();
        while let Some(key) = self.next_node() {
            let name = if let Event::Scalar(name, ..) = &key.0 { name.to_string() } else { String::new() };
            let in_key = self.node(key);
            let Some(value) = self.next_node() else { break };
            let is_boolean = BOOLEAN_FIELDS.contains(&name.as_str()) && matches!(value.0, Event::Scalar(..));
            let in_value = self.node(value);
            if !is_boolean && only.is_none_or(|only| only == name) {
                rewrites.extend(in_key.into_iter().chain(in_value));
            }
        }
        rewrites
    }

    /// Reads the node that begins with this event, and returns the rewrites in it.
    fn node(&mut self, (event, span): (Event, Span)) -> BTreeSet<Rewrite> {
        let mut rewrites = BTreeSet::new();
        match &event {
            Event::Alias(anchor) => return self.anchored.get(anchor).cloned().unwrap_or_default(),
            Event::Scalar(written, ScalarStyle::Plain, _, None) => {
                let read = scalar::as_helm_writes(written).filter(|read| read != written);
                rewrites.extend(read.zip(span.start.byte_offset()).map(|(read, offset)| Rewrite {
                    offset,
                    line: span.start.line(),
                    written: written.to_string(),
                    read,
                }));
            }
            Event::SequenceStart(..) => {
                while let Some(item) = self.next_node() {
                    rewrites.extend(self.node(item));
                }
            }
            Event::MappingStart(..) => rewrites = self.fields(None),
            _ => {}
        }
        if let Some(anchor) = event.anchor_id() {
            self.anchored.insert(anchor, rewrites.clone());
        }
        rewrites
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(values: &str) -> String {
        parse(values.as_bytes()).unwrap_err().in_file("v")
    }

    #[test]
    fn only_words_without_quotes_that_reach_the_config_are_rewritten() {
        let values = "# é\nother: [no, &shared [off]]\nconfig:\n  secrets: y # on\n  rules:\n  - preset: workloads\n    \
                      where:\n    - {path: $.a, in: [yes, 'no', !!str on, 1.10, true, 3]}\n    \
                      - {path: $.b, notIn: *shared}\nlast: on\n";
        let Reading { config, rewrites, .. } = parse(values.as_bytes()).unwrap();
        let found: Vec<_> = rewrites.iter().map(|it| (it.line, &*it.written, &*it.read)).collect();
        assert_eq!(found, [(2, "off", "false"), (8, "yes", "true"), (8, "1.10", "1.1")]);
        assert!(config.secrets);
        assert!(format!("{config:?}").contains(r#"["true", "no", "on", "1.1", "true", "3"]"#));
    }

    #[test]
    fn text_is_left_alone_and_no_config_is_the_default() {
        let Reading { config, rewrites, .. } = parse(b"config: {}\nconfigText: |\n  namespaces: [no]\n").unwrap();
        assert_eq!((config.scopes(), rewrites), (vec![Some("no".into())], vec![]));
        for values in ["", "replicas: 1", "config:", "config: {}\nconfigText: ''"] {
            assert_eq!(&*parse(values.as_bytes()).unwrap().config.rules.first().unwrap().name, "kubedirector");
        }
    }

    #[test]
    fn an_error_names_its_place() {
        assert!(error("replicas: 1\nconfig:\n  secret: true").starts_with("v:3:3: unknown field `secret`"));
        assert!(error("configText: 'secret: true'").starts_with("v: configText:1:1: unknown field"));
        assert!(error("config: {secrets: true}\nconfigText: a").contains("not both"));
        assert!(error(&format!("other:\n  {}a", "- ".repeat(50_000))).starts_with("v:2:"));
    }

    #[test]
    fn a_value_must_have_the_type_that_the_chart_needs() {
        for (values, path, found) in [
            ("config: {secrets: 'true'}", "config.secrets", "string"),
            ("config: {namespaces: [a, 123]}", "config.namespaces[1]", "number"),
            ("config:\n  rules:\n  - preset: workloads\n    rollout:", "config.rules[0].rollout", "null"),
            ("image: {tag: 1.10}", "image.tag", "number"),
            ("podLabels: {a: yes}", "podLabels.a", "boolean"),
        ] {
            assert!(
                error(values).ends_with(&format!("`{path}`, but Helm reads the type {found}")),
                "{}",
                error(values)
            );
        }
        for values in
            ["config: {secrets: y, namespaces: [inf, nan, '1']}", "replicas: 2.0", "resources: {limits: null}"]
        {
            parse(values.as_bytes()).unwrap();
        }
    }

    #[test]
    fn a_config_is_not_taken_for_a_values_file() {
        assert!(error("rules: []").contains("--config"));
    }
}
