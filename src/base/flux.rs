//! Tells what Flux's kustomize-controller would undo.
//!
//! Each time it applies an object, it puts back the fields that the manifest sets, and removes those that kubectl has added.

use serde_json::Value;

use super::object::Object;

/// If Flux manages the object, returns the flag with which kubectl writes fields that Flux leaves alone.
pub fn kubectl_flag(object: &Object) -> Option<&'static str> {
    applied_fields(object).next().map(|_| "--field-manager=flux-client-side-apply")
}

/// Whether the manifest that Flux applies sets the field at this path, such as `["spec", "suspend"]`.
pub fn sets(object: &Object, path: &[&str]) -> bool {
    applied_fields(object)
        .any(|fields| path.iter().try_fold(fields, |it, field| it.get(format!("f:{field}"))).is_some())
}

fn applied_fields(object: &Object) -> impl Iterator<Item = &Value> {
    object.fields_managed_by("kustomize-controller").map(|entry| &entry["fieldsV1"])
}
