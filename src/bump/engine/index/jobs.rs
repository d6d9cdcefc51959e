//! How the index hands out work. Each job goes through these calls, in this order:
//!
//! 1. [`Index::next_turn`] names a namespace with work that is due. With a write permit for that namespace,
//!    [`Index::claim`] takes a dependent from the queue.
//! 2. [`Index::next_step`] decides afresh, and says which request to send.
//! 3. [`Index::hand_back`] takes in the response. After a read or a failure, the writer goes back to 2.
//! 4. [`Index::release`] ends the job. If the dependent still needs anything, it is queued again.

use std::time::Instant;

use super::{DependentStatus, Errand, Event, Index, NotStored, Write};
use crate::{
    base::{
        digest::DigestKey,
        object::{Object, Version},
        pins::{Pins, Suffix},
    },
    bump::{
        engine::{
            cause::Cause,
            decide::{Assessment, Decision, LiveRead, PinWork, decide},
            freshness::{SeenIn, Tick},
            patch::{Patch, pins_in, template_patch},
            queue::{Job, Lane, Turn},
            store::SourceId,
        },
        model::{
            dependent::{self, Dependent, DependentKey},
            health::{Health, Unobserved},
            place::Place,
            problem::{Problem, Reason},
            workload::template::Revision,
        },
    },
};

/// What the writer is to do next.
pub enum Step {
    Done,
    Verify(LiveRead),
    Errand(Errand),
    Write(Box<Write>),
}

/// What came of one request of a job.
pub enum Response {
    /// A GET returned the dependent.
    Dependent(Object),
    /// A GET or a patch showed that the dependent does not exist.
    DependentGone,
    /// A live read returned the source.
    Source(SourceId, Object),
    /// A live read showed that the source did not exist at this version.
    SourceAbsent(SourceId, Version),
    DigestKey(DigestKey),
    /// The errand is done. The list has the revisions that it has neither found nor made.
    Errand(Errand, Vec<Suffix>),
    /// The API server accepted the patch, and replied with the object or with its metadata alone.
    Patched(Box<Write>, Object),
    /// A dry run left the patch out.
    NotSent(Box<Write>),
    /// The request failed. If it was a patch that may have been stored all the same, this holds it.
    Failed(Option<Box<Write>>),
}

impl Index {
    /// When [`Self::next_turn`] will next have a turn, if nothing changes until then.
    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    pub fn next_turn(&mut self, now: Instant) -> Option<Turn> {
        self.queue.next_turn(now)
    }

    pub fn claim(&mut self, turn: &Turn, now: Instant) -> Option<Job> {
        let job = self.queue.claim(turn, now)?;
        if let Some(pending) = self.dependents.get_mut(&job.key).and_then(|tracked| tracked.pending.as_mut()) {
            pending.is_claimed = job.lane == Lane::Bump;
        }
        Some(job)
    }

    /// Asks `decide` and `gate` again, so that every write rests on the latest that is known. `describe_bump` gives the
    /// places that a bump records, and the causes that it is reported with.
    pub(in crate::bump::engine) fn next_step(
        &mut self,
        Job { key, .. }: &Job,
        now: Instant,
        describe_bump: impl FnOnce(&Self, DependentStatus<'_>, &Assessment<'_>) -> (Vec<Place>, Vec<Cause>),
    ) -> Step {
        let Some(tracked) = self.dependents.get(key).filter(|_| self.is_selected(&key.namespace)) else {
            return Step::Done;
        };
        let decision = tracked.decision(now);
        if let Decision::Verify(read) = decision {
            return Step::Verify(read);
        }
        if !tracked.may_write(self.queue.pace(key), self.wall_clock, now) {
            return Step::Done;
        }

        // That decision may rest on comparisons of single sources. A write rests on all of them, and on the limits.
        let facts = tracked.facts(self.context(key, now));
        let mut assessment = decide(&facts);
        if assessment.decision != decision {
            self.reassess(key, now);
            return Step::Done;
        }
        let (dependent, own_pins) = (&tracked.dependent, tracked.dependent.pins().cloned().unwrap_or_default());
        let pins = match decision {
            Decision::Pins(PinWork::Check) => {
                let present = assessment.findings.iter().filter_map(|it| it.pin?.present).collect();
                return Step::Errand(Errand::FindRevisions { pins: own_pins, present });
            }
            Decision::Pins(PinWork::DeletePod) => {
                let errand =
                    facts.stuck_pod().map(|(pod, uid)| Errand::DeletePod { name: pod.name.clone(), uid: uid.clone() });
                return errand.map_or(Step::Done, Step::Errand);
            }
            Decision::Pins(PinWork::Move) => facts.pins_after_move(&assessment.findings),
            Decision::Bump => facts.pins_after_bump(&assessment),
            _ => None,
        };
        let failure = facts.way_back().zip(facts.failure_to_roll_back(&assessment.findings));
        if let Some(pins) = &pins {
            assessment.deliver_with(pins);
        }
        let moves_owed_pin =
            |pins| assessment.changes().any(|it| it.pin.is_some() && it.pinned_to() != Pins::get(pins, &it.name));
        let (patch, causes) =
            if let Some((way_back, cause)) = failure.filter(|_| decision == Decision::Pins(PinWork::RollBack)) {
                (Patch::roll_back(&facts, &assessment, way_back, cause), Vec::new())
            } else if decision == Decision::Bump || pins.as_ref().is_some_and(moves_owed_pin) {
                let (places, causes) = describe_bump(self, DependentStatus::new(self, key, tracked), &assessment);
                (Patch::bump(&facts, &assessment, pins, places), causes)
            } else {
                (Patch::without_bump(facts.rule, facts.dependent, &assessment.baseline, pins), Vec::new())
            };
        // `kubectl rollout undo` must land neither on a release with the old content, nor on what was taken back.
        let is_taken_back = patch.record.abandoned != assessment.baseline.abandoned && patch.record.abandoned.is_some();
        let is_cut_short = (decision == Decision::Pins(PinWork::Move) || is_taken_back)
            && dependent.health.unobserved != Some(Unobserved::Paused);
        Step::Write(Box::new(Write {
            dependent: tracked.object_ref(&self.watch_plan, key),
            causes,
            revisions: patch.pins.iter().flat_map(|pins| pins.missing_from(&own_pins)).collect(),
            short_lived: is_cut_short.then(|| template_patch(facts.rule, dependent.counters(), Some(&own_pins))),
            patch,
            template: dependent.template,
            first_change: tracked.pending.map(|pending| pending.first_change),
        }))
    }

    /// Takes in the response to a request that was sent at `sent_tick`. An error means that the job must be retried.
    pub fn hand_back(&mut self, job: &Job, sent_tick: Tick, response: Response, now: Instant) -> Result<(), NotStored> {
        let (key, seen_in) = (&job.key, SeenIn::Reply(sent_tick));
        match response {
            Response::Dependent(object) => {
                self.update_dependent(key, &object, seen_in, now);
                self.confirm_lost_write(key, now);
            }
            Response::DependentGone => {
                // If the watch has shown the dependent since the request was sent, it may have been created again.
                if self.dependents.get(key).is_some_and(|tracked| tracked.freshness.stored_tick < sent_tick) {
                    self.forget(key, now);
                }
            }
            // Even if the source is as it was, the read proves to all of its dependents that the cache is current.
            Response::Source(id, object) => {
                self.put_source(id.watch, &object, true, seen_in, now);
                self.reassess_source(id.watch, &id.namespace, &id.name, now);
            }
            Response::SourceAbsent(id, version) => {
                let moment = (self.clock.advance(), self.wall_clock.time_at(now).into());
                self.sources.stores[id.watch].put(&id.namespace, &id.name, None, version, seen_in, moment);
                self.reassess_source(id.watch, &id.namespace, &id.name, now);
            }
            Response::DigestKey(digest_key) => self.update_digest_key(Some(digest_key), sent_tick, now),
            Response::Errand(errand, lost) => self.end_errand(key, errand, lost, now),
            Response::Patched(write, reply) => return self.patched(key, write, &reply, seen_in, now),
            Response::NotSent(write) => {
                if let Some(tracked) = self.dependents.get_mut(key) {
                    tracked.pretend_written(&write.patch, self.clock.advance());
                }
                self.reassess(key, now);
                self.events.push(Event::WouldWrite(key.clone(), write));
            }
            Response::Failed(unconfirmed) => self.failed(key, unconfirmed),
        }
        Ok(())
    }

    pub fn release(&mut self, job: &Job, now: Instant) {
        self.queue.release(&job.key);
        if let Some(tracked) = self.dependents.get_mut(&job.key) {
            tracked.end_job();
        }
        self.emit_change(&job.key);
        self.reschedule(&job.key, now);
    }

    fn patched(
        &mut self,
        key: &DependentKey,
        write: Box<Write>,
        reply: &Object,
        seen_in: SeenIn,
        now: Instant,
    ) -> Result<(), NotStored> {
        self.cache_reply(key, &write.patch, reply, seen_in, now);
        self.warn_of_mutated_template(key, &write, reply);
        let Some(dropped) = write.patch.dropped_from(reply, self.watch_plan.rule(key.target)) else {
            self.written(key, write, now);
            return Ok(());
        };
        let cause = NotStored(dropped);
        if write.patch.is_bump() && self.dependents.get(key).is_some_and(|it| it.has_record_of(&write.patch)) {
            self.events.push(Event::BumpSwallowed(key.clone(), Box::new((write.dependent, cause.clone()))));
        }
        self.failed(key, None);
        Err(cause)
    }

    /// Every write passes through admission. A mutating policy that is newer than the workload then changes its template.
    fn warn_of_mutated_template(&mut self, key: &DependentKey, write: &Write, reply: &Object) {
        let stored = Revision::of(reply, self.watch_plan.rule(key.target));
        if !write.patch.restarts() && stored.zip(write.template).is_some_and(|(stored, sent)| stored.restarts(sent)) {
            let note = "admission changed the pod template while bumper wrote only its record, so the pods restart; a \
                        mutating policy is probably newer than this workload, and `bumper check` lists the others that \
                        it would change";
            let problem = Problem { reason: Reason::TemplateMutated, note: note.into() };
            self.events.push(Event::problem(key, write.dependent.clone(), problem));
        }
    }

    /// The reply to a patch may be metadata alone, so the rest of the dependent stays as it was cached.
    fn cache_reply(&mut self, key: &DependentKey, patch: &Patch, reply: &Object, seen_in: SeenIn, now: Instant) {
        let Some(tracked) = self.dependents.get(key).filter(|it| *it.dependent.uid == *reply.uid()) else { return };
        let rule = self.watch_plan.rule(key.target);
        let counter = dependent::counter(&rule.counter, reply);
        // If the watch was faster than the reply, the cache already has a fuller view of this version.
        if reply.resource_version() != &*tracked.dependent.resource_version {
            let mut dependent = Dependent {
                resource_version: reply.resource_version().into(),
                record: tracked.dependent.read_record(rule, reply),
                health: Health { generation: reply.generation(), ..tracked.dependent.health.clone() },
                ..tracked.dependent.clone()
            };
            if let Some((pinning, pins)) =
                dependent.pinning.as_mut().filter(|_| patch.pins.is_some()).zip(pins_in(rule, reply))
            {
                pinning.pins = pins;
            }
            if patch.restarts() {
                (dependent.counter, dependent.further_counters) = (counter, dependent::further_counters(rule, reply));
            }
            self.put_dependent(key, Some(dependent), reply.version(), seen_in, now);
        }
        // A webhook may have kept the counter and dropped the record. The bump must not be repeated even then.
        if patch.is_bump()
            && counter == patch.record.count
            && let Some(tracked) = self.dependents.get_mut(key)
            && tracked.history.take_if_newer(&patch.record, self.clock.advance())
        {
            self.reassess(key, now);
        }
    }

    /// Reports a write whose reply was lost, once the dependent shows that it was stored.
    fn confirm_lost_write(&mut self, key: &DependentKey, now: Instant) {
        let Some(tracked) = self.dependents.get_mut(key) else { return };
        if tracked.unconfirmed.as_ref().is_some_and(|write| tracked.has_record_of(&write.patch))
            && let Some(write) = tracked.unconfirmed.take()
        {
            self.written(key, write, now);
        }
    }

    fn written(&mut self, key: &DependentKey, write: Box<Write>, now: Instant) {
        // The bump was counted against the pace when it was claimed. If it lands only on a retry, that is long past.
        if write.patch.is_bump() && self.dependents.get(key).is_some_and(|tracked| tracked.is_retrying) {
            self.queue.count_bump(key, now);
        }
        self.events.push(Event::Written(key.clone(), write));
    }

    fn failed(&mut self, key: &DependentKey, unconfirmed: Option<Box<Write>>) {
        if let Some(tracked) = self.dependents.get_mut(key) {
            tracked.is_retrying = true;
            tracked.unconfirmed = unconfirmed.or(tracked.unconfirmed.take());
        }
        self.emit_change(key);
    }
}
