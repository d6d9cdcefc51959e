//! Finds and removes the records and finalizers that bumper has left on objects, and its ConfigRollouts.
//!
//! Counters are never removed. Whatever watches a counter would see its removal as a change, and restart.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio_retry::RetryIf;

use super::view::rollouts;
use crate::{
    base::object::{Kind, Name, Object},
    bump::model::{
        config_rollout::{self, StoredRollout},
        watch_plan::WatchPlan,
    },
    config::Config,
    copy::model::{
        cached::SOURCE_FINALIZER,
        owner::{FINALIZER, OwnerKind},
    },
    k8s::{ApiClient, Error, Query, Reply, backoff::Backoff, discovery},
    rule::RECORD_PREFIX,
};

const BACKOFF: Backoff = Backoff { initial: Duration::from_millis(50), max: Duration::from_secs(2) };
const RETRIES: usize = 8;

/// The records and finalizers to remove from one object, or a ConfigRollout to delete.
#[derive(Serialize)]
pub struct Removal {
    #[serde(serialize_with = "name_of")]
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub records: Vec<String>,
    pub finalizers: Vec<String>,
    #[serde(skip)]
    patch: Value,
    /// Whether the whole object is deleted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub delete: bool,
}

fn name_of<S: serde::Serializer>(kind: &Kind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&kind.name)
}

/// Finds every object that has something to remove.
///
/// Without a `namespace`, it searches only the namespaces that the config covers, because the others may belong to
/// another installation. It ignores the rules' selectors and names, because an earlier config may have had
/// different ones.
pub async fn search(client: &ApiClient, config: &Config, namespace: Option<&str>) -> Result<Vec<Removal>, Error> {
    let scope = namespace.map(Name::from);
    let scopes = if scope.is_some() { vec![scope.clone()] } else { config.scopes() };

    // Records are on dependents.
    let mut queries = Vec::<Query>::new();
    for kind in config.rules.iter().flat_map(|rule| &rule.kinds) {
        let served = discovery::find(client, &kind.api_version, &kind.name).await?;
        let is_new_kind = queries.iter().all(|query| !query.kind.is_same_as(kind));
        if let Some(served) = served
            && is_new_kind
        {
            let scopes = scopes.iter().filter(|scope| served.namespaced || scope.is_none());
            queries.extend(scopes.map(|scope| Query::new(served.kind.clone(), scope.clone())));
        }
    }
    let mut removals = find(client, queries).await?;
    removals.extend(find_config_rollouts(client, config, scope.clone(), &removals).await?);
    if let Some(selector) = config.namespace_selector.as_ref().filter(|_| scope.is_none()) {
        let selected = client.collect(&Query::namespaces().labelled(selector)).await?;
        let selected: BTreeSet<_> = selected.iter().map(Object::name).chain([""]).collect();
        let sources = config.rules.iter().flat_map(|rule| &rule.sources);
        let shared: BTreeSet<_> = sources.filter_map(|source| source.namespace.as_deref()).collect();
        removals.retain(|it| selected.contains(&*it.namespace) || (it.delete && shared.contains(&*it.namespace)));
    }
    if scope.is_none() {
        let watch_plan = WatchPlan::new(config.clone());
        let is_shared = |it: &Removal| it.delete && !watch_plan.ignores_sources_in(&it.namespace);
        removals.retain(|it| config.exclusion_of(&it.namespace).is_none() || is_shared(it));
    }

    // Finalizers are on Mirrors and their sources.
    let mut queries: Vec<_> = config.copies.mirrors.iter().map(|kind| Query::sources(*kind, scope.clone())).collect();
    let mirror = OwnerKind::Mirror.kind();
    if !queries.is_empty()
        && scope.is_none()
        && discovery::find(client, &mirror.api_version, &mirror.name).await?.is_some()
    {
        queries.push(Query::new(mirror, None));
    }
    removals.extend(find(client, queries).await?);
    Ok(removals)
}

/// Finds the ConfigRollouts of the config's rules, and of the earlier rules whose records are among `records`.
async fn find_config_rollouts(
    client: &ApiClient,
    config: &Config,
    scope: Option<Name>,
    records: &[Removal],
) -> Result<Vec<Removal>, Error> {
    let recorded =
        records.iter().flat_map(|removal| &removal.records).filter_map(|key| key.strip_prefix(RECORD_PREFIX));
    let rules: BTreeSet<_> = config.rules.iter().map(|rule| &*rule.name).chain(recorded).collect();
    let planned = WatchPlan::new(config.clone()).config_rollouts;
    let is_staged = !planned.is_empty();
    let scopes = if scope.is_some() {
        vec![scope]
    } else if is_staged {
        planned.to_vec()
    } else {
        config.scopes()
    };

    let mut removals = Vec::new();
    for scope in scopes {
        let listed = match rollouts::list(client, scope).await {
            // Someone whose config has no `rollout` needs no right on ConfigRollouts.
            Err(error) if error.code() == Some(404) || (error.is_forbidden() && !is_staged) => continue,
            listed => listed?,
        };
        removals.extend(listed.iter().filter(|it| rules.contains(&*it.spec.rule)).map(Removal::for_config_rollout));
    }
    Ok(removals)
}

async fn find(client: &ApiClient, queries: Vec<Query>) -> Result<Vec<Removal>, Error> {
    let mut removals = Vec::new();
    for query in queries.into_iter().map(Query::metadata) {
        client.list(&query, |object| removals.extend(Removal::for_object(&query.kind, &object))).await?;
    }
    Ok(removals)
}

impl Removal {
    fn for_config_rollout(rollout: &StoredRollout) -> Self {
        Self {
            kind: config_rollout::kind(),
            namespace: rollout.source.namespace.to_string(),
            name: config_rollout::name(&rollout.spec.rule, &rollout.source),
            records: Vec::new(),
            finalizers: Vec::new(),
            patch: Value::Null,
            delete: true,
        }
    }

    /// Returns `None` if the object has nothing of bumper's on it.
    fn for_object(kind: &Kind, object: &Object) -> Option<Self> {
        let keys = object.annotations().iter().map(|(key, _)| key);
        let records: Vec<String> = keys.filter(|key| key.starts_with(RECORD_PREFIX)).map(Into::into).collect();
        let is_ours = |finalizer: &String| finalizer == FINALIZER || finalizer.starts_with(SOURCE_FINALIZER);
        let (finalizers, others): (Vec<_>, Vec<_>) = object.finalizers().map(String::from).partition(is_ours);
        if records.is_empty() && finalizers.is_empty() {
            return None;
        }

        let mut metadata = json!({});
        if !records.is_empty() {
            metadata["annotations"] =
                records.iter().map(|key| (key.clone(), Value::Null)).collect::<Map<_, _>>().into();
        }
        // A merge patch replaces a list as a whole. The resourceVersion makes sure that no finalizer was added
        // since the list was read.
        if !finalizers.is_empty() {
            metadata["finalizers"] = others.into();
            metadata["resourceVersion"] = object.resource_version().into();
        }
        let (namespace, name) = (object.namespace().into(), object.name().into());
        Some(Self {
            kind: kind.clone(),
            namespace,
            name,
            records,
            finalizers,
            patch: json!({"metadata": metadata}),
            delete: false,
        })
    }

    /// Patches or deletes the object. Before each retry it reads the object again and builds a new patch.
    pub async fn remove(&self, client: &ApiClient) -> Result<(), Error> {
        let Self { kind, namespace, name, .. } = self;
        let mut is_first = true;
        let attempt = || {
            let is_first = std::mem::take(&mut is_first);
            async move {
                if self.delete {
                    let current = client.get(kind, namespace, name).await?;
                    return client
                        .delete(kind, namespace, name, current.uid(), current.resource_version())
                        .await
                        .map(drop);
                }
                let patch = if is_first {
                    self.patch.clone()
                } else {
                    let current = client.get(kind, namespace, name).await?;
                    let Some(removal) = Self::for_object(kind, &current) else { return Ok(()) };
                    removal.patch
                };
                client.patch(kind, namespace, name, &patch, Reply::Metadata).await.map(drop)
            }
        };
        let is_transient = |error: &Error| error.code().is_none_or(|code| matches!(code, 409 | 429 | 500..));
        match RetryIf::start(BACKOFF.delays().take(RETRIES), attempt, is_transient).await {
            Err(error) if error.is_not_found() => Ok(()),
            result => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_records_and_our_finalizers_are_removed() {
        let kind = Kind::namespace();
        let annotations = json!({"seen.bumper.dev/a": "", "bumper.dev/counter": "3", "bumper.dev/copy": ""});
        let finalizers = json!(["bumper.dev/mirror-1", "other", "bumper.dev/copies"]);
        let object =
            json!({"metadata": {"resourceVersion": "7", "annotations": annotations, "finalizers": finalizers}});
        assert_eq!(
            Removal::for_object(&kind, &Object(object)).unwrap().patch["metadata"],
            json!({"resourceVersion": "7", "annotations": {"seen.bumper.dev/a": null}, "finalizers": ["other"]})
        );
        assert!(Removal::for_object(&kind, &Object(json!({"metadata": {"finalizers": ["other"]}}))).is_none());
    }
}
