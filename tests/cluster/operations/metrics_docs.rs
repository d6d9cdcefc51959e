//! The code, the served metrics, the docs, the dashboard and the alerts agree with each other.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::support::*;

const CODE: &str = include_str!("../../../src/telemetry/metrics.rs");
const DOCS: &str = include_str!("../../../docs/metrics.md");
const RUNBOOK: &str = include_str!("../../../docs/runbook.md");
const DASHBOARD: &str = include_str!("../../../dashboards/bumper.json");
const ALERTS: &str = include_str!("../../../dashboards/alerts.yaml");
const ALERT_TESTS: &str = include_str!("../../../dashboards/alerts.test.yaml");

type Names = BTreeSet<String>;

/// The first group of each match.
fn find(pattern: &str, text: &str) -> Names {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn declared() -> Names {
    find(r#""(bumper_\w+)""#, CODE)
}

/// A histogram's series count as the histogram.
fn mentioned(text: &str) -> Names {
    find(r"\b(bumper_\w+?)(?:_bucket|_sum|_count)?\b", text)
}

fn dashboard() -> Value {
    serde_json::from_str(DASHBOARD).unwrap()
}

fn panels() -> Vec<Value> {
    dashboard()["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row").cloned().collect()
}

/// Each query of the dashboard, after the title of its panel.
pub fn queries() -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut queries = Vec::new();
    for panel in panels() {
        let targets = panel["targets"].as_array().unwrap();
        queries.extend(targets.iter().map(|target| (text(&panel["title"]), text(&target["expr"]))));
    }
    queries
}

/// The type and the labels of each metric in the docs' table.
fn documented() -> BTreeMap<String, (String, Names)> {
    let row = Regex::new(r"(?m)^\| `(bumper_\w+)` \| (\w+) \|([^|]*)\|").unwrap();
    row.captures_iter(DOCS).map(|row| (row[1].to_owned(), (row[2].to_owned(), find(r"`(\w+)`", &row[3])))).collect()
}

#[test]
fn the_served_metrics_are_those_declared_with_the_documented_types_and_labels() {
    let plane = copying::plane();
    plane.install(MODEL);
    let bumper = copying::setup_with_rules(&plane.namespace(), json!([rule()])).start();
    let text = bumper.http("/metrics").1;

    let mut served = BTreeMap::new();
    for header in Regex::new(r"(?m)^# TYPE (bumper_\w+) (\w+)\n(.*)").unwrap().captures_iter(&text) {
        let mut labels = find(r#"(\w+)=""#, &header[3]);
        labels.remove("le");
        served.insert(header[1].to_owned(), (header[2].to_owned(), labels));
    }

    assert_eq!(served.keys().cloned().collect::<Names>(), declared());
    assert_eq!(served, documented());
}

#[test]
fn only_the_metrics_of_copying_are_absent_while_it_is_off() {
    let bumper = Namespace::new().bumper().start();
    let served = find(r"(?m)^# TYPE (bumper_\w+)", &bumper.http("/metrics").1);
    let absent = Vec::from_iter(&declared() - &served);
    assert_eq!(absent, ["bumper_copies", "bumper_copy_owners", "bumper_copy_writes_total"]);
}

#[test]
fn the_dashboard_shows_every_metric_and_no_other() {
    let queries: Vec<_> = queries().into_iter().map(|(_, query)| query).collect();
    assert_eq!(mentioned(&queries.join("\n")), declared());
}

#[test]
fn nothing_names_a_metric_that_does_not_exist() {
    for text in [DOCS, RUNBOOK, DASHBOARD, ALERTS, ALERT_TESTS] {
        assert_eq!(&mentioned(text) - &declared(), Names::new());
    }
}

#[test]
fn every_panel_is_explained_and_follows_the_variables() {
    let variables = dashboard()["templating"]["list"].clone();
    let names: Vec<_> = variables.as_array().unwrap().iter().map(|variable| &variable["name"]).collect();
    assert_eq!(names, ["datasource", "namespace", "service", "job", "rule"]);
    for panel in panels() {
        assert!(panel["description"].is_string() && panel["fieldConfig"]["defaults"]["unit"].is_string(), "{panel}");
        assert_eq!(panel["datasource"]["uid"], "${datasource}", "{panel}");
    }

    let documented = documented();
    let installation = r#"namespace="$namespace", service="$service", job="$job""#;
    for (title, query) in queries() {
        for selector in find(r"\b((?:bumper|process)_\w+(?:\{[^}]*\})?)", &query) {
            let has_rule = mentioned(&selector).iter().any(|name| documented[name].1.contains("rule"));
            assert!(selector.contains(installation), "{title}: {selector}");
            assert_eq!(selector.contains(r#"rule=~"$rule""#), has_rule, "{title}: {selector}");
        }
    }
}

#[test]
fn every_alert_has_a_runbook_entry_and_is_tested_firing_and_quiet() {
    let alerts = find(r"- alert: (\w+)", ALERTS);
    assert!(!alerts.is_empty());
    assert_eq!(find(r"(?m)^### (Bumper\w+)$", RUNBOOK), alerts);
    for rule in ALERTS.split("- alert: ").skip(1) {
        let anchor = rule.lines().next().unwrap().to_lowercase();
        assert_eq!(find(r"runbook_url: docs/runbook\.md#(\w+)", rule), Names::from([anchor]));
    }
    assert_eq!(find(r"alertname: (\w+)\n.*\n\s+exp_alerts:\n", ALERT_TESTS), alerts);
    assert_eq!(find(r"alertname: (\w+),.*exp_alerts: \[\]", ALERT_TESTS), alerts);
}

#[test]
fn no_alert_mixes_the_series_of_two_installations() {
    let groupings = find(r"\b(?:by|on) \(([^)]*)\)", ALERTS);
    assert!(!groupings.is_empty());
    for labels in groupings {
        assert!(labels.starts_with("job, namespace, service"), "{labels}");
    }
}
