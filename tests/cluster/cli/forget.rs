//! `bumper forget`, and the uninstall of which it is a step.

use hyper::Method;

use crate::support::cli::states;
use crate::support::workload::{auto, deployment, env_from, pod, pod_using, replica_sets, secret};
use crate::support::*;

#[test]
fn nothing_is_removed_without_consent() {
    let ns = Namespace::new();
    let web = ns.model("web", &["app"]);
    ns.bumper().start().stop();
    let cli = ns.cli();

    for (script, code) in [
        ("bumper forget --dry-run", 0),
        ("bumper forget --dry-run --yes", 0),
        ("bumper forget", 1),
        ("echo | bumper forget", 1),
        ("echo no | bumper forget", 1),
    ] {
        assert_mentions(&cli.shell(script).expect(code).stdout, &["model/web", "seen.bumper.dev/models"]);
        assert_eq!(outline(&cli.proxy.writes()), [""; 0], "{script}");
    }

    cli.shell("echo y | bumper forget").expect(0);
    assert_eq!(web.record(), None);
}

#[test]
fn every_record_in_the_namespace_goes_and_nothing_else() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    let uncovered = Namespace::new().model("uncovered", &[]);
    uncovered.annotate("seen.bumper.dev/models", "another install's");
    let (app, web, far) = (ns.configmap("app"), ns.model("web", &["app"]), other.model("far", &["app"]));
    let bumper = ns.bumper().config(json!({"namespaces": [ns.name, other.name]})).start();
    app.edit();
    web.wait_for_counter(1);
    far.wait_for_record();
    // A rule may have been renamed or narrowed since it wrote its records.
    let cli = bumper.cli().rule(json!({"selector": "tier=batch"}));
    bumper.stop();
    web.annotate("seen.bumper.dev/former", "junk");
    web.annotate("bumper.dev/quiet", "1s");
    let before = web.get();

    assert_mentions(&cli.run("forget --yes").expect(0).stderr, &["1"]);

    let after = web.get();
    assert_eq!(after["metadata"]["annotations"], json!({"bumper.dev/counter": "1", "bumper.dev/quiet": "1s"}));
    assert_eq!((&after["spec"], &after["metadata"]["labels"]), (&before["spec"], &before["metadata"]["labels"]));
    assert!(far.record().is_some());

    cli.run("forget -A --yes").expect(0);
    assert_eq!((far.record(), web.get()), (None, after));
    assert!(uncovered.record().is_some());
    cli.run("forget -A").expect(0);
}

#[test]
fn a_failed_removal_is_reported_and_does_not_stop_the_others() {
    let ns = Namespace::new();
    let [stuck, web] = ["stuck", "web"].map(|name| ns.model(name, &["app"]));
    ns.bumper().start().stop();
    let cli = ns.cli();
    cli.proxy.inject(stuck.requests("patch"), ALWAYS, Fault::Status(403));

    assert_mentions(&cli.run("forget --yes").expect(1).stderr, &["stuck"]);
    assert_eq!((stuck.record().is_some(), web.record()), (true, None));
}

#[test]
fn it_refuses_while_a_controller_holds_the_lease() {
    let ns = Namespace::new();
    let web = ns.model("web", &["app"]);
    let (cli, bumper) = (ns.cli(), ns.bumper().flags(&["--leader-elect"]).start());

    assert_mentions(&cli.run("forget --yes").expect(1).stderr, &["running"]);
    assert_eq!(outline(&cli.proxy.writes()), [""; 0]);

    bumper.stop();
    cli.run("forget --yes").expect(0);
    assert_eq!(web.record(), None);
}

#[test]
fn with_controllers_neither_forgetting_nor_a_new_install_rolls_anything() {
    let ns = Plane::borrow().namespace();
    ns.plane.start_controller_manager("deployment");
    let (app, web) = (ns.configmap("app"), deployment(&ns, "web", auto(), pod_using("app")));
    let bumper = ns.bumper().preset("workloads").start();
    app.edit();
    web.wait_for_counter(1);
    assert_eq!(replica_sets(&bumper, &web), 2);
    let (cli, setup, spec) = (bumper.cli(), bumper.stop(), web.get()["spec"].take());

    cli.run("forget --yes").expect(0);

    assert_eq!((web.record(), web.get()["spec"].take()), (None, spec));
    assert_eq!((replica_sets(&setup.start(), &web), web.counter()), (2, 1));
}

#[test]
fn the_documented_uninstall_leaves_nothing_of_bumper_and_nothing_hanging() {
    let plane = copying::plane();
    let [home, platform, keeps, loses] = ["bumper", "platform", "keeps", "loses"].map(|it| plane.namespace_named(it));
    let (app, password) = (platform.configmap("app"), platform.create(secret("app")));
    app.patch(json!({"metadata": {"finalizers": ["example.com/backup"]}}));
    let rules = json!([{"preset": "workloads", "quiet": "0s"}]);
    let bumper =
        copying::setup_with_rules(&home, rules).config(json!({"secrets": true})).flags(&["--leader-elect"]).start();
    let config = home.install_config(&bumper.cli().text_of_config());
    let [kept, kept_secret, dropped] =
        [(CONFIGMAP, &keeps), (SECRET, &keeps), (CONFIGMAP, &loses)].map(|(kind, to)| {
            let spec = copying::spec(kind, &platform, to).with(json!({"sourceFinalizer": true}));
            let mirror = plane.mirror(&format!("{}-{}", to.name, kind.plural), spec);
            mirror.wait_for_copies(1);
            mirror
        });
    let web = deployment(&keeps, "web", auto(), pod(env_from("app")));
    web.wait_for_record();
    password.edit();
    bumper.expect_counters(&[(&web, 1)]);
    let cli = plane.namespace().cli().without_config();
    let finalizers = |object: &Object| object.get()["metadata"]["finalizers"].take();
    assert_mentions(&finalizers(&password).to_string(), &["bumper.dev/"]);

    assert_eq!(states(&cli.json("status -A")), ["web: up to date"]);

    dropped.delete();
    dropped.wait_until_gone();
    assert!(!loses.object(CONFIGMAP, "app").exists());

    bumper.stop();

    cli.run("forget -A --yes").expect(0);
    assert_eq!([&kept, &kept_secret, &password].map(finalizers), [const { Value::Null }; 3]);
    assert_eq!(finalizers(&app), json!(["example.com/backup"]));

    config.delete();
    home.object(SECRET, "bumper-digest-key").delete();
    for path in [
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/mirrors.bumper.dev",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/configmappropagations.bumper.dev",
        "/apis/coordination.k8s.io/v1/namespaces/bumper/leases/bumper",
    ] {
        plane.admin.send(Method::DELETE, path, None);
        wait_until(&format!("{path} to go"), || plane.admin.try_get(path).is_none());
    }

    assert_eq!((web.record(), web.counter()), (None, 1));
    for kind in [CONFIGMAP, SECRET] {
        assert!(home.names(kind).iter().all(|name| name.starts_with("sentinel-")));
        // The garbage collector would take a copy whose owner has gone.
        assert_eq!(keeps.object(kind, "app").get()["metadata"]["ownerReferences"], Value::Null);
    }
    password.delete();
    assert!(!password.exists());
}

#[test]
fn a_tenant_is_told_what_cannot_be_known() {
    let ns = Namespace::new();
    let web = ns.model("web", &["app"]);
    ns.bumper().start().stop();
    let tenant = crate::support::cli::Account::create(&ns);
    tenant.allow(&["models", "configmaps"], &["get", "list", "patch"]);
    let cli = ns.cli().as_user(&tenant);

    for command in ["status", "check", "forget --yes"] {
        assert_mentions(
            &cli.without_config().run(command).expect(1).stderr,
            &["you may not read the installed config", "--config"],
        );
    }
    assert_mentions(&cli.run("forget --yes").expect(0).stderr, &["a controller may be running"]);
    assert_eq!(web.record(), None);
}
