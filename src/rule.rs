//! A rule says which objects are dependents, where they name their sources, and what a bump writes on them.
//!
//! [`spec`] holds the form in which users write a rule, and checks it. Every [`Rule`] has passed those checks.

pub mod check;
pub mod condition;
pub mod health;
pub mod path;
pub mod rollout;
pub mod spec;
#[cfg(test)]
mod tests;
pub mod validated;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use self::{
    check::Check,
    condition::Condition,
    health::HealthRule,
    path::{Fields, Path},
    rollout::RolloutRule,
};
use crate::base::{
    duration::DurationSpec,
    namespace_pattern::NamespacePattern,
    object::{Kind, Name, Object, SourceKind},
    selector::Selector,
    table::table_id,
    window::Windows,
};

/// A rule keeps its record in the annotation whose key is this prefix and the rule's name.
pub const RECORD_PREFIX: &str = "seen.bumper.dev/";

table_id! {
    /// Names one of the config's rules.
    RuleId
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    /// The annotation that holds this rule's record.
    pub record_key: String,
    pub kinds: Vec<Kind>,
    /// The namespaces to which it is limited, among those that the config covers.
    pub namespaces: Option<Vec<NamespacePattern>>,
    pub selector: Selector,
    /// The rule's `where`. An object is a dependent only if it meets all of these.
    pub conditions: Vec<Condition>,
    pub sources: Vec<SourceRule>,
    /// This is set if the rule has a `podTemplate`.
    pub workload: Option<Workload>,
    /// This is set if dependents choose their sources with annotations or through a pod template.
    pub choice: Option<SourceChoice>,
    /// The full path of the counter, its key included.
    pub counter: Fields,
    /// The full paths of the counters in `counter.also`. They are in the same map, and a bump raises them too.
    pub further_counters: Vec<Fields>,
    /// A merge patch that is sent along with each bump.
    pub patch: Option<Value>,
    /// A bump waits while the dependent meets any of these.
    pub hold_while: Vec<Condition>,
    pub content: Content,
    pub on_delete: OnDelete,
    /// How long the sources must stay unchanged before a bump.
    pub quiet: Duration,
    /// The longest that a bump waits for the sources to become quiet.
    pub max_wait: Duration,
    /// The most bumps that the rule makes in a minute. 0 means that there is no limit.
    pub per_minute: u32,
    pub health: HealthRule,
    /// This is set if the rule spreads each change in steps.
    pub rollout: Option<RolloutRule>,
    /// A bump starts only while one of these is open.
    pub windows: Option<Arc<Windows>>,
}

impl Rule {
    /// Every counter that a bump raises.
    pub fn counters(&self) -> impl Iterator<Item = &Fields> {
        std::iter::once(&self.counter).chain(&self.further_counters)
    }

    /// The annotation or label of each counter.
    pub fn counter_keys(&self) -> impl Iterator<Item = &str> {
        self.counters().filter_map(|counter| counter.fields().last()).map(String::as_str)
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(namespace)))
    }

    /// Whether an object of its kinds passes its `namespaces`, its `selector` and its `where`.
    pub fn selects(&self, object: &Object) -> bool {
        self.covers(object.namespace())
            && self.selector.matches(|key| object.labels().get(key))
            && self.conditions.iter().all(|it| it.holds(&object.0))
    }

    /// Whether both rules can select one object of a kind that they share.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let share_namespace = match (&self.namespaces, &other.namespaces) {
            (Some(own), Some(others)) => own.iter().any(|own| others.iter().any(|other| own.overlaps(other))),
            _ => true,
        };
        let is_contradicted = |own: &Condition| other.conditions.iter().any(|other| own.contradicts(other));
        share_namespace && self.selector.overlaps(&other.selector) && !self.conditions.iter().any(is_contradicted)
    }

    /// Whether a bump writes anything below this path, with its counter or with its `patch`.
    pub fn writes_below(&self, path: &[impl AsRef<str>]) -> bool {
        let fields = path.iter().map(AsRef::as_ref);
        let is_below = |counter: &Fields| counter.fields().iter().take(path.len()).eq(fields.clone());
        let patched = self.patch.as_ref().map(|patch| fields.clone().fold(patch, |value, field| &value[field]));
        self.counters().any(is_below) || patched.is_some_and(|value| !value.is_null())
    }

    /// The path at which a pod has the counter, if that is in the pod template.
    pub fn counter_in_pods(&self) -> Option<&[String]> {
        self.counter.fields().strip_prefix(self.workload.as_ref()?.template.fields())
    }

    pub fn checks(&self) -> &[Check] {
        self.rollout.as_ref().map_or(&[], |rollout| &rollout.checks)
    }

    pub fn pins(&self) -> bool {
        self.rollout.as_ref().is_some_and(|rollout| rollout.pin)
    }

    /// Whether a bump restarts the pods by changing their template. Argo's `restartAt`, for one, does it otherwise.
    pub fn bumps_template(&self) -> bool {
        self.workload.as_ref().is_some_and(|workload| self.writes_below(workload.template.fields()))
    }
}

/// One item of a rule's `sources`.
#[derive(Clone, Debug)]
pub struct SourceRule {
    pub kind: SourceKind,
    pub selector: Selector,
    /// The namespace of the sources. `None` means the dependent's own namespace.
    pub namespace: Option<Name>,
    pub names: Names,
    /// The keys that count. `None` means all of them.
    pub keys: Option<BTreeSet<String>>,
}

/// The sources among which a dependent's annotations and pod template may choose. The items of a rule's `sources` are
/// not narrowed by this, as each has its own kind and selector.
#[derive(Clone, Debug)]
pub struct SourceChoice {
    /// The rule's `sourceKinds`.
    pub kinds: BTreeSet<SourceKind>,
    /// The rule's `sourceSelector`.
    pub selector: Selector,
}

/// How to read the references of a dependent that has a pod template.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The path of the pod template.
    pub template: Fields,
    pub dialects: BTreeSet<Dialect>,
    /// Whether a workload follows what its template uses even without an opt-in annotation.
    pub auto: bool,
}

impl Workload {
    /// Returns how to read the annotations of a dependent whose rule has no `podTemplate`. Nothing is at this path, so
    /// the dependent follows only the sources that it names.
    pub fn without_template() -> Self {
        Self { template: Fields::root().join(""), dialects: [Dialect::Bumper].into(), auto: false }
    }
}

/// A family of opt-in annotations: bumper's own, Stakater Reloader's or Wave's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Bumper,
    Reloader,
    Wave,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Bumper, Self::Reloader, Self::Wave];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bumper => "bumper",
            Self::Reloader => "reloader",
            Self::Wave => "wave",
        }
    }
}

/// Which of the sources that match the selector a dependent follows.
#[derive(Clone, Debug)]
pub enum Names {
    /// The rule names one source.
    Fixed(Name),
    /// The dependent names its sources at this path.
    At(Path),
    /// The dependent follows all of them.
    All,
}

/// Which parts of a source count when looking for a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    /// Only `data` and `binaryData` count.
    #[default]
    Data,
    /// Labels and annotations count too.
    All,
}

/// Whether the deletion of a source bumps its dependents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnDelete {
    #[default]
    Ignore,
    Bump,
}

/// Implements `Deserialize` for types that a config spells as strings.
macro_rules! deserialize_from_text {
    ($($type:ty),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }
    )*};
}
deserialize_from_text!(Fields, Path, Selector, DurationSpec);
