//! What a pod template uses, and whether it has changed.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    base::{
        digest::Digest,
        names::is_dns_subdomain,
        object::{Object, SourceKind, Strings, elements},
    },
    rule::path::Fields,
};

/// One mention of a source.
pub struct Usage<'a> {
    pub kind: SourceKind,
    pub name: &'a str,
    /// `None` is all of them.
    pub keys: Option<Vec<&'a str>>,
    pub optional: bool,
    pub mechanism: Mechanism,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mechanism {
    Env,
    Volume,
    Projection,
}

pub fn usages(template: &Value) -> Vec<Usage<'_>> {
    let spec = &template["spec"];
    // Sidecars are among the init containers.
    let containers = || elements(&spec["containers"]).chain(elements(&spec["initContainers"]));
    let mut mounts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for mount in containers().flat_map(|container| elements(&container["volumeMounts"])) {
        mounts.entry(mount["name"].as_str()).or_default().push(mount);
    }
    let mut usages = Vec::new();
    for (kind, field, volume_name) in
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
            let keys = item_keys(&volume[field]).or_else(|| sub_paths(mounts.get(&volume["name"].as_str())?));
            usages.extend(Usage::new(kind, &volume[field], volume_name, keys, Mechanism::Volume));
            for projection in elements(&volume["projected"]["sources"]) {
                usages.extend(Usage::new(
                    kind,
                    &projection[field],
                    "name",
                    item_keys(&projection[field]),
                    Mechanism::Projection,
                ));
            }
        }
    }
    usages
}

impl<'a> Usage<'a> {
    fn new(
        kind: SourceKind,
        source: &'a Value,
        name: &str,
        keys: Option<Vec<&'a str>>,
        mechanism: Mechanism,
    ) -> Option<Self> {
        let name = source[name].as_str().filter(|name| is_dns_subdomain(name))?;
        Some(Self { kind, name, keys, optional: source["optional"] == true, mechanism })
    }
}

fn item_keys(source: &Value) -> Option<Vec<&str>> {
    Some(elements(&source["items"]).filter_map(|item| item["key"].as_str()).collect())
        .filter(|keys: &Vec<_>| !keys.is_empty())
}

/// The keys of a volume that is mounted only file by file.
fn sub_paths<'a>(mounts: &[&'a Value]) -> Option<Vec<&'a str>> {
    let is_key = |path: &&str| !matches!(*path, "" | ".") && !path.starts_with("..") && !path.contains('/');
    mounts.iter().map(|mount| mount["subPath"].as_str().filter(is_key)).collect()
}

/// A pod template, reduced to what shows that someone has changed it.
#[derive(Clone, Copy, Debug)]
pub struct Revision {
    /// Without bumper's counter.
    digest: Digest,
    generation: Option<i64>,
}

impl Revision {
    /// `None` for an object without the template.
    pub fn of(object: &Object, template: &Fields, counter: &Fields) -> Option<Self> {
        let template = Some(template.get(&object.0)).filter(|template| template.is_object())?;
        let (metadata, counter) = (&template["metadata"], counter.fields().last()?);
        let marks = ["labels", "annotations"].into_iter().flat_map(|field| {
            Strings(&metadata[field])
                .iter()
                .filter(|(key, _)| key != counter)
                .flat_map(move |(key, value)| [field, key, value])
        });
        let spec = template["spec"].to_string();
        let digest = Digest::of(marks.map(str::as_bytes).chain([spec.as_bytes()]));
        Some(Self { digest, generation: object.0["metadata"]["generation"].as_i64() })
    }

    /// An upgraded API server can add defaults to a template, which restarts nothing and leaves
    /// the generation as it was.
    pub fn restarts(self, earlier: Self) -> bool {
        self.digest != earlier.digest && (self.generation.is_none() || self.generation != earlier.generation)
    }
}
