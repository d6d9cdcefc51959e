//! A hostile tenant. It writes only to a namespace of its own, and the judge looks only at the others.

use crate::support::copying::OWNER_UID;
use crate::support::*;

const MARK: &str = "bumper.dev/copy";
const PATTERNS: &str = "configmap.reloader.stakater.com/reload";
const RECORD: &str = "seen.bumper.dev/workloads";

/// More than bumper has write permits, so that either fleet could take them all.
const FLEET: usize = 20;
/// The number of Deployments with a huge record, and of those with costly patterns.
const HEAVY: usize = 3;
const FLAPS: usize = 20;

pub struct Tenant {
    plane: Plane,
    /// A copy that a Mirror has made, as the model for forgeries.
    genuine_copy: Value,
    /// It hangs from an attack until [`Self::relent`].
    webhook: Option<Webhook>,
}

impl Tenant {
    /// This must come before the traffic, which at times deletes the copies.
    pub fn new(plane: &Plane) -> Self {
        let mut copies = plane.admin.get(&format!("{}?labelSelector={OWNER_UID}", CONFIGMAP.path("near")));
        Self { plane: plane.clone(), genuine_copy: copies["items"][0].take(), webhook: None }
    }

    /// Does its worst in a new namespace, and returns once each part of that has reached the leader. What it has
    /// written stays for the rest of the run.
    pub fn attack(&mut self, leader: &Bumper) {
        let ns = self.plane.namespace();
        let source = ns.configmap("own");
        let follower = |name: String| deployment(&ns, &name, json!({PATTERNS: "own.*"}));
        let forged: Vec<_> = (0..FLEET).map(|n| follower(format!("forged-{n}"))).collect();
        let bloated: Vec<_> = (0..HEAVY).map(|n| follower(format!("bloated-{n}"))).collect();
        let stuck: Vec<_> = (0..FLEET).map(|n| ns.model(&format!("stuck-{n}"), &["own"])).collect();
        for dependent in forged.iter().chain(&bloated).chain(&stuck) {
            dependent.wait_for_record();
        }

        flap_a_bad_annotation(&ns);
        self.forge_copy(&ns);
        leader.settle_copies();

        // From here on, bumper cannot repair what the tenant writes.
        let webhook = ns.hanging_webhook(&[MODEL.plural, DEPLOYMENT.plural, CONFIGMAP.plural, "events"]);
        for dependent in &forged {
            forge_record(dependent, &["own,metadata.name!=x".into(), "../own?watch=true".into(), String::new()]);
        }
        let many_members: Vec<_> = (0..1000).map(|n| format!("own-{n:0>220}")).collect();
        for dependent in &bloated {
            forge_record(dependent, &many_members);
        }
        write_costly_patterns(&ns);
        self.wait_until_deployments_are_read();

        source.edit();
        webhook.wait_for_calls(1);
        self.webhook = Some(webhook);
    }

    /// Lets the tenant's writes through again.
    pub fn relent(&mut self) {
        if let Some(webhook) = self.webhook.take() {
            webhook.heal();
        }
    }

    /// Makes a ConfigMap that claims to be a Mirror's copy, and that no deletion can remove.
    fn forge_copy(&self, ns: &Namespace) {
        let genuine = &self.genuine_copy["metadata"];
        let mut mark: Value =
            serde_json::from_str(genuine["annotations"][MARK].as_str().expect("a mark")).expect("JSON");
        mark["at"] = serde_json::from_str(&mark["at"].to_string().replace("near", &ns.name)).expect("JSON");
        ns.create(configmap(genuine["name"].as_str().expect("a name")).with(json!({"metadata": {
            "labels": genuine["labels"],
            "annotations": {MARK: mark.to_string()},
            "ownerReferences": genuine["ownerReferences"],
            "finalizers": ["example.com/never"],
        }})));
    }

    /// A watch delivers in order, so once the leader adopts a new Deployment it has read all earlier ones.
    fn wait_until_deployments_are_read(&self) {
        deployment(&self.plane.namespace(), "sentinel", workload::auto()).wait_for_record();
    }
}

fn deployment(ns: &Namespace, name: &str, annotations: Value) -> Object {
    workload::deployment(ns, name, annotations, workload::pod_using("own"))
}

fn flap_a_bad_annotation(ns: &Namespace) {
    let flapping = deployment(ns, "flapping", workload::auto());
    for flap in 0..FLAPS {
        flapping.annotate("bumper.dev/quiet", format!("soon {flap}"));
    }
    flapping.wait_for_event("InvalidAnnotation");
}

/// Makes the record claim to be from the far future, and to have seen these members.
fn forge_record(dependent: &Object, members: &[String]) {
    const FUTURE: u64 = 1 << 60;
    let mut record: Value = serde_json::from_str(&dependent.wait_for_record()).expect("JSON");
    record["basis"] = FUTURE.into();
    let seen = "AAAAAAAAAAAAAAAA@1";
    for entry in record["refs"].as_object_mut().expect("references").values_mut() {
        *entry = json!({"since": 0, "members": members.iter().map(|name| (name, seen)).collect::<Value>()});
    }
    dependent.annotate(RECORD, record.to_string());
}

/// Each pattern is short, differs from all others, and compiles to a large automaton.
fn write_costly_patterns(ns: &Namespace) {
    for n in 0..HEAVY {
        let patterns: Vec<_> = (0..32).map(|pattern| format!("([a-z.-]?){{200}}x{n}-{pattern}")).collect();
        deployment(ns, &format!("costly-{n}"), json!({PATTERNS: patterns.join(",")}));
    }
}
