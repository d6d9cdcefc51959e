//! The objects that are measured.

use std::ops::Range;

use serde_json::{Map, Value, json};

use crate::bed::APPS;
use crate::support::copying::CONSENT;
use crate::support::{CONFIGMAP, DEPLOYMENT, MIRROR, PROPAGATION, With};

/// The source that every dependent refers to.
pub const SHARED: &str = "shared";

/// Like [`SHARED`], but nothing refers to it.
pub const DECOY: &str = "decoy";

/// A number of ConfigMaps of one size.
#[derive(Clone, Copy)]
pub struct Batch {
    pub count: usize,
    pub bytes: usize,
}

impl Batch {
    pub fn small(count: usize) -> Self {
        Self { count, bytes: 200 }
    }

    /// The two batches of the scenario with large sources.
    pub fn heavy(options: &crate::Options) -> [Self; 2] {
        [Self { count: options.size(2000), bytes: 100_000 }, Self { count: options.size(100), bytes: 900_000 }]
    }

    pub fn name(self, index: usize) -> String {
        format!("config-{}-{index}", self.bytes)
    }

    pub fn objects(self) -> impl Iterator<Item = Value> {
        (0..self.count).map(move |index| configmap(&self.name(index), self.bytes))
    }
}

/// Every value has the same length, so that every edit costs the same. It has only digits, as hexadecimal could
/// spell the value on which a simulated pod fails.
pub fn fresh_value() -> String {
    format!("{:016}", fastrand::u64(..10_u64.pow(16)))
}

/// The key `value`, and `bytes` of text in four more. The text has quotes and line breaks, which JSON must escape.
pub fn configmap(name: &str, bytes: usize) -> Value {
    let mut data = Map::from_iter([("value".to_owned(), fresh_value().into())]);
    for file in 0..4 {
        let line = format!("some.setting.of.the.application: \"{}\"\n", fresh_value());
        let mut text = line.repeat(bytes / 4 / line.len() + 1);
        text.truncate(bytes / 4);
        data.insert(format!("file-{file}.yaml"), text.into());
    }
    CONFIGMAP.object(name).with(json!({"data": data}))
}

/// A ConfigMap that consents to propagation.
pub fn original(name: &str) -> Value {
    configmap(name, 1000).with(json!({"metadata": {"labels": {CONSENT: "original"}}}))
}

/// Propagations with these numbers, each of which copies every original in [`APPS`].
pub fn propagations(numbers: Range<usize>) -> impl Iterator<Item = Value> {
    numbers
        .map(|number| PROPAGATION.object(&format!("pull-{number}")).with(json!({"spec": {"originalNamespace": APPS}})))
}

/// A Mirror that copies one ConfigMap in [`APPS`], and has its name.
pub fn mirror(source: &str, to: &Value) -> Value {
    let spec = json!({"kind": "ConfigMap", "from": {"namespaces": [APPS], "names": [source]}, "to": to});
    MIRROR.object(source).with(json!({"spec": spec}))
}

/// It mounts `sources`, and opts in to Reloader and to Wave.
pub fn deployment(name: &str, sources: &[&str]) -> Value {
    let volumes: Value = sources.iter().map(|name| json!({"name": name, "configMap": {"name": name}})).collect();
    let mounts: Value = sources.iter().map(|name| json!({"name": name, "mountPath": format!("/etc/{name}")})).collect();
    DEPLOYMENT.object(name).with(json!({
        "metadata": {
            "annotations": {"reloader.stakater.com/auto": "true", "wave.pusher.com/update-on-config-change": "true"},
        },
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "app", "image": "app:1", "volumeMounts": mounts}], "volumes": volumes},
            },
        },
    }))
}
