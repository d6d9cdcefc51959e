//! Two clusters, and the sources, dependents, Mirrors and foreign objects in them.

use hyper::Method;

use super::history::Cluster::{Edge, Home};
use super::history::{Cast, Id, Reference, SHARED};
use super::observer::Observer;
use super::staged::{STAGED, staged_rule};
use super::untidy::{UNTIDY, untidy_rule};
use crate::support::kubelet::Kubelet;
use crate::support::*;

/// Groups of a ConfigMap, a Secret and five dependents.
const APPS: usize = 42;
/// Groups of a ConfigMap that is copied within the home cluster and to the edge.
const PUSHED: usize = 12;
/// Groups of a ConfigMap on the edge that is copied home.
const PULLED: usize = 6;

pub struct World {
    pub observer: Observer,
    pub casts: Vec<Cast>,
    /// The accounts on the edge: one to push, and one to pull.
    pub remotes: [Remote; 2],
    _kubelet: Kubelet,
    pub home: Plane,
    pub edge: Plane,
}

impl World {
    /// Returns it with two replicas, once they have made the copies and written to each dependent.
    pub fn start() -> (Self, Vec<Bumper>) {
        let witnessed = |plane: Plane| (Witness::of(&plane), plane);
        let ((home_witness, home), (edge_witness, edge)) = std::thread::scope(|scope| {
            let edge = scope.spawn(|| witnessed(Plane::start()));
            let home = Plane::start_with_policies();
            copying::install_crds(&home);
            home.install_pin_policy(todays_binary());
            home.install(MODEL);
            (witnessed(home), edge.join().expect("a second plane"))
        });
        let observer = Observer::start([home_witness, edge_witness]);

        let [own, _, shared, near, pulled] =
            ["bumper", "apps", "shared", "near", "pulled"].map(|name| home.namespace_named(name));
        let [far, upstream] = ["far", "upstream"].map(|name| edge.namespace_named(name));
        let remotes = [Remote::destination(&own, &[&far]), Remote::source(&own, &[&upstream])];
        for (name, spec) in [
            ("near", copying::spec(CONFIGMAP, &shared, &near)),
            ("far", remotes[0].push(&shared, &far)),
            ("pulled", remotes[1].pull(&upstream, &pulled)),
        ] {
            home.mirror(name, spec.with(json!({"from": {"selector": {"matchLabels": {SHARED: "yes"}}}})));
        }

        let casts = (0..APPS).map(app).chain((0..PUSHED).map(pushed)).chain((0..PULLED).map(pulled_home)).collect();
        let world = Self { observer, casts, remotes, _kubelet: Kubelet::start(&home), home, edge };
        for id in world.casts.iter().flat_map(|cast| cast.foreign.iter().chain(&cast.sources)) {
            world.create(id, &source(id, "first"));
        }
        let replicas = replicas(&own);
        for copy in world.casts.iter().flat_map(|cast| &cast.copies) {
            wait_until(&format!("the copy {copy}"), || world.observer.has_seen(copy, |_| true));
        }
        world.create_dependents();
        (world, replicas)
    }

    pub fn dependents(&self) -> impl Iterator<Item = &Id> {
        self.casts.iter().flat_map(|cast| &cast.dependents).map(|(id, _)| id)
    }

    /// Tries until it knows that the write has landed. While etcd stops, one can land and still fail.
    pub fn send(&self, id: &Id, method: &Method, body: Option<&Value>) -> Value {
        let admin = &self.observer.witness(id.cluster).admin;
        let path = if method == Method::POST { id.kind.path(&id.namespace) } else { id.path() };
        wait_for(&format!("{method} of {id}"), || match admin.try_send(method.clone(), &path, body) {
            Err(error) if method == Method::POST && error.contains("409 Conflict") => admin.try_get(&id.path()),
            Err(error) if method == Method::DELETE && error.contains("404 Not Found") => Some(Value::Null),
            reply => reply.ok(),
        })
    }

    fn create(&self, id: &Id, object: &Value) -> Value {
        self.observer.witness(id.cluster).admin.post(&id.kind.path(&id.namespace), object)
    }

    /// A dependent that bumper has never seen is adopted as up to date, so the faults must wait for that.
    fn create_dependents(&self) {
        let dependents = self.casts.iter().flat_map(|cast| &cast.dependents);
        for (id, uses) in dependents.clone() {
            self.create(id, &dependent(id, uses));
        }
        for (id, _) in dependents {
            Namespace { plane: self.home.clone(), name: id.namespace.clone() }
                .object(id.kind, &id.name)
                .wait_for_record();
        }
    }
}

fn replicas(own: &Namespace) -> Vec<Bumper> {
    let sources = json!([
        {"kind": "ConfigMap", "names": "$.spec.configMaps[*]"},
        {"kind": "Secret", "names": "$.spec.secrets[*]"},
    ]);
    // One rule writes at once and the other waits, so that faults find bumps both in flight and in the queue.
    // Reloader's annotations are what lets the hostile tenant write patterns.
    let workloads = json!({"preset": "workloads", "quiet": "200ms", "annotations": ["bumper", "reloader"]});
    let workloads = workloads.with(json!({"selector": format!("!{UNTIDY}")}));
    let models = rule().with(json!({"sources": sources, "selector": format!("!{STAGED}")}));
    let rules = json!([models, workloads, staged_rule(), untidy_rule(false), untidy_rule(true)]);
    let setup = copying::setup_with_rules(own, rules).config(json!({"secrets": true})).flags(&["--leader-elect"]);
    setup.grant_rights();
    let replicas = vec![setup.replica().spawn_as_granted(), setup.spawn_as_granted()];
    replicas.iter().for_each(Bumper::wait_until_ready);
    replicas
}

fn app(n: usize) -> Cast {
    let [config, secret] = [CONFIGMAP, SECRET].map(|kind| Id::new(Home, kind, "apps", &format!("app{n}")));
    let id = |kind, role: &str| Id::new(Home, kind, "apps", &format!("app{n}-{role}"));
    let both = |key| vec![(config.clone(), key), (secret.clone(), key)];
    let dependents = vec![
        (id(MODEL, "config"), vec![(config.clone(), None)]),
        (id(MODEL, "both"), both(None)),
        (id(DEPLOYMENT, "config"), vec![(config.clone(), None)]),
        (id(DEPLOYMENT, "secret"), vec![(secret.clone(), None)]),
        (id(DEPLOYMENT, "keys"), both(Some("value"))),
    ];
    Cast { sources: vec![config, secret], dependents, ..Cast::default() }
}

fn pushed(n: usize) -> Cast {
    let id = |cluster, namespace| Id::new(cluster, CONFIGMAP, namespace, &format!("pushed{n}"));
    mirrored(id(Home, "shared"), &[id(Home, "near"), id(Edge, "far")], n % 4)
}

fn pulled_home(n: usize) -> Cast {
    let id = |cluster, namespace| Id::new(cluster, CONFIGMAP, namespace, &format!("pulled{n}"));
    mirrored(id(Edge, "upstream"), &[id(Home, "pulled")], n)
}

/// A foreign object has taken the place with the index `taken`, if there is one, and another stands beside each.
fn mirrored(source: Id, places: &[Id], taken: usize) -> Cast {
    let mut cast = Cast { sources: vec![source], ..Cast::default() };
    for (index, place) in places.iter().enumerate() {
        cast.foreign.push(Id { name: format!("{}-bystander", place.name), ..place.clone() });
        if index == taken { &mut cast.foreign } else { &mut cast.copies }.push(place.clone());
        if place.cluster == Home {
            cast.dependents.push((Id { kind: MODEL, ..place.clone() }, vec![(place.clone(), None)]));
        }
    }
    cast
}

/// A ConfigMap or Secret that the Mirrors would select.
pub fn source(id: &Id, value: &str) -> Value {
    let object = id.kind.object(&id.name).with(json!({"metadata": {"labels": {SHARED: "yes"}}}));
    object.with(content(id, "value", value)).with(content(id, "other", "first"))
}

/// The patch that sets one key.
pub fn content(id: &Id, key: &str, value: &str) -> Value {
    json!({if id.kind == SECRET { "stringData" } else { "data" }: {key: value}})
}

fn dependent(id: &Id, references: &[Reference]) -> Value {
    if id.kind == MODEL {
        let names = |kind| references.iter().filter(|it| it.0.kind == kind).map(|it| &it.0.name).collect::<Vec<_>>();
        return MODEL
            .object(&id.name)
            .with(json!({"spec": {"configMaps": names(CONFIGMAP), "secrets": names(SECRET)}}));
    }
    let (mut env, mut env_from) = (Vec::new(), Vec::new());
    for (Id { kind, name, .. }, key) in references {
        let field = if *kind == SECRET { "secret" } else { "configMap" };
        match key {
            Some(key) => {
                env.push(json!({"name": field, "valueFrom": {format!("{field}KeyRef"): {"name": name, "key": key}}}));
            }
            None => env_from.push(json!({format!("{field}Ref"): {"name": name}})),
        }
    }
    // It gets no pods, so that nothing but a bump can deliver a change to it.
    workload::manifest(id.kind, &id.name, workload::auto(), workload::pod(json!({"env": env, "envFrom": env_from})))
        .with(json!({"spec": {"paused": true}}))
}
