//! The users: they change, touch, delete and recreate sources while the faults go on.
//!
//! A group gets its next change only once the last has been delivered. Otherwise a later bump would cover up a
//! missed change, and a shared bump would leave room for a needless one. A few groups get bursts all the same.

use std::time::{Duration, Instant};

use fastrand::Rng;
use hyper::Method;

use super::history::{Cast, DOOMED, Id, SHARED, revision};
use super::judge::judge;
use super::staged::Staged;
use super::untidy::Untidy;
use super::world::{World, content, source};
use crate::support::*;

const PACE: Duration = Duration::from_millis(40);

pub struct Traffic<'a> {
    world: &'a World,
    pub staged: Staged<'a>,
    pub untidy: Vec<Untidy<'a>>,
    rng: Rng,
    groups: Vec<Group<'a>>,
    values: usize,
}

struct Group<'a> {
    cast: &'a Cast,
    bursts: bool,
    /// The writes that were acknowledged, and that the observer has yet to see. A deletion has no revision in its
    /// reply, so it comes with that of the write before it.
    unseen: Vec<(&'a Id, u64, bool)>,
    /// The source that is deleted or deselected, and how it comes back.
    away: Option<(&'a Id, Method, Value)>,
    settled: bool,
}

impl<'a> Traffic<'a> {
    pub fn new(world: &'a World, mut rng: Rng) -> Self {
        let group = |(n, cast): (usize, &'a Cast)| {
            let bursts = n % 7 == 0 && cast.sources.len() > 1;
            Group { cast, bursts, unseen: Vec::new(), away: None, settled: false }
        };
        let staged = Staged::start(world, rng.fork());
        let untidy = [false, true].map(|is_pinned| Untidy::start(world, is_pinned, rng.fork())).into();
        Self { world, staged, untidy, rng, groups: world.casts.iter().enumerate().map(group).collect(), values: 0 }
    }

    /// Deals the groups into three hands, so that a fault that stalls one hand leaves the next free to change.
    pub fn deal(&mut self) -> [Vec<usize>; 3] {
        let offset = self.rng.usize(..3);
        [0, 1, 2].map(|n| {
            let mut hand: Vec<_> = ((n + offset) % 3..self.groups.len()).step_by(3).collect();
            self.rng.shuffle(&mut hand);
            hand
        })
    }

    /// Keeps writing to the groups of `hand` for as long as `action` takes.
    pub fn during<T: Send>(&mut self, hand: &[usize], action: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let action = scope.spawn(action);
            for index in hand.iter().cycle().take_while(|_| !action.is_finished()) {
                self.step(*index);
                self.step_staged();
                std::thread::sleep(PACE);
            }
            action.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    pub fn once(&mut self, hand: &[usize]) {
        for index in hand {
            self.step(*index);
        }
    }

    /// Whether every change was delivered by `deadline`.
    pub fn settle(&mut self, deadline: Instant) -> bool {
        while !(0..self.groups.len()).all(|index| self.is_settled(index)) {
            if Instant::now() > deadline {
                return false;
            }
            // Staged changes are not awaited, so that the next faults find them under way.
            self.step_staged();
            std::thread::sleep(Duration::from_millis(100));
        }
        true
    }

    /// The acknowledged writes that are not in the history.
    pub fn gaps(&mut self) -> Vec<String> {
        (0..self.groups.len()).for_each(|index| _ = self.is_settled(index));
        let unseen = self.groups.iter().flat_map(|group| &group.unseen);
        unseen.map(|(id, revision, _)| format!("the write {revision} to {id} was never seen")).collect()
    }

    fn step_staged(&mut self) {
        self.staged.step();
        self.untidy.iter_mut().for_each(Untidy::step);
    }

    fn is_settled(&mut self, index: usize) -> bool {
        let (group, observer) = (&mut self.groups[index], &self.world.observer);
        group.unseen.retain(|&(id, revision, deletion)| {
            !observer.has_seen(id, |it| {
                if deletion { it.deleted && it.revision > revision } else { it.revision == revision }
            })
        });
        if !group.settled && group.unseen.is_empty() {
            let history = observer.history(group.cast.sources[0].group());
            group.settled = judge([(group.cast, &history[..])]).missed().next().is_none();
        }
        group.settled
    }

    fn step(&mut self, index: usize) {
        if !self.is_settled(index) {
            return;
        }
        if let Some((id, method, body)) = self.groups[index].away.take() {
            self.write(index, id, method, &body);
            return;
        }
        let Group { cast, bursts, .. } = self.groups[index];
        let id = &cast.sources[self.rng.usize(..cast.sources.len())];
        let is_mirrored = !cast.foreign.is_empty();
        match self.rng.usize(..10) {
            0 => {
                let touch = json!({"metadata": {"annotations": {"example.com/touched": self.value()}}});
                self.write(index, id, Method::PATCH, &touch);
            }
            1 => self.delete(index, id, is_mirrored),
            2 if is_mirrored => self.delete(index, id, is_mirrored),
            3 if is_mirrored => {
                let label = |value: Value| json!({"metadata": {"labels": {SHARED: value}}});
                self.write(index, id, Method::PATCH, &label(Value::Null));
                let back = label("yes".into()).with(content(id, "value", &self.value()));
                self.groups[index].away = Some((id, Method::PATCH, back));
            }
            choice => {
                for _ in 0..if bursts { 3 } else { 1 } {
                    let patch = content(id, if choice < 4 { "other" } else { "value" }, &self.value());
                    self.write(index, id, Method::PATCH, &patch);
                }
            }
        }
    }

    /// The source comes back in the group's next step: as it was, which is no change, or with new content.
    fn delete(&mut self, index: usize, id: &'a Id, is_mirrored: bool) {
        let last = self.write(index, id, Method::PATCH, &json!({"metadata": {"annotations": {DOOMED: "true"}}}));
        self.world.send(id, &Method::DELETE, None);
        self.groups[index].unseen.push((id, revision(&last), true));
        let back = if is_mirrored || self.rng.bool() {
            source(id, &self.value())
        } else {
            id.kind.object(&id.name).with(json!({"data": last["data"]}))
        };
        self.groups[index].away = Some((id, Method::POST, back));
    }

    /// A value that nothing has had, because a change that is undone before its bump needs none.
    fn value(&mut self) -> String {
        self.values += 1;
        self.values.to_string()
    }

    fn write(&mut self, index: usize, id: &'a Id, method: Method, body: &Value) -> Value {
        let object = self.world.send(id, &method, Some(body));
        self.groups[index].unseen.push((id, revision(&object), false));
        self.groups[index].settled = false;
        object
    }
}
