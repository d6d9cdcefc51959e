//! The manual's check, with a real Prometheus. It scrapes a stand-in, which counts the requests that each pod answers.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::*;
use crate::operations::with_prometheus::Prometheus;

/// A pod that has started with this value stays ready, and answers every request with a 500.
const FAILING: &str = "500";

/// Returns the metrics of all pods in a namespace, each of which has answered ten more requests.
fn scrape(webs: &[Object], totals: &mut BTreeMap<String, u64>) -> &'static str {
    let mut text = String::new();
    for (web, pod) in webs.iter().flat_map(|web| web.pods().into_iter().map(move |pod| (web, pod))) {
        let total = totals.entry(pod.name.clone()).and_modify(|total| *total += 10).or_default();
        let (namespace, code) = (&web.ns.name, if pod.value == FAILING { 500 } else { 200 });
        writeln!(text, r#"http_requests_total{{namespace="{namespace}",pod="{}",code="{code}"}} {total}"#, pod.name)
            .unwrap();
    }
    text.leak()
}

/// The query of the manual's example, over a shorter time.
fn query() -> String {
    let mut blocks =
        include_str!("../../../../docs/rollouts.md").split("```").filter_map(|it| it.strip_prefix("yaml\n"));
    let example = blocks.find(|block| block.contains("checks:")).unwrap();
    let config: Value = serde_saphyr::from_str(example).unwrap();
    config["rules"][0]["rollout"]["checks"][0]["query"].as_str().unwrap().replace("[1m]", "[3s]")
}

#[test]
#[ignore = "needs Prometheus: make test-monitoring"]
fn a_good_edit_completes_and_one_that_raises_the_error_rate_reaches_one_app_and_is_rolled_back() {
    let apps = Receiver::start(&[]);
    let job = json!({"job_name": "apps", "static_configs": [{"targets": [format!("127.0.0.1:{}", apps.port)]}]});
    let prometheus = Prometheus::start(&json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}));
    let rollout =
        json!({"pin": true, "soak": "4s", "steps": [1], "checks": [{"name": "errors", "query": query(), "max": 0.05}]});
    let scene = Scene::new(3, json!({"rollout": rollout}), json!({"prometheus": {"url": prometheus.url}}));
    let (webs, mut totals) = (scene.webs.clone(), BTreeMap::new());
    // The test's client blocks, which the server's own threads may not.
    apps.answer_with(move |_| {
        Answer::Body(std::thread::scope(|it| it.spawn(|| scrape(&webs, &mut totals)).join().unwrap()))
    });
    prometheus.wait_for("count(rate(http_requests_total[3s]))", &["3"]);
    assert_mentions(&scene.bumper.cli().run("check").both(), &["errors is 0;"]);

    scene.app.set("second");
    scene.wait_for(json!({"phase": "Complete", "verified": 3}));

    scene.app.set(FAILING);
    scene.wait_for(json!({"phase": "Halted", "rolledBack": 1}));
    let said = scene.bumper.cli().run("wait cm/app").expect(1).stderr;
    assert_mentions(&said, &["web-0: rolled back (a check has failed: errors is 1, above its max of 0.05)"]);
    for web in &scene.webs {
        web.wait_for_pods(&["second"]);
    }
    assert_eq!(plane().pods_that_had(FAILING).len(), 1);
}
