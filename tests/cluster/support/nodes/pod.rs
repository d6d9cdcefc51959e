//! Takes one pod from its creation to its removal.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::container::{Container, Deletion};
use super::sources::{Sources, items, text};
use super::{Cluster, Content};

/// The annotation that shows, as a [`Content`] in JSON, what a pod's containers read at their last start.
pub const READ: &str = "pods.example.com/read";

/// Each new value of this annotation has words that change how the running containers behave, until they exit.
pub const ORDER: &str = "pods.example.com/order";

pub struct Worker {
    cluster: Arc<Cluster>,
    pods: Api<Pod>,
    /// As the watch last showed it.
    pod: Pod,
    spec: Value,
    sources: Sources,
    /// The init containers come first.
    containers: Vec<Container>,
    created: Timestamp,
    /// When it came to its node.
    scheduled: Option<Timestamp>,
    deletion: Option<Deletion>,
    /// Each condition's status, and since when it has had it.
    conditions: BTreeMap<&'static str, (bool, Timestamp)>,
    last_patch: Value,
    last_warning: String,
}

impl Worker {
    pub(super) fn new(cluster: Arc<Cluster>, pod: Pod) -> Self {
        let (namespace, spec) = (pod.namespace().unwrap_or_default(), json!(pod.spec));
        let container = |is_init| {
            let reason = first_reason(&spec);
            move |spec: &Value| Container::new(spec.clone(), is_init, reason)
        };
        let init = items(&spec["initContainers"]).iter().map(container(true));
        Self {
            containers: init.chain(items(&spec["containers"]).iter().map(container(false))).collect(),
            pods: Api::namespaced(cluster.client.clone(), &namespace),
            sources: Sources::new(cluster.client.clone(), namespace),
            created: Timestamp::now(),
            scheduled: None,
            deletion: None,
            conditions: BTreeMap::new(),
            last_patch: Value::Null,
            last_warning: String::new(),
            cluster,
            pod,
            spec,
        }
    }

    pub async fn run(mut self, mut updates: UnboundedReceiver<Pod>) {
        let mut next_step = Some(self.created);
        loop {
            let wait = next_step.map(|at| Duration::try_from(Timestamp::now().duration_until(at)).unwrap_or_default());
            tokio::select! {
                // An order or a deletion that has come counts before the next step.
                biased;
                Some(pod) = updates.recv() => if !self.notice(pod) { continue },
                () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
                else => return,
            }
            next_step = match self.step().await {
                Ok(next_step) => next_step,
                // The pod is gone, or another has taken its name.
                Err(kube::Error::Api(status)) if status.code == 404 || status.message.contains("metadata.uid") => {
                    return;
                }
                Err(kube::Error::Api(status)) if status.code == 409 => Some(self.retry_at()),
                Err(error) => {
                    eprintln!("the simulated nodes could not run {}: {error}", self.pod.name_any());
                    Some(self.retry_at())
                }
            };
        }
    }

    /// Takes in an update of the pod, and says whether it calls for a step. Most only echo the status.
    fn notice(&mut self, pod: Pod) -> bool {
        let order = pod.annotations().get(ORDER).filter(|order| self.pod.annotations().get(ORDER) != Some(order));
        for container in self.containers.iter_mut().filter(|container| container.is_running()) {
            container.behaviour = container.behaviour.with_words(order.map_or("", String::as_str));
        }
        if let Some(seconds) = pod.metadata.deletion_grace_period_seconds {
            let at = self.deletion.map_or_else(Timestamp::now, |deletion| deletion.at);
            self.deletion = Some(Deletion { at, grace: SignedDuration::from_secs(seconds) });
        }
        let is_news = order.is_some() || self.deletion.is_some();
        self.pod = pod;
        is_news
    }

    /// Does what is due, reports it, and returns the time of the next step.
    async fn step(&mut self) -> kube::Result<Option<Timestamp>> {
        let cluster = self.cluster.clone();
        let _turn = cluster.turns.acquire().await;
        if self.scheduled.is_none() && !self.schedule().await? {
            return Ok(Some(self.retry_at()));
        }
        for container in &mut self.containers {
            container.advance(Timestamp::now(), self.deletion);
        }
        if self.deletion.is_none() {
            self.start_containers().await?;
        }
        let now = Timestamp::now();
        let patch = self.status(now);
        self.report(patch).await?;
        if self.has_ended() {
            let preconditions = Preconditions { uid: self.pod.uid(), resource_version: None };
            let at_once = DeleteParams::default().grace_period(0).preconditions(preconditions);
            self.pods.delete(&self.pod.name_any(), &at_once).await?;
        }
        let containers = self.containers.iter().take(self.unblocked());
        Ok(containers.filter_map(|container| container.changes_at(now, self.deletion)).min())
    }

    /// Says whether the pod now has a node.
    async fn schedule(&mut self) -> kube::Result<bool> {
        if self.pod.spec.as_ref().is_none_or(|spec| spec.node_name.is_none())
            && let Some(message) = self.cluster.scheduler.bind(&self.cluster.client, &self.pod).await?
        {
            let mut condition = self.condition("PodScheduled", false, "Unschedulable", self.created);
            condition["message"] = message.into();
            self.report(json!({"status": {"conditions": [condition]}})).await?;
            return Ok(false);
        }
        self.scheduled = Some(Timestamp::now());
        Ok(true)
    }

    async fn start_containers(&mut self) -> kube::Result<()> {
        let (now, retry_at, unblocked) = (Timestamp::now(), self.retry_at(), self.unblocked());
        let is_due = |container: &Container| container.starts_at().is_some_and(|at| at <= now);
        if !self.containers.iter().take(unblocked).any(is_due) {
            return Ok(());
        }
        if let Err(message) = self.sources.mount(&self.spec).await {
            for container in &mut self.containers {
                container.wait(first_reason(&self.spec), None, retry_at);
            }
            return self.warn("FailedMount", message).await;
        }
        for container in self.containers.iter_mut().take(unblocked).filter(|container| is_due(container)) {
            let image = text(&container.spec["image"]).to_owned();
            if image.contains("unpullable") {
                container.wait("ImagePullBackOff", Some(format!("Back-off pulling image {image:?}")), retry_at);
                continue;
            }
            match self.sources.content_for(&container.spec).await {
                Ok(content) => {
                    let behaviour = (self.cluster.app)(&self.pod, &image, &content);
                    container.start(Timestamp::now(), content, behaviour);
                }
                Err(message) => container.wait("CreateContainerConfigError", Some(message), retry_at),
            }
        }
        Ok(())
    }

    /// How many of the containers wait for no init container.
    fn unblocked(&self) -> usize {
        self.containers.iter().position(Container::blocks_the_next).map_or(self.containers.len(), |index| index + 1)
    }

    fn has_ended(&self) -> bool {
        self.deletion.is_some() && !self.containers.iter().any(Container::is_running)
    }

    /// An old pod tries less often, so that one which a test leaves waiting costs next to nothing.
    fn retry_at(&self) -> Timestamp {
        let now = Timestamp::now();
        now + (now.duration_since(self.created) / 4)
            .clamp(SignedDuration::from_millis(250), SignedDuration::from_secs(10))
    }

    fn status(&mut self, now: Timestamp) -> Value {
        let name = format!("{}_{}", self.pod.name_any(), self.pod.namespace().unwrap_or_default());
        let name = format!("{name}({})", self.pod.uid().unwrap_or_default());
        let statuses = |containers: &[Container]| containers.iter().map(|it| it.status(now, &name)).collect::<Value>();
        let (init, main) = self.containers.split_at(items(&self.spec["initContainers"]).len());
        let phase = match self.has_ended() {
            true if main.iter().all(Container::has_completed) => "Succeeded",
            true => "Failed",
            false if main.iter().all(Container::has_started) => "Running",
            false => "Pending",
        };
        let read: Content = self.containers.iter().flat_map(|container| container.content.clone()).collect();
        let mut patch = json!({
            "metadata": {"annotations": {READ: json!(read).to_string()}},
            "status": {
                "phase": phase,
                "startTime": self.scheduled.map(Time),
                "initContainerStatuses": statuses(init),
                "containerStatuses": statuses(main),
            },
        });
        let is_initialized = !init.iter().any(Container::blocks_the_next);
        let is_ready = self.containers.iter().all(|container| container.is_ready(now));
        patch["status"]["conditions"] = json!([
            self.condition("Initialized", is_initialized, "ContainersNotInitialized", now),
            self.condition("ContainersReady", is_ready, "ContainersNotReady", now),
            self.condition("Ready", is_ready, "ContainersNotReady", now),
        ]);
        patch
    }

    /// The controllers count `minReadySeconds` from a condition's time, so that moves only with its status.
    fn condition(&mut self, name: &'static str, holds: bool, reason: &str, now: Timestamp) -> Value {
        let last = self.conditions.entry(name).or_insert((holds, now));
        if last.0 != holds {
            *last = (holds, now);
        }
        let (status, reason) = if holds { ("True", "") } else { ("False", reason) };
        json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": Time(last.1)})
    }

    /// Patches the status, unless it has nothing new to say.
    async fn report(&mut self, mut patch: Value) -> kube::Result<()> {
        patch["metadata"]["uid"] = self.pod.uid().into();
        if patch != self.last_patch {
            self.pods.patch_status(&self.pod.name_any(), &PatchParams::default(), &Patch::Strategic(&patch)).await?;
            self.last_patch = patch;
        }
        Ok(())
    }

    /// Creates an Event, unless it would repeat the last.
    async fn warn(&mut self, reason: &str, message: String) -> kube::Result<()> {
        if message != self.last_warning {
            let mut event = Event {
                involved_object: self.pod.object_ref(&()),
                type_: Some("Warning".to_owned()),
                reason: Some(reason.to_owned()),
                message: Some(message.clone()),
                last_timestamp: Some(Time(Timestamp::now())),
                ..Event::default()
            };
            event.metadata.generate_name = Some(format!("{}-", self.pod.name_any()));
            let events = Api::namespaced(self.cluster.client.clone(), &self.pod.namespace().unwrap_or_default());
            events.create(&PostParams::default(), &event).await?;
            self.last_warning = message;
        }
        Ok(())
    }
}

/// Why the containers of a pod with this spec wait before their first start.
fn first_reason(spec: &Value) -> &'static str {
    if items(&spec["initContainers"]).is_empty() { "ContainerCreating" } else { "PodInitializing" }
}
