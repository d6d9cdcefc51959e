//! The reasons for which a copy or its owner is not ready. The copier writes them into a status, and the commands read
//! them there. docs/runbook.md explains each.

pub const COLLISION: &str = "Collision";
pub const COPY_LOST: &str = "CopyLost";
pub const DETACHED: &str = "Detached";
pub const INVALID_KUBECONFIG: &str = "InvalidKubeconfig";
pub const INVALID_SPEC: &str = "InvalidSpec";
pub const KEY_MISSING: &str = "KeyMissing";
pub const KIND_DISABLED: &str = "KindDisabled";
pub const LIMIT_EXCEEDED: &str = "LimitExceeded";
pub const NAMESPACE_MISSING: &str = "NamespaceMissing";
pub const NOT_SHARED: &str = "NotShared";
pub const OWNER_MISSING: &str = "OwnerMissing";
pub const SOURCE_MISSING: &str = "SourceMissing";
pub const SOURCE_REFUSED: &str = "SourceRefused";
pub const SUSPENDED: &str = "Suspended";
pub const SYNCING: &str = "Syncing";
pub const TERMINATING: &str = "Terminating";
pub const UNREADABLE: &str = "Unreadable";
pub const WRITE_FAILED: &str = "WriteFailed";
