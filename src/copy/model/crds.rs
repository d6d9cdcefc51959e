//! The Rust types of the two custom resources, from which their CRDs are derived.
//!
//! In these files a doc comment becomes a description in the CRD, which `kubectl explain` shows. A remark for the
//! reader of the code is therefore a plain comment. Run `make manifests` after a change.

#![allow(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

pub mod mirror;
pub mod propagation;
mod schema;
mod selector;
pub mod status;

use kube::CustomResourceExt;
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

#[cfg(test)]
mod tests {
    use super::{mirror::Mirror, propagation::ConfigMapPropagation, *};

    #[test]
    fn the_charts_copies_are_fresh() {
        for (name, derived) in
            [("mirror", manifest::<Mirror>()), ("configmappropagation", manifest::<ConfigMapPropagation>())]
        {
            let path = format!("{}/manifests/chart/files/crds/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
            let in_chart: Value = serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
            assert_eq!(in_chart, derived, "{path} is stale; run `make manifests`");
        }
    }
}
