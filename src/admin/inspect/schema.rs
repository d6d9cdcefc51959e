//! Checks whether a kind's OpenAPI schema accepts the fields that a rule writes.

use serde_json::Value;

use crate::base::object::{Kind, elements};

/// The schema of one kind, within the OpenAPI v3 document of its group.
pub struct Schema<'a> {
    components: &'a Value,
    root: &'a Value,
}

impl<'a> Schema<'a> {
    pub fn find(document: &'a Value, kind: &Kind) -> Option<Self> {
        let components = &document["components"]["schemas"];
        let is_kind = |gvk: &Value| gvk["kind"] == *kind.name && gvk["group"] == kind.group();
        let root = components
            .as_object()?
            .values()
            .find(|schema| elements(&schema["x-kubernetes-group-version-kind"]).any(is_kind))?;
        Some(Self { components, root })
    }

    /// Returns the reason why the server would reject or prune this merge patch, or `None` if it would store it.
    pub fn why_rejected(&self, patch: &Value) -> Option<String> {
        self.check_value(self.root, patch, "")
    }

    fn check_value(&self, schema: &Value, patch: &Value, path: &str) -> Option<String> {
        let schema = self.resolve(schema);
        let written = match patch {
            Value::Object(_) => "object",
            Value::String(_) => "string",
            _ => return None,
        };
        if let Some(declared) = schema["type"].as_str().filter(|declared| *declared != written) {
            return Some(format!("its schema says that {path} has the type {declared}, and not {written}"));
        }
        patch.as_object()?.iter().find_map(|(field, value)| {
            let path = if path.is_empty() { field.clone() } else { format!("{path}.{field}") };
            match (&schema["properties"][field], &schema["additionalProperties"]) {
                (inner @ Value::Object(_), _) | (_, inner @ Value::Object(_)) => self.check_value(inner, value, &path),
                (_, Value::Bool(true)) => None,
                _ if schema["x-kubernetes-preserve-unknown-fields"] == true => None,
                _ => Some(format!("its schema has no {path}, so that field would be pruned")),
            }
        })
    }

    /// Follows a `$ref`, which Kubernetes often wraps in an `allOf`.
    fn resolve<'s>(&'s self, schema: &'s Value) -> &'s Value {
        let reference = schema["$ref"].as_str().or_else(|| schema["allOf"][0]["$ref"].as_str());
        reference.and_then(|reference| reference.rsplit('/').next()).map_or(schema, |name| &self.components[name])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_must_be_declared_or_preserved_and_of_the_right_type() {
        let document = json!({"components": {"schemas": {
            "Meta": {"properties": {"annotations": {"type": "object", "additionalProperties": {"type": "string"}}}},
            "App": {
                "x-kubernetes-group-version-kind": [{"group": "a.dev", "kind": "App"}],
                "properties": {
                    "metadata": {"allOf": [{"$ref": "#/components/schemas/Meta"}]},
                    "free": {"x-kubernetes-preserve-unknown-fields": true},
                    "closed": {"type": "object"},
                    "number": {"type": "integer"},
                },
            },
        }}});
        let schema = Schema::find(&document, &Kind::guess("a.dev/v1", "App")).unwrap();
        for patch in [json!({"metadata": {"annotations": {"a": "1"}}}), json!({"free": {"a": {"b": "1"}}})] {
            assert_eq!(schema.why_rejected(&patch), None);
        }
        for (patch, words) in [
            (json!({"closed": {"a": "1"}}), "no closed.a"),
            (json!({"metadata": {"notes": {}}}), "no metadata.notes"),
            (json!({"number": "1"}), "type integer"),
        ] {
            assert!(schema.why_rejected(&patch).unwrap().contains(words), "{patch}");
        }
    }
}
