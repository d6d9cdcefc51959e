//! The dashboard and the alerts, against a real Prometheus that scrapes two replicas.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use regex::Regex;

use super::metrics_docs::queries;
use crate::support::*;

/// A [`Process`] has no `PATH` to search.
fn program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on the PATH"))
}

pub struct Prometheus {
    process: Process,
    pub url: String,
}

impl Prometheus {
    fn scraping(replicas: &[&Bumper]) -> Self {
        let targets: Vec<_> = replicas.iter().map(|replica| replica.address().to_string()).collect();
        let labels = json!({"namespace": "home", "service": "bumper"});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [concat!(env!("CARGO_MANIFEST_DIR"), "/dashboards/alerts.yaml")],
            "scrape_configs": [{"job_name": "bumper", "static_configs": [{"targets": targets, "labels": labels}]}],
        });
        Self::start(&config)
    }

    pub fn start(config: &Value) -> Self {
        let dir = scratch_dir();
        fs::write(dir.join("config.yaml"), config.to_string()).unwrap();
        let args = ["--config.file=config.yaml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"];
        let process = Process::spawn(&program("prometheus"), &args, &[], &dir);

        let listening = Regex::new(r#"msg="Listening on" .*address=(127\.0\.0\.1:\d+)\s"#).unwrap();
        let url = wait_for("Prometheus to be ready", || {
            process.assert_running();
            let log = process.stderr();
            let address = listening.captures(&log).filter(|_| log.contains("Server is ready"))?;
            Some(format!("http://{}", &address[1]))
        });
        Self { process, url }
    }

    /// The values of the series that a query gives, with the variables filled in as Grafana would.
    fn query(&self, query: &str) -> Vec<String> {
        self.process.assert_running();
        let query = query.replace("$namespace", "home").replace("$service", "bumper").replace("$job", "bumper");
        let query = query.replace("$rule", ".*").replace("$__rate_interval", "5m");
        let args = ["query", "instant", "--format=json", &self.url, &query];
        let output = Command::new(program("promtool")).args(args).env_clear().output().unwrap();
        assert!(output.status.success(), "{query}: {}", String::from_utf8_lossy(&output.stderr));
        let series: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        series.iter().map(|series| series["value"][1].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, query: &str, values: &[&str]) {
        wait_until(&format!("{query} to give {values:?}"), || self.query(query) == values);
    }

    #[track_caller]
    fn expect_panel(&self, title: &str, values: &[&str]) {
        let (_, query) = queries().into_iter().find(|(panel, _)| panel == title).expect("such a panel");
        self.wait_for(&query, values);
    }
}

#[test]
#[ignore = "needs Prometheus: make test-monitoring"]
fn the_dashboard_and_the_alerts_are_right_with_two_replicas() {
    let plane = copying::plane();
    plane.install(MODEL);
    let (home, ns, to) = (plane.namespace(), plane.namespace(), plane.namespace());
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app", "absent"]));
    let setup = copying::setup_with_rules(&home, json!([rule()])).flags(&["--leader-elect"]);
    let leader = setup.clone().spawn();
    web.wait_for_record();
    let standby = setup.spawn();
    standby.wait_until_ready();
    let prometheus = Prometheus::scraping(&[&leader, &standby]);
    // A rate needs a sample from before the change.
    prometheus.wait_for("up", &["1", "1"]);

    app.edit();
    web.wait_for_counter(1);
    prometheus.wait_for("sum(bumper_bumps_total)", &["1"]);

    for (title, query) in queries() {
        wait_until(&format!("data in {title:?}"), || {
            let values = prometheus.query(&query);
            !values.is_empty() && values.iter().all(|value| value.parse().is_ok_and(f64::is_finite))
        });
    }

    // Both replicas report these, so a panel that added them up would show double.
    for gauge in ["bumper_dependents", "bumper_missing_sources"] {
        prometheus.wait_for(gauge, &["1", "1"]);
    }
    for title in ["Leaders", "Dependents", "Missing sources"] {
        prometheus.expect_panel(title, &["1"]);
    }
    // The API server has ConfigMaps of its own.
    let sources = plane.admin.get("/api/v1/configmaps")["items"].as_array().unwrap().len().to_string();
    prometheus.wait_for("bumper_sources", &[&sources, &sources]);
    prometheus.expect_panel("Sources", &[&sources]);
    prometheus.wait_for(r#"bumper_rollouts{outcome="unobserved"}"#, &["1", "1"]);
    let (_, outcomes) = queries().into_iter().find(|(panel, _)| panel == "Outcomes").unwrap();
    prometheus.wait_for(&format!("{outcomes} > 0"), &["1"]);
    prometheus.expect_panel("Replicas", &["2"]);
    prometheus.expect_panel("Watches down", &["0"]);
    for title in ["Oldest undelivered change", "Oldest held change", "Halted rollouts"] {
        prometheus.expect_panel(title, &["0"]);
    }
    prometheus.wait_for("ALERTS", &[]);

    let mirror = plane.mirror("app", copying::spec(CONFIGMAP, &ns, &to));
    mirror.wait_for_copies(1);
    prometheus.wait_for(r#"sum(bumper_copies{kind="ConfigMap", state="ready"})"#, &["1"]);
    prometheus.wait_for(r#"sum(bumper_copy_owners{kind="Mirror", state="ready"})"#, &["1"]);
    prometheus.wait_for("sum(bumper_copy_writes_total)", &["1"]);

    // The same fault, a name that is already taken, happens first to a tenant and then to an administrator.
    let unready = r#"ALERTS{alertname="BumperMirrorUnready", alertstate="pending"}"#;
    let (platform, tenant) = (plane.namespace(), plane.namespace());
    platform.create(copying::original("shared"));
    tenant.configmap("pull-shared");
    tenant.propagation("pull", json!({"originalNamespace": platform.name})).wait_for_reason("Collision");
    prometheus.wait_for(r#"sum(bumper_copy_owners{kind="ConfigMapPropagation", state="unready"})"#, &["1"]);
    prometheus.wait_for(r#"sum(bumper_copy_owners{kind="Mirror", state="unready"})"#, &["0"]);
    to.configmap("taken");
    ns.configmap("taken");
    mirror.wait_for_reason("Collision");
    prometheus.wait_for(unready, &["1"]);

    drop((leader, standby));
    prometheus.expect_panel("Leaders", &["0"]);
    prometheus.wait_for(r#"ALERTS{alertname="BumperNoLeader", alertstate="pending"}"#, &["1"]);
}

#[test]
#[ignore = "needs Prometheus: make test-monitoring"]
fn promtool_finds_no_fault_in_the_metrics() {
    let plane = copying::plane();
    plane.install(MODEL);
    let bumper = copying::setup_with_rules(&plane.namespace(), json!([rule()])).start();
    let file = scratch_dir().join("metrics");
    fs::write(&file, bumper.http("/metrics").1).unwrap();

    let metrics = File::open(file).unwrap();
    let output = Command::new(program("promtool")).args(["check", "metrics"]).stdin(metrics).output().unwrap();

    assert!(output.status.success(), "{output:?}");
}
