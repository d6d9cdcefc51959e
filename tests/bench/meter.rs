//! Counts a controller's requests at the API server, so that it works for any controller.
//!
//! The server's request metrics do not say who asked, but those of API Priority and Fairness name the FlowSchema.
//! So the controller's account gets a FlowSchema for each class of request.

use std::ops::{Add, Sub};

use serde_json::{Value, json};

use crate::bed::{ACCOUNT, HOME};

pub const FLOW_SCHEMAS: &str = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas";

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Requests {
    /// Events aside.
    pub writes: usize,
    /// GET and LIST, discovery included.
    pub reads: usize,
    pub events: usize,
    pub watches: usize,
    /// Those of the reads and watches that are about pods.
    pub about_pods: usize,
}

/// The first that matches wins.
pub fn flow_schemas() -> [Value; 6] {
    let schema = |class: &str, precedence: u32, verbs: &[&str], resource: &str| {
        json!({
            "metadata": {"name": format!("bench-{class}")},
            "spec": {
                "matchingPrecedence": precedence,
                // As the built-in schema for ServiceAccounts has it.
                "priorityLevelConfiguration": {"name": "workload-low"},
                "distinguisherMethod": {"type": "ByUser"},
                "rules": [{
                    "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": HOME, "name": ACCOUNT}}],
                    "resourceRules": [{
                        "verbs": verbs,
                        "apiGroups": ["*"],
                        "resources": [resource],
                        "namespaces": ["*"],
                        "clusterScope": true,
                    }],
                    "nonResourceRules": (class == "reads").then(|| json!([{"verbs": ["*"], "nonResourceURLs": ["*"]}])),
                }],
            },
        })
    };
    [
        schema("pod-watches", 7999, &["watch"], "pods"),
        schema("pod-reads", 8000, &["get", "list"], "pods"),
        schema("events", 8001, &["*"], "events"),
        schema("watches", 8002, &["watch"], "*"),
        schema("writes", 8003, &["create", "update", "patch", "delete", "deletecollection"], "*"),
        schema("reads", 8004, &["*"], "*"),
    ]
}

/// One scrape of the API server's metrics.
pub struct Reading(pub String);

impl Reading {
    pub fn requests(&self) -> Requests {
        let count = |class| {
            self.sum("apiserver_flowcontrol_dispatched_requests_total", &[&format!(r#"flow_schema="bench-{class}""#)])
        };
        let (pod_reads, pod_watches) = (count("pod-reads"), count("pod-watches"));
        Requests {
            writes: count("writes"),
            reads: count("reads") + pod_reads,
            events: count("events"),
            watches: count("watches") + pod_watches,
            about_pods: pod_reads + pod_watches,
        }
    }

    /// The requests for `/livez`, from any client. A built-in FlowSchema takes them before any of the account's.
    pub fn liveness_probes(&self) -> usize {
        self.sum("apiserver_request_total", &[r#"subresource="/livez""#])
    }

    pub fn in_flight(&self) -> usize {
        self.sum("apiserver_flowcontrol_current_executing_requests", &[r#"flow_schema="bench-"#])
    }

    /// The requests with this verb for `resource` and its subresources, from any client.
    pub fn served(&self, resource: &str, verb: &str) -> usize {
        self.sum("apiserver_request_total", &[&format!(r#"resource="{resource}""#), &format!(r#"verb="{verb}""#)])
    }

    /// The size of all lists of `resource` across namespaces, for any client.
    pub fn listed_bytes(&self, resource: &str) -> usize {
        let resource = format!(r#"resource="{resource}""#);
        self.sum("apiserver_response_sizes_sum", &[&resource, r#"verb="LIST""#, r#"scope="cluster""#])
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "these series are whole numbers")]
    fn sum(&self, name: &str, labels: &[&str]) -> usize {
        let series = self.0.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once(' '));
        let matching = series.filter(|(series, _)| labels.iter().all(|label| series.contains(label)));
        matching.map(|(_, value)| value.parse::<f64>().expect("a number") as usize).sum()
    }
}

impl Requests {
    /// Watches are left out, as an idle controller renews them.
    pub fn work(self) -> usize {
        self.writes + self.reads + self.events
    }

    fn zip(self, other: Self, with: fn(usize, usize) -> usize) -> Self {
        Self {
            writes: with(self.writes, other.writes),
            reads: with(self.reads, other.reads),
            events: with(self.events, other.events),
            watches: with(self.watches, other.watches),
            about_pods: with(self.about_pods, other.about_pods),
        }
    }
}

impl Add for Requests {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, usize::add)
    }
}

impl Sub for Requests {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.zip(earlier, usize::strict_sub)
    }
}
