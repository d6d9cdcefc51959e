//! When bumper reads pods, and what it does without the right to.

use hyper::Method;

use super::{Scene, restart};
use crate::outcomes::expect_outcome;
use crate::support::workload::*;
use crate::support::*;

const PODS: Filter = Filter::new("*", "pods");

#[test]
fn one_list_and_one_watch_serve_a_namespace_and_only_while_a_change_is_open() {
    let Scene { app, web, bumper } = Scene::deployment();
    let others = ["a", "b", "c"].map(|name| deployment(&web.ns, name, auto(), pod_using("app")));
    for other in &others {
        other.wait_for_pods(&["first"]);
        other.wait_for_record();
    }
    assert_eq!(outline(&bumper.proxy.requests(PODS)), [""; 0]);

    app.set("second");
    bumper.wait_for_metric(r#"bumper_rollouts{outcome="done"}"#, 4);
    assert_eq!(outline(&bumper.proxy.requests(PODS)), ["list 200", "watch 200"]);
    bumper.wait_for_metric("bumper_pod_watches", 0);

    let bumper = restart(bumper.stop().rule(json!({"health": {"deadline": "1ms"}})).start());
    bumper.wait_for_metric(r#"bumper_rollouts{outcome="done"}"#, 4);
    assert_eq!(outline(&bumper.proxy.requests(PODS)), [""; 0]);
}

#[test]
fn without_the_right_on_pods_the_status_decides_and_the_log_and_check_say_so() {
    let Scene { app, web, bumper } = Scene::deployment();
    let (admin, roles) =
        (&web.ns.plane.admin, format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles", web.ns.name));
    let mut role = admin.get(&roles)["items"][0].take();
    role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["pods"]));
    admin.send(Method::PUT, &format!("{roles}/{}", role["metadata"]["name"].as_str().unwrap()), Some(&role));
    let accounts = admin.get(&roles.replace("/roles", "/rolebindings"));
    let check = format!("check --service-account {}", accounts["items"][0]["subjects"][0]["name"].as_str().unwrap());
    wait_until("check to miss the right", || bumper.cli().run(&check).stdout.contains("pods in"));

    app.set("second");

    expect_outcome(&bumper, &web, "done");
    assert_eq!(bumper.wait_for_log("cannot watch")["resource"], "pods");
    assert_eq!(bumper.http("/readyz").0, 200);
}
