//! A stand-in for the scheduler and the kubelets, which the tests, the benchmark and the demo share.
//!
//! One watch brings the pods, and each pod has a task that sleeps until its next step. No program runs: an [`App`]
//! says how a container behaves with what it has read.

mod behaviour;
mod container;
mod pod;
mod scheduler;
mod sources;

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt};
use kube_runtime::watcher::Event;
use kube_runtime::{WatchStreamExt, watcher};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

pub use behaviour::Behaviour;
pub use pod::{ORDER, READ};
pub use scheduler::{add_node, no_room_label};
pub use sources::Content;

/// The nodes that a cluster begins with.
pub const NODES: [&str; 2] = ["node-a", "node-b"];

/// How many pods take a step at the same time. Each needs a connection of its own.
const CONCURRENCY: usize = 16;

/// It is called at each start of a container, with the pod, the image, and what the container has read.
pub type App = Box<dyn Fn(&Pod, &str, &Content) -> Behaviour + Send + Sync>;

/// What the tasks of all pods share.
struct Cluster {
    client: Client,
    app: App,
    scheduler: scheduler::Scheduler,
    turns: Semaphore,
}

/// Runs the pods of all namespaces, until the future is dropped.
pub async fn run(client: Client, app: App) {
    let mut events = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default()).default_backoff().boxed();
    let scheduler = scheduler::Scheduler::default();
    let cluster = Arc::new(Cluster { client, app, scheduler, turns: Semaphore::new(CONCURRENCY) });
    let mut tasks = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                let (updates, _) = tasks.entry(pod.uid()).or_insert_with(|| {
                    let (updates, receiver) = mpsc::unbounded_channel();
                    let task = pod::Worker::new(cluster.clone(), pod.clone()).run(receiver);
                    (updates, AbortOnDropHandle::new(tokio::spawn(task)))
                });
                // The task of a pod that has ended no longer listens.
                updates.send(pod).ok();
            }
            Ok(Event::Delete(pod)) => drop(tasks.remove(&pod.uid())),
            Ok(Event::Init | Event::InitDone) => {}
            Err(error) => eprintln!("the simulated nodes could not watch the pods: {error}"),
        }
    }
}
