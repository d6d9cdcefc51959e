//! The kinds that Reloader or Wave restart.

use serde_json::Value;

use crate::base::{
    copy_link::SourceKey,
    object::{Kind, Object, SourceKind, Strings, elements},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    Rollout,
    /// Reloader restarted these up to its version 1.4.4.
    DeploymentConfig,
}

impl WorkloadKind {
    pub const ALL: [Self; 7] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
        Self::CronJob,
        Self::Rollout,
        Self::DeploymentConfig,
    ];

    pub fn kind(self) -> Kind {
        let api_version = match self {
            Self::Deployment | Self::StatefulSet | Self::DaemonSet => "apps/v1",
            Self::Job | Self::CronJob => "batch/v1",
            Self::Rollout => "argoproj.io/v1alpha1",
            Self::DeploymentConfig => "apps.openshift.io/v1",
        };
        Kind::guess(api_version, &format!("{self:?}"))
    }

    /// Whether the kind is in the group `apps`. Wave knows no others, and neither does the `workloads` preset.
    pub fn is_in_apps(self) -> bool {
        matches!(self, Self::Deployment | Self::StatefulSet | Self::DaemonSet)
    }
}

#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub kind: WorkloadKind,
    pub object: &'a Object,
}

impl<'a> Workload<'a> {
    pub fn template(self) -> &'a Value {
        let spec = &self.object.0["spec"];
        if self.kind == WorkloadKind::CronJob { &spec["jobTemplate"]["spec"]["template"] } else { &spec["template"] }
    }

    pub fn template_annotations(self) -> Strings<'a> {
        Strings(&self.template()["metadata"]["annotations"])
    }

    pub fn is_batch(self) -> bool {
        matches!(self.kind, WorkloadKind::Job | WorkloadKind::CronJob)
    }

    pub fn is_job_of_cron_job(self) -> bool {
        let mut owners = elements(&self.object.0["metadata"]["ownerReferences"]);
        self.kind == WorkloadKind::Job && owners.any(|owner| owner["kind"] == "CronJob")
    }

    /// Returns the key of a source in the workload's own namespace.
    pub fn source(self, kind: SourceKind, name: &str) -> SourceKey {
        SourceKey { kind, namespace: self.object.namespace().into(), name: name.into() }
    }

    /// Names a source as `configmap/app`, or as `configmap/platform/app` if it is in another namespace.
    pub fn label(self, SourceKey { kind, namespace, name }: &SourceKey) -> String {
        if **namespace == *self.object.namespace() {
            format!("{}/{name}", kind.lowercase())
        } else {
            format!("{}/{namespace}/{name}", kind.lowercase())
        }
    }
}
