//! Properties of what bumper reads from a dependent: its record and its annotations.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, RECORD, Replica, Server, rule},
    workloads::read,
};
use crate::{
    base::{digest::Digest, object::Version},
    bump::model::{
        delivery::DeliveredChange,
        record::{Entry, Record, StoredRecord, VersionedDigest},
    },
    tests::property::{mangled, seeded, typos},
};

/// Short versions are as likely as long ones.
fn version() -> impl Strategy<Value = Version> {
    (any::<u64>(), 0..64).prop_map(|(number, shift)| Version(number >> shift))
}

fn versioned_digest() -> impl Strategy<Value = VersionedDigest> {
    (any::<u64>(), version())
        .prop_map(|(content, at)| VersionedDigest { digest: Digest::of([content.to_be_bytes()]), at })
}

fn entry() -> impl Strategy<Value = Entry> {
    let members = btree_map(mangled("member").prop_map(Arc::from), versioned_digest(), 0..3);
    (version(), option::of(versioned_digest()), members).prop_map(|(since, seen, members)| Entry {
        keys: None,
        since,
        mounted: seen.map(|seen| seen.digest),
        seen,
        members: members.into(),
    })
}

fn last_bump() -> impl Strategy<Value = DeliveredChange> {
    (0..1_i64 << 32, mangled("configmap/a")).prop_map(|(second, source)| DeliveredChange {
        rollout: None,
        way_back: None,
        places: Box::default(),
        at: Timestamp::from_second(second).unwrap(),
        by: [source].into(),
        after: Box::default(),
    })
}

prop_compose! {
    fn record()(
        basis in version(),
        count in any::<i64>(),
        key in option::of(mangled("key")),
        last in option::of(last_bump()),
        refs in btree_map(mangled("configmap/~a.*#id").prop_map(Arc::from), entry(), 0..4),
    ) -> Record {
        let mut record = Record::empty("uid".into());
        (record.basis, record.count, record.key, record.last, record.refs) = (basis, count, key, last.map(Box::new), refs.into());
        record
    }
}

/// Some names, each with the separator that follows it in an annotation.
fn name_list() -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    vec((select(&["a", "b", "c-1", "0"]), select(&[",", ", ", " ,\n", ",,"])), 0..5)
}

/// Each reference as `kind/name`.
fn followed(annotations: &Value) -> BTreeSet<String> {
    read(annotations).references.iter().map(|it| it.label(&it.name_text(), "ns")).collect()
}

/// For each dialect: the annotation that lists names, the one that excludes them, and the prefix of an excluded name.
const LIST_ANNOTATIONS: &[(&str, &str, &str)] = &[
    ("bumper.dev/configmaps", "bumper.dev/exclude", "ConfigMap/"),
    ("configmap.reloader.stakater.com/reload", "configmaps.exclude.reloader.stakater.com/reload", ""),
];

const VALID_ANNOTATIONS: &[(&str, &str)] = &[
    ("bumper.dev/auto", "true"),
    ("bumper.dev/secrets", "a, b.c"),
    ("bumper.dev/exclude", "secret/all, configmap/env"),
    ("bumper.dev/pause", "true"),
    ("bumper.dev/quiet", "1m30s"),
    ("reloader.stakater.com/auto", "True"),
    ("secret.reloader.stakater.com/reload", "a-.*, (b|c)[0-9]{2}"),
    ("deployment.reloader.stakater.com/pause-period", "5m"),
    ("wave.pusher.com/extra-secrets", "ns/a, far/b"),
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_record_reads_back_whole_and_a_cut_one_is_corrupt(record in record(), cut_at in any::<Index>()) {
        let text = record.encode();
        prop_assert_eq!(StoredRecord::read(Some(&text), "uid"), StoredRecord::Record(record.into()));
        prop_assert_eq!(StoredRecord::read(Some(&text), "another"), StoredRecord::Nothing);
        let cut = &text[..text.floor_char_boundary(cut_at.index(text.len()))];
        prop_assert_eq!(StoredRecord::read(Some(cut), "uid"), StoredRecord::Corrupt);
    }

    #[test]
    fn a_list_follows_what_it_names_less_what_is_excluded_however_it_is_spaced(
        named in name_list(),
        excluded in name_list(),
        (list, exclude, prefix) in select(LIST_ANNOTATIONS),
    ) {
        let spell = |names: &[(&str, &str)], prefix: &str| -> String {
            names.iter().flat_map(|&(name, separator)| [prefix, name, separator]).collect()
        };
        let annotations = json!({list: spell(&named, ""), exclude: spell(&excluded, prefix)});
        let remaining = named.iter().filter(|(name, _)| excluded.iter().all(|(other, _)| other != name));
        let expected: BTreeSet<_> = remaining.map(|(name, _)| format!("configmap/{name}")).collect();
        prop_assert_eq!(followed(&annotations), expected, "{}", annotations);
        let has_idle_exclusion = excluded.iter().any(|(name, _)| named.iter().all(|(other, _)| other != name));
        prop_assert_eq!(!read(&annotations).problems.is_empty(), has_idle_exclusion);
    }

    #[test]
    fn a_mangled_annotation_neither_harms_its_neighbour_nor_leaves_the_namespace(
        (key, value) in select(VALID_ANNOTATIONS),
        typos in typos(),
    ) {
        let annotations = json!({
            key: typos.mangle(value),
            "bumper.dev/configmaps": "good",
            "wave.pusher.com/update-on-config-change": "true",
        });
        let dependent = read(&annotations);
        prop_assert!(followed(&annotations).contains("configmap/good"), "{annotations}");
        prop_assert!(dependent.references.iter().all(|it| &*it.namespace == "ns"), "{annotations}");
        prop_assert!(dependent.problems.iter().all(|it| it.note.starts_with(key)), "{:?}", dependent.problems);
    }
}

#[test]
fn after_a_mangled_record_the_next_change_is_delivered_once() {
    let config = rule("quiet: 0s");
    let mut adopted = Server::default();
    adopted.set("cm", "1");
    adopted.apply(DEPENDENTS, "app", json!({"spec": {"uses": ["cm"]}}));
    Replica::start(&config, &adopted).settle(&mut adopted);
    let app = adopted.get(DEPENDENTS, "app").unwrap();

    proptest!(seeded(), |(typos in typos())| {
        let text = typos.mangle(app.annotations().get(RECORD).unwrap());
        let mut server = adopted.clone();
        server.annotate(DEPENDENTS, "app", RECORD, &*text);
        let mut replica = Replica::start(&config, &server);
        replica.settle(&mut server);
        let writes = server.writes;
        server.set("cm", "2");
        replica.settle(&mut server);
        let left_alone = matches!(StoredRecord::read(Some(&text), app.uid()), StoredRecord::Newer(_));
        prop_assert_eq!(server.writes - writes, usize::from(!left_alone), "{}", text);
    });
}
