//! The life of one container, and its entry in the pod's status. It does no I/O, and is told the time.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::sources::text;
use super::{Behaviour, Content};

/// The exit code of a crash. It is one that neither a shell nor a signal gives.
const CRASHED: i32 = 3;
const KILLED: i32 = 137;
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(5);

/// When a pod was deleted, and how long its containers may take to stop.
#[derive(Clone, Copy)]
pub struct Deletion {
    pub at: Timestamp,
    pub grace: SignedDuration,
}

#[derive(Clone, Copy)]
struct Exit {
    code: i32,
    started: Timestamp,
    finished: Timestamp,
}

enum State {
    Waiting { reason: &'static str, message: Option<String>, until: Timestamp },
    BackingOff(SignedDuration),
    Running { since: Timestamp },
    Terminated(Exit),
}

pub struct Container {
    pub spec: Value,
    /// What it read at its last start.
    pub content: Content,
    pub behaviour: Behaviour,
    /// Whether it must complete before the next one starts, as an init container that is no sidecar must.
    runs_once: bool,
    state: State,
    last_exit: Option<Exit>,
    restarts: i32,
}

impl Container {
    pub fn new(spec: Value, is_init: bool, reason: &'static str) -> Self {
        Self {
            runs_once: is_init && spec["restartPolicy"] != "Always",
            spec,
            content: Content::new(),
            behaviour: Behaviour::HEALTHY,
            state: State::Waiting { reason, message: None, until: Timestamp::MIN },
            last_exit: None,
            restarts: 0,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    pub fn has_started(&self) -> bool {
        self.last_exit.is_some() || matches!(self.state, State::Running { .. } | State::Terminated(_))
    }

    pub fn has_completed(&self) -> bool {
        matches!(self.state, State::Terminated(Exit { code: 0, .. }))
    }

    pub fn blocks_the_next(&self) -> bool {
        self.runs_once && !self.has_completed()
    }

    pub fn is_ready(&self, now: Timestamp) -> bool {
        if self.runs_once { self.has_completed() } else { self.ready_at().is_some_and(|at| at <= now) }
    }

    fn ready_at(&self) -> Option<Timestamp> {
        let State::Running { since } = self.state else { return None };
        Some(since + self.behaviour.ready_after?)
    }

    /// When the kubelet next tries to start it.
    pub fn starts_at(&self) -> Option<Timestamp> {
        match self.state {
            State::Waiting { until, .. } => Some(until),
            State::BackingOff(wait) => Some(self.last_exit?.finished + wait),
            State::Terminated(_) | State::Running { .. } => None,
        }
    }

    /// When it will exit, and with which code.
    fn exits_at(&self, deletion: Option<Deletion>) -> Option<(Timestamp, i32)> {
        let State::Running { since } = self.state else { return None };
        let crash = self.behaviour.crash_after.map(|time| (since + time, CRASHED));
        let completion = self.ready_at().filter(|_| self.runs_once).map(|at| (at, 0));
        let stop = deletion.map(|deletion| (deletion.at + self.behaviour.stop_after, 0));
        let kill = deletion.map(|deletion| (deletion.at + deletion.grace, KILLED));
        [crash, completion, stop, kill].into_iter().flatten().min()
    }

    /// The first restart comes at once.
    fn backoff(&self) -> SignedDuration {
        match self.restarts {
            0 => SignedDuration::ZERO,
            restarts => (self.behaviour.backoff * (1 << (restarts - 1).min(20))).min(LONGEST_BACKOFF),
        }
    }

    /// Lets it exit if its time has come, or begins the backoff of one whose crash has been reported.
    pub fn advance(&mut self, now: Timestamp, deletion: Option<Deletion>) {
        match (&self.state, self.exits_at(deletion)) {
            (&State::Running { since }, Some((at, code))) if at <= now => {
                self.state = State::Terminated(Exit { code, started: since, finished: now });
            }
            (&State::Terminated(exit), _) if exit.code != 0 && deletion.is_none() => {
                (self.state, self.last_exit) = (State::BackingOff(self.backoff()), Some(exit));
            }
            _ => {}
        }
    }

    /// When its status may next change by itself.
    pub fn changes_at(&self, now: Timestamp, deletion: Option<Deletion>) -> Option<Timestamp> {
        match self.state {
            State::Running { .. } => {
                let exit = self.exits_at(deletion).map(|(at, _)| at);
                self.ready_at().filter(|at| *at > now).into_iter().chain(exit).min()
            }
            _ if deletion.is_some() => None,
            State::Terminated(exit) => (exit.code != 0).then_some(now),
            State::Waiting { .. } | State::BackingOff(_) => self.starts_at(),
        }
    }

    pub fn start(&mut self, now: Timestamp, content: Content, behaviour: Behaviour) {
        self.restarts += i32::from(self.has_started());
        (self.content, self.behaviour) = (content, behaviour);
        self.state = State::Running { since: now };
    }

    pub fn wait(&mut self, reason: &'static str, message: Option<String>, until: Timestamp) {
        self.state = State::Waiting { reason, message, until };
    }

    /// `pod` is the pod as the kubelet's messages name it.
    pub fn status(&self, now: Timestamp, pod: &str) -> Value {
        let name = text(&self.spec["name"]);
        let state = match &self.state {
            State::Waiting { reason, message, .. } => json!({"waiting": {"reason": reason, "message": message}}),
            State::BackingOff(wait) => {
                let message = format!("back-off {}s restarting failed container={name} pod={pod}", wait.as_secs());
                json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
            }
            State::Running { since } => json!({"running": {"startedAt": since.to_string()}}),
            State::Terminated(exit) => exit.status(),
        };
        json!({
            "name": name,
            "image": self.spec["image"],
            "state": state,
            "lastState": self.last_exit.map_or(json!({}), Exit::status),
            "restartCount": self.restarts,
            "started": self.is_running(),
            "ready": self.is_ready(now),
        })
    }
}

impl Exit {
    fn status(self) -> Value {
        json!({"terminated": {
            "exitCode": self.code,
            "reason": if self.code == 0 { "Completed" } else { "Error" },
            "startedAt": self.started.to_string(),
            "finishedAt": self.finished.to_string(),
        }})
    }
}
