//! The ConfigRollout resource, which shows the progress of a staged rollout and stores its halt.
//!
//! Which dependents have the change, and how they fare, follows from their records and their health. The ConfigRollout
//! stores only what does not: the change, the step, a halt, and what a user has accepted.
//!
//! The CRD is derived from these types, and their doc comments become its descriptions, which `kubectl explain` shows.
//! Run `make manifests` after a change.

#![allow(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        copy_link::SourceKey,
        crd::{conditions, count},
        digest::Digest,
        object::{Kind, Object, SourceKind, Version},
        pins::Suffix,
    },
    bump::model::place::RolloutId,
};

/// The status names at most this many failed dependents, and a halt has at most this many causes.
pub const MAX_LISTED: usize = 20;
pub const MAX_HISTORY: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "bumper.dev",
    version = "v1alpha1",
    kind = "ConfigRollout",
    namespaced,
    category = "bumper",
    status = "ConfigRolloutStatus",
    doc = "Shows how far a change of one ConfigMap or Secret has spread under one rule. bumper creates it.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.source.kind"),
    printcolumn(name = "Source", type_ = "string", json_path = ".spec.source.name"),
    printcolumn(name = "Rule", type_ = "string", json_path = ".spec.rule"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Step", type_ = "integer", json_path = ".status.step"),
    printcolumn(name = "Bumped", type_ = "integer", json_path = ".status.bumped"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waiting"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failed"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Started", type_ = "date", priority = "1", json_path = ".status.startedAt")
)]
// Whoever may resume a rollout could otherwise make its ConfigRollout unusable, and so hold every change.
#[x_kube(validation = kube::core::Rule::new("self.rule == oldSelf.rule && self.source == oldSelf.source")
    .message("rule and source cannot be changed"))]
pub struct ConfigRolloutSpec {
    /// The name of the rule in bumper's config.
    pub rule: String,
    /// The ConfigMap or Secret whose changes are rolled out. It is in this namespace.
    pub source: RolloutSource,
    /// A request to go on after a halt, or to approve a step. `bumper resume` writes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume: Option<Resume>,
    /// A request to halt. `bumper halt` writes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub halt: Option<HaltRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HaltRequest {
    /// The value of `status.change` that the request is for. It has no effect on any other change.
    #[schemars(length(max = 64))]
    pub change: String,
    /// When the request was made. Each new value is a new request.
    #[schemars(length(max = 64))]
    pub at: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RolloutSource {
    #[schemars(with = "String", extend("enum" = ["ConfigMap", "Secret"]))]
    pub kind: SourceKind,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resume {
    /// The value of `status.change` that the request is for. It has no effect on any other change.
    #[schemars(length(max = 64))]
    pub change: String,
    /// When the request was made. Each new value is a new request.
    #[schemars(length(max = 64))]
    pub at: String,
    /// Whether the change skips its remaining steps and the windows.
    #[serde(default)]
    pub all: bool,
}

/// How the latest change fares. The counts are brought up to date when a step begins, and when the rollout comes to rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigRolloutStatus {
    pub phase: Phase,
    #[serde(default)]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The generation that bumper has last acted on.
    #[serde(default)]
    pub observed_generation: Option<i64>,
    pub source: RolloutSource,
    /// The digest of the content that is being rolled out. That of a Secret is sealed.
    #[schemars(with = "String")]
    pub change: Digest,
    /// The source's resourceVersion when the change began.
    #[serde(with = "version_as_text")]
    #[schemars(with = "String")]
    pub source_version: Version,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// The present step, counted from 1.
    #[schemars(schema_with = "count")]
    pub step: usize,
    /// How many steps the rule has.
    #[schemars(schema_with = "count")]
    pub steps: usize,
    /// How many dependents the change concerns. The percentages of the steps are taken of this.
    #[schemars(schema_with = "count")]
    pub concerned: usize,
    #[serde(flatten)]
    pub counts: Counts,
    /// Once the change is complete, how many dependents were seen to run with it.
    #[serde(default)]
    #[schemars(schema_with = "count")]
    pub verified: Option<usize>,
    /// The content with which dependents have failed. The rollout is halted for as long as this lists any.
    #[serde(default)]
    pub halted_by: Vec<FailedContent>,
    /// The earlier changes that this one follows, as far as they never finished or had failures.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub follows: Vec<Digest>,
    /// An id for each dependent that the previous change broke, and that has yet to get this one.
    #[serde(default)]
    pub broken: Vec<String>,
    /// The content that a revert would go back to.
    #[serde(default)]
    pub previous: Option<PreviousContent>,
    /// Whether this change goes back to that content, and so is not staged.
    #[serde(default)]
    pub is_revert: bool,
    /// The ids of the messages about the present halt that their destinations have accepted.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub announced: Vec<Digest>,
    /// A fingerprint of each failed bump that `bumper resume` has accepted.
    #[serde(default)]
    pub accepted: Vec<String>,
    /// The last value of `spec.resume.at` that bumper has acted on.
    #[serde(default)]
    pub resumed_at: String,
    /// The last value of `spec.halt.at` that bumper has acted on.
    #[serde(default)]
    pub halted_at: String,
    /// The number of the last step that has been approved for this change, or 0.
    #[serde(default)]
    #[schemars(schema_with = "count")]
    pub approved_step: usize,
    /// Whether members of the present step have yet to pass the rule's checks.
    #[serde(default)]
    pub is_checking: bool,
    /// Whether this change skips its steps and the windows.
    #[serde(default)]
    pub skips_steps: bool,
    /// The last ten changes, beginning with this one. `bumper history` prints them.
    #[serde(default)]
    pub history: Vec<PastChange>,
}

/// One change, and how far it has come or came.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastChange {
    /// When the source was edited.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The field managers that made the edit, if bumper has seen it happen.
    #[serde(default)]
    pub managers: Vec<String>,
    /// Up to ten of the keys that it added, changed or removed. Those of a Secret are only counted.
    #[serde(default)]
    pub keys: Vec<String>,
    #[serde(default)]
    #[schemars(schema_with = "count")]
    pub key_count: usize,
    /// The suffix that a revision of this content has, wherever one exists. A Secret has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub revision: Option<Suffix>,
    /// The same for the content before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub previous_revision: Option<Suffix>,
    /// Whether it has taken the change before it back.
    #[serde(default)]
    pub is_revert: bool,
    /// Its last phase. Unless that is `Complete`, the next change has ended it.
    pub phase: Phase,
    #[serde(flatten)]
    pub counts: Counts,
    /// Its first failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Progressing,
    AwaitingApproval,
    Halted,
    Complete,
}

/// These are brought up to date when a step begins, and whenever the rollout comes to rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Counts {
    /// How many dependents have been given the change, by a bump or without one.
    #[schemars(schema_with = "count")]
    pub bumped: usize,
    /// How many have yet to be.
    #[schemars(schema_with = "count")]
    pub waiting: usize,
    /// How many have failed, in all namespaces.
    #[schemars(schema_with = "count")]
    pub failed: usize,
    /// How many of those have been rolled back.
    #[schemars(schema_with = "count")]
    pub rolled_back: usize,
    /// Up to 20 of the failed dependents in this namespace, as `Kind/name`.
    pub failed_dependents: Vec<String>,
}

/// The part of the source that a failed dependent uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedContent {
    /// The digests of the names of its keys. Without them, it is the whole source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<String>>")]
    pub keys: Option<Vec<Digest>>,
    /// The digest of what those keys held.
    #[schemars(with = "String")]
    pub digest: Digest,
    /// An id for each dependent that has failed with it. The halt ends once they all run with the change. Without this
    /// list, it does not end by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dependents: Option<Vec<String>>,
    /// What has halted the change, unless that is a dependent's pods or status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub by: Option<HaltedBy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HaltedBy {
    Hand,
    CheckFailed,
    CheckUnanswered,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreviousContent {
    #[schemars(with = "String")]
    pub digest: Digest,
    /// When the source ceased to hold it.
    #[schemars(with = "String")]
    pub left_at: Timestamp,
}

/// The API server rounds a number that does not fit an `i64`, so a version is stored as text, as Kubernetes' own are.
mod version_as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::base::object::Version;

    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    pub fn serialize<S: Serializer>(version: &Version, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&version.0)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Version, D::Error> {
        Ok(Version::parse(&String::deserialize(deserializer)?))
    }
}

pub fn kind() -> Kind {
    Kind::new("bumper.dev/v1alpha1", "ConfigRollout", "configrollouts")
}

/// Identifies the rollouts of one source under one rule. Records store this, so its form must never change.
pub fn id(rule: &str, source: &SourceKey) -> RolloutId {
    RolloutId(Digest::of([rule, source.kind.name(), &source.namespace, &source.name]))
}

/// The name of the ConfigRollout for one source under one rule, such as `configmap-app-5f1c09ab`.
pub fn name(rule: &str, source: &SourceKey) -> String {
    let readable = source.name[..source.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    let suffix = id(rule, source).0.as_ref().iter().take(4).fold(0_u32, |number, byte| number << 8 | u32::from(*byte));
    format!("{}-{readable}-{suffix:08x}", source.kind.lowercase())
}

/// A ConfigRollout as it was read from the API server.
#[derive(Clone, Debug)]
pub struct StoredRollout {
    pub source: SourceKey,
    pub uid: String,
    pub generation: i64,
    pub resource_version: String,
    pub spec: ConfigRolloutSpec,
    /// This is `None` until bumper has written one, and for one that cannot be read.
    pub status: Option<ConfigRolloutStatus>,
}

impl StoredRollout {
    /// Returns `None` for an object that bumper cannot have made.
    pub fn read(object: &Object) -> Option<Self> {
        let spec = ConfigRolloutSpec::deserialize(&object.0["spec"]).ok()?;
        let source = SourceKey {
            kind: spec.source.kind,
            namespace: object.namespace().into(),
            name: spec.source.name.as_str().into(),
        };
        (name(&spec.rule, &source) == object.name()).then(|| Self {
            uid: object.uid().into(),
            generation: object.generation(),
            resource_version: object.resource_version().into(),
            status: ConfigRolloutStatus::deserialize(&object.0["status"]).ok(),
            source,
            spec,
        })
    }
}

impl ConfigRolloutStatus {
    /// Identifies this change in the dependents' records. Content that comes back later is another change.
    pub fn change_id(&self) -> Digest {
        Digest::of([self.change.as_ref(), &self.source_version.0.to_be_bytes()])
    }

    /// Whether the dependent with this id is among the causes of its halt.
    pub fn is_halted_by(&self, id: &String) -> bool {
        self.halted_by.iter().filter_map(|it| it.dependents.as_ref()).any(|ids| ids.binary_search(id).is_ok())
    }

    pub fn is_halted_by_hand(&self) -> bool {
        self.halted_by.iter().any(|it| it.by == Some(HaltedBy::Hand))
    }

    /// Whether the two agree in all that decides which dependents may be bumped.
    pub fn agrees_apart_from_counts(&self, other: &Self) -> bool {
        (self.phase, self.change, self.source_version, self.step, self.skips_steps)
            == (other.phase, other.change, other.source_version, other.step, other.skips_steps)
            && (&self.halted_by, &self.resumed_at) == (&other.halted_by, &other.resumed_at)
            && (&self.halted_at, self.approved_step, self.is_checking)
                == (&other.halted_at, other.approved_step, other.is_checking)
    }
}
