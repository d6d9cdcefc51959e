//! A model API server, and replicas that hear of its events only when a test says so.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    base::{
        digest::DigestKey,
        news::News,
        object::{Object, Update, Version, elements},
        pins::{Pin, Pins},
    },
    bump::{
        engine::{
            Engine,
            announce::Notice,
            clock::{WallClock, whole_seconds},
            decide::LiveRead,
            index::{Errand, Response, Step},
            pods::PodWatch,
            queue::Job,
            staging::{RolloutRequest, RolloutResponse, storage::Action},
        },
        model::watch_plan::{DependentWatchId, RolloutWatchId, SourceWatchId, WatchId, WatchPlan},
    },
    config::Config,
};

pub const SOURCES: WatchId = WatchId::Sources(SourceWatchId::FIRST);
pub const DEPENDENTS: WatchId = WatchId::Dependents(DependentWatchId::FIRST);
pub const ROLLOUTS: WatchId = WatchId::ConfigRollouts(RolloutWatchId::FIRST);
pub const RECORD: &str = "seen.bumper.dev/apps";

/// A rule for `App`s that name their ConfigMaps in `spec.uses`, with `extra` fields.
pub fn rule(extra: &str) -> String {
    let sources = if extra.contains("sources:") { "" } else { "sources: [{kind: ConfigMap, names: $.spec.uses}]," };
    format!("rules: [{{name: apps, kinds: [{{apiVersion: a.dev/v1, kind: App}}], {sources} {extra}}}]")
}

/// One namespace, with one sequence of versions for both kinds.
#[derive(Clone, Default)]
pub struct Server {
    pub version: u64,
    pub objects: BTreeMap<(WatchId, String), Object>,
    pub history: Vec<(WatchId, Update)>,
    /// The pods by their names, and all that has happened to them.
    pods: BTreeMap<String, Object>,
    pod_history: Vec<Update>,
    /// The `data` of each revision.
    pub revisions: BTreeMap<Pin, Value>,
    /// The time of day, in a cluster with pods. Their timestamps must agree with the replicas' clocks.
    pub clock: Option<Timestamp>,
    /// The seconds that passed between a snapshot and its restore.
    lost_seconds: u64,
    pub key: u8,
    /// How far the dependents' versions are ahead of the sources', as they can be if each kind has its own etcd.
    pub dependents_ahead: u64,
    pub reads: usize,
    pub writes: usize,
    pub status_writes: usize,
    pub lacks_rollout_crd: bool,
    /// The dependent whose writes admission refuses.
    pub refused: Option<String>,
}

impl Server {
    /// Creates an object, or applies a merge patch to it.
    pub fn apply(&mut self, watch: WatchId, name: &str, patch: Value) -> Object {
        self.version += 1;
        let new = Object(json!({"metadata": {"name": name, "namespace": "ns", "uid": self.version.to_string()}}));
        let time = self.time().to_string();
        let object = self.objects.entry((watch, name.into())).or_insert(new);
        let metadata = &mut object.0["metadata"];
        if metadata["creationTimestamp"].is_null() {
            metadata["creationTimestamp"] = time.as_str().into();
        }
        // One field manager writes a source's data, and another its metadata.
        if watch == SOURCES {
            let field = if patch.get("data").is_some() { "f:data" } else { "f:metadata" };
            let others = elements(&metadata["managedFields"]).filter(|it| it["fieldsV1"].get(field).is_none());
            metadata["managedFields"] =
                others.cloned().chain([json!({"time": time, "fieldsV1": {field: {}}})]).collect();
        }
        // A Deployment's generation rises with its annotations too.
        if let Some(generation) = metadata["generation"].as_i64().filter(|_| patch.get("status").is_none()) {
            metadata["generation"] = (generation + 1).into();
        }
        merge_patch(&mut object.0, patch);
        let ahead = if watch == DEPENDENTS { self.dependents_ahead } else { 0 };
        object.0["metadata"]["resourceVersion"] = (self.version + ahead).to_string().into();
        self.history.push((watch, Update::Applied(object.clone())));
        object.clone()
    }

    /// The server's clock. Without pods, every write takes a second on it.
    pub fn time(&self) -> Timestamp {
        let by_writes = Timestamp::from_second((self.version + self.lost_seconds).try_into().unwrap()).unwrap();
        self.clock.map_or(by_writes, whole_seconds)
    }

    /// Makes the clock of a cluster with pods show this time.
    pub fn set_time(&mut self, time: Timestamp) {
        self.clock = self.clock.map(|_| time);
    }

    /// Replaces the pods of one app. Returns whether they were different.
    pub fn set_pods(&mut self, app: &str, pods: BTreeMap<String, Value>) -> bool {
        let (events, prefix) = (self.pod_history.len(), format!("{app}-"));
        let gone = self.pods.extract_if(.., |name, _| name.starts_with(&prefix) && !pods.contains_key(name));
        self.pod_history.extend(gone.map(|(_, pod)| Update::Deleted(pod)));
        for (name, patch) in pods {
            let new =
                || Object(json!({"metadata": {"name": name, "namespace": "ns", "creationTimestamp": self.time()}}));
            let mut pod = self.pods.get(&name).cloned().unwrap_or_else(new);
            merge_patch(&mut pod.0, patch);
            if self.pods.get(&name) != Some(&pod) {
                self.version += 1;
                pod.0["metadata"]["resourceVersion"] = self.version.to_string().into();
                self.pod_history.push(Update::Applied(pod.clone()));
                self.pods.insert(name, pod);
            }
        }
        self.pod_history.len() > events
    }

    /// Goes back to a snapshot, as a restore of etcd does. The clock does not go back.
    pub fn restore(&mut self, snapshot: Self) {
        *self = Self { lost_seconds: self.lost_seconds + self.version - snapshot.version, ..snapshot };
    }

    pub fn delete(&mut self, watch: WatchId, name: &str) {
        if let Some(mut object) = self.objects.remove(&(watch, name.into())) {
            self.version += 1;
            let ahead = if watch == DEPENDENTS { self.dependents_ahead } else { 0 };
            object.0["metadata"]["resourceVersion"] = (self.version + ahead).to_string().into();
            self.history.push((watch, Update::Deleted(object)));
        }
    }

    pub fn get(&self, watch: WatchId, name: &str) -> Option<&Object> {
        self.objects.get(&(watch, name.into()))
    }

    pub fn set(&mut self, source: &str, value: &str) {
        self.apply(SOURCES, source, json!({"data": {"k": value}}));
    }

    pub fn annotate(&mut self, watch: WatchId, name: &str, key: &str, value: impl Into<Value>) {
        self.apply(watch, name, json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// `None` is a conflict, or an object that has gone.
    pub fn write(&mut self, name: &str, patch: &Value) -> Option<Object> {
        self.get(DEPENDENTS, name).filter(|it| patch["metadata"]["resourceVersion"] == it.resource_version())?;
        self.writes += 1;
        Some(self.apply(DEPENDENTS, name, patch.clone()))
    }

    /// Does what the revisions loop does before a pin is written. Returns whether the revision exists.
    pub fn provide(&mut self, pin: &Pin) -> bool {
        if let Some(source) = self.get(SOURCES, &pin.source).filter(|source| Pin::of(&pin.source, source) == *pin) {
            self.revisions.insert(pin.clone(), source.0["data"].clone());
        }
        self.revisions.contains_key(pin)
    }

    pub fn run_errand(&mut self, errand: Errand) -> Response {
        let Errand::FindRevisions { pins, .. } = &errand else { panic!("the model has no StatefulSets") };
        let lost = pins.missing_from(&Pins::default()).filter(|pin| !self.provide(pin)).map(|pin| pin.suffix).collect();
        Response::Errand(errand, lost)
    }

    pub fn serve_rollout(&mut self, RolloutRequest { name, action, .. }: &RolloutRequest) -> RolloutResponse {
        match (action, self.get(ROLLOUTS, name)) {
            (Action::Get, found) => found.cloned().map_or(RolloutResponse::Absent, RolloutResponse::Object),
            (Action::Create(object), None) if !self.lacks_rollout_crd => {
                RolloutResponse::Object(self.apply(ROLLOUTS, name, object.clone()))
            }
            (Action::PatchStatus(patch), Some(it)) if patch["metadata"]["resourceVersion"] == it.resource_version() => {
                self.status_writes += 1;
                RolloutResponse::Object(self.apply(ROLLOUTS, name, patch.clone()))
            }
            (Action::Delete { resource_version, .. }, Some(it)) if resource_version == it.resource_version() => {
                self.delete(ROLLOUTS, name);
                RolloutResponse::Absent
            }
            _ => RolloutResponse::Failed,
        }
    }

    /// The ConfigRollout of a source.
    pub fn rollout(&self, source: &str) -> Option<&Object> {
        self.objects
            .iter()
            .find(|((of, _), it)| *of == ROLLOUTS && it.0["spec"]["source"]["name"] == source)
            .map(|(_, it)| it)
    }

    /// Does what `bumper resume` does.
    pub fn resume(&mut self, source: &str, all: bool) {
        let Some(rollout) = self.rollout(source).filter(|it| !it.0["status"].is_null()).cloned() else { return };
        let resume = json!({"change": rollout.0["status"]["change"], "at": self.version.to_string(), "all": all});
        self.apply(ROLLOUTS, rollout.name(), json!({"spec": {"resume": resume}}));
    }

    pub fn read_dependent(&mut self, name: &str) -> Response {
        self.reads += 1;
        self.get(DEPENDENTS, name).cloned().map_or(Response::DependentGone, Response::Dependent)
    }

    pub fn read_live(&mut self, read: LiveRead) -> Response {
        self.reads += 1;
        let LiveRead::Source(id) = read else { return Response::DigestKey(self.digest_key()) };
        match self.get(SOURCES, &id.name) {
            Some(source) => Response::Source(id, source.clone()),
            None => Response::SourceAbsent(id, Version(self.version)),
        }
    }

    fn digest_key(&self) -> DigestKey {
        DigestKey::new(&[self.key; 32]).unwrap()
    }

    pub fn counter(&self, name: &str) -> u32 {
        counter_of(self.get(DEPENDENTS, name).unwrap())
    }
}

/// The counter, in metadata or in the pod template.
pub fn counter_of(object: &Object) -> u32 {
    let counter = |it: &Value| it["metadata"]["annotations"]["bumper.dev/counter"].as_str()?.parse().ok();
    counter(&object.0).or_else(|| counter(&object.0["spec"]["template"])).unwrap_or(0)
}

fn merge_patch(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    for (key, value) in fields {
        if value.is_null() {
            target.as_object_mut().map(|target| target.remove(&key));
        } else {
            merge_patch(&mut target[&key], value);
        }
    }
}

/// Claims the next job that is due, as a dispatcher does that never lacks a permit.
pub fn claim(engine: &mut Engine, now: Instant) -> Option<Job> {
    engine.run_timers(now);
    let turn = engine.next_turn(now)?;
    engine.claim(&turn, now)
}

/// When the engine will next have a job or a timer.
pub fn next_due(engine: &Engine) -> Option<Instant> {
    engine.index().next_due().into_iter().chain(engine.next_timer()).min()
}

/// The watch of the pods, which runs only while the engine asks for it.
#[derive(Default)]
pub struct PodStream {
    /// Where in the server's history it goes on.
    cursor: Option<usize>,
}

impl PodStream {
    /// Delivers a list or one event. Returns whether there was one.
    pub fn hear(&mut self, engine: &mut Engine, server: &Server, now: Instant) -> bool {
        let updates = match (engine.take_pod_watches().pop(), &mut self.cursor) {
            (Some(PodWatch::Start(_)), cursor) => {
                *cursor = Some(server.pod_history.len());
                let listed = server.pods.values().cloned().map(Update::Listed);
                [Update::Listing].into_iter().chain(listed).chain([Update::Synced(Version(server.version))]).collect()
            }
            (Some(PodWatch::Stop(_)), cursor) => return cursor.take().is_some(),
            (None, Some(cursor)) if *cursor < server.pod_history.len() => {
                *cursor += 1;
                vec![server.pod_history[*cursor - 1].clone()]
            }
            (None, _) => return false,
        };
        engine.with_index(now, |index| updates.iter().for_each(|update| index.update_pods(&"ns".into(), update, now)));
        true
    }

    pub fn is_running(&self) -> bool {
        self.cursor.is_some()
    }
}

pub struct Replica {
    pub engine: Engine,
    pub now: Instant,
    /// How much of the server's history each watch has been shown.
    cursors: BTreeMap<WatchId, usize>,
    pods: PodStream,
    wall_clock: WallClock,
    needs_clearance: bool,
    /// The requests about ConfigRollouts that are backing off, each with the time at which it is sent.
    retries: Vec<(Instant, RolloutRequest)>,
    /// The jobs whose write was refused. They are tried again whenever time is let pass.
    failing: Vec<Job>,
}

impl Replica {
    /// One that has yet to list anything.
    pub fn cold(config: &str) -> Self {
        let watch_plan = WatchPlan::new(Config::parse(config.as_bytes()).unwrap());
        let now = Instant::now();
        let wall_clock = WallClock::new(now, Timestamp::UNIX_EPOCH);
        let needs_clearance = !watch_plan.config_rollouts.is_empty();
        Self {
            engine: Engine::new(Arc::new(watch_plan), wall_clock),
            needs_clearance,
            retries: Vec::new(),
            failing: Vec::new(),
            now,
            wall_clock,
            cursors: BTreeMap::new(),
            pods: PodStream::default(),
        }
    }

    pub fn start(config: &str, server: &Server) -> Self {
        Self::take_over(config, server, None)
    }

    /// Starts another replica at this one's time of day.
    pub fn restarted(&self, config: &str, server: &Server) -> Self {
        let mut replica = Self { now: self.now, wall_clock: self.wall_clock, ..Self::cold(config) };
        replica.engine.set_wall_clock(self.wall_clock);
        replica.list_all(server);
        replica
    }

    /// Starts after an earlier replica, which had adopted whatever was created until `adopted_until`.
    pub fn take_over(config: &str, server: &Server, adopted_until: Option<Timestamp>) -> Self {
        let mut replica = Self::cold(config);
        replica.engine.with_index(replica.now, |index| index.set_unwatched(server.time(), adopted_until));
        replica.list_all(server);
        replica
    }

    fn list_all(&mut self, server: &Server) {
        self.read_key(server);
        self.list(SOURCES, server);
        self.list(DEPENDENTS, server);
        if self.needs_clearance {
            self.list(ROLLOUTS, server);
        }
    }

    pub fn list(&mut self, watch: WatchId, server: &Server) {
        let objects =
            server.objects.iter().filter(|((of, _), _)| *of == watch).map(|(_, it)| Update::Listed(it.clone()));
        for update in [Update::Listing].into_iter().chain(objects).chain([Update::Synced(Version(server.version))]) {
            self.engine.update(watch, &update, self.now);
        }
        self.cursors.insert(watch, server.history.len());
    }

    /// Delivers up to `count` of one watch's outstanding events.
    pub fn watch(&mut self, watch: WatchId, server: &Server, count: usize) {
        let Some(cursor) = self.cursors.get_mut(&watch) else { return };
        for (at, (_, update)) in
            server.history.iter().enumerate().skip(*cursor).filter(|(_, it)| it.0 == watch).take(count)
        {
            self.engine.update(watch, update, self.now);
            *cursor = at + 1;
        }
    }

    /// Delivers all outstanding events, in the order in which they happened.
    pub fn catch_up(&mut self, server: &Server) {
        let first = self.cursors.values().copied().min().unwrap_or_default();
        for (at, (watch, _)) in server.history.iter().enumerate().skip(first) {
            if self.cursors.get(watch).is_some_and(|cursor| *cursor <= at) {
                self.watch(*watch, server, 1);
            }
        }
        while self.pods.hear(&mut self.engine, server, self.now) {}
    }

    fn read_key(&mut self, server: &Server) {
        let sent_tick = self.engine.begin_request();
        self.engine
            .with_index(self.now, |index| index.update_digest_key(Some(server.digest_key()), sent_tick, self.now));
    }

    /// Serves every job that is due, as the writer does.
    pub fn work(&mut self, server: &mut Server) {
        self.engine.run_timers(self.now);
        let requests = self.engine.take_rollout_requests().into_iter();
        self.retries.extend(requests.map(|it| (self.now + Duration::from_secs(it.failures.min(1).into()), it)));
        for (_, request) in self.retries.extract_if(.., |(due, _)| *due <= self.now).collect::<Vec<_>>() {
            let sent_tick = self.engine.begin_request();
            self.engine.hand_back_rollout(&request, sent_tick, server.serve_rollout(&request), self.now);
        }
        while let Some(job) = self.engine.next_turn(self.now).and_then(|turn| self.engine.claim(&turn, self.now)) {
            self.serve(job, server);
        }
    }

    fn serve(&mut self, job: Job, server: &mut Server) {
        loop {
            match self.engine.next_step(&job, self.now) {
                Step::Done => break,
                Step::Verify(LiveRead::Dependent(_)) => self.send(&job, server.read_dependent(&job.key.name)),
                Step::Verify(read) => self.send(&job, server.read_live(read)),
                Step::Errand(errand) => self.send(&job, server.run_errand(errand)),
                Step::Write(write)
                    if server.refused.as_deref() == Some(&job.key.name)
                        || !write.revisions.iter().all(|pin| server.provide(pin)) =>
                {
                    self.send(&job, Response::Failed(None));
                    return self.failing.push(job);
                }
                Step::Write(write) => match server.write(&job.key.name, &write.patch.body) {
                    Some(reply) => break self.send(&job, Response::Patched(write, reply)),
                    None => self.send(&job, server.read_dependent(&job.key.name)),
                },
            }
        }
        self.engine.release(&job, self.now);
    }

    /// Nothing happens here between a request and its response, so the response can be made first.
    fn send(&mut self, job: &Job, response: Response) {
        let sent_tick = self.engine.begin_request();
        self.engine.hand_back(job, sent_tick, response, self.now).unwrap();
    }

    /// Catches up, lets `seconds` pass, and serves what is due on the way.
    pub fn run(&mut self, server: &mut Server, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        for job in std::mem::take(&mut self.failing) {
            self.serve(job, server);
        }
        loop {
            self.catch_up(server);
            let retries = self.retries.iter().map(|(due, _)| *due);
            let Some(due) = retries.chain(next_due(&self.engine)).min().filter(|due| *due <= end) else { break };
            self.now = self.now.max(due);
            server.set_time(self.wall_clock.time_at(self.now));
            self.work(server);
        }
        self.now = end;
        server.set_time(self.wall_clock.time_at(end));
    }

    pub fn settle(&mut self, server: &mut Server) {
        self.run(server, 7200);
    }

    /// The messages since the last call, each with the position of its destination.
    pub fn news(&mut self) -> Vec<(usize, News)> {
        let news = |notice| match notice {
            Notice::Announce { destination, news } => Some((destination, news)),
            _ => None,
        };
        self.engine.take_notices().into_iter().filter_map(news).collect()
    }

    /// The reasons of the Warnings since the last call.
    pub fn warnings(&mut self) -> Vec<&'static str> {
        let reason = |notice| match notice {
            Notice::Problem { problem, .. } => Some(problem.reason.name()),
            _ => None,
        };
        self.engine.take_notices().into_iter().filter_map(reason).collect()
    }
}
