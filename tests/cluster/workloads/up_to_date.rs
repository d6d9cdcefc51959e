//! A change that the pods provably started with is recorded without a bump. When unsure, bumper bumps.

use crate::support::workload::*;
use crate::support::*;

const PAUSE: &str = "bumper.dev/pause";

/// Its bumps are held, so that a test can line up its writes without racing bumper.
fn paused(ns: &Namespace, kind: Kind, name: &str) -> Object {
    ns.create(manifest(kind, name, auto().with(json!({PAUSE: "true"})), pod_using("app")))
}

#[test]
fn only_a_later_change_of_the_pod_template_stands_in_for_a_bump() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let upgraded = WORKLOADS.map(|kind| paused(&ns, kind, "upgraded"));
    let [restarted, early, scaled] = ["restarted", "early", "scaled"].map(|name| paused(&ns, DEPLOYMENT, name));
    let bumper = ns.bumper().preset("workloads").start();

    set_image(&early, 2);
    app.edit();
    for workload in &upgraded {
        set_image(workload, 2);
        finish_rollout(workload);
    }
    ns.kubectl(&["rollout", "restart", "deployment/restarted"]);
    finish_rollout(&restarted);
    finish_rollout(&early);
    scaled.patch(json!({"spec": {"replicas": 3}}));
    bumper.settle();

    let mut expected = vec![(&restarted, 0), (&early, 1), (&scaled, 1)];
    expected.extend(upgraded.iter().map(|workload| (workload, 0)));
    for (workload, _) in &expected {
        workload.annotate(PAUSE, Value::Null);
    }
    bumper.expect_counters(&expected);

    // The change was recorded, so a restarted bumper does not bump for it either. The next change is delivered.
    let bumper = bumper.stop().start();
    bumper.expect_counters(&expected);
    app.edit();
    bumper.expect_counters(&expected.iter().map(|(workload, count)| (*workload, count + 1)).collect::<Vec<_>>());
}

#[test]
fn the_order_of_the_writes_decides_and_not_the_order_in_which_bumper_hears_of_them() {
    for (ordered, count) in [(true, 0), (false, 1)] {
        let ns = Namespace::new();
        let app = ns.configmap("app");
        let [early, upgraded] = ["early", "upgraded"].map(|name| deployment(&ns, name, auto(), pod_using("app")));
        let bumper = ns.bumper().preset("workloads").config(json!({"orderedVersions": ordered})).start();
        bumper.proxy.hold_watches(CONFIGMAP);

        set_image(&early, 2);
        app.edit();
        set_image(&upgraded, 2);
        finish_rollout(&upgraded);
        let created = deployment(&ns, "created", auto(), pod_using("app"));
        created.wait_for_record();
        bumper.proxy.release_watches(CONFIGMAP);

        bumper.expect_counters(&[(&early, 1), (&upgraded, count), (&created, count)]);
    }
}

#[test]
fn a_template_that_changed_while_bumper_was_down_proves_nothing() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), deployment(&ns, "web", auto(), pod_using("app")));
    let stopped = ns.bumper().preset("workloads").start().stop();

    set_image(&web, 2);
    app.edit();
    web.touch();

    stopped.start().expect_counters(&[(&web, 1)]);
}

#[test]
fn the_first_arrival_of_a_source_bumps_only_the_pods_that_could_start_without_it() {
    let ns = Namespace::new();
    let bumper = setup(&ns, &["bumper"]).start();
    let required = deployment(&ns, "required", auto(), volumes(json!({}), &[""]));
    let optional = deployment(&ns, "optional", auto(), volumes(json!({"optional": true}), &[""]));
    let named = deployment(&ns, "named", json!({"bumper.dev/configmaps": "app"}), pod(json!({})));
    bumper.settle();

    let app = ns.configmap("app");
    bumper.expect_counters(&[(&required, 0), (&optional, 1), (&named, 1)]);
    ns.create(secret("app"));
    bumper.expect_counters(&[(&required, 0), (&optional, 2), (&named, 1)]);

    // By now the pods run, with the old content.
    app.delete();
    bumper.settle();
    ns.create(configmap("app").with(json!({"data": {"value": "second"}})));
    bumper.expect_counters(&[(&required, 1), (&optional, 3), (&named, 2)]);
}

#[test]
fn a_required_source_that_went_missing_after_the_pods_started_bumps_when_it_arrives() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), deployment(&ns, "web", auto(), pod_using("app")));
    let bumper = ns.bumper().preset("workloads").rule(json!({"onDelete": "bump"})).start();

    app.delete();
    bumper.expect_counters(&[(&web, 1)]);
    ns.configmap("app");

    bumper.expect_counters(&[(&web, 2)]);
}
