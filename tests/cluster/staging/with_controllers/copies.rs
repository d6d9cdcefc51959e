//! A source and its copies share one rollout, and one pause.

use super::{expect_counters, fail, restore_deadline, wait_until_adopted};
use crate::staging::{HELD, rollout_of, rollouts_of, staged_rule, wait_for_rollout};
use crate::support::cli::Account;
use crate::support::kubelet::Kubelet;
use crate::support::workload::*;
use crate::support::*;

const PAUSE: &str = "bumper.dev/pause";

/// The ConfigMap `app`, of which a Mirror makes two copies and a propagation a third. Each has one Deployment.
struct Scene {
    app: Object,
    mirror: Object,
    copies: [Object; 3],
    webs: Vec<Object>,
    bumper: Bumper,
    _kubelet: Kubelet,
}

impl Scene {
    fn new() -> Self {
        let plane = copying::plane();
        let kubelet = Kubelet::start(&plane);
        let [platform, a, b, c] = ["platform", "team-a", "team-b", "team-c"].map(|name| plane.namespace_named(name));
        let app = platform.create(copying::original("app"));
        let to = json!({"to": {"namespaces": [a.name, b.name]}});
        let mirror = plane.mirror("app", copying::spec(CONFIGMAP, &platform, &a).with(to));
        let propagation = c.propagation("pulled", json!({"originalNamespace": platform.name}));
        let bumper = copying::setup_with_rules(&plane.namespace(), json!([staged_rule()])).start();
        mirror.wait_for_copies(2);
        propagation.wait_for_copies(1);
        bumper.settle();

        let copies = [a.object(CONFIGMAP, "app"), b.object(CONFIGMAP, "app"), c.object(CONFIGMAP, "pulled-app")];
        let webs: Vec<_> =
            copies.iter().map(|copy| deployment(&copy.ns, "web", auto(), pod_using(&copy.name))).collect();
        wait_until_adopted(&bumper, &webs);
        Self { app, mirror, copies, webs, bumper, _kubelet: kubelet }
    }
}

#[test]
fn a_bad_edit_harms_one_in_all_namespaces_also_across_a_restart_and_a_forged_mark_joins_nothing() {
    let Scene { app, mirror, copies, webs, bumper, _kubelet } = Scene::new();

    app.set("bad");
    fail(&webs[0]);
    let status =
        wait_for_rollout(&app, json!({"phase": "Halted", "concerned": 3, "failed": 1, "failedDependents": []}));
    for text in [status.to_string(), app.wait_for_event("Halted")["note"].to_string()] {
        assert!(!text.contains("team-a") && !text.contains("web"), "{text}");
    }
    expect_counters(&bumper, &webs, &[1, 0, 0]);

    // The bumping loop lists everything while the copier cannot yet say what is a copy.
    mirror.patch_spec(json!({"suspend": true}));
    let setup = bumper.kill();
    setup.proxy.inject(Filter::new("list", MIRROR.plural), ALWAYS, Fault::Hang);
    let bumper = setup.spawn();
    bumper.wait_for_metric(HELD, 2);
    bumper.proxy.heal();
    mirror.wait_for_reason("Suspended");
    expect_counters(&bumper, &webs, &[1, 0, 0]);

    let tenant = app.ns.plane.namespace_named("forger");
    let mark = copies[0].annotation("bumper.dev/copy").expect("a mark").replace("team-a", &tenant.name);
    // The Mirror would delete this, if it were not suspended.
    let metadata = json!({"annotations": {"bumper.dev/copy": mark}});
    let forged = tenant.create(configmap("app").with(json!({"metadata": metadata})));
    let forgers = [deployment(&tenant, "web", auto(), pod_using("app"))];
    wait_until_adopted(&bumper, &forgers);
    forged.set("mine");
    wait_for_rollout(&forged, json!({"phase": "Complete", "bumped": 1}));
    assert_eq!(rollout_of(&app).get()["status"], status);

    restore_deadline(&webs[0]);
    mirror.patch_spec(json!({"suspend": false}));
    app.set("first");
    wait_for_rollout(&app, json!({"phase": "Complete", "bumped": 1}));
    expect_counters(&bumper, &webs, &[2, 0, 0]);
    assert_eq!(copies.iter().flat_map(rollouts_of).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_copies_of_a_paused_source_get_the_pause_with_the_data_and_lose_it_again() {
    let Scene { app, copies, webs, bumper, _kubelet, .. } = Scene::new();
    let annotations = || copies.each_ref().map(|copy| copy.get()["metadata"]["annotations"].take());
    let before = annotations();

    app.patch(json!({"metadata": {"annotations": {PAUSE: "true"}}, "data": {"value": "second"}}));
    for copy in &copies {
        assert_eq!(copy.wait_for_value("second")["metadata"]["annotations"][PAUSE], "true");
    }
    expect_counters(&bumper, &webs, &[0, 0, 0]);
    assert_eq!((bumper.metric(HELD), bumper.copy_writes().len()), (3, 3));

    app.annotate(PAUSE, Value::Null);
    wait_for_rollout(&app, json!({"phase": "Complete", "bumped": 3}));
    expect_counters(&bumper, &webs, &[1, 1, 1]);
    assert_eq!(annotations(), before);
}

#[test]
fn a_team_sees_a_halt_in_another_namespace_which_outlives_the_release_of_the_copies() {
    let Scene { app, mirror, webs, bumper, _kubelet, .. } = Scene::new();
    mirror.patch_spec(json!({"deletionPolicy": "Retain"}));
    app.set("crash");
    wait_for_rollout(&app, json!({"phase": "Halted"}));

    let team = webs[1].ns.cli().without_config().as_user(&Account::with_role(&webs[1].ns, "view"));
    let is_told = || team.json("status")["items"][0]["held"].as_str().is_some_and(|why| why.contains("is halted"));
    wait_until("the team to see the halt", is_told);
    assert_mentions(&team.run("wait --timeout 60s").expect(1).stderr, &["halted in another namespace"]);

    mirror.delete();
    mirror.wait_until_gone();
    wait_for_rollout(&webs[1].ns.object(CONFIGMAP, "app"), json!({"phase": "Halted"}));
    expect_counters(&bumper, &webs, &[1, 0, 0]);
}

#[test]
fn an_edit_of_a_mirrors_keys_is_a_new_change() {
    let Scene { app, mirror, webs, bumper, _kubelet, .. } = Scene::new();
    mirror.patch_spec(json!({"keys": ["value"]}));
    mirror.wait_for_copies(2);
    webs[2].delete();
    app.patch(json!({"data": {"value": "second", "other": "crash"}}));
    wait_for_rollout(&app, json!({"phase": "Complete", "bumped": 2}));

    mirror.patch_spec(json!({"keys": ["value", "other"]}));

    wait_for_rollout(&app, json!({"phase": "Halted", "step": 1, "bumped": 1}));
    expect_counters(&bumper, &webs[..2], &[2, 1]);

    mirror.patch_spec(json!({"keys": ["value"]}));
    wait_for_rollout(&app, json!({"phase": "Complete", "failed": 0}));
    expect_counters(&bumper, &webs[..2], &[3, 1]);
}
