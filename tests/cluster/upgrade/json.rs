//! Compares what two versions give as JSON. Today's may add to the release's, but must lose nothing.

use std::collections::BTreeSet;

use serde_json::Value;

/// The fields whose text is for people. They must stay, but may be reworded.
const PROSE: [&str; 2] = ["detail", "remedy"];

/// Each part of `before` that `now` lacks or has changed. The order of a list does not matter.
pub fn losses(path: &str, before: &Value, now: &Value) -> Vec<String> {
    match (before, now) {
        (Value::Object(before), Value::Object(now)) => {
            let of_field = |(name, value): (&String, &Value)| match now.get(name) {
                None => vec![format!("{path}.{name} is gone")],
                Some(Value::String(_)) if PROSE.contains(&name.as_str()) => Vec::new(),
                Some(now) => losses(&format!("{path}.{name}"), value, now),
            };
            before.iter().flat_map(of_field).collect()
        }
        (Value::Array(before), Value::Array(now)) => {
            let of_item = |(index, item)| {
                let path = format!("{path}[{index}]");
                let closest = now.iter().map(|candidate| losses(&path, item, candidate)).min_by_key(Vec::len);
                closest.unwrap_or_else(|| vec![format!("{path} is gone")])
            };
            before.iter().enumerate().flat_map(of_item).collect()
        }
        _ if before == now => Vec::new(),
        _ => vec![format!("{path} was {before}, and is {now}")],
    }
}

/// The path of each value in `json` that is not an object or a list, as in `.items[].name`.
pub fn fields(json: &Value) -> BTreeSet<String> {
    let below = |step: String, inner| fields(inner).into_iter().map(move |rest| format!("{step}{rest}"));
    match json {
        Value::Object(object) => object.iter().flat_map(|(name, inner)| below(format!(".{name}"), inner)).collect(),
        Value::Array(items) => items.iter().flat_map(|inner| below("[]".into(), inner)).collect(),
        _ => BTreeSet::from([String::new()]),
    }
}
