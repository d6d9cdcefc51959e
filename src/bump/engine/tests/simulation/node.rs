//! One replica: the real index, with the watches and the writer of `bump.rs` cut into single steps.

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
    base::object::{Name, Object, Update, Version},
    bump::{
        engine::{
            decide::LiveRead,
            freshness::{SeenIn, Tick},
            index::{Index, Step, WatchId, Write},
            queue::Job,
            tests::bed::{DEPENDENTS, RECORD, SOURCES, Server},
        },
        model::watch_plan::WatchPlan,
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
}

pub struct Node {
    watch_plan: Arc<WatchPlan>,
    bug: Option<Bug>,
    index: Index,
    streams: BTreeMap<WatchId, Stream>,
    tasks: Vec<(Job, Stage)>,
    pub shown: Shown,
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
    /// With the object, or the server's version where there is none.
    Answered(Request, Tick, Result<Object, Version>),
}

enum Request {
    Patch(Box<Write>),
    Get,
    List(Name),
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
    pub fn start(watch_plan: Arc<WatchPlan>, bug: Option<Bug>, server: &Server, now: Instant) -> Self {
        let index = Index::new(watch_plan.clone());
        let mut node =
            Self { watch_plan, bug, index, streams: BTreeMap::new(), tasks: Vec::new(), shown: Shown::default() };
        node.relist(SOURCES, server, now);
        node.relist(DEPENDENTS, server, now);
        node
    }

    /// Starts afresh, and returns the writes that were on their way.
    pub fn crash(&mut self, server: &Server, now: Instant) -> Vec<Straggler> {
        let dead = std::mem::replace(self, Self::start(self.watch_plan.clone(), self.bug, server, now));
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
        self.index.update(watch, &Update::Listing, now);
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
        self.index.update(watch, update, now);
        self.shown.note(watch, update);
        true
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.index.next_due()
    }

    /// Claims a job, or takes one a step further. Returns whether there was any.
    pub fn work(&mut self, server: &mut Server, rng: &mut Rng, now: Instant) -> bool {
        self.tasks.extend(self.index.claim(now).map(|job| (job, Stage::Deciding)));
        let Some((job, stage)) = self.any_task(rng) else { return false };
        let next = match stage {
            Stage::Deciding => match self.index.step(&job, now, Timestamp::UNIX_EPOCH) {
                Step::Verify(LiveRead::Source { name, .. }) => Some(self.send(Request::List(name))),
                Step::Write(write) => Some(self.send(Request::Patch(write.into()))),
                Step::Verify(LiveRead::DigestKey) | Step::Done => None,
            },
            Stage::BackingOff if self.bug == Some(Bug::GivesUpOnConflict) => return true,
            Stage::BackingOff => Some(self.send(Request::Get)),
            Stage::Sent(request, began) => {
                let answer = self.serve(&job, &request, server).ok_or(Version(server.version));
                let conflict = matches!((&request, &answer), (Request::Patch(_), Err(_)))
                    && server.get(DEPENDENTS, &job.key.name).is_some();
                Some(if conflict { Stage::BackingOff } else { Stage::Answered(request, began, answer) })
            }
            Stage::Answered(request, began, answer) => {
                match (&request, &answer) {
                    (Request::List(name), found) => {
                        self.index.verified(0, "ns", name, found.as_ref().map_err(|it| *it), began, now);
                    }
                    (_, Err(_)) => self.index.not_found(&job.key, began),
                    (Request::Get, Ok(object)) => self.index.observe(&job.key, object, SeenIn::Read(began), now),
                    (Request::Patch(write), Ok(reply)) => self.index.written(&job.key, write, reply, began, now),
                }
                (!matches!(request, Request::Patch(_))).then_some(Stage::Deciding)
            }
        };
        match next {
            Some(stage) => self.tasks.push((job, stage)),
            None => self.index.release(&job, now),
        }
        true
    }

    /// A request times out, before or after the server has acted on it.
    pub fn lose_reply(&mut self, rng: &mut Rng) -> Option<Straggler> {
        let task = self.any_task(rng)?;
        self.tasks.push((task.0.clone(), Stage::BackingOff));
        Straggler::of(task)
    }

    fn any_task(&mut self, rng: &mut Rng) -> Option<(Job, Stage)> {
        rng.choice(0..self.tasks.len()).map(|at| self.tasks.swap_remove(at))
    }

    fn send(&mut self, request: Request) -> Stage {
        Stage::Sent(request, self.index.begin_read())
    }

    fn serve(&self, job: &Job, request: &Request, server: &mut Server) -> Option<Object> {
        let name = &job.key.name;
        match request {
            Request::Patch(write) if self.bug == Some(Bug::NoPrecondition) => {
                server.get(DEPENDENTS, name)?;
                Some(server.apply(DEPENDENTS, name, write.patch.body.clone()))
            }
            Request::Patch(write) => server.write(name, &write.patch.body),
            Request::Get => server.get(DEPENDENTS, name).cloned(),
            Request::List(source) if self.bug == Some(Bug::StaleLiveRead) => {
                server.history[..self.streams[&SOURCES].cursor].iter().rev().find_map(|(_, update)| match update {
                    Update::Applied(it) if it.name() == &**source => Some(Some(it.clone())),
                    Update::Deleted(it) if it.name() == &**source => Some(None),
                    _ => None,
                })?
            }
            Request::List(source) => server.get(SOURCES, source).cloned(),
        }
    }
}
