//! The SecretPropagation, with which a tenant pulls one Secret that another has shared with them.

use std::collections::BTreeSet;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    schema::{DATA_KEY, DNS_LABEL, DNS_SUBDOMAIN},
    status::SecretPropagationStatus,
};
use crate::base::object::Name;

#[derive(Clone, Debug, Deserialize, Serialize, CustomResource, KubeSchema)]
#[kube(
    group = "bumper.dev",
    version = "v1alpha1",
    kind = "SecretPropagation",
    namespaced,
    category = "bumper",
    status = "SecretPropagationStatus",
    doc = "Pulls a Secret that is shared with this namespace into it. The copy has the name of this object.",
    printcolumn(name = "From", type_ = "string", json_path = ".spec.from.namespace"),
    printcolumn(name = "Secret", type_ = "string", json_path = ".spec.from.name"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = "1",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#
    )
)]
#[serde(rename_all = "camelCase")]
pub struct SecretPropagationSpec {
    /// The source. It needs the label bumper.dev/propagation=original, and this namespace in its annotation
    /// bumper.dev/allowed-namespaces.
    pub from: SharedSecret,

    /// Only these keys. Such a copy is Opaque.
    #[schemars(length(min = 1, max = 1024), inner(length(max = 253), pattern(DATA_KEY)))]
    pub keys: Option<BTreeSet<String>>,

    /// Whether a Secret that already has this name becomes the copy: Never (the default), or if its data is Identical.
    pub take_over: Option<TakeOver>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct SharedSecret {
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Name,

    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: Name,
}

// A Mirror's `Always` is left out, as it would let a user overwrite a Secret that they may not write.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub enum TakeOver {
    Never,
    Identical,
}
