//! The few fields of a pod that show which content it has, and whether it runs with that.

use std::time::Duration;

use serde_json::Value;

use super::{
    pinning::PodPins,
    watch_plan::WatchPlan,
    write_times::{Moment, Second},
};
use crate::{
    base::{
        digest::Digest,
        failure::{Failure, FailureReason},
        object::{Kind, Name, Object, Version, elements},
        pins::Suffix,
        table::Table,
    },
    rule::RuleId,
};

/// The labels of a pod are kept only up to this length.
const MAX_LABEL_BYTES: usize = 2048;
/// A pod that has crashed must outlast its last run by this much to count as available, up to [`LONGEST_PROOF`].
const PROOF_MARGIN: Duration = Duration::from_secs(5);
const LONGEST_PROOF: Duration = Duration::from_mins(1);
/// The clock of a node is trusted to be no further ahead than this.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

pub fn kind() -> Kind {
    Kind::new("v1", "Pod", "pods")
}

#[derive(Debug, PartialEq)]
pub struct Pod {
    pub name: Name,
    pub owner: Option<Owner>,
    /// Its labels as `key=value,key=value`. They are kept only if a rule has a custom kind with pods.
    labels: Box<str>,
    /// The counter that each rule has in its pod template, as this pod was made with it.
    pub counters: Table<RuleId, i64>,
    pub pins: Option<Box<PodPins>>,
    pub created: Second,
    /// When each of its containers last started, sorted.
    pub starts: Box<[Second]>,
    /// Its containers had made those starts by this version.
    pub version: Version,
    /// When it counts as available from, if it is ready.
    pub available_at: Option<Second>,
    /// When its grace period ends, if it is terminating.
    pub grace_end: Option<Second>,
    /// Whether it has failed for good, as after an eviction.
    pub has_ended: bool,
    /// How often the container that has crashed most has been restarted.
    pub restarts: u32,
    /// When the run began that ended in that container's last crash.
    pub crashed_run: Second,
    /// Why it is not available, or has not long been.
    pub trouble: Option<Box<Failure>>,
}

/// Identifies the workload that controls a pod, within its namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner(Digest);

/// When a pod started, as against some moment.
#[derive(Clone, Copy, PartialEq)]
pub enum Started {
    Before,
    /// Timestamps have whole seconds.
    Unsure,
    After,
}

impl Owner {
    /// `built_in_kind` is `None` for a custom kind, whose pods may be made through any other kind.
    pub fn new(built_in_kind: Option<&str>, name: &str) -> Self {
        // Kubernetes shortens a very long name in that of a ReplicaSet.
        Self(Digest::of([built_in_kind.unwrap_or_default(), &name[..name.floor_char_boundary(240)]]))
    }

    fn of(pod: &Object, reference: &Value) -> Self {
        let [api_version, kind, name] = ["apiVersion", "kind", "name"].map(|field| text(&reference[field]));
        let without_suffix = name.rsplit_once('-').map_or(name, |(workload, _)| workload);
        match (api_version, kind) {
            ("apps/v1", "ReplicaSet") => {
                Self::new(pod.labels().get("pod-template-hash").and(Some("Deployment")), without_suffix)
            }
            ("v1", "ReplicationController") => Self::new(None, without_suffix),
            ("apps/v1", _) => Self::new(Some(kind), name),
            _ => Self::new(None, name),
        }
    }
}

impl Pod {
    /// Returns `None` for the pod of a Job, which often has the labels of a workload.
    pub fn read(watch_plan: &WatchPlan, object: &Object) -> Option<Self> {
        let (metadata, status, name) = (&object.0["metadata"], &object.0["status"], Name::from(object.name()));
        let controller = elements(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true);
        if controller.is_some_and(|owner| owner["kind"] == "Job") {
            return None;
        }
        let created = Second::of_creation(object);
        let starts = containers(status).filter_map(|it| last_run(it)?.get("startedAt"));
        let mut starts: Vec<_> = starts.map(|time| Second::read(time).max(created)).collect();
        starts.sort_unstable();
        starts.dedup();
        // An init container that has succeeded is done with, however often it had to try.
        let unfinished =
            elements(&status["initContainerStatuses"]).filter(|it| it["state"]["terminated"]["exitCode"] != 0);
        let crashed = unfinished
            .chain(elements(&status["containerStatuses"]))
            .filter(|it| restarts(it) > 0)
            .max_by_key(|it| (it["ready"] != true, restarts(it)));
        let ready = Some(condition(status, "Ready")).filter(|ready| ready["status"] == "True");
        let labels = object.labels().iter().filter(|_| watch_plan.needs_pod_labels);
        let labels = labels.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
        let counter = |path: &[String]| text(path.iter().fold(&object.0, |value, field| &value[field])).parse().ok();
        Some(Self {
            owner: controller.map(|reference| Owner::of(object, reference)),
            labels: if labels.len() <= MAX_LABEL_BYTES { labels.into() } else { Box::default() },
            counters: watch_plan.config.rules.map(|rule| rule.counter_in_pods().and_then(counter).unwrap_or(0)),
            pins: PodPins::of(object).map(Box::new),
            created,
            starts: starts.into(),
            version: object.version(),
            available_at: ready.map(|ready| {
                crashed.map_or(Second::default(), |it| Second::read(&ready["lastTransitionTime"]).plus(proof(it)))
            }),
            grace_end: object.is_deleting().then(|| Second::read(&metadata["deletionTimestamp"])),
            has_ended: status["phase"] == "Failed",
            restarts: crashed.map_or(0, restarts),
            crashed_run: crashed.and_then(last_exit).map(|exit| Second::read(&exit["startedAt"])).unwrap_or_default(),
            trouble: trouble(status, crashed).map(|failure| Box::new(failure.of_pod(&name))),
            name,
        })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    /// The revisions that it reads, if it is pinned.
    pub fn revisions(&self) -> Option<&[Suffix]> {
        match self.pins.as_deref()? {
            PodPins::Pinned { suffixes, .. } => Some(suffixes),
            PodPins::Missed => None,
        }
    }

    /// Whether it runs or is going to, and has not been told to stop.
    pub fn is_live(&self) -> bool {
        self.grace_end.is_none() && !self.has_ended
    }

    pub fn is_available(&self, now: Second) -> bool {
        self.is_live() && self.available_at.is_some_and(|time| time <= now)
    }

    /// Compares the earliest start among its containers with a moment. Until one has started, its creation counts.
    pub fn started(&self, moment: Moment) -> Started {
        self.compare(self.starts.first().copied().unwrap_or(self.created), moment)
    }

    /// Whether one of its containers may have last started between these two times.
    pub fn has_started_between(&self, from: Moment, to: Second) -> bool {
        self.starts.iter().any(|start| *start <= to && self.compare(*start, from) != Started::Before)
    }

    /// Versions tell apart what the clocks cannot. They only do that, as pods can be in an etcd of their own.
    fn compare(&self, start: Second, moment: Moment) -> Started {
        if start < moment.time || (self.version < moment.version && start <= moment.time.plus(CLOCK_SKEW)) {
            Started::Before
        } else if start == moment.time {
            Started::Unsure
        } else {
            Started::After
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn containers(status: &Value) -> impl Iterator<Item = &Value> {
    elements(&status["initContainerStatuses"]).chain(elements(&status["containerStatuses"]))
}

fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    elements(&status["conditions"]).find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

fn restarts(container: &Value) -> u32 {
    container["restartCount"].as_u64().unwrap_or(0).try_into().unwrap_or(u32::MAX)
}

fn last_exit(container: &Value) -> Option<&Value> {
    container["state"].get("terminated").or(container["lastState"].get("terminated"))
}

fn last_run(container: &Value) -> Option<&Value> {
    container["state"].get("running").or(last_exit(container))
}

/// Without a readiness probe, a container that keeps crashing is ready for a moment after each restart.
fn proof(container: &Value) -> Duration {
    let exit = last_exit(container).unwrap_or(&Value::Null);
    (Second::read(&exit["finishedAt"]).since(Second::read(&exit["startedAt"])) + PROOF_MARGIN).min(LONGEST_PROOF)
}

/// Only the messages of known reasons are passed on, as that of a container runtime can quote the environment.
fn trouble(status: &Value, crashed: Option<&Value>) -> Option<Failure> {
    let in_container =
        |container: &Value, failure| Failure { container: Some(text(&container["name"]).into()), ..failure };
    let waiting = containers(status).find_map(|container| {
        let message = text(&container["state"]["waiting"]["message"]);
        let lacks_config = message.ends_with("not found") || message.starts_with("couldn't find key");
        let reason = match text(&container["state"]["waiting"]["reason"]) {
            "CreateContainerConfigError" if lacks_config => FailureReason::MissingConfig,
            "CreateContainerConfigError" => FailureReason::NotStarted,
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => FailureReason::ImagePull,
            _ => return None,
        };
        Some(in_container(container, Failure::new(reason, message)))
    });
    let crash = crashed.and_then(|container| {
        let exit = last_exit(container)?;
        let exit_code = exit["exitCode"].as_i64().and_then(|code| code.try_into().ok());
        Some(in_container(
            container,
            Failure { exit_code, ..Failure::new(FailureReason::Crashing, text(&exit["reason"])) },
        ))
    });
    let (scheduled, ready) = (condition(status, "PodScheduled"), condition(status, "Ready"));
    if status["phase"] == "Failed" {
        (status["reason"] == "Evicted").then(|| Failure::new(FailureReason::Evicted, text(&status["message"])))
    } else if scheduled["status"] == "False" {
        Some(Failure::new(FailureReason::Unschedulable, text(&scheduled["message"])))
    } else if waiting.is_some() || crash.is_some() || ready["status"] == "True" {
        waiting.or(crash)
    } else if containers(status).any(|container| last_run(container).is_some()) {
        let unready = containers(status).find(|container| container["ready"] != true);
        let failure = Failure::new(FailureReason::NotReady, text(&ready["message"]));
        Some(unready.into_iter().fold(failure, |failure, container| in_container(container, failure)))
    } else {
        let reason = containers(status).find_map(|container| container["state"]["waiting"]["reason"].as_str());
        Some(Failure::new(FailureReason::NotStarted, reason.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Config;

    fn time(second: u32) -> String {
        format!("1970-01-01T00:00:{second:02}Z")
    }

    fn read(metadata: &Value, status: &Value) -> Option<Pod> {
        let mut pod = json!({"metadata": metadata, "status": status});
        pod["metadata"]["name"] = "web-1".into();
        Pod::read(&WatchPlan::new(Config::parse(b"rules: [{preset: workloads}]").unwrap()), &Object(pod))
    }

    fn with_container(container: &Value) -> Pod {
        let ready = json!({"type": "Ready", "status": if container["ready"] == true { "True" } else { "False" }, "lastTransitionTime": time(20)});
        read(&json!({"resourceVersion": "7"}), &json!({"conditions": [ready], "containerStatuses": [container]}))
            .unwrap()
    }

    #[test]
    fn an_init_container_that_has_succeeded_in_the_end_has_not_crashed() {
        let init = json!({"name": "init", "ready": true, "restartCount": 2, "state": {"terminated": {"exitCode": 0}}});
        let main = json!({"name": "main", "ready": false, "state": {"running": {"startedAt": time(9)}}});
        let pod = read(&json!({}), &json!({"initContainerStatuses": [init], "containerStatuses": [main]})).unwrap();
        assert_eq!((pod.restarts, pod.trouble.unwrap().reason), (0, FailureReason::NotReady));
    }

    #[test]
    fn a_pod_belongs_to_the_workload_that_controls_it_and_never_if_that_is_a_job() {
        let owner = |kind: &str, name: &str, labels: Value| {
            let reference = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true});
            read(&json!({"ownerReferences": [reference], "labels": labels}), &json!({})).and_then(|pod| pod.owner)
        };
        let hashed = json!({"pod-template-hash": "5f"});
        assert_eq!(owner("ReplicaSet", "my-web-5f", hashed), Some(Owner::new(Some("Deployment"), "my-web")));
        assert_eq!(owner("ReplicaSet", "my-web-5f", json!({})), Some(Owner::new(None, "my-web")));
        assert_eq!(owner("StatefulSet", "my-web", json!({})), Some(Owner::new(Some("StatefulSet"), "my-web")));
        assert_eq!(owner("Job", "my-web", json!({})), None);
    }

    #[test]
    fn neither_a_termination_message_nor_that_of_the_runtime_is_kept() {
        let exit = json!({"exitCode": 137, "reason": "OOMKilled", "message": "hunter2"});
        let crashed = json!({"name": "main", "restartCount": 2, "lastState": {"terminated": exit}});
        let refused =
            json!({"name": "main", "state": {"waiting": {"reason": "RunContainerError", "message": "hunter2"}}});
        let described = [crashed, refused].map(|container| with_container(&container).trouble.unwrap().to_string());
        assert_eq!(
            described,
            ["pod web-1 has crashed, with exit code 137: OOMKilled", "pod web-1 has not started: RunContainerError"]
        );
    }

    #[test]
    fn a_cache_of_the_kubelet_that_lags_is_no_missing_config() {
        let reason = |message: &str| {
            let waiting = json!({"reason": "CreateContainerConfigError", "message": message});
            with_container(&json!({"name": "main", "state": {"waiting": waiting}})).trouble.unwrap().reason
        };
        assert_eq!(reason(r#"configmap "app" not found"#), FailureReason::MissingConfig);
        assert_eq!(reason("failed to sync configmap cache: timed out"), FailureReason::NotStarted);
    }

    #[test]
    fn a_pod_that_has_crashed_is_available_only_once_it_has_outlasted_its_last_run() {
        let exit = json!({"startedAt": time(1), "finishedAt": time(4)});
        let pod = with_container(&json!({"ready": true, "restartCount": 1, "lastState": {"terminated": exit}}));
        assert_eq!([27, 28].map(|now| pod.is_available(Second::read(&time(now).into()))), [false, true]);
    }

    #[test]
    fn a_version_orders_a_start_only_where_the_clocks_cannot() {
        let pod = with_container(&json!({"state": {"running": {"startedAt": time(30)}}}));
        let started = |second, version| {
            pod.started(Moment { time: Second::read(&time(second).into()), version: Version(version) })
        };
        assert!([started(31, 0), started(30, 8), started(28, 8)] == [Started::Before; 3]);
        assert!([started(30, 7), started(29, 7), started(10, 8)] == [Started::Unsure, Started::After, Started::After]);
    }
}
