//! Builds the one write that bumper makes to a dependent. The counter's increment is here.
//!
//! The write is a merge patch. It holds the record, the `resourceVersion` on which the write is conditional, and for a
//! bump the new counter. So the counter and the record change together or not at all.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    clock::whole_seconds,
    decide::{Assessment, Finding},
};
use crate::{
    base::object::{Object, Version},
    bump::model::{
        delivery::{DeliveredChange, MAX_CAUSES},
        dependent::Dependent,
        place::Place,
        record::Record,
    },
    rule::{Rule, path::merge},
};

#[derive(Clone, Debug)]
pub struct Patch {
    pub body: Value,
    pub record: Arc<Record>,
    /// The sources whose changes a bump delivers. This is empty if only the record is written.
    pub causes: Vec<String>,
}

impl Patch {
    /// Makes a patch that increments the counter, and records the changes as delivered.
    pub fn bump(
        rule: &Rule,
        dependent: &Dependent,
        namespace: &str,
        assessment: &Assessment<'_>,
        places: Vec<Place>,
        missing_pods: u32,
        now: Timestamp,
    ) -> Self {
        let now = whole_seconds(now);
        let causes = Finding::labels(assessment.changes(), namespace);
        let since = assessment.changes().map(|change| change.changed).max().unwrap_or_default();

        let mut record = assessment.record_after_bump();
        (record.count, record.held) = (increment(dependent.counter, record.count), None);
        let by: Box<[_]> = causes.iter().take(MAX_CAUSES).cloned().collect();
        let after = assessment.baseline.delivery().map(|earlier| earlier.suspects_beside(&by)).unwrap_or_default();
        let rollout = Some(Box::new(dependent.before_rollout(rule, since, missing_pods)));
        record.last = Some(Box::new(DeliveredChange { at: now, by, after, rollout, places: places.into() }));

        let mut body = rule.patch.as_ref().map_or_else(|| json!({}), |extra| replace_now(extra, &now.to_string()));
        let further_counts = dependent.further_counters.iter().map(|&count| increment(count, 0));
        for (counter, count) in rule.counters().zip([record.count].into_iter().chain(further_counts)) {
            merge(&mut body, counter.patch(count.to_string().into()));
        }
        Self::new(rule, dependent, body, record, causes.into_iter().collect())
    }

    /// Makes a patch that saves the baseline, and leaves the counter alone.
    pub fn record_only(rule: &Rule, dependent: &Dependent, baseline: &Record) -> Self {
        Self::new(rule, dependent, json!({}), baseline.clone(), Vec::new())
    }

    fn new(rule: &Rule, dependent: &Dependent, mut body: Value, mut record: Record, causes: Vec<String>) -> Self {
        // The basis orders records, so it must rise even if an etcd restore has lowered the dependent's version.
        record.basis = dependent.version().max(Version(record.basis.0.saturating_add(1)));
        let annotations = json!({ &rule.record_key: record.encode() });
        let metadata = json!({"resourceVersion": dependent.resource_version, "annotations": annotations});
        merge(&mut body, json!({ "metadata": metadata }));
        Self { body, record: Arc::new(record), causes }
    }

    pub fn is_bump(&self) -> bool {
        !self.causes.is_empty()
    }

    /// Names what the patch was meant to store, if the API server's reply lacks it. A mutating webhook can drop part
    /// of a patch, and the server still answers 200.
    pub fn dropped_from(&self, reply: &Object, rule: &Rule) -> Option<String> {
        if self.is_bump() {
            let dropped = rule.counters().find(|counter| counter.get(&reply.0) != counter.get(&self.body));
            dropped.map(|counter| format!("the counter {counter}"))
        } else {
            let is_stored = reply.annotations().get(&rule.record_key) == Some(&self.record.encode());
            (!is_stored).then(|| rule.record_key.clone())
        }
    }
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
