//! Finds what Reloader or Wave have put on a workload, and only they would take off again.
//!
//! An administrator applies the patches, so text that a tenant wrote goes into one only if it is a valid name.

use serde_json::{Value, json};

use super::{
    Comparison,
    difference::{Difference, Differences, Patch, Reason},
    workload::{Workload, WorkloadKind},
};
use crate::base::{
    names::{is_dns_subdomain, is_key},
    object::{SourceKind, elements},
    well_known::RELOADER_PAUSED_AT,
};

const FINALIZER: &str = "wave.pusher.com/finalizer";
const INVALID_SCHEDULER: &str = "wave.pusher.com/invalid";
/// The annotation in which Wave keeps the name of the real scheduler.
const REAL_SCHEDULER: &str = "wave.pusher.com/scheduling-disabled";

pub fn find(workload: Workload<'_>, comparison: &Comparison<'_>, found: &mut Differences) {
    if !workload.kind.is_in_apps() {
        return;
    }
    let object = workload.object;
    let paused_at =
        Some(comparison.reloader.key(RELOADER_PAUSED_AT)).filter(|key| is_key(key)).unwrap_or(RELOADER_PAUSED_AT);
    let is_paused = workload.kind == WorkloadKind::Deployment && object.0["spec"]["paused"] == true;
    if is_paused && object.annotations().get(paused_at).is_some() {
        let detail = "Reloader has paused it; if Reloader is removed before it resumes it, nothing rolls out any more";
        let patch = json!({"metadata": {"annotations": {paused_at: null}}, "spec": {"paused": false}});
        found.add(None, Difference::new(Reason::LeftPaused, detail).patch(patch_workload(workload, &patch)));
    }
    if workload.template()["spec"]["schedulerName"] == INVALID_SCHEDULER {
        let detail = "Wave has given it a scheduler that does not exist, so without Wave its pods stay pending";
        let real = object.annotations().get(REAL_SCHEDULER).filter(|name| is_dns_subdomain(name));
        let patch = json!({
            "metadata": {"annotations": {REAL_SCHEDULER: null}},
            "spec": {"template": {"spec": {"schedulerName": real.unwrap_or("default-scheduler")}}},
        });
        let mut difference = Difference::new(Reason::LeftUnschedulable, detail).patch(patch_workload(workload, &patch));
        if workload.kind == WorkloadKind::StatefulSet {
            difference =
                difference.remedy("after the fix, delete its pending pods, as a StatefulSet may not replace them");
        }
        found.add(None, difference);
    }
    if object.finalizers().any(|finalizer| finalizer == FINALIZER) {
        add_finalizer(workload, comparison, found);
    }
}

/// Old versions of Wave also made the workload an owner of its sources. The finalizer is what keeps the garbage
/// collector from deleting those along with the workload, so the owner references must go first.
fn add_finalizer(workload: Workload<'_>, comparison: &Comparison<'_>, found: &mut Differences) {
    let (namespace, uid) = (workload.object.namespace(), workload.object.uid());
    let sources = SourceKind::ALL.into_iter().flat_map(|kind| comparison.sources.in_namespace(kind, namespace));
    let owned: Vec<_> = sources
        .filter(|(_, source)| elements(&source.0["metadata"]["ownerReferences"]).any(|owner| owner["uid"] == uid))
        .map(|(key, _)| key)
        .collect();

    let mut detail = "it has Wave's finalizer, so without Wave its deletion never ends".to_owned();
    if !owned.is_empty() {
        detail += "; it also owns these sources, which would be deleted with it";
    }
    let mut difference = Difference::new(Reason::LeftFinalizer, detail);
    if comparison.sources.is_complete() {
        let disown = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": uid}]}});
        for source in &owned {
            let patch = Patch { kind: source.kind.kind(), name: source.name.to_string(), body: disown.to_string() };
            difference = difference.patch(patch);
        }
        let release = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}});
        difference = difference.patch(patch_workload(workload, &release));
    } else {
        difference = difference.remedy("run this check again with the right to list ConfigMaps and Secrets");
    }
    difference.sources = owned.into_iter().map(|source| workload.label(source)).collect();
    found.add(None, difference);
}

fn patch_workload(workload: Workload<'_>, body: &Value) -> Patch {
    Patch { kind: workload.kind.kind(), name: workload.object.name().into(), body: body.to_string() }
}
