//! Finds the labels and annotations that were meant for bumper, and that have no effect as they are written: a key that
//! is misspelt, that is a label instead of an annotation, or that is on the wrong object.

mod common;
mod keys;

use std::collections::BTreeSet;

pub use self::common::OwnAnnotations;
use self::{
    common::Misplaced,
    keys::{Home, KEYS, Key, is_written_by_a_controller},
};
use super::{
    annotation::{exact_flag, flag},
    problem::{MAX_PROBLEMS, Problem},
    watch_plan::{Target, WatchPlan},
};
use crate::{
    base::{
        names::{clip, is_ours},
        object::{Object, SourceKind, Strings},
        well_known::{IGNORE, NO_COPY, PAUSE, RELOADER_IGNORE, RELOADER_MATCH, SOAK, STEPS},
    },
    rule::{Dialect, Rule, rollout::OwnPace},
};

/// Finding what was meant takes time, so at most this many keys of one map are examined.
const MAX_EXAMINED: usize = 64;
/// The most problems that are kept for one source.
const MAX_SOURCE_PROBLEMS: usize = 3;

/// A label or an annotation that has no effect.
#[derive(Clone, Debug, PartialEq)]
pub struct NearMiss {
    pub problem: Problem,
    /// This is set if the problem is an annotation that belongs on a dependent.
    pub misplaced: Option<Misplaced>,
}

impl NearMiss {
    /// Whether a near miss on a source is a mistake for one of its dependents, which has these annotations.
    pub fn concerns(&self, dependent: &OwnAnnotations) -> bool {
        self.misplaced.is_none_or(|annotation| !dependent.has(annotation))
    }
}

/// One object, with the annotations that the config's rules read on it.
struct Reader<'a> {
    object: &'a Object,
    /// The keys to which the config gives a meaning.
    configured: &'a BTreeSet<String>,
    /// The rules that take the object as a dependent.
    rules: Vec<&'a Rule>,
    /// The families of annotations whose near misses are reported, besides bumper's own.
    dialects: BTreeSet<Dialect>,
    is_source: bool,
}

/// Where on an object a key is written.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Annotations,
    Labels,
    TemplateAnnotations,
    TemplateLabels,
}

/// Returns the near misses on a dependent and on its pod template.
pub fn on_dependent(watch_plan: &WatchPlan, target: Target, object: &Object) -> Vec<Problem> {
    let (rule, kind) = (watch_plan.rule(target), watch_plan.kind(target));
    let reader = Reader {
        object,
        configured: &watch_plan.configured_keys,
        rules: watch_plan.config.rules.iter().filter(|it| it.kinds.iter().any(|it| it.is_same_as(kind))).collect(),
        dialects: dialects_of(rule).collect(),
        is_source: SourceKind::ALL.iter().any(|source| source.name() == kind.name),
    };
    let mut misses = reader.on_metadata();
    if let Some(workload) = &rule.workload {
        let metadata = &workload.template.get(&object.0)["metadata"];
        misses.extend(reader.examine(Strings(&metadata["annotations"]), Place::TemplateAnnotations));
        misses.extend(reader.examine(Strings(&metadata["labels"]), Place::TemplateLabels));
    }
    misses.into_iter().map(|miss| miss.problem).collect()
}

/// Returns the near misses on a source, and the values that cannot be read.
pub fn on_source(watch_plan: &WatchPlan, kind: SourceKind, object: &Object) -> Vec<NearMiss> {
    let rules = watch_plan.config.rules.iter();
    let reader = Reader {
        object,
        configured: &watch_plan.configured_keys,
        rules: rules.clone().filter(|rule| rule.kinds.iter().any(|it| it.name == kind.name())).collect(),
        dialects: rules.flat_map(dialects_of).collect(),
        is_source: true,
    };
    let mut problems = Vec::new();
    for key in [PAUSE, IGNORE, NO_COPY] {
        flag(object.annotations(), key, &mut problems);
    }
    if reader.dialects.contains(&Dialect::Reloader) {
        for key in [RELOADER_IGNORE, RELOADER_MATCH] {
            exact_flag(object.annotations(), key, &mut problems);
        }
    }
    problems.extend(of_own_pace(watch_plan, object));
    let unreadable = problems.into_iter().map(|problem| NearMiss { problem, misplaced: None });
    let mut misses: Vec<_> = unreadable.chain(reader.on_metadata()).collect();
    // Those that may concern nobody must not crowd the others out.
    misses.sort_by_key(|miss| miss.misplaced.is_some());
    misses.truncate(MAX_SOURCE_PROBLEMS);
    misses
}

fn of_own_pace(watch_plan: &WatchPlan, source: &Object) -> Vec<Problem> {
    let Some(mut pace) = OwnPace::read(source.annotations()) else { return Vec::new() };
    let mut staged =
        watch_plan.config.rules.iter().filter_map(|rule| Some((&rule.name, rule.rollout.as_ref()?))).peekable();
    if staged.peek().is_none() {
        let keys = [STEPS, SOAK].into_iter().filter(|key| !watch_plan.configured_keys.contains(*key));
        let present = keys.filter(|key| source.annotations().get(key).is_some());
        pace.errors.extend(present.map(|key| format!("{key} is ignored, as no rule has `rollout`")));
    } else if let Some((name, rule)) = staged.find(|(_, rule)| rule.refuses_soak_of(&pace)) {
        pace.errors.push(format!("{SOAK} is ignored under the rule {name}, as its checks need {:?}", rule.soak()));
    }
    pace.errors.into_iter().map(Problem::invalid).collect()
}

/// The families of opt-in annotations that a rule reads.
fn dialects_of(rule: &Rule) -> impl Iterator<Item = Dialect> {
    let without_template = (rule.choice.is_some() && rule.workload.is_none()).then_some(Dialect::Bumper);
    rule.workload.iter().flat_map(|workload| workload.dialects.iter().copied()).chain(without_template)
}

/// A quick test that nearly every key of other tools fails.
fn is_suspect(key: &str) -> bool {
    let contains = |word: &str| key.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()));
    ["bump", ".dev/", "reloader", "stakater", "wave", "pusher"].into_iter().any(contains)
}

impl Reader<'_> {
    fn on_metadata(&self) -> Vec<NearMiss> {
        let mut misses = self.examine(self.object.annotations(), Place::Annotations);
        misses.extend(self.examine(self.object.labels(), Place::Labels));
        misses
    }

    fn examine(&self, entries: Strings<'_>, place: Place) -> Vec<NearMiss> {
        let suspects = entries
            .iter()
            .filter(|(key, _)| is_suspect(key) && !is_written_by_a_controller(key) && !self.configured.contains(*key));
        let misses = suspects.take(MAX_EXAMINED).filter_map(|(key, value)| {
            let why = match Key::named(key) {
                // Charts often put the same annotations everywhere. The one in the right place then has its effect.
                Some(_) if place != Place::Annotations && self.object.annotations().get(key) == Some(value) => None,
                Some(known) => self.why_misplaced(known, place),
                None => self.why_unknown(key),
            }?;
            let problem = Problem::invalid(format!("{} is ignored, as {why}", clip(key, 100)));
            Some(NearMiss { problem, misplaced: Misplaced::read(key, value).filter(|_| place == Place::Annotations) })
        });
        misses.take(MAX_PROBLEMS).collect()
    }

    /// A workload may well carry Reloader's or Wave's annotations for those tools themselves.
    fn is_reported(&self, key: &Key) -> bool {
        key.dialect == Dialect::Bumper || self.dialects.contains(&key.dialect)
    }

    fn why_unknown(&self, key: &str) -> Option<String> {
        match keys::probably_meant(key).filter(|meant| self.is_reported(meant)) {
            Some(meant) => Some(format!("bumper knows no such key; did you mean {}?", meant.name)),
            None if is_ours(key) => {
                let is_at_home = |key: &&Key| key.dialect == Dialect::Bumper && self.why_wrong_object(key).is_none();
                let known: Vec<_> = KEYS.iter().filter(is_at_home).map(Key::short_name).collect();
                Some(format!("bumper knows no such key; on this object it reads {}", known.join(", ")))
            }
            None => None,
        }
    }

    fn why_misplaced(&self, key: &Key, place: Place) -> Option<String> {
        if !self.is_reported(key) {
            return None;
        }
        let why_wrong_place = match (place, key.home) {
            (Place::Annotations, _)
            | (Place::Labels, Home::SourceOrItsLabels)
            | (Place::TemplateAnnotations, Home::WorkloadOrTemplate) => None,
            (Place::Labels, _) | (Place::TemplateLabels, Home::WorkloadOrTemplate) => {
                Some("it is a label; make it an annotation")
            }
            (Place::TemplateAnnotations | Place::TemplateLabels, _) => {
                Some("it is on the pod template; make it an annotation of the workload itself")
            }
        };
        self.why_wrong_object(key).or(why_wrong_place.map(Into::into))
    }

    fn why_wrong_object(&self, key: &Key) -> Option<String> {
        let is_read = self.rules.iter().any(|rule| dialects_of(rule).any(|dialect| dialect == key.dialect));
        let why = match key.home {
            Home::Unsupported => "bumper does not support it",
            Home::Source | Home::SourceOrItsLabels if self.is_source => return None,
            Home::Source if key.short_name() == "ignore" => {
                "it belongs on a ConfigMap or Secret; to leave a source out here, exclude it, and to hold all bumps, \
                 use bumper.dev/pause"
            }
            Home::Source | Home::SourceOrItsLabels => "it belongs on a ConfigMap or Secret",
            Home::DependentOrSource => return None,
            _ if self.rules.is_empty() => "it belongs on the workload that uses this source",
            Home::Dependent => return None,
            Home::StagedDependent if self.rules.iter().any(|it| it.rollout.is_some() && it.selects(self.object)) => {
                return None;
            }
            Home::StagedDependent => "no rule that applies to this object has `rollout`",
            _ if key.name == Dialect::Bumper.opt_in() && self.rules.iter().all(|rule| rule.workload.is_none()) => {
                "no rule for this kind has a `podTemplate`, in which bumper could find the sources"
            }
            Home::Workload | Home::WorkloadOrTemplate if is_read => return None,
            Home::Workload | Home::WorkloadOrTemplate => {
                return Some(format!("no rule for this kind reads {}'s opt-in annotations", key.dialect.name()));
            }
        };
        Some(why.into())
    }
}
