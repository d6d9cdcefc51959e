//! The labels and annotations by which other tools claim an object, or are told to copy it.
//!
//! A copy never gets them, because those tools would then prune it, overwrite it or copy it further. A change to these
//! lists rewrites existing copies, and so belongs in CHANGELOG.md.

use super::naming::glob;

/// Reflector's annotations begin with this.
pub const REFLECTOR: &str = "reflector.v1.k8s.emberstack.com/";

const MARKS: &[&str] = &[
    // Deploy tools. kubectl, kapp, Rancher and many operators also store the whole object in an annotation.
    "*/last-applied*",
    "kubectl.kubernetes.io/*",
    "applyset.kubernetes.io/*",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
    "helm.sh/*",
    "meta.helm.sh/*",
    "argocd.argoproj.io/*",
    "*.toolkit.fluxcd.io/*",
    "kapp.k14s.io/*",
    "objectset.rio.cattle.io/*",
    "config.k8s.io/owning-inventory",
    "configmanagement.gke.io/*",
    "configsync.gke.io/*",
    "tanka.dev/environment",
    "skaffold.dev/run-id",
    "artifact.spinnaker.io/*",
    "moniker.spinnaker.io/*",
    // Operators that write Secrets and certificates.
    "cert-manager.io/certificate-name",
    "cert-manager.io/next-private-key",
    "controller.cert-manager.io/*",
    "trust.cert-manager.io/*",
    "reconcile.external-secrets.io/*",
    "sealedsecrets.bitnami.com/managed",
    "sealedsecrets.bitnami.com/patch",
    "secrets.hashicorp.com/vso-ownerRefUID",
    "secrets-store.csi.k8s.io/managed",
    "operator.1password.io/item-*",
    "secrets.doppler.com/*",
    "secret-generator.v1.mittwald.de/*",
    "service.*.openshift.io/originating-service-*",
    "service.*.openshift.io/inject-cabundle",
    "config.openshift.io/inject-trusted-cabundle",
    // Cluster managers, which delete an object with one of these marks if they do not know it.
    "management.cattle.io/project-scoped-secret*",
    "management.cattle.io/rancher-managed-pull-secret",
    "resources.gardener.cloud/garbage-collectable-reference",
    // Copiers.
    "reflector.v1.k8s.emberstack.com/*",
    "replicator.v1.mittwald.de/*",
    "kubed.appscode.com/*",
    "generate.kyverno.io/*",
    "clustersecret.io/*",
    "hnc.x-k8s.io/inherited-from",
    "propagate.hnc.x-k8s.io/all",
    HNC_SELECTORS[0],
    HNC_SELECTORS[1],
];

/// These annotations ask HNC for copies in some child namespaces. Without them, HNC may copy to all child namespaces,
/// so a copy gets [`HNC_NONE`] in their place.
pub const HNC_SELECTORS: [&str; 2] = ["propagate.hnc.x-k8s.io/select", "propagate.hnc.x-k8s.io/treeSelect"];
pub const HNC_NONE: &str = "propagate.hnc.x-k8s.io/none";

/// These match a pattern above, but they tell Argo CD what a Secret is for, and not who manages it.
const EXCEPTIONS: [&str; 3] = [
    "argocd.argoproj.io/secret-type",
    "argocd.argoproj.io/auto-label-cluster-info",
    "argocd.argoproj.io/skip-reconcile",
];

pub fn is_tool_mark(key: &str) -> bool {
    !EXCEPTIONS.contains(&key) && MARKS.iter().any(|pattern| glob(pattern, key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_claims_or_copies_an_object_is_a_mark_but_what_its_users_read_is_not() {
        for key in [
            "argocd.argoproj.io/tracking-id",
            "argocd.argoproj.io/instance",
            "kapp.k14s.io/original",
            "objectset.rio.cattle.io/applied",
            "banzaicloud.com/last-applied",
            "cert-manager.io/certificate-name",
            "reconcile.external-secrets.io/managed",
            "operator.1password.io/item-path",
            "service.beta.openshift.io/inject-cabundle",
            "reflector.v1.k8s.emberstack.com/reflection-allowed",
            "replicator.v1.mittwald.de/replicate-to",
            "kubed.appscode.com/sync",
            "management.cattle.io/project-scoped-secret",
            "management.cattle.io/project-scoped-secret-copy",
            "management.cattle.io/rancher-managed-pull-secret",
            "resources.gardener.cloud/garbage-collectable-reference",
            "propagate.hnc.x-k8s.io/select",
            "propagate.hnc.x-k8s.io/treeSelect",
        ] {
            assert!(is_tool_mark(key), "{key}");
        }
        for key in [
            "argocd.argoproj.io/secret-type",
            "app.kubernetes.io/part-of",
            "cert-manager.io/allow-direct-injection",
            "cert-manager.io/alt-names",
            "reconcile.fluxcd.io/watch",
            "reloader.stakater.com/match",
            "sealedsecrets.bitnami.com/sealed-secrets-key",
            "secrets-store.csi.k8s.io/used",
            "propagate.hnc.x-k8s.io/none",
            "field.cattle.io/description",
            "gardener.cloud/role",
        ] {
            assert!(!is_tool_mark(key), "{key}");
        }
    }
}
