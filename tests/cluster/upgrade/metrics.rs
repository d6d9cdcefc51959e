//! The metrics and routes that the release serves and documents.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::{Version, assert_no_breaks};
use crate::support::*;

/// The type and the names of the labels of each metric.
type Metrics = BTreeMap<String, (String, BTreeSet<String>)>;

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn every_metric_keeps_its_type_labels_and_series_and_every_route_answers() {
    let release = Version::last_release();
    let plane = Plane::start();
    plane.install(MODEL);
    release.apply_crds(&plane);
    let setup = copying::setup_with_rules(&plane.namespace(), json!([rule()])).config(json!({"secrets": true}));
    let bumper = setup.binary(&release.binary).start();
    let before = bumper.http("/metrics").1;
    let bumper = bumper.stop().binary(todays_binary()).start();
    let now = bumper.http("/metrics").1;

    let docs = release.read("docs/metrics.md");
    let (mut breaks, todays_metrics) = (Vec::new(), served(&now));
    for (verb, metrics) in [("served", served(&before)), ("documented", documented(&docs))] {
        assert!(metrics.contains_key("bumper_bumps_total"), "the {verb} metrics were misread: {metrics:?}");
        for (name, shape) in metrics {
            let todays = todays_metrics.get(&name);
            if todays != Some(&shape) {
                breaks.push(format!("{name} was {verb} as {shape:?}, and is {todays:?}"));
            }
        }
    }
    breaks.extend(series(&before).difference(&series(&now)).map(|series| format!("the series {series} is gone")));

    let routes = captures(r"(?m)^- `(/\w+)` ", &docs);
    assert!(routes.contains("/metrics"), "the routes were misread: {routes:?}");
    breaks.extend(routes.iter().filter(|route| bumper.http(route).0 != 200).map(|route| format!("{route} fails")));
    assert_no_breaks(&breaks);
}

/// The first group of each match.
fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn served(text: &str) -> Metrics {
    let mut metrics = Metrics::new();
    for header in Regex::new(r"(?m)^# TYPE (\w+) (\w+)\n(.*)").unwrap().captures_iter(text) {
        let mut labels = captures(r#"(\w+)=""#, &header[3]);
        labels.remove("le");
        metrics.insert(header[1].to_owned(), (header[2].to_owned(), labels));
    }
    metrics
}

fn documented(docs: &str) -> Metrics {
    let row = Regex::new(r"(?m)^\| `(bumper_\w+)` \| (\w+) \|([^|]*)\|").unwrap();
    row.captures_iter(docs).map(|row| (row[1].to_owned(), (row[2].to_owned(), captures(r"`(\w+)`", &row[3])))).collect()
}

/// Each name with the values of its labels, on which queries depend: states, reasons and buckets, for example.
fn series(text: &str) -> BTreeSet<String> {
    let mut series = captures(r"(?m)^(\w.*) \S+$", text);
    // A version differs by design, and the API server's status codes by chance.
    series.retain(|it| !it.contains("version=") && !it.contains("code="));
    series
}
