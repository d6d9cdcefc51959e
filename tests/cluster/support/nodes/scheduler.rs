//! Binds pods to nodes. It honours cordons, `nodeSelector` and a DaemonSet's choice, but no taint or other affinity.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// Registers a node that takes pods.
pub async fn add_node(client: &Client, name: &str) -> kube::Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    let mut node = Node::default();
    node.metadata.name = Some(name.to_owned());
    node.labels_mut().insert("kubernetes.io/hostname".to_owned(), name.to_owned());
    nodes.create(&PostParams::default(), &node).await?;
    // Admission taints a new node as not ready.
    nodes.patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": {"taints": null}}))).await.map(drop)
}

/// A node with this label is too full for further pods that are labelled `app: APP` in that namespace.
pub fn no_room_label(namespace: &str, app: &str) -> String {
    format!("{namespace}.no-room.example.com/{app}")
}

#[derive(Default)]
pub struct Scheduler {
    /// How many pods each owner has had, by its uid. Its pods take the nodes in turn.
    placed: Mutex<HashMap<Option<String>, usize>>,
}

impl Scheduler {
    /// Binds the pod to a node, or else returns the message that says why none fits.
    pub async fn bind(&self, client: &Client, pod: &Pod) -> kube::Result<Option<String>> {
        let nodes = Api::<Node>::all(client.clone()).list(&ListParams::default()).await?.items;
        let fitting: Vec<_> = nodes.iter().filter(|node| objection(pod, node).is_none()).collect();
        if fitting.is_empty() {
            let mut objections: Vec<_> = nodes.iter().filter_map(|node| objection(pod, node)).collect();
            objections.sort_unstable();
            let counts = objections.chunk_by(|a, b| a == b).map(|same| format!("{} {}", same.len(), same[0]));
            let counts = counts.collect::<Vec<_>>().join(", ");
            return Ok(Some(format!("0/{} nodes are available: {counts}.", nodes.len())));
        }
        let owner = pod.owner_references().first().map(|owner| owner.uid.clone());
        let turn = *self.placed.lock().entry(owner).and_modify(|placed| *placed += 1).or_default();
        let node = fitting[turn % fitting.len()].name_any();
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name_any(), "uid": pod.uid()},
            "target": {"kind": "Node", "name": node},
        });
        let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        let _: Value = pods.create_subresource("binding", &pod.name_any(), &PostParams::default(), &binding).await?;
        Ok(None)
    }
}

/// Why the pod does not fit on the node, as the real scheduler puts it.
fn objection(pod: &Pod, node: &Node) -> Option<&'static str> {
    let mut selector = pod.spec.iter().flat_map(|spec| spec.node_selector.iter().flatten());
    let daemon_node = node_of_daemon(pod);
    let app = pod.labels().get("app").map_or("", String::as_str);
    if selector.any(|(key, value)| node.labels().get(key) != Some(value))
        || daemon_node.is_some_and(|name| *name != node.name_any())
    {
        Some("node(s) didn't match Pod's node affinity/selector")
    } else if daemon_node.is_none() && node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)) {
        Some("node(s) were unschedulable")
    } else if node.labels().contains_key(&no_room_label(&pod.namespace().unwrap_or_default(), app)) {
        Some("Insufficient cpu")
    } else {
        None
    }
}

/// The DaemonSet controller names each pod's node in an affinity.
fn node_of_daemon(pod: &Pod) -> Option<&String> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let term = affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms.first()?;
    term.match_fields.as_ref()?.first()?.values.as_ref()?.first()
}
