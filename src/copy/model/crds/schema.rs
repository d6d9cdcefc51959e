//! The patterns, CEL rules and pieces of schema that the CRDs share.

use kube::core::Rule;
use schemars::{Schema, json_schema};

pub const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub const NAMESPACE_PATTERN: &str = "^[a-z0-9*]([-a-z0-9*]*[a-z0-9*])?$";
pub const DNS_SUBDOMAIN: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
pub const DATA_KEY: &str = "^[-._A-Za-z0-9]+$";
pub const LABEL_KEY: &str = "^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$";
pub const LABEL_VALUE: &str = "^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$";

/// Bounds a map of labels, and checks its values. Its keys need [`valid_label_keys`], as a schema cannot check keys.
pub fn label_map(schema: &mut Schema) {
    let value = json_schema!({"type": "string", "maxLength": 63, "pattern": LABEL_VALUE});
    schema.insert("maxProperties".into(), 64.into());
    schema.insert("additionalProperties".into(), value.into());
}

/// Bounds a map of annotations. Their keys follow the rules for those of labels.
pub fn annotation_map(schema: &mut Schema) {
    schema.insert("maxProperties".into(), 64.into());
    schema.insert("additionalProperties".into(), json_schema!({"type": "string", "maxLength": 16_384}).into());
}

pub fn valid_label_keys() -> Rule {
    Rule::new(format!("self.all(key, key.matches('{LABEL_KEY}'))")).message("every key must be a valid label key")
}

pub fn no_reserved_labels() -> Rule {
    no_reserved_keys().message("labels under bumper.dev/ are reserved")
}

pub fn no_reserved_annotations() -> Rule {
    no_reserved_keys().message("annotations under bumper.dev/ are reserved")
}

fn no_reserved_keys() -> Rule {
    Rule::new("self.all(key, !key.startsWith('bumper.dev/') && !key.contains('.bumper.dev/'))")
}

/// Requires no field of a struct. A status is written by several merge patches, each of which has only some fields.
pub fn all_optional(schema: &mut Schema) {
    schema.remove("required");
}
