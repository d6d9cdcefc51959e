//! One story for each promise, with the order of events under the test's control.

use serde_json::{Value, json};

use super::bed::{DEPENDENTS, RECORD, Replica, SOURCES, Server, rule};
use crate::{base::object::Update, bump::engine::finding::MAX_DEPARTED};

const ALL: usize = usize::MAX;

pub fn uses(names: &[&str]) -> Value {
    json!({"spec": {"uses": names}})
}

/// The source `cm` holds 1, and `app` has been adopted.
pub fn adopted(config: &str) -> (Server, Replica) {
    let mut server = Server::default();
    server.set("cm", "1");
    server.apply(DEPENDENTS, "app", uses(&["cm", "other"]));
    let mut replica = Replica::start(config, &server);
    replica.settle(&mut server);
    assert_eq!((server.counter("app"), server.writes), (0, 1));
    (server, replica)
}

#[test]
fn a_change_is_one_write_and_no_read_and_a_restart_is_neither() {
    let (mut server, mut replica) = adopted(&rule(""));
    server.set("cm", "2");
    replica.settle(&mut server);
    Replica::start(&rule(""), &server).settle(&mut server);
    assert_eq!((server.counter("app"), server.writes, server.reads), (1, 2, 0));
}

#[test]
fn a_bump_waits_for_quiet_but_no_longer_than_max_wait() {
    let (mut server, mut replica) = adopted(&rule("quiet: 2s, maxWait: 5s"));
    let counters = (2..13).map(|value| {
        server.set("cm", &value.to_string());
        replica.run(&mut server, 1);
        server.counter("app")
    });
    assert_eq!(counters.collect::<Vec<_>>(), [0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2]);
}

#[test]
fn a_change_that_is_undone_in_time_causes_no_write() {
    let (mut server, mut replica) = adopted(&rule(""));
    server.set("cm", "2");
    server.set("cm", "1");
    replica.settle(&mut server);
    assert_eq!(server.writes, 1);
}

#[test]
fn a_change_before_the_adoption_is_written_survives_a_crash_during_quiet() {
    let mut server = Server::default();
    server.set("cm", "1");
    server.apply(DEPENDENTS, "app", uses(&["cm"]));
    let mut replica = Replica::start(&rule(""), &server);
    server.set("cm", "2");
    replica.run(&mut server, 1);
    assert_eq!(server.counter("app"), 0);
    Replica::start(&rule(""), &server).settle(&mut server);
    assert_eq!(server.counter("app"), 1);
}

#[test]
fn what_a_new_dependent_started_with_does_not_depend_on_which_watch_is_faster() {
    for faster in [SOURCES, DEPENDENTS] {
        let (mut server, mut replica) = adopted(&rule(""));
        server.apply(DEPENDENTS, "before", uses(&["cm"]));
        server.set("cm", "2");
        server.apply(DEPENDENTS, "after", uses(&["cm"]));
        replica.watch(faster, &server, ALL);
        replica.work(&mut server);
        replica.settle(&mut server);
        assert_eq!((server.counter("before"), server.counter("after")), (1, 0), "{faster:?}");
    }
}

#[test]
fn without_ordered_versions_a_late_event_bumps() {
    let (mut server, mut replica) = adopted(&format!("orderedVersions: false\n{}", rule("")));
    server.set("cm", "2");
    server.apply(DEPENDENTS, "after", uses(&["cm"]));
    replica.watch(DEPENDENTS, &server, ALL);
    replica.settle(&mut server);
    assert_eq!(server.counter("after"), 1);
}

#[test]
fn a_lagging_replica_neither_bumps_back_nor_misses_an_arrival_for_a_deletion() {
    let config = rule("quiet: 0s, onDelete: bump");
    let (mut server, mut leader) = adopted(&config);
    let mut laggard = Replica::start(&config, &server);
    server.set("cm", "2");
    server.set("other", "1");
    leader.settle(&mut server);
    let writes = server.writes;

    laggard.watch(DEPENDENTS, &server, ALL);
    laggard.work(&mut server);
    laggard.settle(&mut server);
    assert_eq!((server.counter("app"), server.writes), (1, writes));
}

#[test]
fn one_read_serves_all_the_dependents_of_an_arrival() {
    let (mut server, mut replica) = adopted(&rule(""));
    for at in 0..20 {
        server.apply(DEPENDENTS, &format!("app-{at}"), uses(&["other"]));
    }
    replica.settle(&mut server);
    server.set("other", "1");
    replica.settle(&mut server);
    assert_eq!((server.counter("app-19"), server.reads), (1, 1));
}

#[test]
fn a_departure_bumps_only_on_request_even_when_only_a_list_shows_it() {
    for (on_delete, gone, back) in [("ignore", 0, 0), ("bump", 1, 2)] {
        let (mut server, mut replica) = adopted(&rule(&format!("onDelete: {on_delete}")));
        server.delete(SOURCES, "cm");
        replica.list(SOURCES, &server);
        replica.settle(&mut server);
        assert_eq!(server.counter("app"), gone);
        server.set("cm", "1");
        replica.settle(&mut server);
        assert_eq!(server.counter("app"), back);
    }
}

#[test]
fn a_source_that_cannot_be_read_is_not_absent() {
    let config = rule("onDelete: bump");
    let (mut server, _) = adopted(&config);
    let mut replica = Replica::cold(&config);
    replica.list(DEPENDENTS, &server);
    replica.settle(&mut server);
    replica.engine.update(SOURCES, &Update::Failed, replica.now);
    replica.settle(&mut server);
    assert_eq!(server.writes, 1);
}

#[test]
fn reconfiguring_adopts_again() {
    let (mut server, _) = adopted(&rule(""));
    Replica::start(&rule("content: all"), &server).settle(&mut server);
    assert_eq!((server.counter("app"), server.writes), (0, 2));
}

#[test]
fn a_rewound_record_is_restored_and_the_counter_is_not() {
    let (mut server, mut replica) = adopted(&rule(""));
    let old = server.get(DEPENDENTS, "app").unwrap().annotations().get(RECORD).unwrap().to_owned();
    server.set("cm", "2");
    replica.settle(&mut server);
    server.apply(DEPENDENTS, "app", json!({"metadata": {"annotations": {RECORD: old, "bumper.dev/counter": null}}}));
    replica.settle(&mut server);
    assert_eq!(server.counter("app"), 0);

    server.set("cm", "3");
    Replica::start(&rule(""), &server).settle(&mut server);
    assert_eq!(server.counter("app"), 2);
}

#[test]
fn a_persistent_rival_slows_the_restoring_but_not_the_bumps() {
    let (mut server, mut replica) = adopted(&rule(""));
    for _ in 0..3600 {
        server.annotate(DEPENDENTS, "app", RECORD, Value::Null);
        replica.run(&mut server, 1);
    }
    assert!(server.writes < 15, "{} writes in an hour", server.writes);
    assert_eq!(replica.warnings(), ["RecordContested"]);
    server.set("cm", "2");
    replica.run(&mut server, 2);
    assert_eq!(server.counter("app"), 1);
}

#[test]
fn a_selector_remembers_a_bounded_number_of_departed_members() {
    let (mut server, mut replica) = adopted(&rule("sources: [{kind: ConfigMap}]"));
    let names: Vec<_> = (0..=MAX_DEPARTED).map(|at| format!("member-{at}")).collect();
    for name in &names {
        server.set(name, "1");
    }
    replica.settle(&mut server);
    for name in &names {
        server.delete(SOURCES, name);
    }
    replica.settle(&mut server);

    server.set(&names[1], "1");
    replica.settle(&mut server);
    assert_eq!(server.counter("app"), 1, "a remembered member is back as it was");
    server.set(&names[0], "1");
    replica.settle(&mut server);
    assert_eq!(server.counter("app"), 2, "the oldest was forgotten");
}

#[test]
fn a_dependent_past_a_limit_is_warned_once_and_the_others_go_on() {
    let (mut server, mut replica) = adopted(&rule(""));
    for (name, count, length) in [("most", 500, 30), ("many", 501, 3), ("long", 300, 250)] {
        let names: Vec<_> = (1..count).map(|at| format!("{at:0length$}")).chain(["cm".into()]).collect();
        names[..count - 1].iter().filter(|_| name == "most").for_each(|name| server.set(name, "1"));
        server.apply(DEPENDENTS, name, json!({"spec": {"uses": names}}));
    }
    replica.settle(&mut server);
    server.set("cm", "2");
    replica.settle(&mut server);
    assert_eq!(["app", "most", "many", "long"].map(|name| server.counter(name)), [1, 1, 0, 0]);
    assert_eq!(replica.warnings(), ["LimitExceeded"; 2]);
}

#[test]
fn a_new_digest_key_is_read_again_and_then_adopted_with_a_warning() {
    let config = format!("secrets: true\n{}", rule("sources: [{kind: Secret, names: $.spec.uses}]"));
    let (mut server, mut old) = adopted(&config);
    server.key = 1;
    let mut new = Replica::start(&config, &server);
    new.settle(&mut server);
    old.settle(&mut server);
    assert_eq!((server.counter("app"), server.writes), (0, 2));
    assert_eq!((new.warnings(), old.warnings()), (vec!["DigestKeyChanged"], vec![]));

    server.set("cm", "2");
    old.settle(&mut server);
    assert_eq!(server.counter("app"), 1);
}

#[test]
fn two_bumpers_with_one_rule_name_and_different_configs_back_off() {
    let (mut server, mut ours) = adopted(&rule(""));
    let mut theirs = Replica::start(&rule("content: all"), &server);
    for _ in 0..60 {
        ours.run(&mut server, 1);
        theirs.run(&mut server, 1);
    }
    assert!(server.writes < 20, "{} writes in a minute", server.writes);
    assert_eq!((ours.warnings(), server.counter("app")), (vec!["RecordContested"], 0));
}

#[test]
fn a_forged_basis_that_cannot_grow_starts_no_loop() {
    let (mut server, mut replica) = adopted(&rule(""));
    let text = server.get(DEPENDENTS, "app").unwrap().annotations().get(RECORD).unwrap();
    let mut record: Value = serde_json::from_str(text).unwrap();
    record["basis"] = u64::MAX.into();
    server.annotate(DEPENDENTS, "app", RECORD, record.to_string());
    server.set("cm", "2");
    replica.settle(&mut server);
    assert_eq!((server.counter("app"), server.writes), (1, 2));
}

#[test]
fn edits_of_an_ignored_source_are_recorded_once_they_are_quiet() {
    let (mut server, mut replica) = adopted(&rule("quiet: 2s, maxWait: 30s"));
    server.annotate(SOURCES, "cm", "bumper.dev/ignore", "true");
    for value in 2..42 {
        server.set("cm", &value.to_string());
        replica.run(&mut server, 1);
    }
    assert_eq!(server.writes, 2, "the adoption, and one write when maxWait ran out");
    replica.settle(&mut server);
    server.annotate(SOURCES, "cm", "bumper.dev/ignore", Value::Null);
    Replica::start(&rule(""), &server).settle(&mut server);
    assert_eq!((server.counter("app"), server.writes), (0, 3));
}

#[test]
fn edits_of_an_ignored_source_add_no_write_to_a_bump_that_waits() {
    let (mut server, mut replica) = adopted(&rule("quiet: 20s"));
    server.annotate(SOURCES, "cm", "bumper.dev/ignore", "true");
    server.set("other", "1");
    for value in 2..12 {
        server.set("cm", &value.to_string());
        replica.run(&mut server, 1);
    }
    replica.settle(&mut server);
    assert_eq!((server.counter("app"), server.writes), (1, 2));
}

#[test]
fn a_change_back_to_what_the_record_still_says_survives_a_crash() {
    let (mut server, mut replica) = adopted(&rule("quiet: 1m"));
    server.annotate(SOURCES, "cm", "bumper.dev/ignore", "true");
    server.set("cm", "2");
    server.annotate(SOURCES, "cm", "bumper.dev/ignore", Value::Null);
    server.set("cm", "1");
    replica.run(&mut server, 1);
    Replica::start(&rule(""), &server).settle(&mut server);
    assert_eq!(server.counter("app"), 1);
}
