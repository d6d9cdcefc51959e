//! Runs the test bed's simulated nodes on the demo's cluster, whose kubeconfig is the only argument.
//!
//! It prints a line for the timeline whenever a Deployment is `starting`, `crashing`, `restored` or `ready`.

#[path = "../tests/cluster/support/nodes/mod.rs"]
#[allow(unused_imports, reason = "only the tests look into the pods and give them orders")]
mod nodes;

use std::collections::{HashMap, HashSet};
use std::error::Error;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use kube_runtime::{WatchStreamExt, watcher};

use nodes::{Behaviour, Content};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let kubeconfig = Kubeconfig::read_from(std::env::args_os().nth(1).ok_or("usage: demo-nodes KUBECONFIG")?)?;
    let client = Client::try_from(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?)?;
    for name in nodes::NODES {
        nodes::add_node(&client, name).await?;
    }
    tokio::join!(nodes::run(client.clone(), Box::new(shop)), print_rollouts(client));
    Ok(())
}

/// The demo's app takes a second to start, and crashes unless `workers` is a number.
fn shop(pod: &Pod, _image: &str, content: &Content) -> Behaviour {
    let behaviour = Behaviour::HEALTHY.with_words("start=1s backoff=10s");
    if content.iter().all(|(key, value)| !key.ends_with("/workers") || value.parse::<u64>().is_ok()) {
        return behaviour;
    }
    println!("crashing {}", pod.labels().get("app").unwrap_or(&pod.name_any()));
    behaviour.with_words("crash")
}

async fn print_rollouts(client: Client) {
    let watch = watcher(Api::<Deployment>::default_namespaced(client), watcher::Config::default());
    let mut deployments = watch.default_backoff().applied_objects().boxed();
    let (mut templates, mut rolling) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    while let Some(event) = deployments.next().await {
        let Ok(Deployment { metadata, spec: Some(spec), status: Some(status) }) = event else { continue };
        let name = metadata.name.unwrap_or_default();
        let counts = [status.replicas, status.updated_replicas, status.available_replicas];
        let has_finished = status.observed_generation == metadata.generation && counts == [spec.replicas; 3];
        let earlier = templates.entry(name.clone()).or_default();
        if earlier.last() != Some(&spec.template) {
            println!("{} {name}", if earlier.contains(&spec.template) { "restored" } else { "starting" });
            earlier.push(spec.template);
            rolling.insert(name);
        } else if has_finished && rolling.remove(&name) {
            println!("ready {name}");
        }
    }
}
