//! Why a dependent does not run with a change. The record, the Warning, the notification and the commands all say this.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    names::{clip, is_dns_subdomain},
    object::Name,
};

const MAX_MESSAGE_BYTES: usize = 320;

/// It never holds a log line or a termination message, as those can hold secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub reason: FailureReason,
    /// What Kubernetes says of it. It may be empty.
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
}

/// If pods are stuck for several reasons, the one that comes first here is reported. Scripts read these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FailureReason {
    Crashing,
    /// A container cannot be created for want of a key or a source.
    MissingConfig,
    NotReady,
    ImagePull,
    Unschedulable,
    NotStarted,
    Evicted,
    /// A StatefulSet waits for a pod of an earlier template to become ready.
    StuckPod,
    Quota,
    Admission,
    /// A pod is missing, and the status does not say why.
    NotCreated,
    Terminating,
    /// The dependent's own status says that it has failed.
    Reported,
    /// A check of its staged rollout is out of range.
    CheckFailed,
    /// A check has given no value. That halts the change, and yet says nothing against it.
    CheckUnanswered,
    #[serde(other)]
    NoProgress,
}

impl FailureReason {
    /// Whether the change may be to blame. Any other failure says nothing about the change, which has not arrived.
    pub fn blames_change(self) -> bool {
        self.is_harm() || self.is_of_check() || matches!(self, Self::NotStarted | Self::Reported | Self::NoProgress)
    }

    pub fn is_of_check(self) -> bool {
        matches!(self, Self::CheckFailed | Self::CheckUnanswered)
    }

    /// Whether a pod has tried to run with the change, and is not available.
    pub fn is_harm(self) -> bool {
        matches!(self, Self::Crashing | Self::MissingConfig | Self::NotReady)
    }
}

impl Failure {
    pub fn new(reason: FailureReason, message: &str) -> Self {
        Self { reason, message: clip(message, MAX_MESSAGE_BYTES), pod: None, container: None, exit_code: None }
    }

    pub fn of_pod(self, pod: &Name) -> Self {
        Self { pod: Some(pod.clone()), ..self }
    }

    /// Whether no pod was seen to try the change, as when a node or kube-controller-manager is down.
    pub fn is_stall(&self) -> bool {
        matches!(self.reason, FailureReason::NotStarted | FailureReason::NoProgress)
    }

    /// Whether bumper could have made it. A tenant can write any failure into a record.
    pub fn is_plausible(&self) -> bool {
        let has_names = self.pod.iter().chain(&self.container).all(|name| is_dns_subdomain(name));
        has_names && clip(&self.message, MAX_MESSAGE_BYTES) == self.message
    }

    /// Says it in a clause. All text from the cluster passes through `quote`.
    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        use FailureReason::{
            Admission, CheckFailed, CheckUnanswered, Crashing, Evicted, ImagePull, MissingConfig, NoProgress,
            NotCreated, NotReady, NotStarted, Quota, Reported, StuckPod, Terminating, Unschedulable,
        };
        let pod = self.pod.as_ref().map_or_else(|| "a pod".into(), |name| format!("pod {}", quote(name)));
        let what = match self.reason {
            Crashing => format!("{pod} has crashed"),
            MissingConfig => format!("{pod} lacks its config"),
            NotReady => format!("{pod} is not ready"),
            ImagePull => format!("{pod} cannot pull its image"),
            Unschedulable => format!("{pod} cannot be scheduled"),
            NotStarted => format!("{pod} has not started"),
            Evicted => format!("{pod} was evicted"),
            StuckPod => format!("the earlier {pod} is not ready, and its StatefulSet does not replace it"),
            Quota => "a quota refuses its new pods".into(),
            Admission => "admission refuses its new pods".into(),
            NotCreated => "its controller has not created a pod that it needs".into(),
            Terminating => format!("the old {pod} is still terminating"),
            Reported => "its status reports that the rollout has failed".into(),
            CheckFailed => "a check has failed".into(),
            CheckUnanswered => "a check has no answer".into(),
            NoProgress if self.pod.is_some() => format!("the old {pod} has not been replaced"),
            NoProgress => "its rollout makes no progress".into(),
        };
        let code = self.exit_code.map(|code| format!(", with exit code {code}")).unwrap_or_default();
        let message = if self.message.is_empty() { String::new() } else { format!(": {}", quote(&self.message)) };
        format!("{what}{code}{message}")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(str::to_owned))
    }
}
