//! The Mirror, with which an administrator pushes ConfigMaps or Secrets to other namespaces or clusters.

use std::collections::{BTreeMap, BTreeSet};

use kube::{CustomResource, KubeSchema, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    schema::{
        DATA_KEY, DNS_SUBDOMAIN, NAMESPACE_PATTERN, annotation_map, label_map, no_reserved_annotations,
        no_reserved_labels, valid_label_keys,
    },
    selector::LabelSelector,
    status::MirrorStatus,
};
use crate::base::object::{Name, SourceKind};

#[derive(Clone, Debug, Deserialize, Serialize, CustomResource, KubeSchema)]
#[kube(
    group = "bumper.dev",
    version = "v1alpha1",
    kind = "Mirror",
    category = "bumper",
    status = "MirrorStatus",
    doc = "Pushes ConfigMaps or Secrets to other namespaces, or to another cluster.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.kind"),
    printcolumn(name = "From", type_ = "string", priority = "1", json_path = ".spec.from.cluster.secret"),
    printcolumn(name = "To", type_ = "string", priority = "1", json_path = ".spec.to.cluster.secret"),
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
#[x_kube(validation = remote_sources_need_a_destination(), validation = no_copy_onto_itself())]
#[x_kube(validation = name_needs_one_source(), validation = type_needs_secrets())]
#[serde(rename_all = "camelCase")]
pub struct MirrorSpec {
    #[schemars(with = "String", extend("enum" = SourceKind::ALL))]
    #[x_kube(validation = immutable_kind())]
    pub kind: SourceKind,

    pub from: FromSpec,

    pub to: ToSpec,

    /// Only these keys. Such a copy gets none of the source's annotations, and is Opaque unless type is set.
    #[schemars(length(min = 1, max = 1024), inner(length(max = 253), pattern(DATA_KEY)))]
    pub keys: Option<BTreeSet<String>>,

    /// The type of a Secret's copy, such as kubernetes.io/tls. The copy must have the keys that the type requires.
    #[schemars(length(min = 1, max = 253))]
    pub r#type: Option<String>,

    /// Labels to add to the copies.
    #[schemars(transform = label_map)]
    #[x_kube(validation = no_reserved_labels(), validation = valid_label_keys())]
    pub labels: Option<BTreeMap<String, String>>,

    /// Annotations to add to the copies.
    #[schemars(transform = annotation_map)]
    #[x_kube(validation = no_reserved_annotations(), validation = valid_label_keys())]
    pub annotations: Option<BTreeMap<String, String>>,

    /// Label and annotation keys not to copy, beside the built-in ones. "*" matches anything.
    #[schemars(length(max = 64), inner(length(min = 1, max = 317)))]
    pub omit_metadata: Option<Vec<String>>,

    /// Retain releases a copy that is no longer wanted, where Delete deletes it.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// Whether a foreign object with a copy's name becomes the copy: Never (the default), if its data is Identical, or Always.
    pub take_over: Option<TakeOver>,

    /// Make a source's deletion wait until its copies are gone.
    pub source_finalizer: Option<bool>,

    /// Write nothing, except to let a pending deletion finish.
    pub suspend: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, Serialize, KubeSchema)]
#[x_kube(validation = immutable_cluster())]
pub struct FromSpec {
    /// Another cluster. By default, this one.
    pub cluster: Option<ClusterSpec>,

    /// The namespaces of the sources. "*" is all.
    #[schemars(length(min = 1, max = 256), inner(length(max = 63), pattern(r"^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$")))]
    pub namespaces: Vec<Name>,

    /// Only the sources with these names.
    #[schemars(length(min = 1, max = 1024), inner(length(max = 253), pattern(DNS_SUBDOMAIN)))]
    pub names: Option<BTreeSet<Name>>,

    /// Only the sources with these labels.
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Deserialize, Serialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("!(has(self.namespaces) && has(self.namespaceSelector))")
        .message("give namespaces or namespaceSelector, not both"),
    validation = Rule::new("(self.naming == 'K3k') == has(self.clusterName)")
        .message("naming K3k and clusterName go together"),
    validation = Rule::new("!has(self.name) || self.naming == 'Same'").message("give name or naming K3k, not both"),
    validation = immutable_cluster()
)]
#[serde(rename_all = "camelCase")]
pub struct ToSpec {
    /// Another cluster. By default, this one.
    pub cluster: Option<ClusterSpec>,

    /// Where the copies go, as names or patterns like "team-*".
    /// With neither this nor a selector, to the namespace of their source.
    #[schemars(length(min = 1, max = 10_000), inner(length(max = 63), pattern(NAMESPACE_PATTERN)))]
    pub namespaces: Option<Vec<Name>>,

    /// Or to the namespaces with these labels. An empty selector is all.
    pub namespace_selector: Option<LabelSelector>,

    /// Names or patterns of namespaces that get no copies, whatever the other fields say.
    #[schemars(length(max = 10_000), inner(length(max = 63), pattern(NAMESPACE_PATTERN)))]
    pub exclude_namespaces: Option<Vec<Name>>,

    /// The name of the copies. It needs exactly one source, given by one namespace and one name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: Option<Name>,

    /// Same keeps the source's name. K3k gives k3k's name and tracking marks.
    #[serde(default)]
    pub naming: NamingSpec,

    /// The virtual cluster's name, for naming K3k.
    #[schemars(length(max = 63), pattern(DNS_SUBDOMAIN))]
    pub cluster_name: Option<String>,

    /// An object at the destination that owns the copies. There are none while it is absent.
    pub owner: Option<OwnerSpec>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct ClusterSpec {
    /// A Secret in bumper's namespace, with a kubeconfig under `kubeconfig` or `value`.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub secret: Name,
}

#[derive(Clone, Debug, Deserialize, Serialize, KubeSchema)]
#[x_kube(validation = Rule::new("!self.apiVersion.startsWith('bumper.dev/')")
    .message("the owner must be an object at the destination, not one of bumper's own"))]
#[serde(rename_all = "camelCase")]
pub struct OwnerSpec {
    #[schemars(length(max = 317), pattern("^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$"))]
    pub api_version: String,

    #[schemars(length(max = 63), pattern("^[A-Za-z][A-Za-z0-9]*$"))]
    pub kind: String,

    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: Name,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub enum NamingSpec {
    #[default]
    Same,
    K3k,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Retain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum TakeOver {
    #[default]
    Never,
    Identical,
    Always,
}

fn remote_sources_need_a_destination() -> Rule {
    Rule::new("has(self.to.namespaces) || has(self.to.namespaceSelector) || !has(self.from.cluster)")
        .message("a Mirror from another cluster needs to.namespaces or to.namespaceSelector")
}

fn no_copy_onto_itself() -> Rule {
    let rule = "has(self.to.namespaces) || has(self.to.namespaceSelector) || has(self.from.cluster) || \
                has(self.to.cluster) || self.to.naming != 'Same' || \
                (has(self.to.name) && !(has(self.from.names) && self.to.name in self.from.names))";
    Rule::new(rule).message(
        "each source would be copied onto itself; give to.namespaces, to.namespaceSelector, to.name or to.cluster",
    )
}

fn name_needs_one_source() -> Rule {
    let rule = "!has(self.to.name) || (has(self.from.names) && size(self.from.names) == 1 && \
                size(self.from.namespaces) == 1 && self.from.namespaces[0] != '*')";
    Rule::new(rule).message("to.name needs exactly one source; give one of from.namespaces and one of from.names")
}

fn type_needs_secrets() -> Rule {
    Rule::new("!has(self.type) || self.kind == 'Secret'").message("type is only for the kind Secret")
}

fn immutable_kind() -> Rule {
    Rule::new("self == oldSelf").message("kind is immutable; make a new Mirror, so that this one can clean up")
}

fn immutable_cluster() -> Rule {
    Rule::new("has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || self.cluster == oldSelf.cluster)")
        .message("cluster is immutable; make a new Mirror, so that this one can clean up")
}
