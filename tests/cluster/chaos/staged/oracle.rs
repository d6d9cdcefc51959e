//! The verdict on the history of a staged source. It sees the source's data, and each dependent's counter and status.

use crate::chaos::history::{Cluster, Id, Version};
use crate::support::{CONFIGMAP, MODEL, Value, json};

/// How many dependents may have a change in the steps before the last.
pub const STEPS: [usize; 2] = [1, 3];

/// A value that begins with this makes a dependent fail.
pub const BAD: &str = "bad";

/// How many versions before a finding are told with it.
const STORY_LENGTH: usize = 40;

/// A source, and those that follow it or its copy. All are in one cluster.
pub struct Fleet {
    pub source: Id,
    pub dependents: Vec<Id>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Progress {
    #[default]
    Spreading,
    /// A dependent has failed with the change, even if it has recovered since.
    Halted,
    /// Every dependent is healthy with the change.
    Complete,
}

#[derive(Default)]
pub struct Verdict {
    /// How far the latest change has come.
    pub progress: Progress,
    pub completed: usize,
    pub halted: usize,
    pub findings: Vec<String>,
}

#[derive(Clone, Default)]
struct Dependent<'a> {
    /// What the source held when the dependent was created or last bumped.
    data: Option<&'a Value>,
    counter: i64,
    is_healthy: bool,
    /// Whether it has failed with its last bump. It has nothing more to lose then, and so needs no place in a step.
    is_broken: bool,
    /// Whether it has been bumped since the source last changed.
    is_bumped: bool,
}

pub fn is_bad(data: &Value) -> bool {
    data["value"].as_str().is_some_and(|value| value.starts_with(BAD))
}

pub fn judge(fleet: &Fleet, history: &[Version]) -> Verdict {
    let mut history: Vec<_> = history.iter().filter(|version| version.id.cluster == Cluster::Home).collect();
    history.sort_by_key(|version| version.revision);
    let (mut verdict, mut data) = (Verdict::default(), None);
    let mut dependents = vec![Dependent::default(); fleet.dependents.len()];
    for (index, version) in history.iter().enumerate() {
        if version.id == fleet.source && data != Some(&version.data) {
            if data.replace(&version.data).is_some() {
                verdict.end_change(fleet);
            }
            verdict.progress = Progress::Spreading;
            for dependent in &mut dependents {
                dependent.is_bumped = false;
            }
        }
        let Some(position) = fleet.dependents.iter().position(|id| *id == version.id) else { continue };
        if version.counter != dependents[position].counter {
            let objection = verdict.objection(&dependents, &dependents[position], data);
            let after = story(&history[index.saturating_sub(STORY_LENGTH)..=index]);
            verdict.findings.extend(objection.map(|why| format!("{why}: {}, after\n{after}", version.id)));
            dependents[position] =
                Dependent { data, counter: version.counter, is_bumped: true, ..Dependent::default() };
        }

        let dependent = &mut dependents[position];
        let reports = |phase: &str| version.status["counter"] == version.counter && version.status["phase"] == phase;
        (dependent.data, dependent.is_healthy) = (dependent.data.or(data), reports("Healthy"));
        dependent.is_broken |= reports("Failed");
        if dependent.is_bumped && reports("Failed") {
            verdict.progress = Progress::Halted;
        } else if dependents.iter().all(|it| it.data == data && it.is_healthy) {
            verdict.progress = Progress::Complete;
        }
    }
    verdict.end_change(fleet);
    verdict
}

/// Tells what has happened, so that a finding can be understood without another run.
fn story(versions: &[&Version]) -> String {
    let line = |it: &&Version| {
        let Version { revision, id, data, counter, status, .. } = it;
        format!("  {:.1?} ago, at {revision}: {id} {data} {counter} {status}", it.at.elapsed())
    };
    versions.iter().map(line).collect::<Vec<_>>().join("\n")
}

impl Verdict {
    /// Says why this dependent should not have been bumped.
    fn objection(&self, all: &[Dependent<'_>], bumped: &Dependent<'_>, data: Option<&Value>) -> Option<&'static str> {
        let passed = all.iter().filter(|it| it.is_bumped && it.is_healthy).count();
        let places = STEPS.into_iter().find(|places| *places > passed).unwrap_or(usize::MAX);
        if bumped.data == data {
            Some("needless bump")
        } else if self.progress == Progress::Halted {
            Some("bump during a halt")
        } else {
            let is_full = all.iter().filter(|it| it.is_bumped).count() >= places;
            (is_full && !bumped.is_broken).then_some("bump beyond its step")
        }
    }

    fn end_change(&mut self, fleet: &Fleet) {
        match self.progress {
            Progress::Complete => self.completed += 1,
            Progress::Halted => self.halted += 1,
            Progress::Spreading => self.findings.push(format!("unfinished change: {}", fleet.source)),
        }
    }
}

/// Judges a story about five healthy dependents, `0` to `4`: `=x` edits the source, `0+` bumps a dependent, and `0h`
/// and `0f` report it as healthy or failed. Returns the kinds of finding.
fn findings(story: &str) -> Vec<String> {
    let id = |kind, name: &str| Id::new(Cluster::Home, kind, "test", name);
    let dependents = (0..5).map(|n| id(MODEL, &n.to_string())).collect();
    let fleet = Fleet { source: id(CONFIGMAP, "app"), dependents };
    let mut models = vec![json!({}); 5];
    let mut counters = [0; 5];
    let step = |(revision, step): (usize, &str)| {
        let (id, mut object) = if let Some(value) = step.strip_prefix('=') {
            (&fleet.source, json!({"data": {"value": value}}))
        } else {
            let n: usize = step[..1].parse().unwrap();
            match &step[1..] {
                "+" => counters[n] += 1,
                fare => {
                    models[n]["status"] =
                        json!({"counter": counters[n], "phase": if fare == "h" { "Healthy" } else { "Failed" }});
                }
            }
            models[n]["metadata"]["annotations"][MODEL.counter_key()] = counters[n].to_string().into();
            (&fleet.dependents[n], models[n].clone())
        };
        object["metadata"]["resourceVersion"] = revision.to_string().into();
        Version::new(id.clone(), &object, false)
    };
    let history: Vec<_> = format!("=first 0h 1h 2h 3h 4h {story}").split(' ').enumerate().map(step).collect();
    let kind = |finding: &String| finding.split(':').next().unwrap().to_owned();
    judge(&fleet, &history).findings.iter().map(kind).collect()
}

#[test]
fn steps_a_halt_and_a_revert_are_fine() {
    assert_eq!(findings("=a 0+ 0h 1+ 2+ 1h 2h 3+ 4+ 3h 4h =bad 0+ 0f =a 0+ 0h"), [""; 0]);
}

#[test]
fn a_broken_dependent_may_get_the_fix_beside_a_full_step() {
    assert_eq!(findings("=bad 0+ 0f =a 1+ 0+ 0h 1h 2+ 2h 3+ 4+ 3h 4h"), [""; 0]);
}

#[test]
fn each_way_to_break_the_promise_is_found() {
    for (story, finding) in [
        ("=bad 0+ 1+ 0f", "bump beyond its step"),
        ("=a 0+ 0h 1+ 2+ 1h 3+ 2h 4+ 3h 4h", "bump beyond its step"),
        ("=bad 0+ 0f 0h 1+", "bump during a halt"),
        ("=bad 0+ 0f =first 0+ 0h 1+ 1h", "needless bump"),
        ("=a 0+ 0h 1+ 2+ 1h 2h 3+ 3h", "unfinished change"),
    ] {
        assert_eq!(findings(story), [finding], "{story}");
    }
}
