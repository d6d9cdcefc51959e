//! Reads the last changes of a source from its ConfigRollouts, and their content from the revisions. It does both with
//! the user's rights.

use std::collections::{BTreeMap, BTreeSet};

use similar::TextDiff;

use super::{
    inspect::rollouts::label,
    tree::cannot,
    view::rollouts::{self, marked_origin},
};
use crate::{
    base::{
        copy_link::{MAX_COPY_DEPTH, SourceKey},
        object::{Object, SourceKind, Strings},
        pins::{Pin, Suffix},
        well_known::REVISION,
    },
    bump::model::config_rollout::{PastChange, StoredRollout},
    copy::model::cached::CachedObject,
    k8s::{ApiClient, Query},
};

/// Every error is a message for the user.
pub struct History<'a> {
    client: &'a ApiClient,
    /// The source that the user has named, and then each origin of it up to the one that has the ConfigRollouts.
    lineage: Vec<SourceKey>,
    pub rollouts: Vec<StoredRollout>,
    /// What that last one holds at present, if the user may read it. The content of a Secret is never kept.
    present: Option<Object>,
}

impl<'a> History<'a> {
    /// `rule` is the one rule that is meant, if not all are.
    pub async fn read(client: &'a ApiClient, named: SourceKey, rule: Option<&str>) -> Result<Self, String> {
        let (mut lineage, mut next) = (Vec::new(), Some(named.clone()));
        while let Some(source) = next.filter(|_| lineage.len() <= MAX_COPY_DEPTH) {
            let SourceKey { kind, namespace, name } = &source;
            let mut rollouts =
                rollouts::list(client, Some(namespace.clone())).await.map_err(|error| match error.code() {
                    Some(404) => "there is no history, as the ConfigRollout CRD is not installed".into(),
                    _ => cannot(
                        &format!(
                            "list the ConfigRollouts in {namespace}, where {} has its history",
                            label(&source, namespace)
                        ),
                        &error,
                    ),
                })?;
            rollouts.retain(|it| it.source == source && rule.is_none_or(|rule| rule == it.spec.rule));
            let object = client.get(&kind.kind(), namespace, name).await.ok();
            next = object.as_ref().and_then(|object| marked_origin(*kind, &CachedObject::new(object)));
            let present = object.filter(|_| *kind == SourceKind::ConfigMap);
            lineage.push(source);
            if !rollouts.is_empty() {
                return Ok(Self { client, lineage, rollouts, present });
            }
        }
        Err(format!(
            "{} has no history; one begins when it changes under a rule with `rollout`",
            label(&named, &named.namespace)
        ))
    }

    /// The differences that a change has made, as a unified diff. The error says why they are not known.
    pub async fn diff(&self, change: &PastChange) -> Result<String, String> {
        if self.lineage.iter().any(|source| source.kind == SourceKind::Secret) {
            return Err("the content of a Secret is never kept".into());
        }
        let before = self.content(change.previous_revision).await.ok_or("no revision holds the content before it")?;
        let after = self.content(change.revision).await.ok_or("no revision holds its content")?;
        Ok(diff(&before, &after))
    }

    /// Revisions are where the dependents are, which for an origin may be anywhere. The suffix proves what one holds.
    async fn content(&self, suffix: Option<Suffix>) -> Option<Object> {
        let (suffix, origin) = (suffix?, self.lineage.last()?);
        let has_it = |object: &Object| Pin::of(&origin.name, object).suffix == suffix;
        let mut found = self.present.clone().filter(has_it);
        for scope in self.lineage.iter().map(|source| Some(source.namespace.clone())).chain([None]) {
            if found.is_none() {
                let query = Query::sources(SourceKind::ConfigMap, scope).labelled(&format!("{REVISION}={suffix}"));
                // A user who may not list them there is told only that none was found.
                _ = self.client.list(&query, |object| found = found.take().or(Some(object).filter(has_it))).await;
            }
        }
        found
    }
}

fn diff(before: &Object, after: &Object) -> String {
    let mut text = Vec::new();
    for field in ["data", "binaryData"] {
        let [old, new] = [before, after].map(|it| Strings(&it.0[field]).iter().collect::<BTreeMap<_, _>>());
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [&old, &new].map(|entries| entries.get(key).copied());
            let [from, to] = [old, new].map(|value| value.map_or("/dev/null", |_| key));
            if old != new {
                text.push(format!("--- {from}\n+++ {to}\n"));
                text.push(if field == "data" {
                    let lines = TextDiff::from_lines(old.unwrap_or_default(), new.unwrap_or_default());
                    lines.unified_diff().missing_newline_hint(false).to_string()
                } else {
                    "The binary values differ.\n".into()
                });
            }
        }
    }
    text.concat()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_shows_the_lines_that_differ_in_each_key_and_no_binary_value() {
        let before = json!({"data": {"a": "1\n2\n", "same": "x", "gone": "y"}, "binaryData": {"b": "AA=="}});
        let after = json!({"data": {"a": "1\n3\n", "same": "x"}, "binaryData": {"b": "AQ=="}});
        assert_eq!(
            diff(&Object(before), &Object(after)),
            "--- a\n+++ a\n@@ -1,2 +1,2 @@\n 1\n-2\n+3\n--- gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-y\n--- b\n+++ b\nThe binary values differ.\n"
        );
    }
}
