//! Deployments with pods under a staged rule, and people who do not leave them alone while a change spreads.
//!
//! Each app uses a shared ConfigMap and one of its own. A bad edit, its revert or fix, and a good edit take turns.

mod oracle;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fastrand::Rng;
use hyper::Method;

use self::oracle::{BAD, Edit, judge, judge_pins};
use super::history::Cluster::Home;
use super::history::{Id, Version, revision};
use super::staged::Verdict;
use super::world::{World, content};
use crate::support::kubelet::{NODES, Pod, no_room_label};
use crate::support::pins::{PINS, REVISION};
use crate::support::*;

/// The label of the Deployments that the untidy rule follows, and the plain one does not.
pub const UNTIDY: &str = "example.com/untidy";

const APPS: usize = 6;
/// How many things happen to the apps after each edit.
const DISTURBANCES: usize = 5;
const PACE: Duration = Duration::from_millis(400);

/// Names the rule, its namespace and its shared ConfigMap. The names of its other objects begin with that.
fn name(is_pinned: bool) -> &'static str {
    if is_pinned { "pinned" } else { "untidy" }
}

pub fn untidy_rule(is_pinned: bool) -> Value {
    json!({
        "preset": "workloads",
        "name": name(is_pinned),
        "kinds": [DEPLOYMENT.reference()],
        "selector": format!("{UNTIDY}={}", name(is_pinned)),
        "quiet": "200ms",
        "health": {"deadline": "8s"},
        "rollout": {"steps": [1, 3], "soak": "500ms", "pin": is_pinned},
    })
}

pub struct Untidy<'a> {
    world: &'a World,
    rng: Rng,
    shared: Id,
    /// Each Deployment has a ConfigMap of its own name.
    apps: Vec<Id>,
    edits: Vec<Edit>,
    disturbances_left: usize,
    /// The apps that someone has paused, undone or left without room since the last edit.
    meddled_with: BTreeSet<usize>,
    /// The apps that someone has undone since the cluster was last at rest.
    undone: BTreeSet<String>,
    next_step: Instant,
    verdict: Verdict,
}

impl<'a> Untidy<'a> {
    /// Returns once the first bad edit is made.
    pub fn start(world: &'a World, is_pinned: bool, rng: Rng) -> Self {
        let name = name(is_pinned);
        let ns = world.home.namespace_named(name);
        ns.configmap(name);
        let create = |n: usize| {
            let own = ns.configmap(&format!("{name}-{n}")).name;
            let sources = [name, &own].map(|name| json!({"configMapRef": {"name": name}}));
            let manifest =
                workload::manifest(DEPLOYMENT, &own, workload::auto(), workload::pod(json!({"envFrom": sources})));
            ns.create(manifest.with(json!({"metadata": {"labels": {UNTIDY: name}}})))
        };
        let apps: Vec<_> = (0..APPS).map(create).collect();
        for app in &apps {
            app.wait_for_record();
            wait_until("its pods to be pinned", || {
                app.pods().iter().all(|pod| pod.object["metadata"]["annotations"][PINS].is_string() == is_pinned)
            });
            app.wait_for_pods(&["first"]);
        }
        let mut untidy = Self {
            world,
            rng,
            shared: Id::new(Home, CONFIGMAP, name, name),
            apps: apps.iter().map(|app| Id::new(Home, DEPLOYMENT, name, &app.name)).collect(),
            edits: vec![Edit { value: "first".into(), ..Edit::default() }],
            disturbances_left: 0,
            meddled_with: BTreeSet::new(),
            undone: BTreeSet::new(),
            next_step: Instant::now(),
            verdict: Verdict::default(),
        };
        untidy.edit(format!("{BAD}-0"));
        untidy
    }

    /// Does the next thing that is due. Call it as often as you like.
    pub fn step(&mut self) {
        if self.advance() {
            let number = self.edits.len();
            self.edit(if number % 3 == 1 { format!("{BAD}-{number}") } else { format!("good-{number}") });
        }
    }

    /// Goes on until a good change is complete or the time is up, and judges all that has happened.
    pub fn finish(mut self, deadline: Instant) -> Verdict {
        while !self.advance() {
            if Instant::now() > deadline {
                let rollouts = self.list(CONFIG_ROLLOUT).into_iter().map(|mut it| it["status"].take());
                let open: Value = rollouts.filter(|status| status["phase"] != "Complete").collect();
                let apps: Value = self
                    .list(DEPLOYMENT)
                    .into_iter()
                    .map(|mut it| {
                        json!([it["metadata"]["annotations"].take(), it["spec"]["template"]["metadata"].take()])
                    })
                    .collect();
                self.verdict.findings.push(format!("unfinished change: {}, with {open} and {apps}", self.shared));
                break;
            }
            std::thread::sleep(PACE);
        }
        let history = self.world.observer.history(self.shared.group());
        self.verdict.findings.extend(judge(&self.edits, &history));
        self.verdict.findings.extend(judge_pins(&self.edits, &history));
        self.verdict
    }

    /// Disturbs an app, tidies up, or answers a halt. Returns whether a good change has come to rest.
    fn advance(&mut self) -> bool {
        if Instant::now() < self.next_step {
            return false;
        }
        self.next_step = Instant::now() + PACE;
        if self.disturbances_left > 0 {
            self.disturbances_left -= 1;
            self.disturb();
        } else if !self.meddled_with.is_empty() {
            self.tidy_up();
        } else if !self.value().starts_with(BAD) {
            self.accept_undone_failures();
            self.restart_undone_apps();
            let is_complete = self.is_at_rest();
            self.undone.retain(|_| !is_complete);
            self.verdict.completed += usize::from(is_complete);
            return is_complete;
        } else if self.is_halted() {
            self.verdict.halted += 1;
            let (number, previous) = (self.edits.len(), self.edits[self.edits.len() - 2].value.clone());
            let value = if self.rng.bool() { previous } else { format!("fix-{number}") };
            self.edit(value);
        }
        false
    }

    fn edit(&mut self, value: String) {
        let edited = self.patch(&self.shared, &content(&self.shared, "value", &value));
        for _ in 0..2 {
            let own = Id { kind: CONFIGMAP, ..self.apps[self.rng.usize(..APPS)].clone() };
            self.patch(&own, &content(&own, "value", &format!("own-{}", self.edits.len())));
        }
        self.edits.push(Edit { value, revision: revision(&edited), ..Edit::default() });
        self.disturbances_left = DISTURBANCES;
    }

    /// It leaves the first app alone, as a change proves nothing where all are down.
    fn disturb(&mut self) {
        let (index, choice, replicas) = (self.rng.usize(1..APPS), self.rng.usize(..7), self.rng.usize(1..=3));
        let app = self.apps[index].clone();
        match choice {
            0 => {
                for pod in self.pods_of(&app).iter().take(1) {
                    self.world.send(&Id { kind: POD, name: pod.name.clone(), ..app.clone() }, &Method::DELETE, None);
                }
            }
            1 => _ = self.patch(&app, &json!({"spec": {"replicas": replicas}})),
            2 | 3 => self.release(&app),
            4 => _ = self.patch(&app, &json!({"spec": {"paused": true}})),
            5 => self.set_room(&app, false),
            _ => {
                self.undo(&app);
                self.undone.insert(app.name.clone());
            }
        }
        if choice >= 4 {
            self.meddled_with.insert(index);
            self.edits.last_mut().expect("an edit").excused.insert(app.name);
        }
    }

    /// A restart gives an app the change that an undo has taken from it.
    fn tidy_up(&mut self) {
        for index in std::mem::take(&mut self.meddled_with) {
            let app = self.apps[index].clone();
            self.patch(&app, &json!({"spec": {"paused": false}}));
            self.set_room(&app, true);
            self.release(&app);
        }
    }

    fn release(&mut self, app: &Id) {
        let annotations = json!({"kubectl.kubernetes.io/restartedAt": self.rng.u64(..).to_string()});
        self.patch(app, &json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
        let edit = self.edits.last_mut().expect("an edit");
        edit.released.insert(app.name.clone());
        // The write that moves a release's pins raises the counter too, so it looks like a bump.
        edit.excused.extend((self.shared.name == name(true)).then(|| app.name.clone()));
    }

    fn undo(&self, app: &Id) {
        let mut sets = self.list(REPLICA_SET);
        sets.retain(|set| set["metadata"]["labels"]["app"] == app.name);
        let number = |set: &Value| set["metadata"]["annotations"]["deployment.kubernetes.io/revision"].to_string();
        sets.sort_by_key(|set| (number(set).len(), number(set)));
        // Nobody goes back to a template that has just crashed.
        let is_sound = |set: &&Value| !self.has_bad_pin(set);
        let Some(previous) = sets.iter().rev().nth(1).filter(is_sound) else { return };
        let ours = json!({"bumper.dev/counter": null, PINS: null, "kubectl.kubernetes.io/restartedAt": null});
        let mut annotations = ours.as_object().expect("a map").clone();
        annotations
            .extend(previous["spec"]["template"]["metadata"]["annotations"].as_object().cloned().unwrap_or_default());
        self.patch(app, &json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    }

    fn has_bad_pin(&self, set: &Value) -> bool {
        let pins = set["spec"]["template"]["metadata"]["annotations"][PINS].as_str().unwrap_or_default();
        let mut bad = self
            .list(CONFIGMAP)
            .into_iter()
            .filter(|it| it["data"]["value"].as_str().is_some_and(|it| it.starts_with(BAD)));
        bad.any(|it| it["metadata"]["labels"][REVISION].as_str().is_some_and(|suffix| pins.contains(suffix)))
    }

    fn set_room(&self, app: &Id, has_room: bool) {
        let patch =
            json!({"metadata": {"labels": {no_room_label(&app.namespace, &app.name): (!has_room).then_some("true")}}});
        for path in NODES.map(|node| format!("/api/v1/nodes/{node}")) {
            let admin = &self.world.observer.witness(Home).admin;
            wait_for("a node's label", || admin.try_send(Method::PATCH, &path, Some(&patch)).ok());
        }
    }

    /// An app that was undone while it failed may never run with that change, so its halt takes a `bumper resume`. A
    /// release cannot move its pin meanwhile, and must follow.
    fn accept_undone_failures(&mut self) {
        for rollout in self.list(CONFIG_ROLLOUT).iter().filter(|it| it["status"]["phase"] == "Halted") {
            let failed = rollout["status"]["failedDependents"].to_string();
            let is_cause = |app: &&Id| self.undone.contains(&app.name) && failed.contains(&app.name);
            let Some(app) = self.apps.iter().find(is_cause).cloned() else { continue };
            let name = rollout["metadata"]["name"].as_str().expect("a name").into();
            let resume = json!({"change": rollout["status"]["change"], "at": rollout["metadata"]["resourceVersion"]});
            self.patch(&Id { kind: CONFIG_ROLLOUT, name, ..app.clone() }, &json!({"spec": {"resume": resume}}));
            self.release(&app);
        }
    }

    /// A restart during a halt has moved no pin. So an app whose counter is still lower than its record says needs another.
    fn restart_undone_apps(&mut self) {
        if self.undone.is_empty() || self.list(CONFIG_ROLLOUT).iter().any(|it| it["status"]["phase"] != "Complete") {
            return;
        }
        for deployment in self.list(DEPLOYMENT) {
            let (app, key) = (Id::of(Home, DEPLOYMENT, &deployment), format!("seen.bumper.dev/{}", self.shared.name));
            let record = deployment["metadata"]["annotations"][key].as_str().expect("a record");
            let count = serde_json::from_str::<Value>(record).expect("JSON")["count"].as_i64();
            if Some(Version::new(app.clone(), &deployment, false).counter) < count && self.undone.remove(&app.name) {
                self.release(&app);
            }
        }
    }

    fn is_halted(&self) -> bool {
        let is_ours = |it: &&Value| it["spec"]["source"]["name"] == self.shared.name;
        self.list(CONFIG_ROLLOUT).iter().filter(is_ours).any(|it| it["status"]["phase"] == "Halted")
    }

    /// Whether every rollout is complete, and every pod is ready with what its sources hold.
    fn is_at_rest(&self) -> bool {
        let sources = self.list(CONFIGMAP);
        let value_of =
            |name: &str| sources.iter().find(|it| it["metadata"]["name"] == name).map(|it| &it["data"]["value"]);
        let runs = |app: &Id| {
            let mut wanted = [&self.shared.name, &app.name].map(|name| value_of(name).and_then(Value::as_str));
            wanted.sort_unstable();
            let has_content = |pod: &Pod| {
                let mut read: Vec<_> = pod.read.values().map(|value| Some(value.as_str())).collect();
                read.sort_unstable();
                pod.ready && !pod.terminating && read == wanted
            };
            let pods = self.pods_of(app);
            !pods.is_empty() && pods.iter().all(has_content)
        };
        self.list(CONFIG_ROLLOUT).iter().all(|it| it["status"]["phase"] == "Complete") && self.apps.iter().all(runs)
    }

    fn value(&self) -> &str {
        &self.edits.last().expect("an edit").value
    }

    fn pods_of(&self, app: &Id) -> Vec<Pod> {
        self.list(POD).into_iter().filter(|pod| pod["metadata"]["labels"]["app"] == app.name).map(Pod::new).collect()
    }

    fn list(&self, kind: Kind) -> Vec<Value> {
        let (admin, path) = (&self.world.observer.witness(Home).admin, kind.path(&self.shared.namespace));
        wait_for("a list", || admin.try_get(&path)?["items"].as_array().cloned())
    }

    fn patch(&self, id: &Id, patch: &Value) -> Value {
        self.world.send(id, &Method::PATCH, Some(patch))
    }
}
