//! A model of the Deployment controller and the kubelet, for Deployments with one replica.
//!
//! A rollout starts one new pod, and keeps the old one until the new one is ready. A pod never becomes ready if its image
//! or any content that it started with contains "bad".

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::bed::{DEPENDENTS, SOURCES, Server};
use crate::base::object::elements;

/// A rule for these Deployments, with `extra` fields.
pub fn rule(extra: &str) -> String {
    format!("rules: [{{preset: workloads, name: apps, kinds: [{{apiVersion: apps/v1, kind: Deployment}}], {extra}}}]")
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    template: Value,
    /// What each of its ConfigMaps held when it started.
    pub content: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct App {
    /// The pod that serves.
    pub running: Pod,
    pub starting: Option<Pod>,
    /// Whether the pod that serves has stopped being ready.
    pub is_crashing: bool,
    /// Each ReplicaSet's template, with the Deployment's annotations as they were copied to it. The present one is last.
    revisions: Vec<(Value, Value)>,
}

#[derive(Default)]
pub struct Deployments {
    pub apps: BTreeMap<String, App>,
}

impl Pod {
    fn start(template: &Value, server: &Server) -> Self {
        let uses = elements(&template["spec"]["containers"][0]["envFrom"]);
        let mut content: BTreeMap<_, _> = uses
            .filter_map(|from| {
                let name = from["configMapRef"]["name"].as_str()?;
                Some((name.to_owned(), server.get(SOURCES, name)?.0["data"]["k"].as_str()?.to_owned()))
            })
            .collect();
        for variable in elements(&template["spec"]["containers"][0]["env"]) {
            let [name, key] =
                ["name", "key"].map(|field| variable["valueFrom"]["configMapKeyRef"][field].as_str().unwrap());
            let value = server.get(SOURCES, name).and_then(|source| source.0["data"][key].as_str());
            content.extend(value.map(|value| (format!("{name}.{key}"), value.to_owned())));
        }
        Self { template: template.clone(), content }
    }

    pub fn has_bad_image(&self) -> bool {
        self.template["spec"]["containers"][0]["image"].as_str().is_some_and(|image| image.contains("bad"))
    }

    pub fn is_broken(&self) -> bool {
        self.has_bad_image() || self.content.values().any(|value| value.contains("bad"))
    }
}

impl Deployments {
    /// Creates a Deployment whose pod is already running. It uses whole ConfigMaps, or with `name.key` single keys.
    pub fn create(&mut self, server: &mut Server, name: &str, sources: &[&str]) {
        let whole = sources.iter().filter(|source| !source.contains('.'));
        let from: Vec<_> = whole.map(|source| json!({"configMapRef": {"name": source}})).collect();
        let keys = sources.iter().filter_map(|source| source.split_once('.'));
        let env: Vec<_> =
            keys.map(|(name, key)| json!({"valueFrom": {"configMapKeyRef": {"name": name, "key": key}}})).collect();
        let container = json!({"image": "v1", "envFrom": from, "env": env});
        let template = json!({"metadata": {"annotations": {}}, "spec": {"containers": [container]}});
        let metadata = json!({"generation": 1, "annotations": {"bumper.dev/auto": "true"}});
        server.apply(DEPENDENTS, name, json!({"metadata": metadata, "spec": {"template": template}}));
        let running = Pod::start(&server.get(DEPENDENTS, name).unwrap().0["spec"]["template"], server);
        self.apps.insert(name.into(), App { running, ..App::default() });
        self.step(server, name);
    }

    pub fn set_image(server: &mut Server, name: &str, image: &str) {
        let mut containers = server.get(DEPENDENTS, name).unwrap().0["spec"]["template"]["spec"]["containers"].clone();
        containers[0]["image"] = image.into();
        server.apply(DEPENDENTS, name, json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    }

    /// Goes back this many revisions, as `kubectl rollout undo` does. That brings their annotations back too.
    pub fn undo(&self, server: &mut Server, name: &str, revisions: usize) {
        let Some((template, annotations)) = self.apps[name].revisions.iter().rev().nth(revisions) else { return };
        let object = &mut server.objects.get_mut(&(DEPENDENTS, name.into())).unwrap().0;
        object["spec"]["template"] = template.clone();
        object["metadata"]["annotations"] = annotations.clone();
        server.apply(DEPENDENTS, name, json!({}));
    }

    /// Takes one Deployment's rollout a step further. Returns whether anything happened.
    pub fn step(&mut self, server: &mut Server, name: &str) -> bool {
        let (Some(object), Some(app)) = (server.get(DEPENDENTS, name), self.apps.get_mut(name)) else { return false };
        let (object, template) = (&object.0, &object.0["spec"]["template"]);
        app.revisions.retain(|(other, _)| other != template);
        app.revisions.push((template.clone(), object["metadata"]["annotations"].clone()));

        match app.starting.take().filter(|pod| pod.template == *template) {
            _ if app.running.template == *template => {}
            None => app.starting = Some(Pod::start(template, server)),
            Some(pod) if pod.is_broken() => app.starting = Some(pod),
            Some(pod) => (app.running, app.is_crashing) = (pod, false),
        }
        let (replicas, reason) =
            if app.starting.is_some() { (2, "ReplicaSetUpdated") } else { (1, "NewReplicaSetAvailable") };
        let status = json!({
            "observedGeneration": object["metadata"]["generation"],
            "replicas": replicas,
            "updatedReplicas": 1,
            "availableReplicas": u8::from(!app.is_crashing),
            "conditions": [{"type": "Progressing", "reason": reason}],
        });
        let is_news = object["status"] != status;
        if is_news {
            server.apply(DEPENDENTS, name, json!({ "status": status }));
        }
        is_news || app.starting.as_ref().is_some_and(|pod| !pod.is_broken())
    }

    /// Takes every rollout a step further. Returns whether anything happened.
    pub fn step_all(&mut self, server: &mut Server) -> bool {
        let names: Vec<_> = self.apps.keys().cloned().collect();
        names.iter().filter(|name| self.step(server, name)).count() > 0
    }
}
