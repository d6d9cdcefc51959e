//! What the bumping loop asks of the revisions loop, which has the content and the rights for it.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Bumper,
    engine::{
        index::{Errand, Response, Write},
        queue::Job,
    },
};
use crate::{
    base::{
        object::{Name, Object},
        pins::{Pins, Suffix},
    },
    k8s::Error,
    rule::path::merge,
};

impl Bumper {
    pub(super) async fn run_errand(&self, job: &Job, errand: Errand) -> Result<(), Error> {
        let (namespace, mut lost) = (&job.key.namespace, Vec::new());
        self.send(job, async {
            match &errand {
                _ if self.context.dry_run => {}
                Errand::FindRevisions { pins, .. } => {
                    for pin in pins.missing_from(&Pins::default()) {
                        if self.revisions.provide(namespace, &pin).await?.is_err() {
                            lost.push(pin.suffix);
                        }
                    }
                }
                Errand::DeletePod { name, uid } => self.revisions.delete_stuck_pod(namespace, name, uid).await?,
            }
            Ok(Response::Errand(errand, lost))
        })
        .await
    }

    /// A pin is written only once its revision exists.
    pub(super) async fn provide_revisions(&self, write: &Write) -> Result<(), Error> {
        for pin in &write.revisions {
            self.revisions.provide(&write.dependent.namespace, pin).await?.map_err(|why| why.into_error(pin))?;
        }
        Ok(())
    }

    /// Has the ReplicaSet or ControllerRevision removed that was rolled back, or that a release had before its pins were moved.
    pub(super) fn clear_away_release(&self, job: &Job, write: &Write, workload: &Object) {
        let path = self.watch_plan.rule(job.key.target).workload.as_ref().map(|workload| &workload.template);
        if let Some((back, path)) = write.short_lived.as_ref().zip(path) {
            let moved = path.get(&workload.0).clone();
            let mut short_lived = moved.clone();
            merge(&mut short_lived, path.get(back).clone());
            self.revisions.remove_short_lived(write.dependent.clone(), short_lived, moved);
        }
    }

    pub(super) async fn listen_to_revisions(self: Arc<Self>, mut deleted: UnboundedReceiver<(Name, Suffix)>) {
        while let Some((namespace, suffix)) = deleted.recv().await {
            self.update_index(|index, now| index.doubt_revision(&namespace, suffix, now));
        }
    }
}
