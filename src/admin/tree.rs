//! The tree that `explain` and `check` print. Each node names something that was inspected, gives its state, and
//! may suggest a fix.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use crate::{
    base::failure::Failure,
    bump::model::{config_rollout::Phase, outcome::Outcome},
    k8s::Error,
};

/// The state of a node. Scripts read these words from `-o json`, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    UpToDate,
    Pending,
    Held,
    MissingSource,
    NotAdopted,
    NotFollowed,
    Unknown,
    Changed,
    Missing,
    Ignored,
    WouldBump,
    Running,
    NotRunning,
    NotFound,
    Ok,
    Warning,
    Failed,
    Rollout(Outcome),
    Staged(Phase),
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::UpToDate => "up to date",
            Self::Pending => "pending",
            Self::Held => "held",
            Self::MissingSource => "missing source",
            Self::NotAdopted => "not adopted",
            Self::NotFollowed => "not followed",
            Self::Unknown => "unknown",
            Self::Changed => "changed",
            Self::Missing => "missing",
            Self::Ignored => "ignored",
            Self::WouldBump => "would bump",
            Self::Running => "running",
            Self::NotRunning => "not running",
            Self::NotFound => "not found",
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Failed => "failed",
            Self::Rollout(outcome) => outcome.name(),
            Self::Staged(Phase::Progressing) => "progressing",
            Self::Staged(Phase::AwaitingApproval) => "awaiting approval",
            Self::Staged(Phase::Halted) => "halted",
            Self::Staged(Phase::Complete) => "complete",
        }
    }

    /// Whether the controller may have a write to make to a dependent in this state.
    pub fn may_await_write(self) -> bool {
        matches!(self, Self::Pending | Self::NotAdopted | Self::Unknown)
    }

    pub fn is_good(self) -> bool {
        matches!(
            self,
            Self::UpToDate
                | Self::WouldBump
                | Self::Running
                | Self::Ok
                | Self::Rollout(Outcome::Done)
                | Self::Staged(Phase::Complete)
        )
    }

    pub fn is_bad(self) -> bool {
        matches!(
            self,
            Self::MissingSource
                | Self::Missing
                | Self::NotRunning
                | Self::Failed
                | Self::Staged(Phase::Halted)
                | Self::Rollout(Outcome::Failed(_) | Outcome::RolledBack | Outcome::Undone(_))
        )
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.word())
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Node {
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The cause, on the node of a rollout that has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
    /// What to do about it. That is advice in words, or else the same as `fix`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// A command that mends it when it is pasted into a shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Self>,
}

/// What the user can do about a node.
pub enum Remedy {
    /// Advice in words, where the user has a choice to make or no command would last.
    Hint(String),
    /// A command that mends it.
    Fix(String),
}

impl Remedy {
    /// Words it as advice, which a command alone is not.
    pub fn into_advice(self) -> String {
        match self {
            Self::Hint(advice) => advice,
            Self::Fix(command) => format!("run `{command}`"),
        }
    }
}

impl Node {
    pub fn new(subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ..Self::default() }
    }

    pub fn is(self, state: State) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Appends to the node's detail, after a semicolon if it already has one.
    pub fn detail(self, detail: impl Into<String>) -> Self {
        let detail = match self.detail {
            Some(earlier) => format!("{earlier}; {}", detail.into()),
            None => detail.into(),
        };
        Self { detail: Some(detail), ..self }
    }

    /// Gives advice in words, which is printed as a `hint:` line.
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// Gives a command from [`Commands`](super::commands::Commands), which is printed as a `fix:` line.
    pub fn fix(self, command: String) -> Self {
        Self { remedy: self.remedy.or_else(|| Some(command.clone())), fix: Some(command), ..self }
    }

    pub fn advise(self, remedy: Remedy) -> Self {
        match remedy {
            Remedy::Hint(advice) => self.remedy(advice),
            Remedy::Fix(command) => self.fix(command),
        }
    }

    pub fn withdraw_advice(&mut self) {
        (self.remedy, self.fix) = (None, None);
    }

    /// Appends children to the node.
    pub fn with(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub fn unknown(self, why: impl Into<String>) -> Self {
        self.is(State::Unknown).detail(why)
    }
}

/// Takes the nodes that several rules gave, and withdraws the advice on each subject that another rule follows.
/// Taking that advice could move the subject out of that rule, which drops any change that is owed.
pub fn withdraw_needless_advice<'a>(nodes: impl IntoIterator<Item = &'a mut Node>) {
    let (left_out, followed): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|node| node.state == Some(State::NotFollowed));
    let followed: BTreeSet<_> = followed.iter().map(|node| &node.subject).collect();
    left_out.into_iter().filter(|node| followed.contains(&node.subject)).for_each(Node::withdraw_advice);
}

/// Words a failed request for the user. `action` is a phrase such as "list configmaps".
pub fn cannot(action: &str, error: &Error) -> String {
    if error.is_forbidden() { format!("you may not {action}") } else { format!("cannot {action}: {error}") }
}
