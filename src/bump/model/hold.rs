//! The reasons for which a bump that is owed must not be sent for now. It is delayed, and not lost.

use k8s_openapi::jiff::Timestamp;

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
}

/// What one staged rollout says of one dependent's bump.
///
/// If several of its sources have changed, the variant that comes last here decides. So a bump waits for the steps of
/// every change, unless it is in the first step of one, and nothing passes a halt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clearance {
    /// The change skips its steps and the windows. That does not let it carry other changes past theirs.
    SkipsSteps,
    /// It has a place in the present step.
    InStep,
    LaterStep,
    /// Dependents with a lower `bumper.dev/order` have yet to pass.
    LaterOrder,
    InFirstStep,
    /// It is in the first step, and may go outside its window too, as the previous change may have broken it.
    AtOnce,
    /// The change has no plan yet. To a command, which plans nothing, every staged change looks like this.
    Unplanned,
    /// The ConfigRollout does not hold the present step yet.
    NotStored,
    /// Its source is a copy that differs from the origin.
    CopyBehind,
    Halted,
}

impl Clearance {
    pub fn allows_bump(self) -> bool {
        matches!(self, Self::InStep | Self::InFirstStep) || self.ignores_windows()
    }

    pub fn ignores_windows(self) -> bool {
        matches!(self, Self::SkipsSteps | Self::AtOnce)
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
            Self::Staged(Clearance::LaterOrder) => "dependents with a lower bumper.dev/order go first".into(),
            Self::Staged(_) => "it waits for its step of the rollout".into(),
        }
    }
}
