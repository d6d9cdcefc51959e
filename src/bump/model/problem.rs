//! What is wrong with a dependent, in words for its owner.

use super::reference::{MAX_SOURCES, Narrowing, Reference};
use crate::base::names::clip;

/// The most problems that are reported for one dependent.
pub const MAX_PROBLEMS: usize = 8;

/// Something about a dependent that its owner should fix. It is reported in one Warning Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    /// The message of the Event.
    pub note: String,
}

/// The `reason` of the Event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    InvalidAnnotation,
    LimitExceeded,
    /// Another writer keeps rewinding or removing the record.
    RecordContested,
    /// The record's digests of Secrets were sealed with another key.
    DigestKeyChanged,
    /// Admission changed the pod template during a write of the record alone.
    TemplateMutated,
    /// The pods have not become healthy after a bump.
    RolloutFailed,
    /// Someone has taken the counter back.
    BumpUndone,
    /// A workload has stopped following a source whose change it was still owed.
    OptInLost,
    /// A pod template with pins has given a pod that reads the sources themselves.
    PodNotPinned,
    /// A pin names a revision that does not exist, and that cannot be made again.
    RevisionLost,
    /// The versions in a secrets-store CSI volume seem to change at every poll.
    RotationLoop,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidAnnotation => "InvalidAnnotation",
            Self::LimitExceeded => "LimitExceeded",
            Self::RecordContested => "RecordContested",
            Self::DigestKeyChanged => "DigestKeyChanged",
            Self::TemplateMutated => "TemplateMutated",
            Self::RolloutFailed => "RolloutFailed",
            Self::BumpUndone => "BumpUndone",
            Self::OptInLost => "OptInLost",
            Self::PodNotPinned => "PodNotPinned",
            Self::RevisionLost => "RevisionLost",
            Self::RotationLoop => "RotationLoop",
        }
    }
}

impl Problem {
    pub fn invalid(note: impl Into<String>) -> Self {
        Self { reason: Reason::InvalidAnnotation, note: note.into() }
    }

    /// Says that no source exists for a reference that this annotation lists.
    pub fn missing(annotation: &str, reference: &Reference) -> Self {
        let (text, kind) = (clip(reference.name_text().trim_start_matches('~'), 253), reference.kind.name());
        let labels = match reference.narrowing {
            Some(Narrowing::Selector) => ", or give it the labels of the rule's `sourceSelector`",
            Some(Narrowing::Kinds) | None => "",
        };
        Self::invalid(format!(
            "{annotation}: `{text}` matches no {kind} that bumper can see; correct it, or create the {kind}{labels}"
        ))
    }

    pub fn limit(note: impl Into<String>) -> Self {
        Self { reason: Reason::LimitExceeded, note: note.into() }
    }

    pub fn too_many_sources() -> Self {
        Self::limit(format!("it is not bumped, as it refers to more than the limit of {MAX_SOURCES} sources"))
    }
}
