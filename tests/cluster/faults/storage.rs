//! What happens behind the API server: etcd is restored, split or compacted, and a CRD changes its versions.

use hyper::Method;

use crate::support::*;

#[test]
fn after_a_restore_an_edit_gives_one_bump_and_copies_follow_the_restored_spec() {
    let plane = Plane::start();
    copying::install_crds(&plane);
    plane.install(MODEL);
    let [ns, from, to, elsewhere] = [(); 4].map(|()| plane.namespace());
    let [edited, reverted, _] = ["edited", "reverted", "same"].map(|name| ns.configmap(name));
    let [first, second, third] = ["edited", "reverted", "same"].map(|name| ns.model(name, &[name]));
    let (original, copy) = (from.configmap("app"), to.object(CONFIGMAP, "app"));
    let mirror = plane.mirror("app", copying::spec(CONFIGMAP, &from, &to));
    // The copier runs without an election, because a new term would have it start afresh anyway.
    let bumper = ns.bumper().flags(&["--leader-elect"]).start();
    let copier = copying::setup(&plane.namespace()).start();
    mirror.wait_for_copies(1);
    let filler = ns.configmap("filler");
    plane.back_up_etcd();

    // All of this is lost.
    (0..100).for_each(|_| filler.touch());
    reverted.edit();
    second.wait_for_counter(1);
    mirror.patch_spec(json!({"to": {"namespaces": [elsewhere.name]}}));
    copy.wait_until_gone();
    let version = || filler.version().as_str().unwrap().parse::<u64>().unwrap();
    filler.touch();
    let lost_version = version();

    // The copier's watch of ConfigMaps sees no outage, but resumes in a cluster that is behind it. The bumper is kept
    // away until the cluster has overtaken it.
    copier.proxy.hold_watches(CONFIGMAP);
    bumper.proxy.inject(Filter::ANY, ALWAYS, Fault::Status(503));
    let (of_mirrors, lists_of_sources) = (Filter::new("list", "mirrors"), Filter::new("list", "configmaps"));
    copier.proxy.inject(of_mirrors.clone(), ALWAYS, Fault::Status(503));
    plane.restore_etcd();
    copier.proxy.forget();
    copier.proxy.end_watches(CONFIGMAP);
    copier.wait_for_log("resourceVersions have gone back");
    // The copier has the restored ConfigMaps before it has the restored Mirror, and must not act on the lost spec.
    copier.proxy.wait_for_requests(lists_of_sources, 1);
    copier.proxy.wait_for_requests(of_mirrors.clone(), copier.proxy.requests(of_mirrors).len() + 1);
    copier.proxy.heal();
    edited.edit();
    original.set("after the restore");
    copy.wait_for_value("after the restore");
    assert_eq!(outline(&copier.proxy.requests(Filter::new("create", "configmaps"))), [""; 0]);
    assert!(!elsewhere.object(CONFIGMAP, "app").exists());
    while version() < lost_version + 20 {
        filler.touch();
    }
    // Its dependents are within reach first, which must not make the lost edit look like a change.
    bumper.proxy.heal();
    bumper.proxy.inject(Filter::new("list", "configmaps"), ALWAYS, Fault::Hang);
    bumper.proxy.forget();
    let discovery = || bumper.proxy.requests(Filter::new("get", "")).iter().any(|it| it.status == Some(200));
    wait_until("the discovery of the dependents", discovery);
    bumper.proxy.heal();

    bumper.expect_counters(&[(&first, 1), (&second, 0), (&third, 0)]);
    copier.settle_copies();
}

#[test]
fn a_secret_in_another_etcd_bumps_once_and_the_commands_agree() {
    let ns = Plane::start_with_secrets_apart().namespace();
    let (secret, _) = (ns.create(workload::secret("app")), ns.configmap("app"));
    let web = workload::deployment(&ns, "web", workload::auto(), workload::pod(workload::env_from("app")));
    let rule = json!({"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s"});
    let namespaces = [ns.name.clone(), ns.plane.namespace().name];
    let bumper = ns.bumper().config(json!({"namespaces": namespaces, "secrets": true, "rules": [rule]})).start();
    web.wait_for_record();

    secret.edit();

    bumper.expect_counters(&[(&web, 1)]);
    let said = bumper.logs("stored apart");
    assert!(said.len() == 1 && said[0]["sources"] == "secrets", "{said:#?}");
    let probes = bumper.proxy.requests(Filter::new("list", "*")).into_iter();
    let probes = probes.filter(Request::is_version_probe);
    assert_eq!(probes.count(), 6, "three lists for each of two pairs, whatever the number of namespaces");

    let cli = bumper.cli();
    bumper.stop();
    secret.edit();
    assert_eq!(cli::states(&cli.json("status")), ["web: pending"]);
    assert_mentions(&cli.run("explain deployment/web").stdout, &["pending"]);
}

#[test]
fn a_version_that_is_no_longer_served_is_reported_and_loses_nothing() {
    const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/models.example.com";
    const NEW: Kind = Kind { version: "v2", ..MODEL };
    let plane = Plane::borrow();
    plane.install(MODEL);
    let ns = plane.namespace();
    let (app, _) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();

    let old = plane.admin.get(CRD)["spec"]["versions"][0].take();
    let versions = [old.clone().with(json!({"served": false, "storage": false})), old.with(json!({"name": "v2"}))];
    plane.admin.send(Method::PATCH, CRD, Some(&json!({"spec": {"versions": versions}})));

    let message = "Model is not served in example.com/v1, but only in example.com/v2";
    bumper.wait_for_log(message);
    // These two make the condition of the alert BumperWatchDown.
    assert_eq!(bumper.metric(r#"bumper_watch_up{resource="models.example.com"}"#), 0);
    assert_eq!(bumper.metric("bumper_kind_missing"), 0);
    for command in ["status", "check"] {
        assert_mentions(&bumper.cli().run(command).expect(1).both(), &[message, "apiVersion"]);
    }
    app.edit();
    let still_wrong = bumper.stop().spawn();
    still_wrong.wait_until_ready();

    let mended = still_wrong.stop().rule(json!({"kinds": [NEW.reference()]})).spawn();
    let web = ns.object(NEW, "web");
    web.wait_for_counter(1);
    mended.wait_until_idle();
    assert_eq!(web.counter(), 1);
}

#[test]
fn a_list_whose_continue_token_keeps_expiring_is_reported_until_it_succeeds() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    for number in 0..500 {
        ns.configmap(&format!("filler-{number}"));
    }
    let pages = Filter::new("list", "configmaps").with_query("continue=");
    let setup = ns.bumper();
    setup.proxy.inject(pages.clone(), ALWAYS, Fault::Status(410));
    let bumper = setup.spawn();

    bumper.proxy.wait_for_requests(pages.clone(), 3);
    assert_eq!(bumper.logs("continue token expired").len(), 1);
    assert_mentions(&bumper.http("/readyz").1, &["configmaps", "continue token expired"]);
    assert!(bumper.metric(r#"bumper_watch_errors_total{resource="configmaps"}"#) >= 2);
    let cli = bumper.cli();
    cli.proxy.inject(pages, ALWAYS, Fault::Status(410));
    assert_mentions(&cli.run("status").stderr, &["configmaps", "continue token expired"]);

    bumper.proxy.heal();
    bumper.wait_until_ready();
    bumper.settle();
    app.edit();
    bumper.expect_counters(&[(&web, 1)]);
}
