//! A cluster with every sort of reference and copy, in which a release has done its work.

use super::Version;
use crate::support::copying::{self, original};
use crate::support::workload::{auto, env_keys, manifest, pod, pod_using, secret};
use crate::support::*;

const PAUSE: &str = "bumper.dev/pause";
const HELD: &str = r#"bumper_pending{state="held"}"#;

/// A source, and an object that a change to it must reach.
pub struct Link {
    pub source: Object,
    pub target: Object,
}

pub struct World {
    /// bumper's own namespace.
    pub home: Namespace,
    /// Each target is a dependent that follows only this source of those listed.
    pub references: Vec<Link>,
    /// Each target is a copy.
    pub copies: Vec<Link>,
    /// The Mirrors and the propagation, each of which has one copy.
    pub owners: Vec<Object>,
    /// Its target is the dependent whose bumps get held.
    pub held: Link,
}

impl World {
    /// The release is still running. It has bumped each dependent once, updated each copy, and holds one bump.
    pub fn left_by(release: &Version) -> (Self, Bumper) {
        let plane = Plane::start();
        plane.install(MODEL);
        plane.install(KD_CLUSTER);
        release.apply_crds(&plane);

        let [home, apps] = ["bumper", "apps"].map(|name| plane.namespace_named(name));
        let (copies, owners) = copies(&plane);
        let held = Link { source: apps.configmap("held"), target: apps.model("held", &["held"]) };
        let references = [custom_resources(&apps), workloads(&apps)].into_iter().flatten().collect();
        let world = Self { home, references, copies, owners, held };

        let setup = copying::setup_with_rules(&world.home, rules()).config(json!({"secrets": true}));
        let bumper = setup.flags(&["--leader-elect"]).binary(&release.binary).start();
        for link in world.references.iter().chain([&world.held]) {
            link.target.wait_for_record();
        }
        world.expect_delivered(&bumper, 0, "first");
        world.set_sources("second");
        world.expect_delivered(&bumper, 1, "second");
        world.hold_a_bump(&bumper);
        (world, bumper)
    }

    /// Changes every source but that of the held dependent.
    pub fn set_sources(&self, value: &str) {
        for link in self.references.iter().chain(&self.copies) {
            link.source.set(value);
        }
    }

    /// Asserts that every counter comes to `count` and stays there, and that every copy comes to hold `value`.
    #[track_caller]
    pub fn expect_delivered(&self, bumper: &Bumper, count: i64, value: &str) {
        for link in &self.copies {
            link.target.wait_for_value(value);
        }
        for owner in &self.owners {
            owner.wait_for_copies(1);
        }
        bumper.settle_copies();
        let counters: Vec<_> = self.references.iter().map(|link| (&link.target, count)).collect();
        bumper.expect_counters(&counters);
    }

    pub fn hold_a_bump(&self, bumper: &Bumper) {
        self.held.target.annotate(PAUSE, "true");
        // The pause and the change come through different watches, so bumper could see the change first.
        bumper.settle();
        self.held.source.edit();
        bumper.wait_for_metric(HELD, 1);
        bumper.wait_until_idle();
    }

    /// Ends the hold, of which `bumper` must know.
    pub fn end_the_hold(&self, bumper: &Bumper) {
        assert_eq!(bumper.metric(HELD), 1, "the number of held bumps");
        self.held.target.annotate(PAUSE, Value::Null);
    }
}

fn rules() -> Value {
    let sources = json!([
        {"kind": "ConfigMap", "names": "$.spec.configMaps[*]"},
        {"kind": "Secret", "names": "$.spec.secrets[*]"},
        {"kind": "ConfigMap", "selector": "example.com/shared"},
    ]);
    json!([
        rule().with(json!({"sources": sources})),
        {"preset": "kubedirector", "quiet": "0s"},
        {"preset": "workloads", "quiet": "0s", "annotations": ["bumper", "reloader", "wave"]},
    ])
}

fn labelled(object: Value, label: &str) -> Value {
    object.with(json!({"metadata": {"labels": {label: "test"}}}))
}

fn link(ns: &Namespace, source: Value, target: Value) -> Link {
    Link { source: ns.create(source), target: ns.create(target) }
}

fn custom_resources(ns: &Namespace) -> Vec<Link> {
    // A selector reaches every Model of its source's namespace.
    let apart = ns.plane.namespace_named("selected");
    let binary = configmap("named").with(json!({"binaryData": {"blob": "AAEC"}}));
    let annotated = configmap("kd").with(json!({"metadata": {"annotations": {"example.com/note": "it counts"}}}));
    vec![
        link(ns, binary, MODEL.dependent("named", &["named", "absent"])),
        link(ns, secret("token"), MODEL.object("secret").with(json!({"spec": {"secrets": ["token"]}}))),
        link(&apart, labelled(configmap("shared"), "example.com/shared"), MODEL.dependent("selector", &[])),
        link(ns, annotated, KD_CLUSTER.dependent("kd-configmap", &["kd"])),
        link(
            ns,
            labelled(secret("kd"), "kubedirector.hpe.com/secretType"),
            KD_CLUSTER.object("kd-secret").with(json!({"spec": {"connections": {"secrets": ["kd"]}}})),
        ),
    ]
}

fn workloads(ns: &Namespace) -> Vec<Link> {
    let [_, stateful_set, daemon_set] = WORKLOADS;
    let plain = |name, annotations| manifest(DEPLOYMENT, name, annotations, pod(json!({})));
    let using_key =
        |name, index: usize| manifest(DEPLOYMENT, name, auto(), pod(json!({"env": [env_keys()["env"][index]]})));
    let wave = json!({"wave.pusher.com/update-on-config-change": "true"});
    vec![
        link(ns, configmap("app").with(json!({"data": {"unused": "first"}})), using_key("configmap-key", 0)),
        link(ns, secret("app").with(json!({"stringData": {"unused": "first"}})), using_key("secret-key", 1)),
        link(ns, configmap("whole"), manifest(stateful_set, "whole", auto(), pod_using("whole"))),
        link(ns, configmap("wave"), manifest(daemon_set, "wave", wave, pod_using("wave"))),
        link(ns, configmap("listed"), plain("listed", json!({"bumper.dev/configmaps": "listed"}))),
        link(ns, configmap("db-a"), plain("pattern", json!({"configmap.reloader.stakater.com/reload": "db-.*"}))),
        link(ns, secret("db-b"), plain("secret-pattern", json!({"secret.reloader.stakater.com/reload": "db-.*"}))),
    ]
}

fn copies(plane: &Plane) -> (Vec<Link>, Vec<Object>) {
    let [from, to] = ["platform", "team"].map(|name| plane.namespace_named(name));
    let copy = |source: Value, name| {
        let source = from.create(source);
        Link { target: to.object(source.kind, name), source }
    };
    let mirror = |kind, name| {
        let extras = json!({"from": {"names": [name]}, "labels": {"example.com/copied": "true"}});
        plane.mirror(name, copying::spec(kind, &from, &to).with(extras))
    };
    let links = vec![
        copy(configmap("bundle"), "bundle"),
        copy(secret("issuer"), "issuer"),
        copy(original("log"), "shared-log"),
    ];
    let owners = vec![
        mirror(CONFIGMAP, "bundle"),
        mirror(SECRET, "issuer"),
        to.propagation("shared", json!({"originalNamespace": from.name})),
    ];
    (links, owners)
}
