//! The one write: a merge patch with the record, the precondition, and for a bump the counter.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::decide::{Assessment, Decision};
use crate::{
    base::object::Version,
    bump::model::{
        dependent::Dependent,
        record::{LastBump, Record},
    },
    rule::{Rule, path::merge},
};

/// How many of a bump's causes the record names.
const CAUSES: usize = 5;

#[derive(Debug)]
pub struct Patch {
    pub body: Value,
    pub record: Arc<Record>,
    /// The sources that a bump delivers. None where only the record is written.
    pub causes: Vec<String>,
}

impl Patch {
    /// `home` is the dependent's namespace.
    pub fn new(rule: &Rule, dependent: &Dependent, home: &str, assessment: &Assessment<'_>, now: Timestamp) -> Self {
        let mut body = json!({});
        let mut record = Record::clone(&assessment.known);
        let mut causes = Vec::new();
        if assessment.decision == Decision::Bump {
            let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
            let labels = assessment.changes().map(|change| change.reference.label(&change.name, home));
            causes = labels.collect::<BTreeSet<_>>().into_iter().collect();
            record = assessment.delivered();
            record.count = increment(dependent.counter, record.count);
            record.last = Some(LastBump { at: now, by: causes.iter().take(CAUSES).cloned().collect() });
            if let Some(extra) = &rule.patch {
                body = with_time(extra, &now.to_string());
            }
            merge(&mut body, rule.counter.patch(record.count.to_string().into()));
        }
        record.basis = dependent.version().max(Version(record.basis.0.saturating_add(1)));
        let annotations = json!({ &rule.record_key: record.encode() });
        merge(
            &mut body,
            json!({"metadata": {"resourceVersion": dependent.resource_version, "annotations": annotations}}),
        );
        Self { body, record: Arc::new(record), causes }
    }

    pub fn is_bump(&self) -> bool {
        !self.causes.is_empty()
    }
}

/// Counts on from the record where someone has removed or lowered the annotation.
fn increment(annotation: i64, recorded: i64) -> i64 {
    annotation.max(recorded).max(0).checked_add(1).unwrap_or(1)
}

fn with_time(value: &Value, now: &str) -> Value {
    match value {
        Value::String(text) if text == "$now" => now.into(),
        Value::Array(items) => items.iter().map(|item| with_time(item, now)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key, with_time(value, now))).collect(),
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
