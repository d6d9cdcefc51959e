//! Finds and removes the records and finalizers that bumper has left on objects.
//!
//! Counters are never removed. Whatever watches a counter would see its removal as a change, and restart.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio_retry::RetryIf;

use crate::{
    base::object::{Kind, Name, Object},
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

/// The records and finalizers to remove from one object.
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
    if let Some(selector) = config.namespace_selector.as_ref().filter(|_| scope.is_none()) {
        let selected = client.collect(&Query::namespaces().labelled(selector)).await?;
        let selected: BTreeSet<_> = selected.iter().map(Object::name).chain([""]).collect();
        removals.retain(|removal| selected.contains(&*removal.namespace));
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

async fn find(client: &ApiClient, queries: Vec<Query>) -> Result<Vec<Removal>, Error> {
    let mut removals = Vec::new();
    for query in queries.into_iter().map(Query::metadata) {
        client.list(&query, |object| removals.extend(Removal::for_object(&query.kind, &object))).await?;
    }
    Ok(removals)
}

impl Removal {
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
        Some(Self { kind: kind.clone(), namespace, name, records, finalizers, patch: json!({"metadata": metadata}) })
    }

    /// Patches the object. Before each retry it reads the object again and builds a new patch.
    pub async fn remove(&self, client: &ApiClient) -> Result<(), Error> {
        let Self { kind, namespace, name, .. } = self;
        let mut is_first = true;
        let attempt = || {
            let is_first = std::mem::take(&mut is_first);
            async move {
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
