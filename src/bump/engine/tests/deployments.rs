//! A model of the Deployment controller and the kubelet.
//!
//! A rollout surges by one pod, and keeps the old ones until new ones are ready. A pod reads its sources, or the revisions that it names, at each start.
//! It never becomes ready if its image or that content has the word "bad", and it crashes for the word "crash".

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::bed::{DEPENDENTS, SOURCES, Server};
use crate::base::{
    object::{Strings, elements},
    pins::{Pin, Pins},
};

/// After this many restarts, a pod's backoff outlasts the test.
const MAX_RESTARTS: u32 = 3;

/// A rule for these Deployments, with `extra` fields.
pub fn rule(extra: &str) -> String {
    format!("rules: [{{preset: workloads, name: apps, kinds: [{{apiVersion: apps/v1, kind: Deployment}}], {extra}}}]")
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    template: Value,
    /// What each of its ConfigMaps held when it last started.
    pub content: BTreeMap<String, String>,
    /// The server's time and version at that start.
    pub started: Option<(Timestamp, u64)>,
    pub is_ready: bool,
    pub is_terminating: bool,
    restarts: u32,
    /// Whether its first container is refused for want of a key.
    lacks_key: bool,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "a test sets each by itself")]
pub struct App {
    pub pods: Vec<Pod>,
    /// Whether its pods are unready, whatever they have read.
    pub is_down: bool,
    /// Whether its pods become ready, whatever they have read.
    pub is_tolerant: bool,
    /// Whether no node has room for a further pod of it.
    pub lacks_room: bool,
    pub has_full_quota: bool,
    /// A word that is bad for this app alone.
    pub dislikes: Option<&'static str>,
    /// Each pod as it was when it became ready.
    pub proven: Vec<Pod>,
    /// The template whose rollout the status calls complete.
    completed: Value,
    /// Each ReplicaSet's template, with the Deployment's annotations as they were copied to it. The present one is last.
    revisions: Vec<(Value, Value)>,
}

#[derive(Default)]
pub struct Deployments {
    pub apps: BTreeMap<String, App>,
    /// Whether bumper sees no pods, as it does not without the right to.
    pub hides_pods: bool,
}

impl Pod {
    fn start(&mut self, server: &Server) {
        let container = &self.template["spec"]["containers"][0];
        let pins = self.pins();
        let data = |name: &str| match pins.get(name) {
            Some(suffix) => server.revisions.get(&Pin { source: name.into(), suffix }),
            None => Some(&server.get(SOURCES, name)?.0["data"]),
        };
        let value = |name: &str, key: &str| Some(data(name)?[key].as_str()?.to_owned());
        let whole = elements(&container["envFrom"]).filter_map(|from| from["configMapRef"]["name"].as_str());
        let mut content: BTreeMap<_, _> = whole.filter_map(|name| Some((name.to_owned(), value(name, "k")?))).collect();
        for variable in elements(&container["env"]) {
            let [name, key] = ["name", "key"].map(|it| variable["valueFrom"]["configMapKeyRef"][it].as_str().unwrap());
            let Some(value) = value(name, key) else { return self.lacks_key = true };
            content.insert(format!("{name}.{key}"), value);
        }
        self.restarts += u32::from(self.started.is_some());
        (self.content, self.started, self.lacks_key) = (content, Some((server.time(), server.version)), false);
    }

    pub fn pins(&self) -> Pins {
        Pins::read(Strings(&self.template["metadata"]["annotations"]))
    }

    /// Whether its image or its content has this word.
    pub fn has(&self, word: &str) -> bool {
        let image = self.template["spec"]["containers"][0]["image"].as_str();
        image.into_iter().chain(self.content.values().map(String::as_str)).any(|text| text.contains(word))
    }

    fn object(&self, app: &str, lacks_room: bool) -> Value {
        let started_at = self.started.map(|(time, _)| time.to_string());
        let exit = json!({"terminated": {"exitCode": 3, "startedAt": started_at, "finishedAt": started_at}});
        let state = match &started_at {
            None if self.lacks_key => {
                json!({"waiting": {"reason": "CreateContainerConfigError", "message": "couldn't find key"}})
            }
            None => json!({"waiting": {"reason": "ContainerCreating"}}),
            Some(time) => json!({"running": {"startedAt": time}}),
        };
        let last_state = if self.restarts > 0 { exit } else { json!({}) };
        let condition = |name, holds| json!({"type": name, "status": if holds { "True" } else { "False" }});
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-1"), "controller": true});
        json!({
            "metadata": {
                "labels": {"pod-template-hash": "1"},
                "annotations": self.template["metadata"]["annotations"],
                "ownerReferences": [owner],
                "deletionTimestamp": self.is_terminating.then_some("1970-01-01T00:00:00Z"),
            },
            "status": {
                "conditions": [condition("PodScheduled", self.started.is_some() || !lacks_room), condition("Ready", self.is_ready)],
                "containerStatuses": [
                    {"name": "main", "ready": self.is_ready, "restartCount": self.restarts, "state": state, "lastState": last_state},
                ],
            },
        })
    }
}

impl App {
    pub fn live(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| !pod.is_terminating)
    }

    /// The oldest pod that is ready.
    pub fn serving(&self) -> Option<&Pod> {
        self.live().find(|pod| pod.is_ready)
    }

    fn add_pod(&mut self, app: &str, template: &Value, server: &mut Server) {
        server.version += 1;
        let (name, template, content) = (format!("{app}-{}", server.version), template.clone(), BTreeMap::new());
        let (is_ready, is_terminating, lacks_key) = Default::default();
        self.pods.push(Pod {
            name,
            template,
            content,
            started: None,
            is_ready,
            is_terminating,
            restarts: 0,
            lacks_key,
        });
    }

    fn run_pods(&mut self, server: &Server) {
        self.pods.retain(|pod| !pod.is_terminating);
        for pod in &mut self.pods {
            let crashes = pod.has("crash") && !self.is_tolerant;
            if pod.started.is_none() && !self.lacks_room
                || pod.started.is_some() && crashes && pod.restarts < MAX_RESTARTS
            {
                pod.start(server);
            } else if pod.started.is_some() {
                let is_broken = crashes || pod.has("bad") || self.dislikes.is_some_and(|word| pod.has(word));
                let was_ready = std::mem::replace(&mut pod.is_ready, !self.is_down && (self.is_tolerant || !is_broken));
                self.proven.extend((pod.is_ready && !was_ready).then(|| pod.clone()));
            }
        }
    }

    /// Adds or removes one pod, if the spec calls for that.
    fn scale(&mut self, app: &str, spec: &Value, server: &mut Server) {
        let (template, wanted) = (&spec["template"], spec["replicas"].as_u64().unwrap_or(1).try_into().unwrap());
        let is_paused = spec["paused"] == true;
        let count = |holds: &dyn Fn(&Pod) -> bool| self.live().filter(|pod| holds(pod)).count();
        let (live, new, ready) =
            (count(&|_| true), count(&|pod| pod.template == *template), count(&|pod| pod.is_ready));
        let starting = count(&|pod| pod.template == *template && !pod.is_ready);
        let most = wanted + usize::from(new < live && wanted > 0);

        let excess = if is_paused && live < wanted {
            let template = self.revisions.last().map_or(template, |(template, _)| template).clone();
            return self.add_pod(app, &template, server);
        } else if !is_paused && live < most && new < wanted && !self.has_full_quota {
            return self.add_pod(app, template, server);
        } else if live > most {
            self.pods.iter_mut().rev().min_by_key(|pod| (pod.is_terminating, pod.is_ready))
        } else {
            let may_go = |pod: &&mut Pod| if pod.is_ready { ready > wanted } else { live > wanted + starting };
            let old = self.pods.iter_mut().filter(|pod| !is_paused && !pod.is_terminating && pod.template != *template);
            old.filter(may_go).min_by_key(|pod| pod.is_ready)
        };
        if let Some(pod) = excess {
            pod.is_terminating = true;
        }
    }

    fn status(&mut self, object: &Value) -> Value {
        let (template, wanted) = (&object["spec"]["template"], object["spec"]["replicas"].as_u64().unwrap_or(1));
        let count = |holds: &dyn Fn(&Pod) -> bool| self.live().filter(|pod| holds(pod)).count() as u64;
        let (live, new, ready) =
            (count(&|_| true), count(&|pod| pod.template == *template), count(&|pod| pod.is_ready));
        if [live, new, ready] == [wanted; 3] {
            self.completed = template.clone();
        } else if new < live {
            self.completed = Value::Null;
        }
        let reason = if self.completed == *template { "NewReplicaSetAvailable" } else { "ReplicaSetUpdated" };
        let refusal = if self.has_full_quota && new < wanted { "True" } else { "False" };
        json!({
            "observedGeneration": object["metadata"]["generation"],
            "replicas": live,
            "updatedReplicas": new,
            "readyReplicas": ready,
            "availableReplicas": ready,
            "conditions": [
                {"type": "Progressing", "reason": reason},
                {"type": "ReplicaFailure", "status": refusal, "message": "exceeded quota"},
            ],
        })
    }
}

impl Deployments {
    /// Creates a Deployment whose pod is already running. It uses whole ConfigMaps, or with `name.key` single keys.
    pub fn create(&mut self, server: &mut Server, name: &str, sources: &[&str]) {
        server.clock.get_or_insert(Timestamp::UNIX_EPOCH);
        let whole = sources.iter().filter(|source| !source.contains('.'));
        let from: Vec<_> = whole.map(|source| json!({"configMapRef": {"name": source}})).collect();
        let keys = sources.iter().filter_map(|source| source.split_once('.'));
        let env: Vec<_> =
            keys.map(|(name, key)| json!({"valueFrom": {"configMapKeyRef": {"name": name, "key": key}}})).collect();
        let container = json!({"image": "v1", "envFrom": from, "env": env});
        let template = json!({"metadata": {"annotations": {}}, "spec": {"containers": [container]}});
        let metadata = json!({"generation": 1, "annotations": {"bumper.dev/auto": "true"}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        server.apply(DEPENDENTS, name, json!({"metadata": metadata, "spec": spec}));
        self.apps.insert(name.into(), App::default());
        while self.step(server, name) {}
    }

    pub fn app(&mut self, name: &str) -> &mut App {
        self.apps.get_mut(name).unwrap()
    }

    pub fn set_image(server: &mut Server, name: &str, image: &str) {
        let mut containers = server.get(DEPENDENTS, name).unwrap().0["spec"]["template"]["spec"]["containers"].clone();
        containers[0]["image"] = image.into();
        Self::set_spec(server, name, &json!({"template": {"spec": {"containers": containers}}}));
    }

    pub fn set_spec(server: &mut Server, name: &str, spec: &Value) {
        server.apply(DEPENDENTS, name, json!({ "spec": spec }));
    }

    /// Goes back this many revisions, as `kubectl rollout undo` does. That brings their annotations back too.
    pub fn undo(&self, server: &mut Server, name: &str, revisions: usize) {
        let Some((template, annotations)) = self.apps[name].revisions.iter().rev().nth(revisions) else { return };
        let object = &mut server.objects.get_mut(&(DEPENDENTS, name.into())).unwrap().0;
        object["spec"]["template"] = template.clone();
        object["metadata"]["annotations"] = annotations.clone();
        server.apply(DEPENDENTS, name, json!({}));
    }

    /// Evicts the oldest pod. Its own ReplicaSet replaces it.
    pub fn drain(&mut self, server: &mut Server, name: &str) {
        let app = self.app(name);
        let Some(pod) = app.pods.iter_mut().find(|pod| !pod.is_terminating) else { return };
        pod.is_terminating = true;
        let template = pod.template.clone();
        app.add_pod(name, &template, server);
        self.publish(server, name);
    }

    /// Takes one Deployment and its pods a step further. Returns whether anything happened.
    pub fn step(&mut self, server: &mut Server, name: &str) -> bool {
        let Some(app) = self.apps.get_mut(name) else { return false };
        let Some(object) = server.get(DEPENDENTS, name).map(|object| object.0.clone()) else {
            app.pods.clear();
            return self.publish(server, name);
        };
        let (spec, before) = (&object["spec"], format!("{:?}", app.pods));
        if spec["paused"] != true {
            app.revisions.retain(|(other, _)| *other != spec["template"]);
            app.revisions.push((spec["template"].clone(), object["metadata"]["annotations"].clone()));
        }
        app.run_pods(server);
        app.scale(name, spec, server);
        let (status, have_pods_changed) = (app.status(&object), format!("{:?}", app.pods) != before);
        self.publish(server, name);
        let is_news = object["status"] != status;
        if is_news {
            server.apply(DEPENDENTS, name, json!({ "status": status }));
        }
        is_news || have_pods_changed
    }

    /// Takes every rollout a step further. Returns whether anything happened.
    pub fn step_all(&mut self, server: &mut Server) -> bool {
        let names: Vec<_> = self.apps.keys().cloned().collect();
        names.iter().filter(|name| self.step(server, name)).count() > 0
    }

    fn publish(&self, server: &mut Server, name: &str) -> bool {
        let app = &self.apps[name];
        let pods = app.pods.iter().filter(|_| !self.hides_pods);
        server.set_pods(name, pods.map(|pod| (pod.name.clone(), pod.object(name, app.lacks_room))).collect())
    }
}
