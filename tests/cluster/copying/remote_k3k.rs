//! A virtual cluster is synced into one namespace of its host, as k3k does it.

use hyper::Method;

use crate::support::*;

const CLUSTER: Kind = Kind { group: "k3k.io", version: "v1beta1", name: "Cluster", plural: "clusters" };

const SYNC: &str = "example.com/sync";

/// The name that k3k gives on the host to `default/app` of the cluster `mycluster`.
const APP: &str = "app-default-mycluster-6170702b64656661756c742b6d79636c757-98af8";

fn existing(plane: &Plane, name: &str) -> Namespace {
    wait_until("the namespace", || plane.admin.try_get(&format!("/api/v1/namespaces/{name}")).is_some());
    Namespace { plane: plane.clone(), name: name.into() }
}

fn finalizers(object: &Value) -> &Value {
    &object["metadata"]["finalizers"]
}

fn wait_until_held(source: &Object, mirror: &Object) {
    let finalizer = format!("bumper.dev/mirror-{}", mirror.get()["metadata"]["uid"].as_str().unwrap());
    source.wait_until("have bumper's finalizer", |source| *finalizers(source) == json!([finalizer]));
}

fn wait_until_released(source: &Object) {
    source.wait_until("have no finalizer", |source| finalizers(source).is_null());
}

#[test]
fn the_k3k_example_follows_its_owner_its_selector_and_its_switch() {
    let (host, guest) = (copying::plane(), Plane::borrow());
    host.install(CLUSTER);
    let (home, to, from) = (host.namespace(), host.namespace_named("k3k-mycluster"), existing(&guest, "default"));
    let (source, copy) = (from.configmap("app"), to.object(CONFIGMAP, APP));
    source.label(SYNC, "true");
    let unselected = from.configmap("private");
    let system = existing(&guest, "kube-system");
    Remote::apply_example(&system, "k3k-remote.yaml");
    let remote = Remote::of_account(&home, "mycluster", &system, "bumper-remote");
    let config = json!({"copies": {"mirrors": ["ConfigMap"], "owners": [CLUSTER.reference()]}});
    let bumper = copying::setup(&home).config(config).start();
    Remote::apply_example(&home, "k3k.yaml");
    let mirror = host.cluster_scope().object(MIRROR, "mycluster");

    mirror.wait_for_reason("OwnerMissing");
    assert!(!copy.exists());
    let owner = host.admin.post(&CLUSTER.path(&to.name), &CLUSTER.object("mycluster"));
    mirror.wait_for_copies(1);
    assert_eq!(to.names(CONFIGMAP), [APP]);
    let metadata = copy.wait_for_value("first")["metadata"].take();
    assert_eq!(metadata["labels"]["k3k.io/clusterName"], "mycluster");
    assert_eq!(metadata["annotations"]["k3k.io/name"], "app");
    assert_eq!(metadata["annotations"]["k3k.io/namespace"], "default");
    let owners = metadata["ownerReferences"].as_array().unwrap();
    assert_eq!(owners.iter().map(|owner| &owner["uid"]).collect::<Vec<_>>(), [&owner["metadata"]["uid"]]);
    wait_until_held(&source, &mirror);
    assert!(finalizers(&unselected.get()).is_null());

    copy.set("drift");
    copy.wait_for_value("first");

    source.label(SYNC, Value::Null);
    copy.wait_until_gone();
    wait_until_released(&source);
    source.label(SYNC, "true");
    copy.wait_for_value("first");
    wait_until_held(&source, &mirror);

    mirror.patch_spec(json!({"suspend": true}));
    mirror.wait_for_reason("Suspended");
    source.set("second");
    bumper.settle_copies();
    assert_eq!(copy.get()["data"]["value"], "first");
    mirror.patch_spec(json!({"suspend": false}));
    copy.wait_for_value("second");

    // Suspending the Mirror does not delay the deletion of a source.
    mirror.patch_spec(json!({"suspend": true}));
    mirror.wait_for_reason("Suspended");
    source.delete();
    source.wait_until_gone();
    assert!(!copy.exists());

    mirror.patch_spec(json!({"suspend": false}));
    unselected.label(SYNC, "true");
    mirror.wait_for_copies(1);
    wait_until_held(&unselected, &mirror);
    mirror.delete();
    mirror.wait_until_gone();
    assert_eq!(to.names(CONFIGMAP), [""; 0]);
    assert!(finalizers(&unselected.get()).is_null());
    assert!(remote.proxy.writes().iter().all(|write| write.verb == "patch"));
}

#[test]
fn names_match_k3ks_to_the_byte_and_a_collision_between_them_is_reported() {
    let (host, guest) = (copying::plane(), Plane::borrow());
    let (home, to) = (host.namespace(), host.namespace());
    let default = existing(&guest, "default");
    let [ns, mine] = ["ns", "my-namespace"].map(|name| guest.namespace_named(name));
    let remote = Remote::source(&home, &[&default, &ns, &mine]);
    let _bumper = copying::setup(&home).start();
    let mirror = |cluster: &str, from: &Namespace, kind: Kind| {
        let naming = json!({"kind": kind.name, "to": {"naming": "K3k", "clusterName": cluster}});
        host.mirror(cluster, remote.pull(from, &to).with(naming))
    };
    let a = |count: usize, tail: &str| "a".repeat(count) + tail;

    ns.configmap("cm");
    mine.create(workload::secret("my-secret"));
    default.configmap("app");
    default.configmap(&a(56, "-tail"));
    let holder = default.configmap(&a(57, "-386"));
    mirror("c1", &ns, CONFIGMAP).wait_for_copies(1);
    mirror("c-test", &mine, SECRET).wait_for_copies(1);
    let mycluster = mirror("mycluster", &default, CONFIGMAP);
    mycluster.wait_for_copies(3);
    assert_eq!(to.names(CONFIGMAP), [&a(56, "-5745e2"), &a(57, "-60e77"), APP, "cm-ns-c1-636d2b6e732b6331"]);
    assert_eq!(to.names(SECRET), ["my-secret-my-namespace-c-test-6d792d7365637265742b6d792d6-887db"]);

    // The new source sorts first. It still must not take over the copy, which pods are using.
    let contested = to.object(CONFIGMAP, &a(57, "-60e77"));
    let version = contested.version();
    default.create(configmap(&a(57, "-1497")).with(json!({"data": {"value": "newcomer"}})));
    assert_mentions(&mycluster.wait_for_reason("Collision")["problems"].to_string(), &[&contested.name]);
    default.object(CONFIGMAP, "app").set("second");
    to.object(CONFIGMAP, APP).wait_for_value("second");
    assert_eq!(contested.version(), version);

    holder.delete();
    assert_eq!(contested.wait_for_value("newcomer")["metadata"]["annotations"]["k3k.io/name"], a(57, "-1497"));
    mycluster.wait_for_copies(3);

    // The host has an object of its own under the name that a copy would get.
    default.object(CONFIGMAP, "app").delete();
    to.object(CONFIGMAP, APP).wait_until_gone();
    let foreign = to.configmap(APP);
    let version = foreign.version();
    default.configmap("app").set("ours");
    mycluster.wait_for_reason("Collision");
    mycluster.delete();
    mycluster.wait_until_gone();
    assert_eq!(foreign.version(), version);
}

#[test]
fn with_controllers_a_namespace_that_is_deleted_while_bumper_is_down_goes_when_it_is_back() {
    let (host, guest) = (copying::plane(), Plane::borrow());
    guest.start_controller_manager("namespace");
    let (home, to) = (host.namespace(), host.namespace());
    let (system, from) = (existing(&guest, "kube-system"), guest.namespace());
    // Roles would be deleted with the namespace, so this test uses the example's ClusterRole.
    Remote::apply_example(&system, "k3k-remote.yaml");
    let remote = Remote::of_account(&home, "mycluster", &system, "bumper-remote");
    let [doomed, deselected] = ["doomed", "deselected"].map(|name| {
        let source = from.configmap(name);
        source.label(SYNC, "true");
        source
    });
    let bumper = copying::setup(&home).start();
    let spec = json!({
        "from": {"namespaces": ["*"], "selector": {"matchLabels": {SYNC: "true"}}},
        "to": {"naming": "K3k", "clusterName": "mycluster"},
        "sourceFinalizer": true,
    });
    let mirror = host.mirror("mycluster", remote.pull(&from, &to).with(spec));
    mirror.wait_for_copies(2);
    wait_until_held(&doomed, &mirror);
    wait_until_held(&deselected, &mirror);

    let setup = bumper.kill();
    deselected.label(SYNC, Value::Null);
    let path = format!("/api/v1/namespaces/{}", from.name);
    guest.admin.send(Method::DELETE, &path, None);
    doomed.wait_until("be deleted", |source| source["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(to.names(CONFIGMAP).len(), 2);

    let _bumper = setup.start();
    doomed.wait_until_gone();
    deselected.wait_until_gone();
    wait_until("the namespace to go", || guest.admin.try_get(&path).is_none());
    mirror.wait_for_copies(0);
    assert_eq!(to.names(CONFIGMAP), [""; 0]);
}
