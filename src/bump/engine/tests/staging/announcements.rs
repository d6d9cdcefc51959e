//! The messages about a staged rollout.

use super::*;
use crate::base::{
    digest::Digest,
    news::{
        Ending, News,
        Topic::{self, Bumped, Completed, Failed, Halted, Recovered},
    },
};

const NONE_FAILING: Ending = Ending::NoneFailing { is_halted: false };

impl Fleet {
    fn notifying(mut self) -> Self {
        self.config += "\nnotify: [{urlFile: a, format: slack, events: [bumped, failed, halted, completed]}]";
        self.restart();
        self
    }

    /// The topic, the dependents and the number still waiting of each message since the last call, and the last one's id.
    fn messages(&mut self) -> (Vec<(Topic, String, usize)>, Option<Digest>) {
        let mut all: Vec<_> = self.replica.news().into_iter().map(|(_, news)| news).collect();
        all.sort_by_key(|news| news.topic);
        let outline =
            all.iter().map(|it| (it.topic, it.dependents.iter().map(|it| &*it.dependent.name).collect(), it.waiting));
        (outline.collect(), all.last().map(|news| news.id))
    }

    /// Lets time pass, and returns the messages of one topic since the last call.
    fn hear(&mut self, topic: Topic) -> Vec<News> {
        self.run(LONG);
        self.replica.news().into_iter().map(|(_, news)| news).filter(|news| news.topic == topic).collect()
    }

    /// Says of each recovery how it came about, and who is healthy again.
    fn recoveries(&mut self) -> Vec<(Ending, String)> {
        let outline = |it: News| (it.ending.unwrap(), it.dependents.iter().map(|it| &*it.dependent.name).collect());
        self.hear(Recovered).into_iter().map(outline).collect()
    }

    /// Lets the pod that a bad edit has kept unready become ready after all.
    fn heal(&mut self, name: &str) {
        self.deployments.app(name).is_tolerant = true;
    }

    /// The Deployments `a` and `b`, under a rule without `rollout`.
    fn unstaged() -> Self {
        let mut fleet = Self::of("}", &[("ab", &["cm"])]);
        fleet.config = rule("quiet: 0s, health: {deadline: 60s}");
        fleet.notifying()
    }
}

#[test]
fn a_halt_that_has_not_arrived_is_announced_again_by_the_next_leader_under_the_same_id() {
    let mut fleet = Fleet::new().notifying().halted();
    let (messages, halt_id) = fleet.messages();
    assert_eq!(messages, [(Bumped, "a".into(), 7), (Failed, "a".into(), 7), (Halted, "a".into(), 7)]);

    fleet.restart();
    fleet.run(LONG);
    let (messages, id) = fleet.messages();
    assert_eq!((messages.iter().filter(|(topic, ..)| *topic == Halted).count(), id), (1, halt_id));

    fleet.edit("good");
    fleet.run(LONG);
    assert_eq!(
        fleet.messages().0.iter().map(|(topic, names, _)| (*topic, names.len())).collect::<Vec<_>>(),
        [(Bumped, 1), (Completed, 8), (Recovered, 0), (Recovered, 1)]
    );
}

#[test]
fn a_change_that_spreads_through_copies_is_one_message() {
    let mut fleet = Fleet::with_copies().notifying();
    fleet.vouch_for(&copies::COPIES);
    fleet.edit_and_copy("second");
    fleet.run(LONG);
    assert_eq!(fleet.messages().0.iter().map(|(topic, ..)| *topic).collect::<Vec<_>>(), [Bumped, Completed]);
}

#[test]
fn a_failure_is_not_blamed_on_a_later_edit_whose_own_failure_is_announced_too() {
    let mut fleet = Fleet::of("}", &[("a", &["cm"])]).notifying();
    let failures = |fleet: &mut Fleet| {
        fleet.run(LONG);
        let failed = fleet.replica.news().into_iter().filter(|(_, news)| news.topic == Failed);
        failed.map(|(_, news)| news.edit.map(|edit| edit.to_string())).collect::<Vec<_>>()
    };
    fleet.edit("bad");
    assert_eq!(fleet.run(5), "a");
    fleet.annotate("a", "pause", "true");
    fleet.edit("bad too");
    assert_eq!(failures(&mut fleet), [None]);

    fleet.annotate("a", "pause", "false");
    assert_eq!(failures(&mut fleet), [Some("key k changed".into())]);
}

#[test]
fn a_halt_ends_with_a_revert_a_resume_or_its_source_also_under_a_later_leader() {
    let revert: fn(&mut Fleet) = |fleet| fleet.edit("first");
    for (act, ending) in [
        (revert, Ending::SourceChanged),
        (|fleet| fleet.server.resume("cm", true), Ending::Resumed),
        (Fleet::delete_source_for_good, Ending::RolloutRemoved),
    ] {
        let mut fleet = Fleet::new().notifying().halted();
        let incident = fleet.hear(Halted)[0].incident;
        fleet.restart();
        assert_eq!(fleet.recoveries(), []);

        act(&mut fleet);
        let ends = fleet.hear(Recovered).into_iter().filter(|news| news.incident == incident);
        assert_eq!(ends.map(|news| news.ending).collect::<Vec<_>>(), [Some(ending)]);
    }
}

#[test]
fn an_edit_of_another_key_ends_no_halt_and_a_healthy_dependent_does_only_later() {
    let mut fleet = Fleet::of("}", &[("abc", &["cm.k"])]).notifying().halted();
    fleet.edit_key("j", "second");
    assert_eq!(fleet.recoveries(), []);

    fleet.heal("a");
    assert_eq!(
        fleet.recoveries(),
        [(Ending::NoneFailing { is_halted: true }, "a".into()), (Ending::Recovered, NOBODY.into())]
    );
}

#[test]
fn a_failure_is_over_once_and_only_when_no_dependent_fails_any_longer() {
    let mut fleet = Fleet::unstaged();
    for value in ["bad", "bad too"] {
        fleet.edit(value);
        assert_eq!(fleet.recoveries(), []);
    }
    fleet.heal("a");
    assert_eq!(fleet.recoveries(), []);

    fleet.edit("good");
    assert_eq!(fleet.recoveries(), [(NONE_FAILING, "ab".into())]);
    assert_eq!(fleet.recoveries(), []);
}

#[test]
fn a_moment_of_readiness_or_no_replicas_is_no_recovery_but_a_rollback_or_a_deletion_ends_a_failure() {
    let mut fleet = Fleet::unstaged();
    fleet.annotate("b", "pause", "true");
    fleet.edit("bad");
    assert_eq!(fleet.hear(Failed).len(), 1);
    fleet.heal("a");
    fleet.run(5);
    fleet.set_crashing("a", true);
    assert_eq!(fleet.recoveries(), []);
    fleet.scale_to_zero("a");
    fleet.set_crashing("a", false);
    assert_eq!(fleet.recoveries(), []);
    fleet.server.delete(DEPENDENTS, "a");
    assert_eq!(fleet.recoveries(), [(NONE_FAILING, NOBODY.into())]);

    fleet.annotate("b", "pause", "false");
    assert_eq!(fleet.hear(Failed).len(), 1);
    fleet.deployments.undo(&mut fleet.server, "b", 1);
    assert_eq!(fleet.recoveries(), [(NONE_FAILING, "b".into())]);
}

#[test]
fn after_a_recovery_the_next_failure_of_the_same_change_is_announced_under_a_new_id() {
    let mut fleet = Fleet::unstaged();
    fleet.annotate("b", "pause", "true");
    fleet.edit("bad");
    let first = fleet.hear(Failed).remove(0);
    fleet.heal("a");
    assert_eq!(fleet.hear(Recovered)[0].incident, first.incident);

    fleet.annotate("b", "pause", "false");
    let second = fleet.hear(Failed).remove(0);
    assert_eq!((&*second.dependents[0].dependent.name, second.incident), ("b", first.incident));
    assert_ne!(second.id, first.id);
}
