//! Clears away what Kubernetes leaves behind when a pod template's pins move, or move back.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio_retry::Retry;

use super::Revisions;
use crate::{
    base::object::{Kind, Object, ObjectRef, Strings, elements},
    k8s::{Error, Query, backoff::Backoff},
};

const POLLS: Backoff = Backoff { initial: Duration::from_millis(100), max: Duration::from_secs(10) };
/// These take about half an hour. A ReplicaSet that still has pods by then is not short-lived.
const MAX_POLLS: usize = 240;

/// The kind of the objects in which a workload's controller keeps its earlier pod templates.
pub fn template_keeper(workload: &Kind) -> Kind {
    match &*workload.name {
        "StatefulSet" | "DaemonSet" => Kind::new("apps/v1", "ControllerRevision", "controllerrevisions"),
        _ => Kind::new("apps/v1", "ReplicaSet", "replicasets"),
    }
}

impl Revisions {
    /// Deletes a StatefulSet's pod that has failed with a template that was then taken back.
    pub async fn delete_stuck_pod(&self, namespace: &str, name: &str, uid: &str) -> Result<(), Error> {
        match self.context.client.delete_by_uid(&Kind::new("v1", "Pod", "pods"), namespace, name, uid).await {
            Ok(_) => tracing::info!(namespace, pod = name, "deleted a pod of the template that was rolled back"),
            Err(error) if error.is_not_found() || error.is_conflict() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A release whose pins are moved leaves a ReplicaSet or ControllerRevision with the new image and the old content.
    /// `kubectl rollout undo` would land on that, so this removes it once it has no pods. The same goes for one that was
    /// rolled back.
    pub fn remove_short_lived(self: &Arc<Self>, workload: ObjectRef, short_lived: Value, moved: Value) {
        let (revisions, mut removals) = (self.clone(), self.removals.lock());
        while removals.try_join_next().is_some() {}
        if self.kinds.contains(&workload.kind) && workload.kind.group() == "apps" {
            removals.spawn(async move {
                let attempt = || revisions.try_to_remove(&workload, &short_lived, &moved);
                if let Err(Some(error)) = Retry::start(POLLS.delays().take(MAX_POLLS), attempt).await {
                    tracing::warn!(%workload, cause = %error, "cannot remove the pod template that it had for a moment");
                }
            });
        }
    }

    /// It fails with `None` while it is too early.
    async fn try_to_remove(
        &self,
        workload: &ObjectRef,
        short_lived: &Value,
        moved: &Value,
    ) -> Result<(), Option<Error>> {
        let (client, kind, namespace) = (&self.context.client, template_keeper(&workload.kind), &workload.namespace);
        let labels = Strings(&moved["metadata"]["labels"]).iter();
        let shared = labels.filter(|(key, value)| short_lived["metadata"]["labels"][key] == *value);
        let selector = shared.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
        let (mut found, mut has_moved) = (None, false);
        let query = Query::new(kind.clone(), Some(namespace.clone())).labelled(&selector);
        let look_at = |keeper: Object| {
            if elements(&keeper.0["metadata"]["ownerReferences"]).any(|owner| owner["uid"] == *workload.uid) {
                has_moved |= keeps(&keeper, moved);
                found = found.take().or(Some(keeper).filter(|keeper| keeps(keeper, short_lived)));
            }
        };
        client.list(&query, look_at).await?;
        let Some(keeper) = found else { return has_moved.then_some(()).ok_or(None) };
        if !has_moved || self.has_pods(&keeper).await? {
            return Err(None);
        }
        if self.context.leadership.is_held() {
            client.delete(&kind, namespace, keeper.name(), keeper.uid(), keeper.resource_version()).await?;
        }
        Ok(())
    }

    async fn has_pods(&self, keeper: &Object) -> Result<bool, Error> {
        if keeper.0["spec"]["replicas"].as_u64() > Some(0) {
            return Ok(true);
        }
        // A StatefulSet labels its pods with the whole name of a ControllerRevision, and the others with a hash.
        let label = if keeper.0["data"].is_null() { "pod-template-hash" } else { "controller-revision-hash" };
        let hash = keeper.labels().get(label).unwrap_or(keeper.name());
        let pods = Query::new(Kind::new("v1", "Pod", "pods"), Some(keeper.namespace().into())).metadata();
        let mut has_pods = false;
        self.context.client.list(&pods.labelled(&format!("{label}={hash}")), |_| has_pods = true).await?;
        Ok(has_pods)
    }
}

/// Whether a ReplicaSet or ControllerRevision holds this pod template.
fn keeps(keeper: &Object, template: &Value) -> bool {
    let kept = &keeper.0.get("data").unwrap_or(&keeper.0)["spec"]["template"];
    let has_same = |field: &str| {
        let [kept, wanted] = [kept, template].map(|it| Strings(&it["metadata"][field]).iter());
        kept.filter(|(key, _)| *key != "pod-template-hash").eq(wanted)
    };
    kept["spec"] == template["spec"] && has_same("labels") && has_same("annotations")
}
