//! Rollouts as the real Deployment controller and the real kubectl make them, counted in ReplicaSets.

use crate::support::workload::*;
use crate::support::*;

/// The ConfigMap `app` with this value.
fn config(value: &str) -> Value {
    configmap("app").with(json!({"data": {"value": value}}))
}

/// The Deployment `web` with this tag on its image.
fn web(tag: u32) -> Value {
    let fields = json!({"image": format!("example.com/app:{tag}"), "envFrom": [{"configMapRef": {"name": "app"}}]});
    manifest(DEPLOYMENT, "web", auto(), pod(fields))
}

fn apply(ns: &Namespace, flags: &[&str], items: &[Value]) {
    let file = scratch_dir().join("list.json");
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
    ns.kubectl(&[&["apply", "-f", file.to_str().unwrap()], flags].concat());
}

fn install(flags: &[&str], quiet: &str) -> (Namespace, Object, Bumper) {
    let ns = Plane::with_pods().namespace();
    apply(&ns, flags, &[config("first"), web(1)]);
    let bumper =
        ns.bumper().preset("workloads").rule(json!({"kinds": [DEPLOYMENT.reference()], "quiet": quiet})).start();
    let deployment = Object { ns: ns.clone(), kind: DEPLOYMENT, name: "web".into() };
    deployment.wait_for_record();
    assert_eq!(replica_sets(&bumper, &deployment), 1, "adoption must roll nothing");
    (ns, deployment, bumper)
}

#[test]
fn config_then_image_rolls_once_and_the_other_order_twice() {
    let (ns, deployment, bumper) = install(&[], "2s");

    apply(&ns, &[], &[config("second"), web(2)]);
    assert_eq!((replica_sets(&bumper, &deployment), deployment.counter()), (2, 0));

    apply(&ns, &[], &[web(3), config("third")]);
    deployment.wait_for_counter(1);
    assert_eq!((replica_sets(&bumper, &deployment), deployment.counter()), (4, 1));
}

#[test]
fn a_rollout_that_is_undone_stays_undone() {
    let (ns, deployment, bumper) = install(&[], "0s");
    for (value, count) in [("second", 2), ("third", 3)] {
        apply(&ns, &[], &[config(value)]);
        assert_eq!(replica_sets(&bumper, &deployment), count);
    }

    ns.kubectl(&["rollout", "undo", "deployment/web"]);

    assert_eq!((replica_sets(&bumper, &deployment), deployment.counter()), (3, 1));
    let bumper = bumper.stop().start();
    assert_eq!((replica_sets(&bumper, &deployment), deployment.counter()), (3, 1));

    // A counter that repeated itself would bring an old ReplicaSet back.
    apply(&ns, &[], &[config("fourth")]);
    assert_eq!((replica_sets(&bumper, &deployment), deployment.counter()), (4, 3));

    ns.kubectl(&["rollout", "undo", "deployment/web", "--to-revision=1"]);
    assert_eq!((replica_sets(&bumper, &deployment), deployment.counter()), (4, 0));
}

#[test]
fn later_applies_neither_conflict_nor_roll_on_the_client_or_the_server() {
    for flags in [&[][..], &["--server-side"]] {
        let (ns, deployment, bumper) = install(flags, "0s");
        apply(&ns, flags, &[config("second")]);
        assert_eq!(replica_sets(&bumper, &deployment), 2);

        apply(&ns, flags, &[config("second"), web(1)]);
        let scaled = |tag| web(tag).with(json!({"spec": {"replicas": 2}}));
        apply(&ns, flags, &[config("second"), scaled(1)]);
        assert_eq!((replica_sets(&bumper, &deployment), deployment.counter()), (2, 1), "with {flags:?}");

        apply(&ns, flags, &[config("second"), scaled(2)]);
        assert_eq!((replica_sets(&bumper, &deployment), deployment.counter()), (3, 1), "with {flags:?}");
    }
}
