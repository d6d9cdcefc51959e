//! The floor: a bare client that sends bumper's patches to bumper's objects, under bumper's account.
//!
//! Its patches leave the objects as bumper would, so the next bumper finds nothing to repair.

use std::time::Instant;

use hyper::Method;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ListMeta, jiff::Timestamp};
use serde_json::{Value, json};

use crate::bed::Bed;
use crate::client::{Call, Client};
use crate::fixtures::{DECOY, SHARED};
use crate::fleet::{self, DEPLOYMENTS};
use crate::observer::metadata;
use crate::support::{CONFIGMAP, DEPLOYMENT, Kind, MODEL, With};

const COUNTER: &str = "bumper.dev/counter";

pub const MODELS: &str = "/apis/example.com/v1/models";

/// What one change must reach.
pub struct Work {
    kind: Kind,
    /// Lists the objects.
    pub path: &'static str,
    /// The part of each that shows the delivery.
    pub pointer: &'static str,
    /// What is edited ahead of the floor's patches.
    pub source: &'static str,
    /// What bumper watches, as far as a run causes events there.
    watches: &'static [&'static str],
    /// From an object and the source's new value.
    patch: fn(&Value, &str) -> Value,
}

/// A record keeps its digests, so the real source must stay as it is.
pub const BUMPS: Work = Work {
    kind: MODEL,
    path: MODELS,
    pointer: "/metadata/annotations/bumper.dev~1counter",
    source: DECOY,
    watches: &[MODELS, "/api/v1/configmaps"],
    patch: bump,
};

pub const WORKLOAD_BUMPS: Work = Work {
    kind: DEPLOYMENT,
    path: DEPLOYMENTS,
    pointer: fleet::COUNTER,
    source: DECOY,
    watches: &[DEPLOYMENTS, "/api/v1/configmaps"],
    patch: bump_workload,
};

pub const COPIES: Work = Work {
    kind: CONFIGMAP,
    path: "/api/v1/configmaps?fieldSelector=metadata.name%3Dshared,metadata.namespace!%3Dapps",
    pointer: "/data/value",
    source: SHARED,
    watches: &["/api/v1/configmaps"],
    patch: copy,
};

fn bump(dependent: &Value, _: &str) -> Value {
    let (count, patch) = record_bump(dependent, "seen.bumper.dev/models");
    patch.with(json!({"metadata": {"annotations": {COUNTER: count}}}))
}

fn bump_workload(workload: &Value, _: &str) -> Value {
    let (count, patch) = record_bump(workload, "seen.bumper.dev/workloads");
    patch.with(json!({"spec": {"template": {"metadata": {"annotations": {COUNTER: count}}}}}))
}

/// Returns the next value of the counter, and the patch of the record. The record keeps all that bumper noted of its
/// own last bump, so it has the size of bumper's. That is why bumper has the first run.
fn record_bump(dependent: &Value, annotation: &str) -> (String, Value) {
    let version = metadata(dependent, "resourceVersion");
    let record = dependent["metadata"]["annotations"][annotation].as_str().expect("a record");
    let mut record: Value = serde_json::from_str(record).expect("JSON");
    assert!(record["last"]["rollout"].is_object(), "bumper has yet to bump this dependent: {record}");
    let count = record["count"].as_u64().unwrap_or_default() + 1;
    record["count"] = count.into();
    record["basis"] = version.parse::<u64>().expect("a numeric version").into();
    record["last"]["at"] = format!("{:.0}", Timestamp::now()).into();
    record["last"]["rollout"]["generation"] = dependent["metadata"]["generation"].clone();
    let metadata = json!({"resourceVersion": version, "annotations": {annotation: record.to_string()}});
    (count.to_string(), json!({"metadata": metadata}))
}

fn copy(copy: &Value, value: &str) -> Value {
    let mut patch = json!({"data": copy["data"]});
    patch["data"]["value"] = value.into();
    for field in ["uid", "resourceVersion", "labels", "annotations", "ownerReferences"] {
        patch["metadata"][field] = copy["metadata"][field].clone();
    }
    patch
}

/// The time that a bare client takes to read the lists that bumper needs to be ready, in pages of the same size.
pub fn list_time(bed: &Bed) -> f64 {
    #[derive(serde::Deserialize)]
    struct Page {
        metadata: ListMeta,
    }
    let start = Instant::now();
    for path in BUMPS.watches {
        let mut next = Some(String::new());
        while let Some(token) = next {
            let text = bed.admin.text(&format!("{path}?limit=500&continue={token}"));
            let page: Page = serde_json::from_str(&text).expect("a list");
            next = page.metadata.continue_.filter(|token| !token.is_empty());
        }
    }
    start.elapsed().as_secs_f64()
}

pub struct Floor {
    pub client: Client,
    work: &'static Work,
}

impl Floor {
    /// Opens the watches, so that the API server has as much to send as it has with bumper.
    pub fn start(bed: &Bed, work: &'static Work) -> Self {
        let client = Client::new(&bed.as_controller);
        for path in work.watches {
            let version = metadata(&client.get(&format!("{path}?limit=1")), "resourceVersion");
            client.discard(client.watch(path, &version));
        }
        Self { client, work }
    }

    /// Reads and encodes everything before the clock starts.
    pub fn prepare(&self, value: &str) -> Vec<Call> {
        let call = |object: &Value| {
            let (collection, name) = (self.work.kind.path(&metadata(object, "namespace")), metadata(object, "name"));
            let path = format!("{collection}/{name}?fieldManager=bumper&fieldValidation=Strict");
            self.client.call(Method::PATCH, &path, Some(&(self.work.patch)(object, value)))
        };
        self.client.get(self.work.path)["items"].as_array().expect("a list").iter().map(call).collect()
    }
}
