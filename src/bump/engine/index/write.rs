//! A patch on its way to a dependent.

use std::time::Instant;

use serde_json::Value;

use crate::{
    base::{object::ObjectRef, pins::Pin},
    bump::{
        engine::{cause::Cause, patch::Patch},
        model::workload::template::Revision,
    },
};

/// A patch for one dependent, with what is needed to report it.
#[derive(Clone, Debug)]
pub struct Write {
    pub dependent: ObjectRef,
    pub patch: Patch,
    /// The pod template that the patch was made for.
    pub(super) template: Option<Revision>,
    /// When the oldest of the changes that the patch delivers was seen.
    pub first_change: Option<Instant>,
    /// This is empty unless the patch is a bump.
    pub causes: Vec<Cause>,
    /// The revisions that must exist before the patch is sent.
    pub revisions: Vec<Pin>,
    /// If the patch cuts a release short, this merge patch would turn the workload back into that release.
    pub short_lived: Option<Value>,
}

/// The API server accepted a patch, but did not store the part of it that this names.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the write was accepted, but {0} was not stored; look for a mutating webhook")]
pub struct NotStored(pub(super) String);
