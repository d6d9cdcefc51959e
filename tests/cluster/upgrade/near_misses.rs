//! Today's bumper follows sources that 0.1.0 left out. It adopts them, and rolls nothing for their past.

use k8s_openapi::jiff::Timestamp;

use super::Version;
use crate::support::workload::{auto, manifest, pod_using, secret, setup};
use crate::support::*;

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn what_the_release_did_not_follow_is_adopted_without_a_bump() {
    let ns = Namespace::new();
    let (app, _key) = (ns.configmap("app"), ns.create(secret("key")));
    let ignored = ns.configmap("ignored");
    ignored.annotate("reloader.stakater.com/ignore", "true");
    let (reload, exclude) =
        ("configmap.reloader.stakater.com/reload", "configmaps.exclude.reloader.stakater.com/reload");
    let workloads = [
        ("template", json!({}), auto(), "app"),
        ("template-list", json!({"bumper.dev/secrets": "key"}), json!({"bumper.dev/configmaps": "app"}), "app"),
        ("capital", json!({"bumper.dev/auto": "True"}), json!({}), "app"),
        ("by-kind", json!({"secret.reloader.stakater.com/reload": "key"}), json!({reload: "app"}), "app"),
        ("excluded", json!({}), json!({"reloader.stakater.com/auto": "true", exclude: "app"}), "app"),
        ("excluded-from-pattern", json!({}), json!({reload: "a.*", exclude: "app"}), "app"),
        ("ignored", auto(), json!({}), "ignored"),
    ]
    .map(|(name, own, template, source)| {
        let template = json!({"spec": {"template": {"metadata": {"annotations": template}}}});
        ns.create(manifest(DEPLOYMENT, name, own, pod_using(source)).with(template))
    });
    let counters = |count| workloads.iter().map(|workload| (workload, count)).collect::<Vec<_>>();
    let edit = || [&app, &ignored].into_iter().for_each(Object::edit);

    // With the Lease, today's bumper knows that it follows an earlier one, and looks for changes that both missed.
    let release = setup(&ns, &["bumper", "reloader"])
        .flags(&["--leader-elect"])
        .binary(&Version::release("0.1.0").binary)
        .start();
    edit();
    release.expect_counters(&counters(0));
    // A workload from the last 15 seconds of a leader counts as created while no bumper ran, and is owed later changes.
    let second = |time: &Value| time.as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
    let created = second(&workloads[workloads.len() - 1].get()["metadata"]["creationTimestamp"]);
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/bumper", ns.name);
    wait_until("the Lease to be renewed", || second(&ns.plane.admin.get(&lease)["spec"]["renewTime"]) > created + 15);
    let bumper = release.stop().binary(&Version::today().binary).start();
    bumper.expect_counters(&counters(0));
    edit();
    bumper.expect_counters(&counters(1));
}
