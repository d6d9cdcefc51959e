//! The reasons for which a bump that is owed must not be sent for now. It is delayed, and not lost.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::rule::Rule;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// The dependent has the annotation `bumper.dev/pause: "true"`, or one that cannot be read.
    Paused,
    /// It meets the condition at this index in the rule's `holdWhile`.
    While(usize),
    /// Its annotation `bumper.dev/window` cannot be read.
    UnreadableWindow,
    /// A source that has changed has the annotation `bumper.dev/pause: "true"`.
    SourcePaused,
    /// None of its windows is open before this time.
    Window(Timestamp),
    /// A staged rollout has not cleared it.
    Staged(Clearance),
    /// Its record says that it waits for a staged rollout in another namespace. Only the commands find this.
    StagedElsewhere(StagedHold),
    /// It has failed with the change, and was rolled back. Only the commands call this a hold.
    RolledBack,
    /// The versions in a CSI volume seem to change at every poll. Only the commands call this a hold.
    RotationLoop,
}

/// What one staged rollout says of one dependent's bump. If there are several, the variant that comes last here decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clearance {
    /// It needs no place, and may go outside its window too.
    AtOnce,
    /// It has a place in the present step.
    InStep,
    /// The rollout gives out no places yet. To a command, which plans nothing, every staged change looks like this.
    #[default]
    Unplanned,
    LaterStep,
    /// Dependents in `rollout.first`, or with a lower `bumper.dev/order`, have yet to pass.
    LaterOrder,
    /// Its source is a copy that differs from the origin.
    CopyBehind,
    /// The ConfigRollout does not hold the present step yet.
    NotStored,
    AwaitsApproval,
    Halted,
}

/// What the record says of a bump that waits for a staged rollout in another namespace.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StagedHold {
    Halt,
    #[serde(other)]
    Step,
}

impl Clearance {
    pub fn allows_bump(self) -> bool {
        self <= Self::InStep
    }

    /// Whether other dependents go first, or an approval does.
    pub fn is_later_turn(self) -> bool {
        matches!(self, Self::LaterStep | Self::LaterOrder | Self::AwaitsApproval)
    }
}

impl Hold {
    /// Says in a sentence what the bump waits for.
    pub fn reason(self, rule: &Rule) -> String {
        match self {
            Self::Paused => "it is paused".into(),
            Self::While(position) => format!("`holdWhile` defers bumps while {}", rule.hold_while[position]),
            Self::UnreadableWindow => "its annotation bumper.dev/window cannot be read".into(),
            Self::SourcePaused => "a source that has changed has bumper.dev/pause".into(),
            Self::Window(opens) => format!("its window next opens at {opens}"),
            Self::Staged(Clearance::Halted) => "the rollout of the change is halted".into(),
            Self::Staged(Clearance::CopyBehind) => "its source is a copy that is behind the origin".into(),
            Self::Staged(Clearance::NotStored) => "the ConfigRollout has yet to be stored".into(),
            Self::Staged(Clearance::LaterOrder) => {
                "dependents in `rollout.first` or with a lower bumper.dev/order go first".into()
            }
            Self::Staged(Clearance::AwaitsApproval) => "the rollout of the change awaits approval".into(),
            Self::StagedElsewhere(StagedHold::Halt) => {
                "the rollout of the change is halted, in another namespace".into()
            }
            Self::StagedElsewhere(StagedHold::Step) => "it waits for its step of a rollout in another namespace".into(),
            Self::RolledBack => "a change was rolled back, and stays so until the next one".into(),
            Self::RotationLoop => {
                "a CSI volume seems to get new versions at every poll, until they stay the same".into()
            }
            Self::Staged(_) => "it waits for its step of the rollout".into(),
        }
    }
}
