//! Reads the ConfigMaps and Secrets of one pod. An error is the message that a real kubelet gives.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};
use serde_json::Value;

/// The values that a container has read, under names such as `configmap/app/key`.
pub type Content = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug)]
enum Kind {
    ConfigMap,
    Secret,
}

/// One key of a source.
struct Entry {
    /// Its place in a volume.
    path: String,
    /// Its name in a [`Content`].
    name: String,
    value: String,
}

pub struct Sources {
    client: Client,
    namespace: String,
    /// The files of each volume that has been mounted.
    volumes: BTreeMap<String, Vec<Entry>>,
}

impl Sources {
    pub fn new(client: Client, namespace: String) -> Self {
        Self { client, namespace, volumes: BTreeMap::new() }
    }

    /// Brings the volumes that a pod's containers mount up to date. One that has lost its source keeps its files.
    pub async fn mount(&mut self, pod: &Value) -> Result<(), String> {
        let containers = || items(&pod["initContainers"]).iter().chain(items(&pod["containers"]));
        for volume in items(&pod["volumes"]) {
            let name = text(&volume["name"]);
            let is_used = containers().flat_map(|it| items(&it["volumeMounts"])).any(|mount| mount["name"] == name);
            // Admission adds a volume with the cluster's certificate, which nothing publishes here.
            if !is_used || name.starts_with("kube-api-access-") {
                continue;
            }
            let holders = items(&volume["projected"]["sources"]).iter().chain([volume]);
            match self.read_all(references(holders, ["configMap", "secret"])).await {
                Ok(files) => drop(self.volumes.insert(name.to_owned(), files)),
                Err(_) if self.volumes.contains_key(name) => {}
                Err(error) => return Err(format!("MountVolume.SetUp failed for volume {name:?} : {error}")),
            }
        }
        Ok(())
    }

    /// What a container finds in its environment and its mounts, if it starts now.
    pub async fn content_for(&self, container: &Value) -> Result<Content, String> {
        let variables = items(&container["env"]).iter().map(|variable| &variable["valueFrom"]);
        let mut in_env = references(items(&container["envFrom"]).iter(), ["configMapRef", "secretRef"]);
        in_env.extend(references(variables, ["configMapKeyRef", "secretKeyRef"]));
        let env = self.read_all(in_env).await?;
        let files = items(&container["volumeMounts"]).iter().flat_map(|mount| {
            let files = self.volumes.get(text(&mount["name"])).into_iter().flatten();
            files.filter(|file| std::path::Path::new(&file.path).starts_with(text(&mount["subPath"])))
        });
        Ok(env.iter().chain(files).map(|entry| (entry.name.clone(), entry.value.clone())).collect())
    }

    async fn read_all(&self, references: Vec<(Kind, &Value)>) -> Result<Vec<Entry>, String> {
        let mut entries = Vec::new();
        for (kind, reference) in references {
            entries.extend(self.read(kind, reference).await?);
        }
        Ok(entries)
    }

    /// Every kind of reference has a name, may be optional, and may be narrowed by a `key` or by `items`.
    async fn read(&self, kind: Kind, reference: &Value) -> Result<Vec<Entry>, String> {
        let name = text(reference.get("secretName").unwrap_or(&reference["name"]));
        let resource = format!("{kind:?}").to_lowercase();
        let is_optional = reference["optional"] == true;
        let Some(data) = self.get(kind, name).await.map_err(|error| error.to_string())? else {
            return if is_optional { Ok(Vec::new()) } else { Err(format!("{resource} {name:?} not found")) };
        };
        let keys_and_paths: Vec<_> = match (reference["key"].as_str(), items(&reference["items"])) {
            (Some(key), _) => vec![(key, key)],
            (None, []) => data.keys().map(|key| (key.as_str(), key.as_str())).collect(),
            (None, items) => items.iter().map(|item| (text(&item["key"]), text(&item["path"]))).collect(),
        };
        let entry = |(key, path): (&str, &str)| match (data.get(key).cloned(), kind) {
            (Some(value), _) => Some(Ok(Entry { path: path.into(), name: format!("{resource}/{name}/{key}"), value })),
            _ if is_optional => None,
            _ if reference["key"] == key => {
                Some(Err(format!("couldn't find key {key} in {kind:?} {}/{name}", self.namespace)))
            }
            (None, Kind::ConfigMap) => Some(Err(format!("configmap references non-existent config key: {key}"))),
            (None, Kind::Secret) => Some(Err(format!("references non-existent secret key: {key}"))),
        };
        keys_and_paths.into_iter().filter_map(entry).collect()
    }

    async fn get(&self, kind: Kind, name: &str) -> kube::Result<Option<BTreeMap<String, String>>> {
        let decode = |data: Option<BTreeMap<String, ByteString>>| {
            data.into_iter().flatten().map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes.0).into_owned()))
        };
        let client = self.client.clone();
        Ok(match kind {
            Kind::ConfigMap => {
                let configmap = Api::<ConfigMap>::namespaced(client, &self.namespace).get_opt(name).await?;
                configmap.map(|it| it.data.into_iter().flatten().chain(decode(it.binary_data)).collect())
            }
            Kind::Secret => {
                let secret = Api::<Secret>::namespaced(client, &self.namespace).get_opt(name).await?;
                secret.map(|it| decode(it.data).collect())
            }
        })
    }
}

/// The references that `holders` have in these two fields.
fn references<'a>(holders: impl Iterator<Item = &'a Value>, [configmap, secret]: [&str; 2]) -> Vec<(Kind, &'a Value)> {
    let fields = holders.flat_map(|holder| [(Kind::ConfigMap, &holder[configmap]), (Kind::Secret, &holder[secret])]);
    fields.filter(|(_, reference)| reference.is_object()).collect()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
