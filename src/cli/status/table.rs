//! Prints the rows of `bumper status` for a person: a table that fits a terminal, and below it what is too long for that.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::Row;
use crate::{
    admin::{
        inspect::{abbreviate, age},
        tree::State,
    },
    base::{names::clip, object::spell},
    bump::model::outcome::Outcome,
    cli::{
        output,
        render::{Cell, table_width},
    },
};

const MAX_WIDTH: usize = 120;
const HEADER: [&str; 9] = ["NAMESPACE", "NAME", "RULE", "COUNTER", "STATE", "READY", "LAST-BUMP", "CAUSE", "ROLLOUT"];
/// A table that is too wide loses these columns, in this order.
const DISPENSABLE: [&str; 4] = ["CAUSE", "COUNTER", "RULE", "LAST-BUMP"];
/// A large cluster has many notes, so they stop after a screenful.
const MAX_NOTES: usize = 20;

pub(super) fn table(rows: &[Row<'_>], with_namespace: bool, is_wide: bool) -> Vec<Vec<Cell>> {
    let (now, none) = (Timestamp::now(), || Cell::from("<none>"));
    let lines = rows.iter().map(|row| {
        vec![
            if row.namespace.is_empty() { none() } else { row.namespace.into() },
            spell(row.kind, "", row.name, "").into(),
            row.rule.into(),
            row.counter.to_string().into(),
            if row.crashing.is_some() {
                Cell::alarming(&format!("{}, crashing", row.state.word()))
            } else {
                row.state.into()
            },
            row.pods.map_or_else(none, |pods| format!("{}/{}", pods.ready, pods.wanted).into()),
            row.last_bump.map_or_else(none, |last| age(last.at, now).into()),
            row.last_bump.map_or_else(none, |last| last.by.join(",").into()),
            if row.has_bump_since_rollback {
                Cell::alarming("done, after a rollback")
            } else {
                row.rollout.map_or_else(none, Cell::from)
            },
        ]
    });
    let mut table: Vec<Vec<Cell>> = std::iter::once(HEADER.map(Cell::from).into()).chain(lines).collect();
    let mut header = HEADER.to_vec();
    let mut remove = |table: &mut Vec<Vec<Cell>>, column| {
        if let Some(position) = header.iter().position(|name| *name == column) {
            header.remove(position);
            for line in table {
                line.remove(position);
            }
        }
    };
    if !with_namespace {
        remove(&mut table, "NAMESPACE");
    }
    if rows.iter().all(|row| row.pods.is_none()) {
        remove(&mut table, "READY");
    }
    for column in DISPENSABLE {
        if !is_wide && table_width(&table) > MAX_WIDTH {
            remove(&mut table, column);
        }
    }
    table
}

/// Prints the failures first. What holds several dependents is said once.
pub(super) fn print_notes(rows: &[Row<'_>], with_namespace: bool) {
    let name = |row: &Row<'_>| spell(row.kind, if with_namespace { row.namespace } else { "" }, row.name, "");
    let is_rolled_back = |row: &Row<'_>| row.rollout == Some(State::Rollout(Outcome::RolledBack));
    let failures = rows.iter().filter_map(|row| match (&row.failure, &row.crashing) {
        (Some(failure), _) if is_rolled_back(row) => {
            Some(format!("Rolled back in {}, until the next change: {failure}", name(row)))
        }
        (Some(failure), _) => Some(format!("Failed in {}: {failure}", name(row))),
        (None, crash) => Some(format!("Crashing in {}: {}", name(row), crash.as_ref()?)),
    });
    let mut holds = BTreeMap::<_, Vec<_>>::new();
    for (row, reason) in
        rows.iter().filter(|row| !row.is_held_by_rollback).filter_map(|row| Some((row, row.held.as_ref()?)))
    {
        holds.entry(reason).or_default().push(name(row));
    }
    let holds = holds.into_iter().map(|(reason, names)| format!("Held for {}: {reason}", abbreviate(names)));
    let mut lags = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        for why in row.lagging_copies.iter().filter(|why| row.held.as_ref() != Some(why)) {
            lags.entry(why).or_default().push(name(row));
        }
    }
    let lags = lags.into_iter().map(|(why, names)| format!("Waiting in {}: {why}", abbreviate(names)));
    let others = rows.iter().flat_map(|row| {
        let name = name(row);
        let mut notes: Vec<_> = row.warnings.iter().map(|warning| format!("Warning for {name}: {warning}")).collect();
        notes.extend(row.unknown_sources.iter().map(|source| format!("Unknown for {name}: {source}")));
        if row.state == State::Unknown && !row.unknown_sources.is_empty() {
            notes.push(format!("No other source of {name} has changed."));
        }
        notes
    });
    let unpinned = abbreviate(rows.iter().filter(|row| row.pinned == Some(false)).map(name));
    let unpinned = (!unpinned.is_empty()).then(|| {
        format!(
            "Not pinned yet: {unpinned}. The next bump or release pins each, and so does `kubectl rollout restart`."
        )
    });
    let mut notes = failures.chain(holds).chain(lags).chain(unpinned).chain(others);
    notes.by_ref().take(MAX_NOTES).for_each(|note| output::note(&clip(&note, 2048)));
    if notes.next().is_some() {
        output::note("There is more; name a dependent, or pass -o json.");
    }
}
