//! A source and its copies share one rollout, as far as the copier vouches for them.

use super::*;
use crate::{
    base::{
        copy_link::{CopyLink, CopyNews, MAX_COPY_DEPTH, SourceKey},
        object::SourceKind,
    },
    bump::model::{hold::Clearance, watch_plan::DependentWatchId},
};

pub const COPIES: [&str; 3] = ["one", "two", "three"];

impl Fleet {
    pub(super) fn with_copies() -> Self {
        let mut fleet = Self::of("}", &[("ab", &["one"]), ("cd", &["two"]), ("efgh", &["three"])]);
        for copy in COPIES {
            fleet.server.annotate(SOURCES, copy, "bumper.dev/copy", "{}");
        }
        fleet.vouch_for(&COPIES);
        fleet
    }

    pub(super) fn vouch_for(&mut self, copies: &[&str]) {
        let key = |name: &str| SourceKey { kind: SourceKind::ConfigMap, namespace: "ns".into(), name: name.into() };
        let links = copies.iter().map(|copy| CopyLink { copy: key(copy), origin: key("cm"), keys: None }).collect();
        for news in [CopyNews::Links { owner: "mirror".into(), links }, CopyNews::IsComplete(true)] {
            self.replica.engine.with_index(self.replica.now, |index| index.update_copies(news, self.replica.now));
        }
    }

    pub(super) fn edit_and_copy(&mut self, value: &str) {
        self.edit(value);
        // The copies arrive one by one, and that of the first dependent last.
        for copy in COPIES.iter().rev() {
            assert_eq!(self.run(2), NOBODY);
            self.server.set(copy, value);
        }
    }
}

#[test]
fn the_copies_of_a_source_have_one_rollout_which_harms_one_app() {
    let mut fleet = Fleet::with_copies();
    fleet.edit_and_copy("bad");
    assert_eq!((&*fleet.waves(), fleet.phase(), fleet.status("one")), ("a", "Halted", &Value::Null));

    fleet.restart();
    fleet
        .replica
        .engine
        .with_index(fleet.replica.now, |index| index.update_copies(CopyNews::IsComplete(false), fleet.replica.now));
    assert_eq!(fleet.waves(), NOBODY);
    fleet.vouch_for(&COPIES);
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Halted"));

    fleet.edit_and_copy("mended");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("a b cdefgh", "Complete"));
}

#[test]
fn the_dependents_of_a_copy_that_differs_from_its_origin_are_held_and_passed_over() {
    let mut fleet = Fleet::with_copies();
    fleet.server.set("one", "tampered");
    for source in ["cm", "two", "three"] {
        fleet.server.set(source, "second");
    }
    assert_eq!((&*fleet.waves(), fleet.hold("a")), ("c d efgh", Some(Hold::Staged(Clearance::CopyBehind))));
    fleet.server.set("one", "second");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("ab", "Complete"));
}

#[test]
fn neither_an_outage_nor_a_restart_uses_up_the_time_that_the_copies_have() {
    let outage: fn(&mut Fleet) = |fleet| {
        for is_down in [true, false] {
            fleet.replica.engine.with_index(fleet.replica.now, |index| {
                index.set_watch_state(DependentWatchId::FIRST, is_down, false, fleet.replica.now);
            });
            assert_eq!(fleet.run(if is_down { 60 } else { 2 }), NOBODY);
        }
    };
    let restart: fn(&mut Fleet) = |fleet| {
        assert_eq!(fleet.run(20), NOBODY);
        fleet.restart();
        fleet.vouch_for(&COPIES);
        assert_eq!(fleet.run(20), NOBODY);
    };
    for interruption in [outage, restart] {
        let mut fleet = Fleet::with_copies();
        for source in ["cm", "two", "three"] {
            fleet.server.set(source, "bad");
        }
        assert_eq!(fleet.run(2), NOBODY);
        interruption(&mut fleet);
        fleet.server.set("one", "bad");
        assert_eq!((&*fleet.waves(), fleet.phase()), ("a", "Halted"));
    }
}

#[test]
fn a_copy_that_stays_behind_holds_no_change_of_another_source() {
    let mut fleet = Fleet::of("}", &[("a", &["one", "other"]), ("b", &["cm"])]);
    fleet.server.annotate(SOURCES, "one", "bumper.dev/copy", "{}");
    fleet.annotate("a", "quiet", "2s");
    fleet.vouch_for(&["one"]);
    fleet.edit("second");
    assert_eq!(fleet.waves(), "b");

    fleet.server.set("other", "second");

    assert_eq!((&*fleet.waves(), &fleet.status("other")["phase"]), ("a", &json!("Complete")));
}

#[test]
fn a_broken_dependent_whose_copy_is_late_needs_no_place_for_the_fix() {
    let mut fleet = Fleet::with_copies();
    fleet.edit_and_copy("bad");
    assert_eq!(fleet.waves(), "a");
    for source in ["cm", "two", "three"] {
        fleet.server.set(source, "mended");
    }
    assert_eq!((0..LONG).map(|_| fleet.run(1)).find(|wave| !wave.is_empty()).unwrap(), "c");

    fleet.server.set("one", "mended");

    assert_eq!(fleet.run(2), "a");
}

#[test]
fn a_copy_that_the_copier_does_not_know_has_a_rollout_of_its_own() {
    let mut fleet = Fleet::with_copies();
    fleet.vouch_for(&["two", "three"]);
    fleet.server.set("one", "bad");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("a", "none"));
    assert_eq!(fleet.status("one")["phase"], "Halted");
}

#[test]
fn a_chain_of_copies_is_followed_in_both_directions_to_the_same_depth() {
    let mut fleet = Fleet::of("}", &[("a", &[&MAX_COPY_DEPTH.to_string()])]);
    let key = |depth: usize| SourceKey {
        kind: SourceKind::ConfigMap,
        namespace: "ns".into(),
        name: depth.to_string().into(),
    };
    let links = (0..=MAX_COPY_DEPTH).map(|depth| CopyLink { copy: key(depth + 1), origin: key(depth), keys: None });
    let (news, now) = (CopyNews::Links { owner: "mirror".into(), links: links.collect() }, fleet.replica.now);
    fleet.replica.engine.with_index(now, |index| index.update_copies(news, now));

    let index = fleet.replica.engine.index();
    assert_eq!(
        (index.origin_of(&key(MAX_COPY_DEPTH)), index.dependents_of_origin(&key(0), now).count()),
        (Some(key(0)), 1)
    );
    assert_eq!(index.origin_of(&key(MAX_COPY_DEPTH + 1)), Some(key(MAX_COPY_DEPTH + 1)));
}
