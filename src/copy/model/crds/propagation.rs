//! The ConfigMapPropagation, with which a tenant pulls ConfigMaps into their own namespace.

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};

use super::{
    schema::{DNS_LABEL, label_map, no_reserved_labels, valid_label_keys},
    selector::LabelSelector,
    status::PropagationStatus,
};
use crate::base::object::Name;

#[derive(Clone, Debug, Deserialize, Serialize, CustomResource, KubeSchema)]
#[kube(
    group = "bumper.dev",
    version = "v1alpha1",
    kind = "ConfigMapPropagation",
    namespaced,
    shortname = "cmp",
    category = "bumper",
    status = "PropagationStatus",
    doc = "Pulls the ConfigMaps that consent to it from another namespace into this one.",
    printcolumn(name = "From", type_ = "string", json_path = ".spec.originalNamespace"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Copies", type_ = "integer", json_path = ".status.copies"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.ready"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = "1",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#
    )
)]
#[serde(rename_all = "camelCase")]
pub struct PropagationSpec {
    /// The namespace of the sources.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub original_namespace: Name,

    /// Which of the consenting sources to copy. By default, all.
    pub selector: Option<LabelSelector>,

    /// Labels to add to the copies.
    #[schemars(transform = label_map)]
    #[x_kube(validation = no_reserved_labels(), validation = valid_label_keys())]
    pub labels: Option<BTreeMap<String, String>>,
}
