//! What a pod template uses, and whether it has changed.

use std::{borrow::Cow, collections::BTreeMap, path::Path};

use serde_json::Value;

use crate::{
    base::{
        digest::Digest,
        names::is_dns_subdomain,
        object::{Object, SourceKind, Strings, elements},
        well_known,
    },
    rule::{Rule, path::Fields},
};

/// One mention of a source in a pod template.
pub struct Usage<'a> {
    pub kind: SourceKind,
    pub name: &'a str,
    /// The keys that the pods read. `None` means all of them.
    pub keys: Option<Vec<&'a str>>,
    /// Whether `keys` are named by a variable or by `items`. Unless they are optional, a pod cannot start without them.
    pub names_keys: bool,
    /// The keys that `subPath` mounts reach, if the volume is mounted in no other way.
    pub mounted_keys: Option<Vec<&'a str>>,
    pub optional: bool,
    pub mechanism: Mechanism,
}

/// How a source reaches the pods.
#[derive(Clone, Copy, PartialEq)]
pub enum Mechanism {
    Env,
    Volume,
    Projection,
}

/// Finds every mention of a ConfigMap or Secret in a pod template.
pub fn usages(template: &Value) -> Vec<Usage<'_>> {
    let spec = &template["spec"];
    // Sidecars are among the init containers.
    let containers = || elements(&spec["containers"]).chain(elements(&spec["initContainers"]));
    let mut mounts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for mount in containers().flat_map(|container| elements(&container["volumeMounts"])) {
        mounts.entry(mount["name"].as_str()).or_default().push(mount);
    }
    let mut usages = Vec::new();
    for (kind, field, name_field) in
        [(SourceKind::ConfigMap, "configMap", "name"), (SourceKind::Secret, "secret", "secretName")]
    {
        let (key_ref, whole_ref) = (format!("{field}KeyRef"), format!("{field}Ref"));
        for container in containers() {
            for variable in elements(&container["env"]) {
                let source = &variable["valueFrom"][&key_ref];
                usages.extend(Usage::new(
                    kind,
                    source,
                    "name",
                    source["key"].as_str().map(|key| vec![key]),
                    Mechanism::Env,
                ));
            }
            usages.extend(
                elements(&container["envFrom"])
                    .filter_map(|from| Usage::new(kind, &from[&whole_ref], "name", None, Mechanism::Env)),
            );
        }
        for volume in elements(&spec["volumes"]) {
            let mounts = mounts.get(&volume["name"].as_str());
            let mounted = |source| mounted_keys(source, mounts?);
            let source = &volume[field];
            let usage = Usage::new(
                kind,
                source,
                name_field,
                item_keys(source).or_else(|| sub_paths(mounts?)),
                Mechanism::Volume,
            );
            usages.extend(usage.map(|usage| Usage { mounted_keys: mounted(source), ..usage }));
            for projection in elements(&volume["projected"]["sources"]) {
                let source = &projection[field];
                let usage = Usage::new(kind, source, "name", item_keys(source), Mechanism::Projection);
                usages.extend(usage.map(|usage| Usage { mounted_keys: mounted(source), ..usage }));
            }
        }
    }
    usages
}

impl<'a> Usage<'a> {
    fn new(
        kind: SourceKind,
        source: &'a Value,
        name_field: &str,
        keys: Option<Vec<&'a str>>,
        mechanism: Mechanism,
    ) -> Option<Self> {
        let name = source[name_field].as_str().filter(|name| is_dns_subdomain(name))?;
        let names_keys = source["key"].is_string() || item_keys(source).is_some();
        Some(Self { kind, name, keys, names_keys, mounted_keys: None, optional: source["optional"] == true, mechanism })
    }
}

/// Returns the keys that a volume lists in `items`, or `None` if it lists none and so holds all keys.
fn item_keys(source: &Value) -> Option<Vec<&str>> {
    let keys: Vec<_> = elements(&source["items"]).filter_map(|item| item["key"].as_str()).collect();
    (!keys.is_empty()).then_some(keys)
}

/// Returns the keys that are mounted, if every mount of a volume picks a single key with `subPath`.
fn sub_paths<'a>(mounts: &[&'a Value]) -> Option<Vec<&'a str>> {
    let is_key = |path: &&str| !matches!(*path, "" | ".") && !path.starts_with("..") && !path.contains('/');
    mounts.iter().map(|mount| mount["subPath"].as_str().filter(is_key)).collect()
}

/// Returns the keys of one source of a volume that its mounts reach, if each of them has a `subPath`.
fn mounted_keys<'a>(source: &'a Value, mounts: &[&'a Value]) -> Option<Vec<&'a str>> {
    // The mounts are compared with each source of the volume, so their number must be bounded.
    const MAX_MOUNTS: usize = 64;
    let plain_path = |path: &'a Value| {
        path.as_str()
            .filter(|path| path.split('/').all(|part| !part.is_empty() && part != "." && !part.starts_with("..")))
    };
    if mounts.len() > MAX_MOUNTS {
        return None;
    }
    let sub_paths: Vec<_> = mounts.iter().map(|mount| plain_path(&mount["subPath"])).collect::<Option<_>>()?;
    if item_keys(source).is_none() {
        // Without `items`, each key is a file of that name.
        return Some(sub_paths);
    }
    let mut keys = Vec::new();
    for item in elements(&source["items"]) {
        let path = Path::new(plain_path(&item["path"])?);
        // A `subPath` can also name a folder.
        if sub_paths.iter().any(|sub_path| path.starts_with(sub_path)) {
            keys.extend(item["key"].as_str());
        }
    }
    Some(keys)
}

/// A pod template, reduced to what shows that someone has changed it.
#[derive(Clone, Copy, Debug)]
pub struct Revision {
    /// The digest of the template's labels, annotations and spec. It leaves out what a bump writes, so a bump does not
    /// change it.
    pub digest: Digest,
    generation: Option<i64>,
}

impl Revision {
    /// Returns `None` if the rule has no `podTemplate`, or the object has no template there.
    pub fn of(object: &Object, rule: &Rule) -> Option<Self> {
        let path = &rule.workload.as_ref()?.template;
        let mut template = Cow::Borrowed(Some(path.get(&object.0)).filter(|template| template.is_object())?);
        if let Some(patched) = rule.patch.as_ref().map(|patch| path.get(patch)).filter(|patched| patched.is_object()) {
            remove_patched(template.to_mut(), patched);
        }
        let is_ours = |key: &str| key == well_known::PINS || rule.counter_keys().any(|counter| counter == key);
        let mut parts = Vec::new();
        for field in ["labels", "annotations"] {
            let entries = Strings(&template["metadata"][field]).iter().filter(|(key, _)| !is_ours(key));
            parts.extend(entries.flat_map(|(key, value)| [field, key, value]));
        }
        let spec = template["spec"].to_string();
        parts.push(&spec);
        let digest = Digest::of(parts);
        Some(Self { digest, generation: object.0["metadata"]["generation"].as_i64() })
    }

    /// Whether the step from `earlier` to this revision restarts the pods.
    ///
    /// A different digest is not enough. An upgraded API server can add defaults to a template, which restarts
    /// nothing and leaves the generation as it was.
    pub fn restarts(self, earlier: Self) -> bool {
        self.digest != earlier.digest && (self.generation.is_none() || self.generation != earlier.generation)
    }
}

/// Removes the fields that a merge patch sets, and the maps that are empty without them.
fn remove_patched(value: &mut Value, patch: &Value) {
    let Some(fields) = value.as_object_mut() else { return };
    fields.retain(|key, value| match patch.get(key) {
        None => true,
        Some(inner) if inner.is_object() => {
            remove_patched(value, inner);
            value.as_object().is_some_and(|rest| !rest.is_empty())
        }
        Some(_) => false,
    });
}

/// Whether the manifest that was last applied has a null in place of the map that holds the counter, as a bare
/// `annotations:` gives. Each client-side apply then deletes that whole map.
pub fn apply_removes_counter(object: &Object, counter: &Fields) -> bool {
    let applied = object.annotations().get(well_known::LAST_APPLIED);
    let Some(applied) = applied.and_then(|text| serde_json::from_str::<Value>(text).ok()) else { return false };
    let Some((_, map)) = counter.fields().split_last() else { return false };
    map.iter().try_fold(&applied, |value, field| value.get(field)).is_some_and(Value::is_null)
}
