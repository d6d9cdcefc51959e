//! The status of each custom resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::all_optional;
use crate::base::crd::{conditions, count};
use crate::{base::object::Object, copy::model::scope::Scope};

// The fields that all of them have.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonStatus {
    pub observed_generation: Option<i64>,

    /// How many copies are wanted.
    #[schemars(schema_with = "count")]
    pub copies: usize,

    /// How many of them are as they should be.
    #[schemars(schema_with = "count")]
    pub ready: usize,

    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = all_optional)]
pub struct PropagationStatus {
    #[serde(flatten)]
    pub common: CommonStatus,

    /// Up to 500 of the copies, those that are not ready first.
    pub copy_configmaps: Vec<PropagatedCopy>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = all_optional)]
pub struct PropagatedCopy {
    pub name: String,
    pub source: String,
    /// Copy, Delete or Stop.
    pub operation: String,
    pub ready: bool,
    pub reason: String,
    pub resource_version_from_source: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = all_optional)]
pub struct SecretPropagationStatus {
    #[serde(flatten)]
    pub common: CommonStatus,

    /// Why the copy cannot be made.
    pub problems: Vec<CopyProblem>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = all_optional)]
pub struct MirrorStatus {
    #[serde(flatten)]
    pub common: CommonStatus,

    /// Up to 20 of the copies that cannot be made, and of the named sources that are not copied.
    pub problems: Vec<CopyProblem>,

    /// The namespaces of other clusters that may hold finalizers (from) or copies (to) to clean up.
    #[serde(rename = "reach", skip_serializing_if = "Option::is_none")]
    pub cleanup_scope: Option<CleanupScope>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = all_optional)]
pub struct CopyProblem {
    pub copy: String,
    pub reason: String,
    pub message: String,
}

// The namespaces of other clusters that a Mirror has written to. It must clean them up even after its spec has
// stopped naming them, so they are stored in its status.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, transform = all_optional)]
pub struct CleanupScope {
    #[schemars(with = "Vec<String>")]
    pub from: Scope,
    #[schemars(with = "Vec<String>")]
    pub to: Scope,
}

impl CleanupScope {
    pub fn of(owner: &Object) -> Self {
        Self::deserialize(&owner.0["status"]["reach"]).unwrap_or_default()
    }

    pub fn union(&self, other: &Self) -> Self {
        Self { from: self.from.union(&other.from), to: self.to.union(&other.to) }
    }
}
