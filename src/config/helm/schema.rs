//! Finds the keys and the types that the chart's schema refuses. Helm itself checks the patterns and the limits.

use serde_json::Value;

use crate::{base::names::clip, config::error::guess};

const SCHEMA: &str = include_str!("../../../manifests/chart/values.schema.json");

/// Says why Helm would refuse these values, if it would.
pub fn check(values: &Value) -> Result<(), String> {
    let schema: Value =
        serde_json::from_str(SCHEMA).map_err(|error| format!("the chart's schema is broken: {error}"))?;
    check_value(&schema, &schema, "", values)
}

/// Checks the value at `path` against `node`, which is a part of `schema`.
fn check_value(schema: &Value, node: &Value, path: &str, value: &Value) -> Result<(), String> {
    let node = node["$ref"].as_str().and_then(|target| schema.pointer(target.strip_prefix('#')?)).unwrap_or(node);
    check_type(node, path, value)?;
    for (position, item) in value.as_array().into_iter().flatten().enumerate() {
        check_value(schema, &node["items"], &format!("{path}[{position}]"), item)?;
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        let name = clip(key, 80);
        let path = format!("{path}{}{name}", if path.is_empty() { "" } else { "." });
        match node["properties"].get(key).unwrap_or(&node["additionalProperties"]) {
            Value::Bool(false) => {
                return Err(format!("the chart has no value `{path}`{}", advice(schema, node, &name)));
            }
            node => check_value(schema, node, &path, field)?,
        }
    }
    Ok(())
}

fn check_type(node: &Value, path: &str, value: &Value) -> Result<(), String> {
    let allowed: Vec<_> = match &node["type"] {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        name => name.as_str().into_iter().collect(),
    };
    let found = match value {
        // To Helm, a null removes one of the chart's defaults. Inside `config` there are none, so the null stays.
        Value::Null if !path.starts_with("config.") => return Ok(()),
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if allowed.contains(&"integer") && number.as_f64().map(f64::fract) == Some(0.0) => {
            "integer"
        }
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    if allowed.is_empty() || allowed.contains(&found) {
        return Ok(());
    }
    Err(format!("the chart needs the type {} for `{path}`, but Helm reads the type {found}", allowed.join(" or ")))
}

/// Continues the message about a key that `node` does not allow.
fn advice(schema: &Value, node: &Value, key: &str) -> String {
    if schema["properties"]["config"]["properties"].get(key).is_some() {
        return format!("; `{key}` belongs under `config`, or if this file is a config, pass it with --config");
    }
    let valid: Vec<_> = node["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    guess(key, &valid)
}
