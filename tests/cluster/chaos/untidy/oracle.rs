//! Counts the apps that bumper has given a bad change. It sees the Deployments' counters, and what each pod has read.

use std::collections::{BTreeMap, BTreeSet};

use crate::chaos::history::{Cluster, Id, Version};
use crate::support::kubelet::READ;
use crate::support::{CONFIGMAP, DEPLOYMENT, POD, json};

/// A pod crashes with a value that begins with this.
pub const BAD: &str = "crash";

/// One edit of the shared source.
#[derive(Default)]
pub struct Edit {
    pub value: String,
    pub revision: u64,
    /// The apps that someone has paused, undone or left without room meanwhile. Another may take the place of each.
    pub excused: BTreeSet<String>,
    /// The apps that have had a release meanwhile.
    pub released: BTreeSet<String>,
}

pub fn judge(edits: &[Edit], history: &[Version]) -> Vec<String> {
    let bumps = bumps(history);
    let ends = edits.iter().skip(1).map(|next| next.revision).chain([u64::MAX]);
    let finding = |(edit, end): (&Edit, u64)| {
        let has_pod = |bump: &&&Version| {
            let mut pods = history.iter().filter(|it| it.id.kind == POD && it.counter == bump.counter);
            pods.any(|pod| pod.id.name.starts_with(&format!("{}-", bump.id.name)) && has_read(pod, &edit.value))
        };
        let given = bumps.iter().filter(|bump| (edit.revision..end).contains(&bump.revision)).filter(has_pod);
        let given: BTreeSet<_> = given.map(|bump| &bump.id.name).filter(|app| !edit.excused.contains(*app)).collect();
        (given.len() > 1).then(|| format!("bad change given to several apps: {} to {given:?}", edit.value))
    };
    edits.iter().zip(ends).filter(|(edit, _)| edit.value.starts_with(BAD)).filter_map(finding).collect()
}

/// Finds the pinned pods that name a missing revision, and those that have a bad change before their app's turn.
pub fn judge_pins(edits: &[Edit], history: &[Version]) -> Vec<String> {
    let (bumps, mut findings) = (bumps(history), BTreeSet::new());
    for pod in history.iter().filter(|it| it.id.kind == POD && !it.revisions.is_empty()) {
        for name in &pod.revisions {
            let last = history
                .iter()
                .rfind(|it| it.id.kind == CONFIGMAP && it.id.name == *name && it.revision <= pod.revision);
            findings
                .extend(last.is_none_or(|it| it.deleted).then(|| format!("missing revision: {name} of {}", pod.id)));
        }
        let is_its = |app: &String| pod.id.name.starts_with(&format!("{app}-"));
        for edit in edits.iter().filter(|edit| edit.value.starts_with(BAD) && has_read(pod, &edit.value)) {
            let is_bumped =
                bumps.iter().any(|it| is_its(&it.id.name) && (edit.revision..pod.revision).contains(&it.revision));
            let is_early = !is_bumped && !edit.released.iter().any(is_its);
            findings.extend(is_early.then(|| format!("change before its turn: {} in {}", edit.value, pod.id)));
        }
    }
    findings.into_iter().collect()
}

/// The versions in which a counter is higher than ever before. An undo only returns to an earlier value.
fn bumps(history: &[Version]) -> Vec<&Version> {
    let mut highest = BTreeMap::new();
    let mut deployments: Vec<_> = history.iter().filter(|it| it.id.kind == DEPLOYMENT).collect();
    deployments.retain(|it| {
        let known = highest.entry(&it.id.name).or_insert(0);
        std::mem::replace(known, it.counter.max(*known)) < it.counter
    });
    deployments
}

fn has_read(pod: &Version, value: &str) -> bool {
    pod.data.as_object().is_some_and(|read| read.values().any(|it| it == value))
}

/// Makes the history that follows a bad edit: `a+` bumps the app `a`, and `a!` starts a pod of it with the bad value.
fn history(story: &str) -> Vec<Version> {
    let mut counters = BTreeMap::new();
    let step = |(step, revision): (&str, u64)| {
        let (app, is_bump) = (&step[..1], step.ends_with('+'));
        let counter = counters.entry(app.to_owned()).or_insert(0);
        *counter += i64::from(is_bump);
        let annotations = json!({"bumper.dev/counter": counter.to_string(), READ: json!({"key": BAD}).to_string()});
        let object =
            json!({"metadata": {"name": app, "resourceVersion": revision.to_string(), "annotations": annotations}});
        let (kind, name) = if is_bump { (DEPLOYMENT, app.to_owned()) } else { (POD, format!("{app}-{revision}")) };
        Version::new(Id::new(Cluster::Home, kind, "test", &name), &object, false)
    };
    story.split(' ').zip(2..).map(step).collect()
}

fn bad_edit(excused: &[&str]) -> [Edit; 1] {
    [Edit {
        value: BAD.into(),
        revision: 1,
        excused: excused.iter().map(ToString::to_string).collect(),
        ..Edit::default()
    }]
}

#[test]
fn only_a_second_app_whose_bump_has_started_a_pod_is_a_finding() {
    let count_findings = |story, excused| judge(&bad_edit(excused), &history(story)).len();
    assert_eq!(count_findings("a+ a! b+ b!", &[]), 1);
    assert_eq!(count_findings("a+ a! b! c!", &[]), 0, "the pods of b and c were drained");
    assert_eq!(count_findings("a+ b+ b!", &[]), 0, "a has left before any pod started");
    assert_eq!(count_findings("a+ a! b+ b!", &["a"]), 0);
}

#[test]
fn a_pinned_pod_needs_its_revision_and_its_turn() {
    let mut history = history("a+ a! b!");
    for version in &mut history {
        version.revisions = vec!["app-1".into()];
    }
    assert_eq!(judge_pins(&bad_edit(&[]), &history).len(), 3);

    let revision = Id::new(Cluster::Home, CONFIGMAP, "test", "app-1");
    history.push(Version::new(revision, &json!({"metadata": {"resourceVersion": "1"}}), false));
    assert_eq!(judge_pins(&bad_edit(&[]), &history), ["change before its turn: crash in Home Pod test/b-4"]);
}
