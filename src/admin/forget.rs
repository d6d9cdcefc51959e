//! Finding and removing what bumper has left on objects: records and finalizers.
//!
//! Never a counter, as whatever watches one would take its removal for a change.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio_retry::RetryIf;

use crate::{
    base::object::{Kind, Name, Object},
    config::Config,
    copy::model::{
        api::{Api, FINALIZER},
        item::SOURCE_FINALIZER,
    },
    k8s::{ApiClient, Error, Query, Reply, backoff::Backoff, discovery},
    rule::RECORD_PREFIX,
};

const BACKOFF: Backoff = Backoff { initial: Duration::from_millis(50), max: Duration::from_secs(2) };
const RETRIES: usize = 8;

/// What is to be removed from one object.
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

/// Without a `namespace`, it keeps to those of the config: the rest may be another install's.
/// It looks past the rules' selectors and names, since an earlier config may have had others.
pub async fn search(client: &ApiClient, config: &Config, namespace: Option<&str>) -> Result<Vec<Removal>, Error> {
    let scope = namespace.map(Name::from);
    let scopes = if scope.is_some() { vec![scope.clone()] } else { config.scopes() };
    let mut queries = Vec::<Query>::new();
    for kind in config.rules.iter().flat_map(|rule| &rule.kinds) {
        let served = discovery::find(client, &kind.api_version, &kind.name).await?;
        if let Some(served) = served.filter(|_| queries.iter().all(|query| !query.kind.is_same_as(kind))) {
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

    let mut queries: Vec<_> = config.copies.mirrors.iter().map(|kind| Query::sources(*kind, scope.clone())).collect();
    let mirror = Api::Mirror.kind();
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
        client.list(&query, |object| removals.extend(Removal::on(&query.kind, &object))).await?;
    }
    Ok(removals)
}

impl Removal {
    fn on(kind: &Kind, object: &Object) -> Option<Self> {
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
        // A list is replaced whole, so it must be the list that was seen.
        if !finalizers.is_empty() {
            metadata["finalizers"] = others.into();
            metadata["resourceVersion"] = object.resource_version().into();
        }
        let (namespace, name) = (object.namespace().into(), object.name().into());
        Some(Self { kind: kind.clone(), namespace, name, records, finalizers, patch: json!({"metadata": metadata}) })
    }

    pub async fn remove(&self, client: &ApiClient) -> Result<(), Error> {
        let Self { kind, namespace, name, .. } = self;
        let mut is_first = true;
        let attempt = || {
            let is_first = std::mem::take(&mut is_first);
            async move {
                let fresh = if is_first { None } else { Self::on(kind, &client.get(kind, namespace, name).await?) };
                let Some(removal) = fresh.as_ref().or(is_first.then_some(self)) else { return Ok(()) };
                client.patch(kind, namespace, name, &removal.patch, Reply::Metadata).await.map(drop)
            }
        };
        let may_pass = |error: &Error| error.code().is_none_or(|code| matches!(code, 409 | 429 | 500..));
        match RetryIf::start(BACKOFF.delays().take(RETRIES), attempt, may_pass).await {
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
            Removal::on(&kind, &Object(object)).unwrap().patch["metadata"],
            json!({"resourceVersion": "7", "annotations": {"seen.bumper.dev/a": null}, "finalizers": ["other"]})
        );
        assert!(Removal::on(&kind, &Object(json!({"metadata": {"finalizers": ["other"]}}))).is_none());
    }
}
