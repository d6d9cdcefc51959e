//! The judge must find what it is there to find, and nothing else.

use std::time::{Duration, Instant};

use super::super::history::Cluster::{Edge, Home};
use super::super::history::{Cast, Id, Version};
use super::{Verdict, judge};
use crate::support::{CONFIGMAP, MODEL, json};

/// Judges a story of one step every 10 s, such as `app=1 web=0 app=2 web=1 far-`: `=` gives a ConfigMap that
/// value, or the dependent `web` that counter, `-` deletes, and `!` is a deletion by the test.
fn verdict(cast: &Cast, story: &str, start: Instant) -> Verdict {
    let step = |(revision, step): (u64, &str)| {
        let (name, value) = step.split_once(['=', '-', '!']).unwrap();
        Version {
            id: id(name),
            revision,
            at: start + Duration::from_secs(10 * revision),
            deleted: !step.contains('='),
            data: json!({"value": value, "other": "same"}),
            counter: value.parse().unwrap_or_default(),
            status: json!(null),
            revisions: Vec::new(),
            shared: true,
            doomed: step.contains('!'),
        }
    };
    let history: Vec<_> = (0..).zip(story.split(' ')).map(step).collect();
    judge([(cast, &history[..])])
}

fn id(name: &str) -> Id {
    Id::new(if name == "far" { Edge } else { Home }, if name == "web" { MODEL } else { CONFIGMAP }, "test", name)
}

fn following(key: Option<&'static str>) -> Cast {
    Cast { sources: vec![id("app")], dependents: vec![(id("web"), vec![(id("app"), key)])], ..Cast::default() }
}

fn copying(copy: &str) -> Cast {
    Cast { sources: vec![id("app")], copies: vec![id(copy)], foreign: vec![id("theirs")], ..Cast::default() }
}

/// Missed changes, needless bumps and wrong deletions.
fn findings(cast: &Cast, story: &str) -> [usize; 3] {
    let verdict = verdict(cast, story, Instant::now());
    [verdict.missed().count(), verdict.needless.len(), verdict.wrong_deletions.len()]
}

#[test]
fn shared_bumps_late_bumps_and_writes_that_change_nothing_are_fine() {
    for story in ["app=2 web=1", "app=2 app=3 web=1", "app=2 app=3 web=1 web=2", "app=1 web=0 app! app=1"] {
        assert_eq!(findings(&following(None), &format!("app=1 web=0 {story}")), [0; 3], "{story}");
    }
    assert_eq!(findings(&following(Some("other")), "app=1 web=0 app=2"), [0; 3]);
}

#[test]
fn a_change_without_a_later_bump_is_missed() {
    for story in ["app=2", "app=2 web=0", "app=2 web=1 app=3", "app! app=2"] {
        assert_eq!(findings(&following(None), &format!("app=1 web=0 {story}")), [1, 0, 0], "{story}");
    }
}

#[test]
fn a_bump_without_a_change_of_its_own_is_needless() {
    for story in ["web=1", "app=1 web=1", "app=2 web=1 web=2", "app=2 web=2", "app! web=1", "web=1 app=2 web=2"] {
        assert_eq!(findings(&following(None), &format!("app=1 web=0 {story}")), [0, 1, 0], "{story}");
    }
    assert_eq!(findings(&following(Some("other")), "app=1 web=0 app=2 web=1"), [0, 1, 0]);
}

#[test]
fn a_copy_must_follow_its_source_and_go_only_after_it() {
    for copy in ["near", "far"] {
        for (story, expected) in [
            ("app=2 copy=2 app! copy- app=3 copy=3", [0, 0, 0]),
            ("app=2", [1, 0, 0]),
            ("app!", [1, 0, 0]),
            ("app=2 copy=2 copy=1", [1, 0, 0]),
            ("copy- copy=1", [0, 0, 1]),
            ("copy- copy=1 app! copy-", [0, 0, 1]),
            ("copy- app!", [1, 0, 1]),
        ] {
            let story = format!("app=1 copy=1 {story}").replace("copy", copy);
            assert_eq!(findings(&copying(copy), &story), expected, "{story}");
        }
    }
}

#[test]
fn deleting_a_source_or_touching_a_foreign_object_is_wrong() {
    for story in ["app- near-", "theirs-", "theirs=1"] {
        assert_eq!(findings(&copying("near"), &format!("theirs=0 app=1 near=1 {story}")), [0, 0, 1], "{story}");
    }
}

#[test]
fn recovery_lasts_until_the_last_debt_is_paid() {
    let start = Instant::now();
    let at = |seconds| start + Duration::from_secs(seconds);
    let verdict = verdict(&following(None), "app=1 web=0 app=2 web=0 web=0 web=1 app=3 web=2", start);

    assert_eq!(verdict.recovery(&(at(15)..at(55)), at(25)), Some(Duration::from_secs(25)));
    assert_eq!(verdict.recovery(&(at(25)..at(55)), at(25)), None);
}
