//! `bumper explain`: why a dependent is or is not bumped, and what a change of a source would reach.

mod copies;

use crate::support::cli::Account;
use crate::support::workload::{auto, deployment, env_from, pod, pod_using, secret};
use crate::support::*;

/// Finds the first node, depth first, whose subject contains `subject`.
pub fn find<'a>(tree: &'a Value, subject: &str) -> Option<&'a Value> {
    if tree["subject"].as_str().is_some_and(|own| own.contains(subject)) {
        return Some(tree);
    }
    tree["children"].as_array()?.iter().find_map(|child| find(child, subject))
}

/// Asserts the state of the node at the end of `path`, and that its detail or its remedy holds each of `parts`.
#[track_caller]
pub fn expect(tree: &Value, path: &[&str], state: &str, parts: &[&str]) {
    let Some(node) = path.iter().try_fold(tree, |node, subject| find(node, subject)) else {
        panic!("{path:?} is missing from {tree:#}");
    };
    assert_eq!(node["state"], state, "{path:?} in {tree:#}");
    assert_mentions(&format!("{} {}", node["detail"], node["remedy"]), parts);
}

#[test]
fn each_reference_has_its_state_and_its_remedy() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    let [app, bare, muted] = ["app", "bare", "muted"].map(|name| ns.configmap(name));
    let astray = other.configmap(&format!("astray-{}", ns.name));
    bare.label(CM_TYPE, Value::Null);
    muted.annotate("bumper.dev/ignore", "true");
    ns.kd_cluster("spark", &["app", "bare", "muted", &astray.name, "absent"]);
    let bumper = ns.bumper().preset("kubedirector").start();
    let cli = bumper.cli();

    let tree = cli.json("explain kubedirectorcluster/spark");
    expect(&tree, &["rule kubedirector", "configmap/app"], "up to date", &[]);
    expect(&tree, &["configmap/bare"], "missing", &["exists", CM_TYPE, "label configmap/bare"]);
    expect(&tree, &["configmap/muted"], "ignored", &["bumper.dev/ignore"]);
    expect(&tree, &["configmap/astray"], "missing", &[&other.name]);
    expect(&tree, &["configmap/absent"], "missing", &[]);
    let text = cli.run("explain kubedirectorcluster/spark").expect(0).stdout;
    assert_mentions(&text, &["spark", "rule kubedirector", "configmap/bare", CM_TYPE]);

    bumper.stop();
    app.edit();
    let tree = cli.json("explain kubedirectorcluster/spark");
    expect(&tree, &["rule kubedirector"], "pending", &[]);
    expect(&tree, &["configmap/app"], "changed", &[]);
    assert_eq!(outline(&cli.proxy.writes()), [""; 0]);
}

#[test]
fn a_workload_is_told_which_switch_is_off() {
    let ns = Namespace::new();
    ns.configmap("app");
    ns.create(secret("app"));
    deployment(&ns, "plain", json!({}), pod_using("app"));
    deployment(&ns, "reloaded", json!({"reloader.stakater.com/auto": "true"}), pod_using("app"));
    deployment(&ns, "web", auto(), pod(env_from("app")));
    let cli = ns.bumper().preset("workloads").start().cli();

    expect(&cli.json("explain deploy/plain"), &["rule workloads"], "not followed", &["bumper.dev/auto"]);
    expect(&cli.json("explain deploy/reloaded"), &["rule workloads"], "not followed", &["reloader", "annotations"]);
    let tree = cli.json("explain deploy/web");
    expect(&tree, &["configmap/app"], "up to date", &[]);
    expect(&tree, &["secret/app"], "not followed", &["secrets: true"]);
}

#[test]
fn a_held_bump_names_what_holds_it() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    ns.model("paused", &["app"]).annotate("bumper.dev/pause", "true");
    ns.model("upgrading", &["app"]).patch(json!({"spec": {"phase": "Upgrading"}}));
    let cli = ns.bumper().rule(json!({"holdWhile": [{"path": "$.spec.phase", "in": ["Upgrading"]}]})).start().cli();
    app.edit();

    expect(&cli.json("explain model/paused"), &["rule models"], "held", &["bumper.dev/pause"]);
    expect(&cli.json("explain model/upgrading"), &["rule models"], "held", &["spec.phase", "Upgrading"]);
}

#[test]
fn a_held_kubedirector_cluster_is_told_that_its_operator_polls() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    for dependent in [ns.kd_cluster("spark", &["app"]), ns.model("web", &["app"])] {
        dependent.annotate("bumper.dev/pause", "true");
    }
    let cli = ns.bumper().config(json!({"rules": [rule(), {"preset": "kubedirector", "quiet": "0s"}]})).start().cli();
    app.edit();

    expect(&cli.json("explain kubedirectorcluster/spark"), &["rule kubedirector"], "held", &["polls", "30s"]);
    expect(&cli.json("explain cm/app"), &["spark"], "held", &["polls", "30s"]);
    assert!(!cli.run("explain model/web").expect(0).stdout.contains("polls"));
}

#[test]
fn a_dependent_out_of_a_rules_reach_is_told_why() {
    let ns = Namespace::new();
    ns.model("web", &["app"]);
    let cli = ns.cli();

    for (cli, cause) in [
        (cli.rule(json!({"selector": "tier=batch"})), "tier=batch"),
        (cli.rule(json!({"where": [{"path": "$.spec.live", "exists": true}]})), "spec.live"),
        (cli.config(json!({"namespaces": ["default"]})), "namespaces"),
        (cli.config(json!({"namespaces": null, "namespaceSelector": "team=a"})), "team=a"),
    ] {
        expect(&cli.json("explain model/web"), &["rule models"], "not followed", &[cause]);
    }
    expect(&cli.json("explain model/web"), &["rule models"], "not adopted", &[]);
}

#[test]
fn the_lease_tells_whether_a_controller_runs() {
    let ns = Namespace::new();
    ns.model("web", &["app"]);
    let controller = |state| expect(&ns.cli().json("explain model/web"), &["controller"], state, &[]);

    controller("not found");
    let bumper = ns.bumper().flags(&["--leader-elect"]).start();
    controller("running");
    bumper.stop();
    controller("not running");
}

#[test]
fn a_controller_without_a_lease_is_not_taken_to_be_stopped() {
    let ns = Namespace::new();
    ns.model("web", &["app"]);
    let bumper = ns.bumper().start();
    let cli = bumper.cli();

    let text = cli.run("explain model/web").expect(0).stdout;
    assert!(text.contains("may be running without --leader-elect") && !text.contains("start"), "{text}");
    assert_mentions(&cli.run("forget --yes").expect(0).stderr, &["a controller may be running"]);
}

#[test]
fn a_rule_that_the_workload_does_not_need_offers_no_fix() {
    let ns = Namespace::new();
    ns.configmap("app").label("shared", "true");
    let web = deployment(&ns, "web", json!({}), pod_using("app"));
    web.label("tier", "production");
    let rule = |name: &str, fields: Value| json!({"preset": "workloads", "name": name}).with(fields);
    let with_rules = |first, second| ns.cli().config(json!({"rules": [rule("first", first), rule("second", second)]}));
    let by_tier = with_rules(json!({"selector": "tier=production"}), json!({"selector": "tier!=production"}));

    // The one fix is the opt-in, under the rule that selects it.
    super::fixes::paste_fix(&by_tier, "explain deploy/web");
    assert_eq!(web.get()["metadata"]["labels"]["tier"], "production");

    for cli in [
        by_tier,
        with_rules(json!({}), json!({"annotations": ["reloader"]})),
        with_rules(json!({"sourceSelector": "shared"}), json!({"sourceSelector": "!shared"})),
    ] {
        expect(&cli.json("explain deploy/web"), &["rule first"], "not adopted", &[]);
        for args in ["explain deploy/web", "explain cm/app"] {
            let tree = cli.json(args);
            let nodes = tree["children"].as_array().unwrap().iter().filter(|node| node["subject"] != "controller");
            assert!(nodes.clone().all(|node| !node.to_string().contains("remedy")), "{tree:#}");
        }
    }
}

#[test]
fn what_the_user_may_not_read_is_unknown_and_no_secret_is_shown() {
    let ns = Namespace::new();
    ns.configmap("app");
    ns.create(secret("app")).set("swordfish");
    deployment(&ns, "web", auto(), pod(env_from("app")));
    let admin = workload::setup(&ns, &["bumper"]).start().cli();
    expect(&admin.json("explain deploy/web"), &["secret/app"], "up to date", &[]);
    for args in ["explain deploy/web", "explain secret/app", "explain secret/app -o json", "status -o yaml"] {
        let text = admin.run(args).expect(0).both();
        assert!(text.contains("web") && !text.contains("swordfish") && !text.contains("c3dvcmRmaXNo"), "{text}");
    }

    let user = Account::create(&ns);
    user.allow(&["deployments"], &["get", "list"]);
    let tree = admin.as_user(&user).json("explain deploy/web");
    for subject in ["rule workloads", "configmap/app", "secret/app", "controller"] {
        expect(&tree, &[subject], "unknown", &[]);
    }

    admin.proxy.inject(ns.object(SECRET, "bumper-digest-key").requests("get"), ALWAYS, Fault::Status(403));
    let tree = admin.json("explain deploy/web");
    expect(&tree, &["configmap/app"], "up to date", &[]);
    expect(&tree, &["secret/app"], "up to date", &["version"]);
}

#[test]
fn copies_are_explained_from_their_source_from_their_owner_and_from_their_own_side() {
    let plane = copying::plane();
    let [platform, pushed, pulled] = ["platform", "pushed", "pulled"].map(|name| plane.namespace_named(name));
    let source = platform.create(copying::original("app"));
    let rules = json!([{"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s"}]);
    let bumper = copying::setup_with_rules(&plane.namespace(), rules).start();
    plane.mirror("push", copying::spec(CONFIGMAP, &platform, &pushed)).wait_for_copies(1);
    pulled.propagation("pull", json!({"originalNamespace": "platform"})).wait_for_copies(1);
    let near = deployment(&platform, "near", auto(), pod_using("app"));
    let mirrored = deployment(&pushed, "mirrored", auto(), pod_using("app"));
    let propagated = deployment(&pulled, "propagated", auto(), pod_using("pull-app"));
    let bystander = deployment(&platform, "bystander", auto(), pod_using("other"));
    bumper.settle();

    let tree = bumper.cli().json("explain cm/app -n platform");

    for path in [&["near"][..], &["Mirror/push", "pushed/app", "mirrored"], &["pulled/pull", "pull-app", "propagated"]]
    {
        expect(&tree, path, "would bump", &[]);
    }
    assert_eq!(find(&tree, "bystander"), None);
    source.edit();
    bumper.expect_counters(&[(&near, 1), (&mirrored, 1), (&propagated, 1), (&bystander, 0)]);

    copies::assert_origins(&bumper, &pushed, &pulled);
    copies::assert_missing_copies(&bumper, &platform, &pushed, &pulled);
    copies::assert_marks_are_untrusted(bumper, &pushed);
}

#[test]
fn kinds_are_spelled_as_for_kubectl_and_what_is_not_there_is_an_error() {
    let ns = Namespace::new();
    ns.configmap("app");
    deployment(&ns, "web", auto(), pod_using("app"));
    let cli = ns.cli().config(json!({"rules": [{"preset": "workloads"}]}));

    for target in ["deploy/web", "Deployment/web", "DEPLOYMENTS/web", "deployments.apps/web", "deployment web"] {
        assert_eq!(cli.json(&format!("explain {target}"))["subject"], format!("Deployment/{}/web", ns.name));
    }
    for target in ["cm/app", "ConfigMap/app", "configmaps app"] {
        assert_eq!(cli.json(&format!("explain {target}"))["subject"], format!("ConfigMap/{}/app", ns.name));
    }
    for (target, code, part) in [("deploy/absent", 1, "absent"), ("widget/web", 1, "widget"), ("web", 2, "KIND/NAME")] {
        let outcome = cli.run(&format!("explain {target}")).expect(code);
        assert_mentions(&outcome.stderr, &[part]);
        assert_eq!(outcome.stdout, "");
    }
}
