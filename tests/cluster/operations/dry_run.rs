//! `bumper run --dry-run` logs what it would write, and sends nothing but reads.

use crate::support::workload::{auto, deployment, env_from, pod, secret};
use crate::support::*;

#[test]
fn each_change_is_logged_once_and_is_still_delivered_by_a_real_run() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let setup = ns.bumper().start().stop();
    let bumper = setup.clone().flags(&["--dry-run"]).spawn();
    bumper.wait_until_ready();
    let bumps = || bumper.logs("would bump").len();

    for count in [1, 2] {
        app.edit();
        wait_until("the bump to be logged", || bumps() >= count);
        web.touch();
        // The watch delivers this after the edit, and an adoption is served after every bump that is due.
        let late = ns.model(&format!("late-{count}"), &["other"]);
        assert_mentions(&bumper.wait_for_log(&late.name).to_string(), &["would record"]);
        assert_eq!((bumps(), bumper.logs("would record").len()), (count, count));
    }
    assert_mentions(&bumper.wait_for_log("would bump").to_string(), &["web", "configmap/app"]);
    assert_eq!((outline(&bumper.proxy.writes()), bumper.complaints()), (vec![], vec![]));
    assert_eq!(bumper.metric("bumper_bumps_total"), 0);

    bumper.stop();
    assert_eq!(web.counter(), 0);
    setup.start().expect_counters(&[(&web, 1)]);
}

#[test]
fn not_even_a_lease_a_key_a_copy_or_an_event_is_written() {
    let plane = copying::plane();
    let [home, from, to] = ["home", "from", "to"].map(|name| plane.namespace_named(name));
    from.create(copying::original("app"));
    let password = from.create(secret("app"));
    deployment(&from, "web", auto().with(json!({"bumper.dev/pause": "perhaps"})), pod(json!({})));
    deployment(&from, "api", auto(), pod(env_from("app")));
    plane.mirror("push", copying::spec(SECRET, &from, &to));
    plane.mirror("guarded", copying::spec(CONFIGMAP, &from, &home).with(json!({"sourceFinalizer": true})));
    to.propagation("pull", json!({"originalNamespace": from.name}));
    let rules = json!([{"preset": "workloads", "quiet": "0s"}]);
    let setup = copying::setup_with_rules(&home, rules).config(json!({"secrets": true}));

    let bumper = setup.flags(&["--dry-run", "--leader-elect"]).spawn();

    bumper.wait_until_ready();
    let logged = |what: &str, name: &str| bumper.logs(what).iter().any(|line| line.to_string().contains(name));
    wait_until("the adoption to be logged", || logged("would record", "api"));
    for copy in ["to/app", "to/pull-app"] {
        wait_until(&format!("{copy} to be logged"), || logged("would write a copy", copy));
    }
    wait_until("the finalizer to be logged", || logged("would add a finalizer", "from/app"));
    wait_until("each status to be logged", || bumper.logs("would write the status").len() >= 3);
    password.set("swordfish");
    wait_until("the bump to be logged", || logged("would bump", "secret/app"));

    // Stopping is tested too, because that is when a Lease would be released.
    bumper.process.signal(Signal::TERM);
    assert_eq!(bumper.process.exit_code(), Some(0));
    assert_eq!(outline(&bumper.proxy.writes()), [""; 0]);
    assert!(bumper.logs("swordfish").is_empty() && bumper.logs("c3dvcmRmaXNo").is_empty());
}
