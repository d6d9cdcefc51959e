//! One way in which a workload would behave differently, in words for the administrator.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::base::object::Kind;

/// Scripts read these names from `-o json`, so they must not change. docs/migration.md lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    LeftPaused,
    LeftFinalizer,
    LeftUnschedulable,
    StartsJobs,
    NamespaceNotCovered,
    NoRule,
    NotSelected,
    AnnotationsOff,
    SecretsOff,
    AutoReloadAll,
    RenamedAnnotation,
    OtherNamespace,
    Pattern,
    NotFollowed,
    CsiVolume,
    NewlyFollowed,
    FewerKeys,
    MoreKeys,
    SourceCreated,
    SourceDeleted,
    RolloutStrategy,
    PausePeriod,
    Paused,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    pub reason: Reason,
    /// The sources that it concerns, such as `configmap/app`.
    pub sources: Vec<String>,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// The patches that mend it, in the order in which they must be applied.
    #[serde(skip)]
    pub patches: Vec<Patch>,
    /// The command that applies the patches. The report fills it in, as it depends on how the user reaches the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// A strategic merge patch of an object in the workload's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Patch {
    pub kind: Kind,
    pub name: String,
    pub body: String,
}

impl Difference {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, sources: Vec::new(), detail: detail.into(), remedy: None, patches: Vec::new(), fix: None }
    }

    pub fn patch(mut self, patch: Patch) -> Self {
        self.patches.push(patch);
        self
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

/// Gathers the differences of one workload. One that holds for several sources is listed once, with all of them.
#[derive(Default)]
pub struct Differences(BTreeMap<Difference, BTreeSet<String>>);

impl Differences {
    pub fn add(&mut self, source: Option<String>, mut difference: Difference) {
        let sources = std::mem::take(&mut difference.sources);
        self.0.entry(difference).or_default().extend(sources.into_iter().chain(source));
    }

    pub fn extend(&mut self, differences: impl IntoIterator<Item = (Option<String>, Difference)>) {
        for (source, difference) in differences {
            self.add(source, difference);
        }
    }

    pub fn into_vec(self) -> Vec<Difference> {
        self.0.into_iter().map(|(it, sources)| Difference { sources: Vec::from_iter(sources), ..it }).collect()
    }
}
