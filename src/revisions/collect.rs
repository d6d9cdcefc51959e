//! Deletes the revisions that nothing names, apart from the last five of each source.
//!
//! A namespace is swept soon after it has got a revision. Pods and old ReplicaSets go later than that, so it is swept
//! again at ever longer intervals, for as long as a source there has more than five.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::{Instant, sleep_until};

use super::{Revisions, model::find_suffixes, template_keeper};
use crate::{
    base::object::{Kind, Name, Object, SourceKind},
    k8s::{Error, Query, discovery},
};

const FIRST_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_INTERVAL: Duration = Duration::from_hours(6);

impl Revisions {
    pub(super) async fn collect(&self) {
        // For each namespace, when it is next swept and how long the wait for that is.
        let mut schedule = BTreeMap::<Name, (Instant, Duration)>::new();
        let mut leadership = self.context.leadership.clone();
        loop {
            leadership.held().await;
            let soon = (Instant::now() + FIRST_INTERVAL, FIRST_INTERVAL);
            for namespace in self.catalog.lock().take_grown().into_iter().filter(|_| !self.context.dry_run) {
                schedule.entry(namespace).and_modify(|next| *next = (next.0.min(soon.0), soon.1)).or_insert(soon);
            }
            let Some((namespace, (due, interval))) = schedule.iter().min_by_key(|(_, next)| **next) else {
                self.wake.notified().await;
                continue;
            };
            let (namespace, interval) = (namespace.clone(), (*interval * 2).min(LONGEST_INTERVAL));
            tokio::select! {
                biased;
                () = sleep_until(*due) => {}
                () = self.wake.notified() => continue,
            }
            if let Err(error) = self.sweep(&namespace).await {
                tracing::warn!(%namespace, cause = format!("{error}{}", error.advice()), "cannot delete unused revisions");
            }
            if self.catalog.lock().surplus(&namespace, &BTreeSet::new()).is_empty() {
                schedule.remove(&namespace);
            } else {
                schedule.insert(namespace, (Instant::now() + interval, interval));
            }
        }
    }

    /// A pin passes from a workload to its ReplicaSet and on to a pod, so in this order no list can miss it.
    async fn sweep(&self, namespace: &Name) -> Result<(), Error> {
        let (client, known) = (&self.context.client, self.catalog.lock().suffixes_in(namespace));
        let keepers: BTreeSet<_> = self.kinds.iter().map(template_keeper).collect();
        let mut named = BTreeSet::new();
        for kind in self.kinds.iter().chain(&keepers).chain([&Kind::new("v1", "Pod", "pods")]) {
            if self.catalog.lock().surplus(namespace, &named).is_empty() {
                return Ok(());
            }
            let Some(served) = discovery::find(client, &kind.api_version, &kind.name).await? else { continue };
            let mut note = |suffix| named.extend(known.get(&suffix));
            // A workload's record names the revisions of a rollback. Its ReplicaSets have outdated copies of that.
            let pointers: &[_] = if self.kinds.contains(kind) { &[""] } else { &["/spec", "/data"] };
            let look_at = |object: Object| {
                pointers.iter().filter_map(|it| object.0.pointer(it)).for_each(|part| find_suffixes(part, &mut note));
            };
            client.list(&Query::new(served.kind, Some(namespace.clone())), look_at).await?;
        }

        let surplus = self.catalog.lock().surplus(namespace, &named);
        for revision in surplus.iter().filter(|revision| known.contains(&revision.pin.suffix)) {
            let _lock = self.lock(namespace, revision.pin.suffix).await;
            if !self.context.leadership.is_held() || !self.catalog.lock().is_still_surplus(namespace, revision) {
                continue;
            }
            let name = revision.pin.revision_name();
            match client.delete_by_uid(&SourceKind::ConfigMap.kind(), namespace, &name, &revision.uid).await {
                Err(error) if !error.is_not_found() && !error.is_conflict() => return Err(error),
                _ => tracing::debug!(%namespace, revision = name, "deleted"),
            }
            self.catalog.lock().remove(namespace, &revision.uid);
        }
        Ok(())
    }
}
