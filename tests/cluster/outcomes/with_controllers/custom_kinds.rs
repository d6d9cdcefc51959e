//! A custom kind with pods. The test plays its operator, as Argo Rollouts behaves.

use hyper::Method;

use super::let_seconds_pass;
use crate::outcomes::{expect_outcome, report, warning};
use crate::support::workload::*;
use crate::support::*;

struct Operated {
    app: Object,
    web: Object,
    bumper: Bumper,
}

impl Operated {
    fn new(rule: Value) -> Self {
        let ns = Plane::with_pods().namespace();
        let (app, web) = (ns.configmap("app"), ns.create(manifest(MODEL, "web", auto(), pod_using("app"))));
        let health = json!({
            "ready": [{"path": "$.status.phase", "in": ["Healthy"]}],
            "failed": [{"path": "$.status.phase", "in": ["Degraded"]}],
        });
        let base = json!({"sources": null, "podTemplate": "$.spec.template", "health": health});
        let operated = Self { bumper: ns.bumper().rule(base).rule(rule).spawn(), app, web };
        operated.replace_pod("first");
        operated.report("Healthy");
        operated.web.wait_for_record();
        operated
    }

    fn replace_pod(&self, value: &str) {
        let (admin, path) = (&self.web.ns.plane.admin, format!("/api/v1/namespaces/{}/pods", self.web.ns.name));
        admin.send(Method::DELETE, &path, None);
        let template = self.web.get()["spec"]["template"].take();
        admin.post(&path, &template.with(json!({"metadata": {"generateName": "web-"}})));
        wait_until("the new pod alone", || self.web.pods().iter().map(|pod| &pod.value).eq([value]));
    }

    fn report(&self, phase: &str) {
        let generation = self.web.get()["metadata"]["generation"].to_string();
        report(&self.web, json!({"observedGeneration": generation, "phase": phase}));
    }

    fn wait_for_bump(&self, count: &str) {
        self.web.wait_until("be bumped", |it| it.to_string().contains(&format!(r#""bumper.dev/counter":"{count}""#)));
    }
}

#[test]
fn a_stale_healthy_just_before_the_operator_acts_hides_no_failure() {
    let operated = Operated::new(json!({
        "counter": {"in": "$.metadata.annotations"},
        "patch": {"spec": {"restartAt": "$now"}},
    }));
    let Operated { app, web, bumper } = &operated;
    app.set("bad");
    operated.wait_for_bump("1");

    operated.report("Healthy");
    operated.report("Progressing");
    operated.replace_pod("bad");
    operated.report("Degraded");

    assert_mentions(&warning(web, "RolloutFailed"), &["is not ready"]);
    expect_outcome(bumper, web, "failed");
}

#[test]
fn a_new_template_carries_a_change_only_if_it_replaces_the_pods() {
    let operated = Operated::new(json!({"quiet": "1s"}));
    let Operated { app, web, bumper } = &operated;
    let respell = |resources: Value| {
        let spec = pod(json!({"envFrom": [{"configMapRef": {"name": "app"}}], "resources": resources}));
        web.patch(json!({"spec": {"template": {"spec": spec}}}));
    };
    for (count, value) in [("1", "second"), ("2", "third")] {
        app.set(value);
        respell(json!({"limits": {"cpu": "0.5"}}));
        respell(json!({"limits": {"cpu": "500m"}}));
        operated.report("Healthy");

        operated.wait_for_bump(count);
        operated.replace_pod(value);
        operated.report("Healthy");
        expect_outcome(bumper, web, "done");
    }

    web.annotate("bumper.dev/pause", "true");
    app.set("fourth");
    set_image(web, 2);
    let_seconds_pass(2);
    operated.replace_pod("fourth");
    operated.report("Healthy");
    bumper.cli().run("wait").expect(0);
    operated.wait_for_bump("2");
}
