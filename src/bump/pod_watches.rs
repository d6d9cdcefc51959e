//! Watches the pods of each namespace for as long as the index needs them.
//!
//! Each namespace has a watch of its own, so that one tenant's pods delay no other's verdict.

use std::{collections::BTreeMap, sync::Arc};

use tokio_util::task::AbortOnDropHandle;

use super::{Bumper, engine::pods::PodWatch, model::pod};
use crate::{
    base::object::{Name, Update},
    k8s::{
        Query,
        watch::{Watch, WatchEvent},
    },
};

#[derive(Default)]
pub struct PodWatches(BTreeMap<Name, AbortOnDropHandle<()>>);

/// Returns the query for the pods of one namespace, or with `None` of all. Those that have completed say nothing.
pub fn query(namespace: Option<Name>) -> Query {
    Query { fields: "status.phase!=Succeeded".into(), ..Query::new(pod::kind(), namespace) }
}

impl PodWatches {
    /// Starts and stops what the index has asked for.
    pub fn serve(&mut self, bumper: &Arc<Bumper>) {
        let requests = bumper.engine.lock().take_pod_watches();
        for request in requests {
            match request {
                PodWatch::Start(namespace) if self.0.len() >= bumper.context.spare_files => {
                    tracing::warn!(%namespace, "the limit on open files leaves no room to watch its pods; raise it");
                    bumper.update_index(|index, now| index.update_pods(&namespace, &Update::Failed, now));
                }
                PodWatch::Start(namespace) => {
                    let task = tokio::spawn(watch(bumper.clone(), namespace.clone()).run());
                    self.0.insert(namespace, AbortOnDropHandle::new(task));
                }
                PodWatch::Stop(namespace) => _ = self.0.remove(&namespace),
            }
        }
    }
}

fn watch(bumper: Arc<Bumper>, namespace: Name) -> Watch {
    let (client, query) = (bumper.context.client.clone(), query(Some(namespace.clone())));
    let health = bumper.context.health.register(&query.kind.resource()).optional();
    Watch::new(&client, query, health, move |event| match event {
        WatchEvent::Update(update) => bumper.update_index(|index, now| index.update_pods(&namespace, &update, now)),
        WatchEvent::Up => bumper.update_index(|index, now| index.resume_pods(&namespace, now)),
        WatchEvent::Discovered(_) | WatchEvent::Down(_) => {}
    })
}
