//! What the bumping loop tells people about one change. `telemetry/notify.rs` words it and sends it.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use super::{
    copy_link::SourceKey,
    digest::Digest,
    edit::Edit,
    failure::Failure,
    object::{ObjectRef, SourceKind},
};

/// What has happened to a change. The config lists these under `events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Bumped,
    Failed,
    Halted,
    #[serde(rename = "rolledBack")]
    RolledBack,
    #[serde(rename = "awaitingApproval")]
    AwaitingApproval,
    Completed,
    /// A failure or a halt is over.
    Recovered,
}

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bumped => "bumped",
            Self::Failed => "failed",
            Self::Halted => "halted",
            Self::RolledBack => "rolledBack",
            Self::AwaitingApproval => "awaitingApproval",
            Self::Completed => "completed",
            Self::Recovered => "recovered",
        }
    }
}

/// How a failure or a halt has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Each dependent that had failed is healthy or gone. That does not end a halt.
    NoneFailing {
        is_halted: bool,
    },
    Resumed,
    /// What had failed has run with the change for the length of the deadline, or no longer lacks a key.
    Recovered,
    SourceChanged,
    /// The source has been deleted, or has become a copy.
    RolloutRemoved,
}

/// Says that a destination has accepted a message about a halt. Both fields are as in its [`News`].
#[derive(Clone, Copy)]
pub struct Receipt {
    pub incident: Digest,
    pub id: Digest,
}

/// A dependent in a message, with the cause if its last change has failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Mention {
    pub dependent: ObjectRef,
    pub failure: Option<Failure>,
}

impl Mention {
    /// Gives the cause of the first failure that `may_show` as a sentence with a space before it, or else nothing. It names
    /// the dependent only if there are several.
    pub fn first_cause(
        mentions: &[Self],
        may_show: impl Fn(&ObjectRef) -> bool,
        name: impl Fn(&ObjectRef) -> String,
        quote: impl Fn(&str) -> String,
    ) -> String {
        let mut shown = mentions.iter().filter(|mention| may_show(&mention.dependent));
        let sentence = |(dependent, failure): (&ObjectRef, &Failure)| {
            let place = if mentions.len() == 1 { "There".into() } else { format!("In {}", quote(&name(dependent))) };
            format!(" {place}, {}.", failure.describe(&quote).trim_end_matches('.'))
        };
        shown
            .find_map(|mention| Some((&mention.dependent, mention.failure.as_ref()?)))
            .map(sentence)
            .unwrap_or_default()
    }
}

impl From<ObjectRef> for Mention {
    fn from(dependent: ObjectRef) -> Self {
        Self { dependent, failure: None }
    }
}

/// One message for one destination. It holds only what that destination's `namespaces` cover.
#[derive(Clone, Debug)]
pub struct News {
    /// It stays the same if another replica announces the same halt again.
    pub id: Digest,
    pub topic: Topic,
    /// The messages about a failure or a halt share this with the one about its end.
    pub incident: Option<Digest>,
    /// This is set if the topic is [`Topic::Recovered`].
    pub ending: Option<Ending>,
    /// Whether it is about a halt that `bumper halt` has asked for.
    pub is_by_hand: bool,
    /// For a complete change, how many of the dependents were seen to run with it, if that is not all of them.
    pub verified: Option<usize>,
    pub time: Timestamp,
    pub source_kind: SourceKind,
    /// This is `None` if the destination does not cover the source's namespace.
    pub source: Option<SourceKey>,
    pub edit: Option<Edit>,
    /// The dependents that were bumped, that have failed, or that are healthy again.
    pub dependents: Vec<Mention>,
    /// How many dependents are still owed the change.
    pub waiting: usize,
}
