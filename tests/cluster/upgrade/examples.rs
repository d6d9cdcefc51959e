//! The configs and resources in the release's `manifests/examples`.

use std::path::{Path, PathBuf};

use hyper::Method;

use super::json::losses;
use super::{Version, assert_no_breaks, scratch_file};
use crate::support::*;

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn every_example_config_loads_and_needs_no_new_right_but_that_to_read_pods() {
    let (release, today) = (Version::last_release(), Version::today());
    let configs = examples(|document| document["apiVersion"].is_null());

    let mut breaks = Vec::new();
    for (name, config) in configs {
        let file = scratch_file(&config.to_string());
        let check = today.run(&["check", "--offline", "--config", &file]);
        if check.code != Some(0) {
            breaks.push(format!("{name} is refused: {}", check.both()));
            continue;
        }
        let [granted, needed] = [&release, &today].map(|version| {
            let rbac = version.run(&["rbac", "--config", &file, "-o", "json"]).expect(0).stdout;
            rights(&serde_json::from_str(&rbac).unwrap())
        });
        let reads_pods =
            |right: &str| [r#""list" on "pods""#, r#""watch" on "pods""#].iter().any(|it| right.starts_with(it));
        let new_rights = needed.iter().filter(|right| !granted.contains(right) && !reads_pods(right));
        breaks.extend(new_rights.map(|right| format!("{name} now needs {right}")));
    }
    assert_no_breaks(&breaks);
}

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn every_example_resource_is_accepted_with_the_same_defaults() {
    let resources =
        examples(|document| document["apiVersion"].as_str().is_some_and(|it| it.starts_with("bumper.dev/")));
    // Each version has a plane of its own, because nothing tells when an updated CRD has taken effect.
    let [before, now] = [Version::last_release(), Version::today()].map(|version| {
        let plane = Plane::start();
        version.apply_crds(&plane);
        let ns = plane.namespace();
        resources.iter().map(|(_, resource)| stored_spec(&ns, resource)).collect::<Vec<_>>()
    });

    let mut breaks = Vec::new();
    for (((name, _), before), now) in resources.iter().zip(before).zip(now) {
        match now {
            Ok(now) => breaks.extend(losses(&format!("{name}: spec"), &before.unwrap(), &now)),
            Err(error) => breaks.push(format!("{name} is refused: {error}")),
        }
    }
    assert_no_breaks(&breaks);
}

/// The spec that the API server would store for `resource`, with its defaults.
fn stored_spec(ns: &Namespace, resource: &Value) -> Result<Value, String> {
    let resource = resource.clone().with(json!({"metadata": {"namespace": null}}));
    let path = format!("{}?fieldValidation=Strict&dryRun=All", Kind::of(&resource).path(&ns.name));
    Ok(ns.plane.admin.try_send(Method::POST, &path, Some(&resource))?["spec"].take())
}

/// Each verb on each resource that the roles in a list allow.
fn rights(list: &Value) -> Vec<String> {
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut rights = Vec::new();
    for role in each(&list["items"]) {
        let namespace = role["metadata"]["namespace"].as_str().unwrap_or("all namespaces");
        for rule in each(&role["rules"]) {
            let (groups, names) = (&rule["apiGroups"], &rule["resourceNames"]);
            for resource in each(&rule["resources"]) {
                let right = |verb| format!("{verb} on {resource} of {groups}, named {names}, in {namespace}");
                rights.extend(each(&rule["verbs"]).into_iter().map(right));
            }
        }
    }
    assert!(!rights.is_empty(), "the roles were misread: {list}");
    rights
}

/// The wanted YAML documents among the release's examples, each after the name of its file.
fn examples(is_wanted: impl Fn(&Value) -> bool) -> Vec<(String, Value)> {
    let folder = Version::last_release().root.join("manifests/examples");
    let mut examples = Vec::new();
    for file in yaml_files(&folder) {
        let name = file.strip_prefix(&folder).unwrap().display().to_string();
        let documents: Vec<Value> = serde_saphyr::from_str_multiple(&std::fs::read_to_string(&file).unwrap()).unwrap();
        examples.extend(documents.into_iter().filter(&is_wanted).map(|document| (name.clone(), document)));
    }
    assert!(!examples.is_empty(), "no such example is in {}", folder.display());
    examples
}

fn yaml_files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| yaml_files(&entry.unwrap().path())).collect();
    }
    path.extension().filter(|it| *it == "yaml").map(|_| path.to_owned()).into_iter().collect()
}
