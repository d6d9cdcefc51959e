//! What a dependent is taken to have started with, when bumper learns of it late.

use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, RECORD, Replica, SOURCES, Server, rule},
    stories::{adopted, uses},
    workloads::{CONFIG, workload},
};
use crate::{
    base::object::{SourceKind, Update},
    bump::model::watch_plan::DependentWatchId,
};

fn uses_key(key: &str) -> Value {
    let mut app = workload("v1", "cm", false);
    app["spec"]["template"]["spec"]["containers"] =
        json!([{"env": [{"valueFrom": {"configMapKeyRef": {"name": "cm", "key": key}}}]}]);
    app
}

#[test]
fn a_lagging_watch_of_the_dependents_hides_no_edit() {
    // After more edits than a source remembers, bumper is unsure of the unused key too.
    for (later_edits, expected) in [(1, [1, 0]), (2, [1, 0]), (10, [1, 1])] {
        let mut server = Server::default();
        server.set("cm", "1");
        let mut replica = Replica::start(CONFIG, &server);
        server.apply(DEPENDENTS, "edited", uses_key("k"));
        server.apply(DEPENDENTS, "untouched", uses_key("unused"));
        server.set("cm", "2");
        for edit in 0..later_edits {
            server.apply(SOURCES, "cm", json!({"data": {"other": edit.to_string()}}));
        }
        replica.watch(SOURCES, &server, usize::MAX);
        replica.settle(&mut server);
        assert_eq!(["edited", "untouched"].map(|name| server.counter(name)), expected, "{later_edits} edits");
    }
}

/// Creates one dependent before an edit of `cm`, and one after it.
fn create_around_an_edit(server: &mut Server) {
    server.apply(DEPENDENTS, "before", uses(&["cm"]));
    server.set("cm", "2");
    server.apply(DEPENDENTS, "after", uses(&["cm"]));
    // The version of a dependent that has been written to since proves nothing.
    server.apply(DEPENDENTS, "before", json!({"status": {"ready": true}}));
    server.annotate(SOURCES, "cm", "example.com/scanned", "true");
}

#[test]
fn a_dependent_that_was_created_during_downtime_gets_the_later_edits_but_an_install_bumps_nothing() {
    for (has_run_before, expected) in [(true, [1, 0]), (false, [0, 0])] {
        let mut server = Server::default();
        server.set("cm", "1");
        let stopped = has_run_before.then(|| server.time());
        create_around_an_edit(&mut server);
        for _ in 0..2 {
            Replica::take_over(&rule(""), &server, stopped).settle(&mut server);
            assert_eq!(["before", "after"].map(|name| server.counter(name)), expected);
        }
    }
}

#[test]
fn without_a_lease_the_downtime_began_at_bumpers_last_write() {
    let mut server = Server::default();
    server.set("cm", "1");
    server.apply(DEPENDENTS, "witness", uses(&["other"]));
    Replica::start(&rule(""), &server).settle(&mut server);
    // It was there while bumper ran, and had no record because it used nothing then.
    server.apply(DEPENDENTS, "older", uses(&["cm"]));
    server.version += 60;
    let last_write =
        json!([{"manager": "bumper", "time": server.time()}, {"manager": "helm", "time": "2100-01-01T00:00:00Z"}]);
    server.apply(DEPENDENTS, "witness", json!({"metadata": {"managedFields": last_write}}));
    create_around_an_edit(&mut server);
    server.version += 60;

    Replica::start(&rule(""), &server).settle(&mut server);

    assert_eq!(["older", "before", "after"].map(|name| server.counter(name)), [0, 1, 0]);
}

#[test]
fn an_edit_that_arrives_while_a_first_install_looks_for_records_is_delivered() {
    let mut server = Server::default();
    server.set("cm", "1");
    let app = server.apply(DEPENDENTS, "app", uses(&["cm"]));
    let mut replica = Replica::cold(&rule(""));
    replica.engine.with_index(replica.now, |index| index.set_unwatched(server.time(), None));
    replica.list(SOURCES, &server);
    replica.engine.update(DEPENDENTS, &Update::Listing, replica.now);
    replica.engine.update(DEPENDENTS, &Update::Listed(app), replica.now);

    server.set("cm", "2");
    replica.settle(&mut server);
    assert_eq!(server.writes, 0, "the rest of the list may yet show a record");
    replica.list(DEPENDENTS, &server);
    replica.settle(&mut server);

    assert_eq!(server.counter("app"), 1);
}

#[test]
fn a_dependent_that_only_a_later_list_shows_gets_the_later_edits() {
    for first in [SOURCES, DEPENDENTS] {
        let (mut server, mut replica) = adopted(&rule(""));
        create_around_an_edit(&mut server);
        if first == SOURCES {
            replica.watch(SOURCES, &server, usize::MAX);
        }
        replica.list(DEPENDENTS, &server);
        replica.settle(&mut server);
        assert_eq!(["before", "after"].map(|name| server.counter(name)), [1, 0], "{first:?}");
    }
}

#[test]
fn a_required_source_that_arrived_during_downtime_rolls_nothing() {
    let mut server = Server::default();
    let stopped = server.time();
    server.apply(DEPENDENTS, "waiting", workload("v1", "cm", false));
    server.apply(DEPENDENTS, "optional", workload("v1", "cm", true));
    server.set("cm", "1");
    Replica::take_over(CONFIG, &server, Some(stopped)).settle(&mut server);
    assert_eq!(["waiting", "optional"].map(|name| server.counter(name)), [0, 1]);
}

#[test]
fn versions_from_another_store_prove_nothing() {
    for (shares_store, expected) in [(true, 0), (false, 1)] {
        let (mut server, mut replica) = adopted(&rule(""));
        replica.engine.with_index(replica.now, |index| {
            index.set_shares_store(DependentWatchId::FIRST, SourceKind::ConfigMap, shares_store);
        });
        server.set("cm", "2");
        server.apply(DEPENDENTS, "after", uses(&["cm"]));
        replica.watch(DEPENDENTS, &server, usize::MAX);
        replica.settle(&mut server);
        assert_eq!(server.counter("after"), expected);
    }
}

#[test]
fn after_an_etcd_restore_what_happened_since_the_snapshot_is_forgotten() {
    for first in [SOURCES, DEPENDENTS] {
        let (mut server, mut replica) = adopted(&rule(""));
        let mut restored = server.clone();
        for value in ["2", "3"] {
            server.set("cm", value);
            replica.settle(&mut server);
        }
        replica.list(first, &restored);
        replica.list(if first == SOURCES { DEPENDENTS } else { SOURCES }, &restored);
        replica.settle(&mut restored);
        assert_eq!((restored.counter("app"), restored.writes), (0, 1), "{first:?}");
        restored.set("cm", "4");
        replica.settle(&mut restored);
        assert_eq!((restored.counter("app"), restored.writes), (1, 2), "{first:?}");
    }
}

#[test]
fn an_adoption_waits_until_the_dependent_is_still_but_never_for_more_than_two_seconds() {
    for (quiet, is_busy, seconds) in [("1s", false, 1), ("1500ms", true, 2), ("1h", false, 2), ("0s", true, 0)] {
        let mut server = Server::default();
        let mut replica = Replica::start(&rule(&format!("quiet: {quiet}")), &server);
        server.apply(DEPENDENTS, "app", uses(&["cm"]));
        server.annotate(DEPENDENTS, "app", "bumper.dev/quiet", "1h");
        let adopted_after = (0..5).find(|&second| {
            if is_busy {
                server.apply(DEPENDENTS, "app", json!({"status": {"at": second}}));
            }
            replica.run(&mut server, u64::from(second > 0));
            server.get(DEPENDENTS, "app").unwrap().annotations().get(RECORD).is_some()
        });
        assert_eq!(adopted_after, Some(seconds), "quiet: {quiet}");
    }
}
