//! Properties of what bumper reads from a dependent: its record and its annotations.

use std::collections::BTreeSet;

use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, RECORD, Replica, Server, rule},
    workloads::read,
};
use crate::{
    base::{digest::Digest, object::Version},
    bump::model::record::{Entry, LastBump, Record, StoredRecord, VersionedDigest},
    tests::property::{check, mangle, pick},
};

fn version(rng: &mut Rng) -> Version {
    Version(rng.u64(..) >> rng.u32(..64))
}

fn sighting(rng: &mut Rng) -> VersionedDigest {
    VersionedDigest { digest: Digest::of([rng.u64(..).to_be_bytes()]), at: version(rng) }
}

fn record(rng: &mut Rng) -> Record {
    let mut record = Record::empty("uid".into());
    (record.basis, record.count) = (version(rng), rng.i64(..));
    record.key = rng.bool().then(|| mangle(rng, "key"));
    let at = Timestamp::from_second(rng.i64(0..1 << 32)).unwrap();
    record.last = rng.bool().then(|| LastBump { at, by: vec![mangle(rng, "configmap/a")] });
    for _ in 0..rng.usize(..4) {
        let members = (0..rng.usize(..3)).map(|_| (mangle(rng, "member").into(), sighting(rng))).collect();
        let entry = Entry { since: version(rng), seen: rng.bool().then(|| sighting(rng)), members };
        record.refs.insert(mangle(rng, "configmap/~a.*#id").into(), entry);
    }
    record
}

#[test]
fn a_record_reads_back_whole_and_a_cut_one_is_corrupt() {
    check(|rng| {
        let record = record(rng);
        let text = record.encode();
        assert_eq!(StoredRecord::read(Some(&text), "uid"), StoredRecord::Record(record.into()));
        assert_eq!(StoredRecord::read(Some(&text), "another"), StoredRecord::Nothing);
        let cut = &text[..text.floor_char_boundary(rng.usize(..text.len()))];
        assert_eq!(StoredRecord::read(Some(cut), "uid"), StoredRecord::Corrupt);
    });
}

#[test]
fn after_a_mangled_record_the_next_change_is_delivered_once() {
    let config = rule("quiet: 0s");
    let mut adopted = Server::default();
    adopted.set("cm", "1");
    adopted.apply(DEPENDENTS, "app", json!({"spec": {"uses": ["cm"]}}));
    Replica::start(&config, &adopted).settle(&mut adopted);
    let app = adopted.get(DEPENDENTS, "app").unwrap();

    check(|rng| {
        let (mut server, text) = (adopted.clone(), mangle(rng, app.annotations().get(RECORD).unwrap()));
        server.annotate(DEPENDENTS, "app", RECORD, &*text);
        let mut replica = Replica::start(&config, &server);
        replica.settle(&mut server);
        let writes = server.writes;
        server.set("cm", "2");
        replica.settle(&mut server);
        let left_alone = matches!(StoredRecord::read(Some(&text), app.uid()), StoredRecord::Newer(_));
        assert_eq!(server.writes - writes, usize::from(!left_alone), "{text}");
    });
}

/// Each reference as `kind/name`.
fn followed(annotations: &Value) -> BTreeSet<String> {
    read(annotations).references.iter().map(|it| it.label(&it.name_match.text(), "ns")).collect()
}

#[test]
fn a_list_follows_what_it_names_less_what_is_excluded_however_it_is_spaced() {
    check(|rng| {
        let mut some = || (0..rng.usize(..5)).map(|_| pick(rng, &["a", "b", "c-1", "0"])).collect::<Vec<_>>();
        let (named, excluded) = (some(), some());
        let (list, exclude, prefix) = pick(
            rng,
            &[
                ("bumper.dev/configmaps", "bumper.dev/exclude", "ConfigMap/"),
                ("configmap.reloader.stakater.com/reload", "configmaps.exclude.reloader.stakater.com/reload", ""),
            ],
        );
        let mut spell = |names: &[&str], prefix: &str| {
            names.iter().flat_map(|name| [prefix, name, pick(rng, &[",", ", ", " ,\n", ",,"])]).collect::<String>()
        };
        let annotations = json!({list: spell(&named, ""), exclude: spell(&excluded, prefix)});
        let wanted = named.iter().filter(|name| !excluded.contains(name)).map(|name| format!("configmap/{name}"));
        assert_eq!(followed(&annotations), wanted.collect(), "{annotations}");
        assert_eq!(read(&annotations).problems, []);
    });
}

#[test]
fn a_mangled_annotation_neither_harms_its_neighbour_nor_leaves_the_namespace() {
    check(|rng| {
        let (key, value) = pick(
            rng,
            &[
                ("bumper.dev/auto", "true"),
                ("bumper.dev/secrets", "a, b.c"),
                ("bumper.dev/exclude", "secret/all, configmap/env"),
                ("bumper.dev/pause", "true"),
                ("bumper.dev/quiet", "1m30s"),
                ("reloader.stakater.com/auto", "True"),
                ("secret.reloader.stakater.com/reload", "a-.*, (b|c)[0-9]{2}"),
                ("deployment.reloader.stakater.com/pause-period", "5m"),
                ("wave.pusher.com/extra-secrets", "ns/a, far/b"),
            ],
        );
        let annotations = json!({
            key: mangle(rng, value),
            "bumper.dev/configmaps": "good",
            "wave.pusher.com/update-on-config-change": "true",
        });
        let dependent = read(&annotations);
        assert!(followed(&annotations).contains("configmap/good"), "{annotations}");
        assert!(dependent.references.iter().all(|it| &*it.namespace == "ns"), "{annotations}");
        assert!(dependent.problems.iter().all(|it| it.note.starts_with(key)), "{:?}", dependent.problems);
    });
}
