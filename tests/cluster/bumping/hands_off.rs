//! What bumping leaves alone.

use crate::support::*;

#[test]
fn bumper_writes_only_to_dependents_and_events_and_claims_nothing() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();

    app.edit();
    let source = app.get();

    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(app.get(), source);
    for write in bumper.proxy.writes() {
        let what = (write.verb, write.resource.as_str());
        assert!(matches!(what, ("patch", "models") | ("create", "events")), "{write:?}");
    }
    let metadata = web.get()["metadata"].take();
    assert_eq!((&metadata["finalizers"], &metadata["ownerReferences"]), (&Value::Null, &Value::Null));
}

#[test]
fn a_dependent_that_is_being_deleted_is_skipped() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let web =
        ns.create(MODEL.dependent("web", &["app"]).with(json!({"metadata": {"finalizers": ["example.com/slow"]}})));
    let bumper = ns.bumper().start();
    web.delete();
    bumper.settle();
    bumper.proxy.forget();

    app.edit();

    bumper.settle();
    assert_eq!(outline(&bumper.proxy.requests(web.requests("*"))), [""; 0]);
}

#[test]
fn with_controllers_a_namespace_can_be_deleted_while_bumper_is_down() {
    let plane = Plane::borrow();
    plane.install(MODEL);
    plane.start_controller_manager("namespace");
    let ns = plane.namespace();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    app.edit();
    web.wait_for_counter(1);
    bumper.stop();

    let path = format!("/api/v1/namespaces/{}", ns.name);
    plane.admin.send(hyper::Method::DELETE, &path, None);

    wait_until("the namespace to be gone", || plane.admin.try_get(&path).is_none());
}
