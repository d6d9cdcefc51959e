//! The values of the release's chart, given to today's chart.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::{Version, assert_no_breaks, path_from_env, scratch_file};
use crate::support::cli::Outcome;
use crate::support::*;

/// What a chart renders, under names such as `Deployment/bumper`.
type Objects = BTreeMap<String, Value>;

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn the_default_values_give_the_same_objects_and_selectors() {
    let (release, today) = (Version::last_release(), Version::today());
    let values = default_values(&release);
    let (before, now) = (render(&release, &values).unwrap(), render(&today, &values).unwrap());
    assert!(before.contains_key("Deployment/bumper"), "{:?}", before.keys());

    for (name, object) in before {
        let todays = now.get(&name).unwrap_or_else(|| panic!("{name} is gone"));
        // The API server refuses a change to either, and so `helm upgrade` would fail.
        assert_eq!(todays["spec"]["selector"], object["spec"]["selector"], "the selector of {name}");
        assert_eq!(todays["roleRef"], object["roleRef"], "the roleRef of {name}");
    }
}

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn every_value_in_the_schema_is_accepted_and_affects_the_objects_that_it_did() {
    let (release, today) = (Version::last_release(), Version::today());
    let schema = Schema(serde_json::from_str(&release.read("manifests/chart/values.schema.json")).unwrap());
    let base = with_everything_on(default_values(&release));
    let (releases_base, todays_base) = (render(&release, &base).unwrap(), render(&today, &base).unwrap());
    let variants = schema.variants(&schema.0, &base);
    assert!(variants.iter().any(|it| it.change.starts_with(".config.rules[].sources[].")), "the schema was misread");

    let (mut breaks, mut refused, count) = (Vec::new(), Vec::new(), variants.len());
    for Variant { change, value } in variants {
        // The templates refuse some values that the schema allows, such as `configText` beside `config`.
        let Ok(before) = render(&release, &value) else {
            refused.push(change);
            continue;
        };
        match render(&today, &value) {
            Ok(now) => {
                let unaffected = &differing(&releases_base, &before) - &differing(&todays_base, &now);
                breaks.extend(unaffected.iter().map(|name| format!("{change} no longer affects {name}")));
            }
            Err(error) => breaks.push(format!("{change} is refused: {error}")),
        }
    }
    assert!(refused.len() * 20 < count, "the release refuses too many of {count} samples: {refused:?}");
    assert_no_breaks(&breaks);
}

fn default_values(version: &Version) -> Value {
    serde_saphyr::from_str(&version.read("manifests/chart/values.yaml")).unwrap()
}

/// The values of a feature have no effect while it is off.
fn with_everything_on(mut values: Value) -> Value {
    for enabled in values.as_object_mut().unwrap().values_mut().filter_map(|section| section.get_mut("enabled")) {
        *enabled = json!(true);
    }
    values.with(json!({"config": {"rules": [{"preset": "workloads"}], "copies": {"propagations": true}}}))
}

fn render(version: &Version, values: &Value) -> Result<Objects, String> {
    let (chart, file) = (version.root.join("manifests/chart"), scratch_file(&values.to_string()));
    let args = ["template", "bumper", chart.to_str().unwrap(), "--namespace", "bumper", "--values", &file];
    let helm = Outcome::of(&Process::spawn(&path_from_env("HELM"), &args, &[], &scratch_dir()));
    if helm.code != Some(0) {
        return Err(helm.stderr);
    }
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&helm.stdout).unwrap();
    let name = |it: &Value| format!("{}/{}", it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap());
    Ok(objects.into_iter().map(|object| (name(&object), object)).collect())
}

/// The names of the objects that were added, removed or changed.
fn differing(a: &Objects, b: &Objects) -> BTreeSet<String> {
    a.keys().chain(b.keys()).filter(|name| a.get(*name) != b.get(*name)).cloned().collect()
}

/// A value in which one property was changed.
struct Variant {
    /// As in `.image.tag="sample"`.
    change: String,
    value: Value,
}

/// A whole JSON schema. Its methods take the `node` in it that describes one value.
struct Schema(Value);

impl Schema {
    /// `current`, varied in each property below `node` in turn.
    fn variants(&self, node: &Value, current: &Value) -> Vec<Variant> {
        let node = self.resolve(node);
        let mut variants = Vec::new();
        if let Some(properties) = node["properties"].as_object() {
            let current = if current.is_null() { self.smallest(node) } else { current.clone() };
            for (name, property) in properties {
                for inner in self.variants(property, &current[name]) {
                    let mut value = current.clone();
                    value[name] = inner.value;
                    variants.push(Variant { change: format!(".{name}{}", inner.change), value });
                }
            }
        } else if let Some(items) = node.get("items") {
            for inner in self.variants(items, &current[0]) {
                variants.push(Variant { change: format!("[]{}", inner.change), value: json!([inner.value]) });
            }
        } else {
            let others = samples(node).into_iter().filter(|sample| sample != current);
            variants.extend(others.map(|value| Variant { change: format!("={value}"), value }));
        }
        variants
    }

    /// An object with only the properties that `node` requires.
    fn smallest(&self, node: &Value) -> Value {
        let required = node["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let fields = required.map(|name| (name.to_owned(), samples(self.resolve(&node["properties"][name])).remove(0)));
        Value::Object(fields.collect())
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |target| self.0.pointer(target.trim_start_matches('#')).unwrap())
    }
}

/// Each value that `node` lists, or else some of each type that it allows.
fn samples(node: &Value) -> Vec<Value> {
    if let Some(values) = node["enum"].as_array() {
        return values.clone();
    }
    let types = node["type"].as_array().cloned().unwrap_or_else(|| vec![node["type"].clone()]);
    let of_type = |name: &Value| match name.as_str() {
        Some("boolean") => vec![json!(true), json!(false)],
        Some("integer" | "number") => vec![json!(3)],
        Some("null") => vec![Value::Null],
        Some("object") => vec![json!({"sample": "sample"})],
        Some("string") => {
            let pattern = Regex::new(node["pattern"].as_str().unwrap_or_default()).unwrap();
            let texts = ["sample".to_owned(), format!("sha256:{:064}", 0), r#"job="sample""#.to_owned()];
            vec![json!(texts.iter().find(|text| pattern.is_match(text)).expect("a sample that fits the pattern"))]
        }
        _ => panic!("there is no sample for {node}"),
    };
    types.iter().flat_map(of_type).collect()
}
