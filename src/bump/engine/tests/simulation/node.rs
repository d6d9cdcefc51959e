//! One replica: the real engine, with the watches and the writer of `bump.rs` cut into single steps.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::oracle::Shown;
use crate::{
    base::object::{Name, SourceKind, Update, Version},
    bump::{
        engine::{
            Engine,
            clock::WallClock,
            decide::LiveRead,
            freshness::Tick,
            index::{Errand, Response, Step, Write},
            queue::Job,
            staging::{RolloutRequest, RolloutResponse},
            store::SourceId,
            tests::bed::{DEPENDENTS, PodStream, RECORD, ROLLOUTS, SOURCES, Server, claim, next_due},
        },
        model::watch_plan::{DependentWatchId, WatchId, WatchPlan},
    },
};

/// Mistakes that a controller could make, for the oracle to catch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    NoPrecondition,
    StaleLiveRead,
    GivesUpOnConflict,
    ResumesWithoutListing,
    IgnoresRecordAtStart,
    ForgetsDowntime,
    ResumesAfterRestore,
    DoesNotStoreRollouts,
    AssumesOneStore,
    IgnoresPods,
    MakesNoRevision,
}

pub struct Node {
    /// A change of this takes effect at the next crash.
    pub watch_plan: Arc<WatchPlan>,
    bug: Option<Bug>,
    wall_clock: WallClock,
    pub engine: Engine,
    streams: BTreeMap<WatchId, Stream>,
    pub pods: PodStream,
    tasks: Vec<(Job, Stage)>,
    /// The requests about ConfigRollouts, each with its response once the server has acted on it.
    rollout_tasks: Vec<(RolloutRequest, Tick, Option<RolloutResponse>)>,
    pub shown: Shown,
    /// The live reads that the oracle has yet to judge, as the dependent and the source that was read for it.
    pub reads: Vec<(Name, Name)>,
}

#[derive(Default)]
struct Stream {
    /// What is left of a list.
    list: VecDeque<Update>,
    /// Where in the server's history the watch goes on.
    cursor: usize,
}

enum Stage {
    Deciding,
    BackingOff,
    Sent(Request, Tick),
    Answered(Response, Tick),
}

enum Request {
    Patch(Box<Write>),
    Get,
    List(SourceId),
    Errand(Errand),
}

pub struct Straggler(Name, Value);

impl Straggler {
    pub fn land(self, server: &mut Server) {
        server.write(&self.0, &self.1);
    }

    fn of((job, stage): (Job, Stage)) -> Option<Self> {
        let Stage::Sent(Request::Patch(write), _) = stage else { return None };
        Some(Self(job.key.name, write.patch.body))
    }
}

impl Node {
    pub fn start(
        watch_plan: Arc<WatchPlan>,
        bug: Option<Bug>,
        server: &Server,
        wall_clock: WallClock,
        now: Instant,
    ) -> Self {
        let mut engine = Engine::new(watch_plan.clone(), wall_clock);
        engine.with_index(now, |index| index.set_unwatched(server.time(), None));
        engine.with_index(now, |index| {
            index.set_shares_store(
                DependentWatchId::FIRST,
                SourceKind::ConfigMap,
                server.dependents_ahead == 0 || bug == Some(Bug::AssumesOneStore),
            );
        });
        let mut node = Self {
            watch_plan,
            bug,
            wall_clock,
            engine,
            streams: BTreeMap::new(),
            pods: PodStream::default(),
            tasks: Vec::new(),
            rollout_tasks: Vec::new(),
            shown: Shown::default(),
            reads: Vec::new(),
        };
        node.relist(SOURCES, server, now);
        node.relist(DEPENDENTS, server, now);
        if !node.watch_plan.config_rollouts.is_empty() {
            node.relist(ROLLOUTS, server, now);
        }
        node
    }

    /// Starts afresh, and returns the writes that were on their way.
    pub fn crash(&mut self, server: &Server, adopted_until: Timestamp, now: Instant) -> Vec<Straggler> {
        let dead =
            std::mem::replace(self, Self::start(self.watch_plan.clone(), self.bug, server, self.wall_clock, now));
        if self.bug != Some(Bug::ForgetsDowntime) {
            self.engine.with_index(now, |index| index.set_unwatched(server.time(), Some(adopted_until)));
        }
        dead.tasks.into_iter().filter_map(Straggler::of).collect()
    }

    /// Drops whatever the watch had yet to deliver, as after a 410.
    pub fn relist(&mut self, watch: WatchId, server: &Server, now: Instant) {
        let first = !self.streams.contains_key(&watch);
        let stream = self.streams.entry(watch).or_default();
        stream.cursor = server.history.len();
        if self.bug == Some(Bug::ResumesWithoutListing) && !first {
            return;
        }
        let objects = server.objects.iter().filter(|((of, _), _)| *of == watch).map(|(_, object)| {
            let mut object = object.clone();
            if self.bug == Some(Bug::IgnoresRecordAtStart) && first {
                object.0["metadata"]["annotations"][RECORD] = Value::Null;
            }
            Update::Listed(object)
        });
        stream.list = objects.chain([Update::Synced(Version(server.version))]).collect();
        self.engine.update(watch, &Update::Listing, now);
    }

    /// Comes back after a restore of etcd. As in `list_order.rs`, the sources are listed before the dependents.
    pub fn reconnect(&mut self, server: &Server, now: Instant) {
        if self.bug == Some(Bug::ResumesAfterRestore) {
            return self.streams.values_mut().for_each(|stream| stream.cursor = server.history.len());
        }
        for watch in [SOURCES, DEPENDENTS] {
            self.relist(watch, server, now);
            while self.hear(watch, server, now) {}
        }
    }

    /// Delivers one event. Returns whether there was one.
    pub fn hear(&mut self, watch: WatchId, server: &Server, now: Instant) -> bool {
        let stream = self.streams.entry(watch).or_default();
        let listed = stream.list.pop_front();
        let Some(update) = listed.as_ref().or_else(|| {
            stream.cursor += server.history[stream.cursor..].iter().position(|(of, _)| *of == watch)? + 1;
            Some(&server.history[stream.cursor - 1].1)
        }) else {
            return false;
        };
        self.engine.update(watch, update, now);
        self.shown.note(watch, update);
        true
    }

    pub fn hear_of_pods(&mut self, server: &Server, now: Instant) -> bool {
        self.pods.hear(&mut self.engine, server, now)
    }

    pub fn time_at(&self, now: Instant) -> Timestamp {
        self.wall_clock.time_at(now)
    }

    pub fn next_due(&self) -> Option<Instant> {
        next_due(&self.engine)
    }

    /// Claims a job, or takes one a step further. Returns whether there was any.
    pub fn work(&mut self, server: &mut Server, rng: &mut Rng, now: Instant) -> bool {
        self.tasks.extend(claim(&mut self.engine, now).map(|job| (job, Stage::Deciding)));
        let Some((job, stage)) = self.any_task(rng) else { return false };
        let next = match stage {
            Stage::Deciding => match self.engine.next_step(&job, now) {
                Step::Verify(LiveRead::Source(id)) => {
                    self.reads.push((job.key.name.clone(), id.name.clone()));
                    Some(self.send(Request::List(id)))
                }
                Step::Verify(LiveRead::Dependent(_)) => Some(self.send(Request::Get)),
                Step::Errand(errand) => Some(self.send(Request::Errand(errand))),
                // The revisions are made before the patch is sent, and that can fail.
                Step::Write(write)
                    if self.bug != Some(Bug::MakesNoRevision)
                        && !write.revisions.iter().all(|pin| server.provide(pin)) =>
                {
                    Some(self.fail(&job, None, now))
                }
                Step::Write(write) => Some(self.send(Request::Patch(write))),
                Step::Verify(LiveRead::DigestKey) | Step::Done => None,
            },
            Stage::BackingOff if self.bug == Some(Bug::GivesUpOnConflict) => return true,
            Stage::BackingOff => Some(self.send(Request::Get)),
            Stage::Sent(request, sent_tick) => match self.respond(&job, request, server) {
                Some(response) => Some(Stage::Answered(response, sent_tick)),
                None => Some(self.fail(&job, None, now)),
            },
            Stage::Answered(response, sent_tick) => {
                let ends_job = matches!(response, Response::Patched(..));
                self.engine.hand_back(&job, sent_tick, response, now).unwrap();
                (!ends_job).then_some(Stage::Deciding)
            }
        };
        match next {
            Some(stage) => self.tasks.push((job, stage)),
            None => self.engine.release(&job, now),
        }
        true
    }

    /// Takes a request about a ConfigRollout a step further, or lets it time out. Returns whether there was any.
    pub fn store_rollout(&mut self, times_out: bool, server: &mut Server, now: Instant) -> bool {
        for request in self.engine.take_rollout_requests() {
            self.rollout_tasks.push((request, self.engine.begin_request(), None));
        }
        let Some((request, sent_tick, response)) = self.rollout_tasks.pop() else { return false };
        let response = match response {
            _ if times_out => RolloutResponse::Failed,
            _ if self.bug == Some(Bug::DoesNotStoreRollouts) => RolloutResponse::NotSent,
            Some(response) => response,
            None => {
                let response = server.serve_rollout(&request);
                self.rollout_tasks.push((request, sent_tick, Some(response)));
                return true;
            }
        };
        self.engine.hand_back_rollout(&request, sent_tick, response, now);
        true
    }

    /// A request times out, before or after the server has acted on it.
    pub fn lose_reply(&mut self, rng: &mut Rng, now: Instant) -> Option<Straggler> {
        let (job, stage) = self.any_task(rng)?;
        let unconfirmed = match &stage {
            Stage::Sent(Request::Patch(write), _) | Stage::Answered(Response::Patched(write, _), _) => {
                Some(write.clone())
            }
            _ => None,
        };
        let backing_off = self.fail(&job, unconfirmed, now);
        self.tasks.push((job.clone(), backing_off));
        Straggler::of((job, stage))
    }

    fn fail(&mut self, job: &Job, unconfirmed: Option<Box<Write>>, now: Instant) -> Stage {
        let sent_tick = self.engine.begin_request();
        self.engine.hand_back(job, sent_tick, Response::Failed(unconfirmed), now).unwrap();
        Stage::BackingOff
    }

    fn any_task(&mut self, rng: &mut Rng) -> Option<(Job, Stage)> {
        rng.choice(0..self.tasks.len()).map(|at| self.tasks.swap_remove(at))
    }

    fn send(&mut self, request: Request) -> Stage {
        Stage::Sent(request, self.engine.begin_request())
    }

    /// Returns `None` for a conflict.
    fn respond(&self, job: &Job, request: Request, server: &mut Server) -> Option<Response> {
        let name = &job.key.name;
        Some(match request {
            Request::Get => server.read_dependent(name),
            Request::Errand(errand) => server.run_errand(errand),
            Request::Patch(_) if server.get(DEPENDENTS, name).is_none() => Response::DependentGone,
            Request::Patch(write) if self.bug == Some(Bug::NoPrecondition) => {
                let reply = server.apply(DEPENDENTS, name, write.patch.body.clone());
                Response::Patched(write, reply)
            }
            Request::Patch(write) => {
                let reply = server.write(name, &write.patch.body)?;
                Response::Patched(write, reply)
            }
            Request::List(id) if self.bug == Some(Bug::StaleLiveRead) => {
                let mut heard = server.history[..self.streams[&SOURCES].cursor].iter().rev();
                let last_heard = heard.find_map(|(_, update)| match update {
                    Update::Applied(it) if it.name() == &*id.name => Some(Some(it.clone())),
                    Update::Deleted(it) if it.name() == &*id.name => Some(None),
                    _ => None,
                });
                match last_heard.flatten() {
                    Some(source) => Response::Source(id, source),
                    None => Response::SourceAbsent(id, Version(server.version)),
                }
            }
            Request::List(id) => server.read_live(LiveRead::Source(id)),
        })
    }
}
