//! Builds the one write that bumper makes to a dependent. The counter's increment is here.
//!
//! The write is a merge patch. It holds the record, the `resourceVersion` on which the write is conditional, and for a
//! bump the new counter and any pins. So those and the record change together or not at all.

mod rollback;

use std::{num::NonZeroI64, sync::Arc};

use serde_json::{Value, json};

use super::{
    clock::whole_seconds,
    decide::{Assessment, Decision, Facts, Finding},
};
use crate::{
    base::{
        object::{Object, Strings, Version},
        pins::Pins,
        well_known::PINS,
    },
    bump::model::{
        delivery::{DeliveredChange, MAX_CAUSES},
        dependent::Dependent,
        mount,
        place::Place,
        record::{self, Record},
        write_times::Moment,
    },
    rule::{Rule, path::merge},
};

#[derive(Clone, Debug)]
pub struct Patch {
    pub body: Value,
    pub record: Arc<Record>,
    /// The sources whose changes a bump delivers. This is empty if only the record is written.
    pub causes: Vec<String>,
    /// The pins that it gives the pod template. This is `None` if it leaves them alone.
    pub pins: Option<Pins>,
    pub is_rollback: bool,
}

impl Patch {
    /// Makes a patch that increments the counter, and records the changes as delivered.
    pub fn bump(facts: &Facts<'_>, assessment: &Assessment<'_>, mut pins: Option<Pins>, places: Vec<Place>) -> Self {
        let Facts { rule, dependent, history, namespace, .. } = facts;
        let (now, changes) = (whole_seconds(facts.now), assessment.changes().collect::<Vec<_>>());
        let rotations = assessment.summary.rotations.as_ref().filter(|it| !it.owed.is_empty());
        let mut causes = Finding::labels(changes.iter().copied(), namespace);
        causes.extend(assessment.summary.rotated().map(|class| mount::label(class)));
        let rotated = rotations.map(|it| Moment { time: it.latest, ..Moment::default() });
        let since = changes.iter().map(|change| change.changed).chain(rotated).max().unwrap_or_default();

        let mut record = assessment.record_after_bump();
        let further_counts = dependent.further_counters.iter().map(|&count| increment(count, 0));
        let mut counts: Vec<_> =
            [increment(dependent.counter, record.count)].into_iter().chain(further_counts).collect();
        let reverted =
            rollback::open_way_back(facts).filter(|it| rotations.is_none() && rollback::is_revert(it, &changes));
        if let Some(way_back) = reverted {
            (counts, pins) = (way_back.counters.to_vec(), Some(way_back.pins.clone()));
            record.abandoned = NonZeroI64::new(record.count);
            record.csi.clone_from(&way_back.csi);
        }
        (record.count, record.held) = (counts.first().copied().unwrap_or_default(), None);

        let mut rollout = dependent.before_rollout(rule, since, history.missing_pods(dependent));
        let moved_to = |it: &&Finding<'_>| {
            pins.as_ref()?.get(&it.name).filter(|to| it.pin.is_some_and(|pin| pin.named != Some(*to)))
        };
        rollout.revisions = changes.iter().filter_map(moved_to).collect();
        let follows_unproven_pin = rollback::open_way_back(facts).is_some();
        let moves_pins_that_have_not_failed = !rollout.revisions.is_empty() && !rollback::has_failed(facts);
        let can_go_back = (follows_unproven_pin || moves_pins_that_have_not_failed)
            && reverted.is_none()
            && assessment.decision == Decision::Bump;
        let way_back = can_go_back.then(|| Box::new(rollback::way_back_from(facts, &assessment.baseline, &changes)));
        let by: Box<[_]> = causes.iter().take(MAX_CAUSES).cloned().collect();
        let after = assessment.baseline.delivery().map(|earlier| earlier.suspects_beside(&by)).unwrap_or_default();
        let (rollout, places) = (Some(Box::new(rollout)), places.into());
        record.last = Some(Box::new(DeliveredChange { at: now, by, after, rollout, places, way_back }));
        if can_go_back && record.encode().len() > record::MAX_BYTES {
            record.last.iter_mut().for_each(|last| last.way_back = None);
        }

        let mut body = rule.patch.as_ref().map_or_else(|| json!({}), |extra| replace_now(extra, &now.to_string()));
        merge(&mut body, template_patch(rule, counts, pins.as_ref()));
        Self { pins, ..Self::new(rule, dependent, body, record, causes.into_iter().collect()) }
    }

    /// Makes a patch that saves the baseline, and leaves the counter alone. With `pins`, it writes those too.
    pub fn without_bump(rule: &Rule, dependent: &Dependent, baseline: &Record, pins: Option<Pins>) -> Self {
        let body = template_patch(rule, [], pins.as_ref());
        Self { pins, ..Self::new(rule, dependent, body, baseline.clone(), Vec::new()) }
    }

    fn new(rule: &Rule, dependent: &Dependent, mut body: Value, mut record: Record, causes: Vec<String>) -> Self {
        // The basis orders records, so it must rise even if an etcd restore has lowered the dependent's version.
        record.basis = dependent.version().max(Version(record.basis.0.saturating_add(1)));
        let annotations = json!({ &rule.record_key: record.encode() });
        let metadata = json!({"resourceVersion": dependent.resource_version, "annotations": annotations});
        merge(&mut body, json!({ "metadata": metadata }));
        Self { body, record: Arc::new(record), causes, pins: None, is_rollback: false }
    }

    pub fn is_bump(&self) -> bool {
        !self.causes.is_empty()
    }

    /// Whether it is meant to restart the pods.
    pub fn restarts(&self) -> bool {
        self.is_bump() || self.pins.is_some()
    }

    /// Names what the patch was meant to store, if the API server's reply lacks it. A mutating webhook can drop part
    /// of a patch, and the server still answers 200.
    pub fn dropped_from(&self, reply: &Object, rule: &Rule) -> Option<String> {
        let stored_pins = || Some(pins_in(rule, reply)?).filter(|stored| Some(stored) != self.pins.as_ref());
        if self.pins.is_some() && stored_pins().is_some() {
            Some(PINS.into())
        } else if self.is_bump() || self.is_rollback {
            let dropped = rule.counters().find(|counter| counter.get(&reply.0) != counter.get(&self.body));
            dropped.map(|counter| format!("the counter {counter}"))
        } else {
            let is_stored = reply.annotations().get(&rule.record_key) == Some(&self.record.encode());
            (!is_stored).then(|| rule.record_key.clone())
        }
    }
}

/// The part of a patch that sets the counters and the pins. It removes a counter of 0, and an empty list of pins.
pub fn template_patch(rule: &Rule, counts: impl IntoIterator<Item = i64>, pins: Option<&Pins>) -> Value {
    let mut body = json!({});
    for (counter, count) in rule.counters().zip(counts) {
        merge(&mut body, counter.patch(json!((count != 0).then(|| count.to_string()))));
    }
    if let Some((pins, workload)) = pins.zip(rule.workload.as_ref()) {
        merge(&mut body, workload.template.annotations().join(PINS).patch(json!(pins.text())));
    }
    body
}

/// Reads the pins from a whole object.
pub fn pins_in(rule: &Rule, object: &Object) -> Option<Pins> {
    Some(Pins::read(Strings(rule.workload.as_ref()?.template.annotations().get(&object.0))))
}

/// Returns the next value of the counter. If someone has removed or lowered the annotation, it counts on from the
/// record, so that no value comes twice.
fn increment(annotation: i64, recorded: i64) -> i64 {
    annotation.max(recorded).max(0).checked_add(1).unwrap_or(1)
}

/// Replaces each `$now` in a rule's `patch` with the time.
fn replace_now(value: &Value, now: &str) -> Value {
    match value {
        Value::String(text) if text == "$now" => now.into(),
        Value::Array(items) => items.iter().map(|item| replace_now(item, now)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key, replace_now(value, now))).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counter_passes_both_the_annotation_and_the_record() {
        for (annotation, recorded, next) in [(0, 0, 1), (7, 2, 8), (2, 7, 8), (-5, 0, 1), (i64::MAX, 3, 1)] {
            assert_eq!(increment(annotation, recorded), next);
        }
    }
}
