//! The admission policy that points each new pod at the revisions that its template names.

use serde_json::Value;

use crate::base::object::Kind;

/// Selects the policy and its binding, whatever an install has named them.
pub const SELECTOR: &str = "app.kubernetes.io/name=bumper,app.kubernetes.io/component=pins";
/// Kubernetes serves the first from 1.36, and the second on 1.34 and 1.35 with a feature gate.
pub const VERSIONS: [&str; 2] = ["admissionregistration.k8s.io/v1", "admissionregistration.k8s.io/v1beta1"];

pub fn kinds(api_version: &str) -> [Kind; 2] {
    [
        Kind::new(api_version, "MutatingAdmissionPolicy", "mutatingadmissionpolicies"),
        Kind::new(api_version, "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"),
    ]
}

/// The policy and its binding, as YAML with comments.
pub fn text(api_version: &str) -> String {
    include_str!("policy.yaml").replace(VERSIONS[0], api_version)
}

pub fn manifests(api_version: &str) -> Result<Vec<Value>, serde_saphyr::Error> {
    serde_saphyr::from_multiple(&text(api_version))
}
