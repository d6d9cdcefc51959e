//! A remote cluster that is down, forbidden, slow or gone, or whose credentials change.

use crate::support::*;

/// Waits until the Mirror is not Ready for one of `reasons`, with a message that holds one of `causes`.
#[track_caller]
fn wait_for_cause(mirror: &Object, reasons: &[&str], causes: &[&str]) {
    mirror.wait_for_status(&format!("{reasons:?} for {causes:?}"), |status| {
        let ready = copying::ready(status);
        let message = ready["message"].as_str().unwrap_or_default().to_lowercase();
        ready["status"] == "False"
            && reasons.iter().any(|reason| ready["reason"] == *reason)
            && causes.iter().any(|cause| message.contains(cause))
    });
}

const FAILING: &[&str] = &["Unreadable", "WriteFailed"];
const FORBIDDEN: &[&str] = &["forbidden", "403"];
const SLOW: &[&str] = &["did not answer"];

fn uid(object: &Object) -> Value {
    object.get()["metadata"]["uid"].take()
}

#[test]
fn a_remote_that_is_down_delays_no_other_and_one_that_is_gone_for_good_can_be_given_up() {
    let (hub, edge) = (copying::plane(), Plane::borrow());
    let (home, from, near, far) = (hub.namespace(), hub.namespace(), hub.namespace(), edge.namespace());
    let remote = Remote::destination(&home, &[&far]);
    remote.connect_directly();
    let [source, removed, _] = ["app", "removed", "steady"].map(|name| from.configmap(name));
    let bumper = copying::setup(&home).start();
    let mirror = hub.mirror("far", remote.push(&from, &far));
    let local = hub.mirror("near", copying::spec(CONFIGMAP, &from, &near));
    mirror.wait_for_copies(3);
    let steady = far.object(CONFIGMAP, "steady");
    let version = steady.version();

    edge.stop_api_server();
    source.set("second");
    removed.delete();
    near.object(CONFIGMAP, "app").wait_for_value("second");
    wait_for_cause(&mirror, FAILING, &["connect"]);

    // The broken remote does not keep a new bumper from becoming ready, either.
    let bumper = bumper.stop().start();
    source.set("third");
    near.object(CONFIGMAP, "app").wait_for_value("third");
    local.wait_for_copies(2);

    edge.start_api_server();
    far.object(CONFIGMAP, "app").wait_for_value("third");
    far.object(CONFIGMAP, "removed").wait_until_gone();
    mirror.wait_for_copies(2);
    assert_eq!(steady.version(), version);

    edge.stop_api_server();
    mirror.delete();
    wait_for_cause(&mirror, &["Unreadable", "WriteFailed", "Terminating"], &["connect"]);
    assert_eq!(mirror.get()["metadata"]["finalizers"], json!(["bumper.dev/copies"]));
    mirror.patch(json!({"metadata": {"finalizers": null}}));
    mirror.wait_until_gone();
    source.set("fourth");
    near.object(CONFIGMAP, "app").wait_for_value("fourth");
    assert_eq!(bumper.http("/readyz").0, 200);
}

#[test]
fn a_remote_namespace_that_is_forbidden_or_slow_delays_no_other() {
    let hub = copying::plane();
    let (home, from, bad, good) = (hub.namespace(), hub.namespace(), Namespace::new(), Namespace::new());
    let remote = Remote::destination(&home, &[&bad, &good]);
    let source = from.configmap("app");
    let bumper = copying::setup(&home).flags(&["--request-timeout", "3s"]).start();
    let both = json!({"to": {"namespaces": [bad.name, good.name]}});
    let mirror = hub.mirror("edge", remote.push(&from, &bad).with(both));
    mirror.wait_for_copies(2);
    let [stuck, copy] = [&bad, &good].map(|ns| ns.object(CONFIGMAP, "app"));
    let uids = [&stuck, &copy].map(uid);

    // At first only the writes are refused, as the watch is open. After a restart the list is, too.
    remote.revoke(&bad);
    source.set("second");
    copy.wait_for_value("second");
    wait_for_cause(&mirror, FAILING, FORBIDDEN);
    let _bumper = bumper.stop().start();
    source.set("third");
    copy.wait_for_value("third");
    wait_for_cause(&mirror, &["Unreadable"], FORBIDDEN);
    assert_mentions(&mirror.get()["status"].to_string(), &[&bad.name]);
    remote.grant(&bad);
    stuck.wait_for_value("third");
    mirror.wait_for_copies(2);

    remote.proxy.inject(stuck.requests("patch"), ALWAYS, Fault::Hang);
    for value in ["fourth", "fifth"] {
        source.set(value);
        copy.wait_for_value(value);
    }
    wait_for_cause(&mirror, &["WriteFailed"], SLOW);
    remote.proxy.heal();
    stuck.wait_for_value("fifth");
    mirror.wait_for_copies(2);
    assert_eq!([&stuck, &copy].map(uid), uids);
}

#[test]
fn a_remote_that_answers_no_write_takes_no_slot_from_the_others() {
    let hub = copying::plane();
    let (home, from, near, far) = (hub.namespace(), hub.namespace(), hub.namespace(), Namespace::new());
    let remote = Remote::destination(&home, &[&far]);
    let sources: Vec<_> = (0..40).map(|index| from.configmap(&format!("app-{index}"))).collect();
    remote.proxy.inject(Filter::new("create", "configmaps"), ALWAYS, Fault::Hang);
    // No request times out during the test, so nothing can pass by waiting for that.
    let _bumper = copying::setup(&home).flags(&["--request-timeout", "5m", "--concurrency", "2"]).start();
    let mirror = hub.mirror("far", remote.push(&from, &far));
    remote.proxy.wait_for_requests(Filter::new("create", "configmaps"), 1);

    hub.mirror("near", copying::spec(CONFIGMAP, &from, &near)).wait_for_copies(40);
    sources[0].set("second");
    near.object(CONFIGMAP, "app-0").wait_for_value("second");

    remote.proxy.heal();
    far.object(CONFIGMAP, "app-0").wait_for_value("second");
    mirror.wait_for_copies(40);
}

#[test]
fn rotated_credentials_are_picked_up_and_a_lost_kubeconfig_deletes_nothing() {
    let hub = copying::plane();
    let (home, from, to) = (hub.namespace(), hub.namespace(), Namespace::new());
    let [old, new] = [(); 2].map(|()| Remote::destination(&home, &[&to]));
    old.connect_directly();
    let source = from.configmap("app");
    let _bumper = copying::setup(&home).start();
    let mirror = hub.mirror("edge", old.push(&from, &to));
    mirror.wait_for_copies(1);
    let copy = to.object(CONFIGMAP, "app");
    let first = uid(&copy);

    old.revoke(&to);
    source.set("second");
    wait_for_cause(&mirror, FAILING, FORBIDDEN);
    let mut expired = new.direct();
    expired["users"][0]["user"]["token"] = json!("expired");
    old.save(&expired);
    wait_for_cause(&mirror, FAILING, &["unauthorized", "401"]);
    old.save(&new.direct());
    copy.wait_for_value("second");
    mirror.wait_for_copies(1);

    old.secret.delete();
    wait_for_cause(&mirror, &["InvalidKubeconfig"], &[&old.secret.name]);
    source.set("third");
    home.create(SECRET.object(&old.secret.name));
    old.save(&new.direct());
    copy.wait_for_value("third");
    mirror.wait_for_copies(1);
    assert_eq!(uid(&copy), first);
}

#[test]
fn a_remote_source_that_cannot_be_read_is_not_gone() {
    let host = copying::plane();
    let (home, to, from) = (host.namespace(), host.namespace(), Namespace::new());
    let remote = Remote::source(&home, &[&from]);
    let [source, removed] = ["app", "removed"].map(|name| from.configmap(name));
    let bumper = copying::setup(&home).flags(&["--request-timeout", "2s"]).start();
    let mirror = host.mirror("guest", remote.pull(&from, &to));
    mirror.wait_for_copies(2);
    let copy = to.object(CONFIGMAP, "app");
    let first = uid(&copy);
    let expect_unreadable = |bumper: &Bumper, causes: &[&str]| {
        wait_for_cause(&mirror, &["Unreadable"], causes);
        bumper.settle_copies();
        assert_eq!(to.names(CONFIGMAP), ["app", "removed"]);
    };

    remote.revoke(&from);
    remote.proxy.expire_watches(CONFIGMAP);
    expect_unreadable(&bumper, FORBIDDEN);

    // A new bumper has never seen the sources, only their copies. A wrong server answers a list with 404, which must
    // not be taken for an empty list.
    let setup = bumper.stop();
    remote.grant(&from);
    remote.proxy.inject(Filter::ANY, ALWAYS, Fault::Status(404));
    let bumper = setup.start();
    expect_unreadable(&bumper, &["404", "not found", "notfound"]);

    let setup = bumper.stop();
    remote.proxy.heal();
    remote.proxy.inject(Filter::ANY, ALWAYS, Fault::Hang);
    let bumper = setup.start();
    source.set("second");
    removed.delete();
    expect_unreadable(&bumper, SLOW);

    remote.proxy.heal();
    copy.wait_for_value("second");
    to.object(CONFIGMAP, "removed").wait_until_gone();
    mirror.wait_for_copies(1);
    assert_eq!(uid(&copy), first);
}
