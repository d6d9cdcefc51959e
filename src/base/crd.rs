//! Derives a CRD from the Rust types of its resource, and has the pieces of schema that all of the CRDs use.

use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// Returns the CRD of a custom resource, as a manifest.
pub fn manifest<Resource: CustomResourceExt>() -> Value {
    let mut crd = json!(Resource::crd());
    remove_nullable(&mut crd);
    crd
}

/// kube marks every `Option` as nullable, and the API server would then store a `null` that a user wrote. Without
/// the mark it drops the field, so a field is either set or absent.
fn remove_nullable(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("nullable");
            fields.values_mut().for_each(remove_nullable);
        }
        Value::Array(elements) => elements.iter_mut().for_each(remove_nullable),
        _ => {}
    }
}

/// Describes a count. The format that schemars gives a `usize` is not one that Kubernetes knows.
pub fn count(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "integer"})
}

/// Describes a list of conditions. It requires fewer fields than Kubernetes' own `Condition` does.
pub fn conditions(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": {"type": "string"},
                "status": {"type": "string"},
                "reason": {"type": "string"},
                "message": {"type": "string"},
                "observedGeneration": {"type": "integer", "format": "int64"},
                "lastTransitionTime": {"type": "string", "format": "date-time"},
            },
        },
    })
}
