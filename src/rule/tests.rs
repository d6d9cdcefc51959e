//! Properties of the parsers of selectors, paths and durations, and their limits.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use serde_json::json;

use super::path::{Fields, Path};
use crate::{
    base::{duration, selector::Selector},
    tests::{
        confined,
        property::{check, mangle, pick},
    },
};

const KEYS: [&str; 4] = ["a", "in", "example.com/b-c", "notin"];
const VALUES: [&str; 4] = ["1", "x.y", "in", ""];

/// One requirement in a random spelling, and whether `labels` meet it.
fn term(rng: &mut Rng, labels: &BTreeMap<&str, &str>) -> (String, bool) {
    let (key, a, b, gap) = (pick(rng, &KEYS), pick(rng, &VALUES), pick(rng, &VALUES), pick(rng, &["", " ", "  "]));
    let label = labels.get(key).copied();
    let listed = label == Some(a) || label == Some(b);
    match rng.u8(..7) {
        0 => (format!("{gap}{key}"), label.is_some()),
        1 => (format!("!{gap}{key}"), label.is_none()),
        2 => (format!("{key}{gap}={gap}{a}"), label == Some(a)),
        3 => (format!("{key}=={a}{gap}"), label == Some(a)),
        4 => (format!("{key}{gap}!={a}"), label != Some(a)),
        5 => (format!("{key} in{gap}({a},{gap}{b})"), listed),
        _ => (format!("{key} {gap}notin ({gap}{a},{b})"), !listed),
    }
}

#[test]
fn a_selector_means_all_its_terms_in_any_order() {
    check(|rng| {
        let labels: BTreeMap<_, _> = (0..3).map(|_| (pick(rng, &KEYS), pick(rng, &VALUES))).collect();
        let (mut terms, met): (Vec<_>, Vec<_>) = (0..rng.usize(..4)).map(|_| term(rng, &labels)).unzip();
        let selector: Selector = terms.join(",").parse().unwrap();
        assert_eq!(selector.matches(|key| labels.get(key).copied()), !met.contains(&false), "{terms:?} {labels:?}");
        rng.shuffle(&mut terms);
        assert_eq!(terms.join(",").parse::<Selector>().unwrap().to_string(), selector.to_string());
    });
}

#[test]
fn a_mangled_selector_is_refused_or_displays_as_what_it_means() {
    check(|rng| {
        let text = [term(rng, &BTreeMap::new()).0, term(rng, &BTreeMap::new()).0].join(",");
        match mangle(rng, &text).parse::<Selector>() {
            Ok(selector) => assert_eq!(selector.to_string().parse(), Ok(selector)),
            Err(why) => assert!(why.starts_with("invalid label selector"), "{why}"),
        }
    });
}

/// Some fields, and a random spelling of the path through them.
fn path(rng: &mut Rng) -> (Vec<&'static str>, String) {
    let names = ["spec", "a_1", "pod-meta", "example.com/b", "é"];
    let fields: Vec<_> = (0..rng.usize(1..5)).map(|_| pick(rng, &names)).collect();
    let like_kubectl = rng.bool();
    let segments = fields.iter().map(|field| match rng.u8(..3) {
        0 if like_kubectl || !field.contains(['-', '/']) => format!(".{}", field.replace('.', r"\.")),
        1 => format!(r#"["{field}"]"#),
        _ => format!("['{field}']"),
    });
    let text: String = segments.collect();
    let text = if like_kubectl { pick(rng, &["_", "{_}", " { _ } "]).replace('_', &text) } else { format!("${text}") };
    (fields, text)
}

#[test]
fn every_spelling_of_a_path_names_the_same_fields() {
    check(|rng| {
        let (fields, text) = path(rng);
        let object = fields.iter().rfold(json!("here"), |inner, field| json!({*field: inner, "other": 0}));
        assert_eq!(text.parse::<Path>().unwrap().select(&object).collect::<Vec<_>>(), ["here"], "{text}");
        assert_eq!(text.parse::<Fields>().unwrap().fields(), fields, "{text}");
    });
}

#[test]
fn a_mangled_path_is_refused_or_reads_where_it_writes() {
    check(|rng| {
        let tail = pick(rng, &["", "", "[*]", "[-1]", "[1:9:2]", "..a", "[?@.a=='b']", "[?match(@.a,'b.*')]"]);
        let text = path(rng).1 + tail;
        let text = mangle(rng, &text);
        let Ok(path) = text.parse::<Path>() else { return assert!(text.parse::<Fields>().is_err(), "{text}") };
        let lists = json!({"spec": [{"a": "b"}, [], 1], "a_1": [0], "é": {"spec": ["x"]}});
        assert!(path.select(&lists).count() < 100, "{text}");
        if let Ok(fields) = text.parse::<Fields>() {
            assert_eq!(path.select(&fields.patch(json!("here"))).collect::<Vec<_>>(), ["here"], "{text}");
        }
    });
}

#[test]
fn a_duration_is_the_sum_of_its_parts_and_a_mangled_one_is_at_most_a_year() {
    check(|rng| {
        let [hours, minutes, seconds, millis] = [(); 4].map(|()| rng.u64(..999));
        let text = format!("{hours}h{minutes}m{seconds}s{millis}ms");
        let sum = Duration::from_millis(((hours * 60 + minutes) * 60 + seconds) * 1000 + millis);
        assert_eq!(duration::parse(&text), Ok(sum));
        assert!(duration::parse(&mangle(rng, &text)).unwrap_or_default() <= Duration::from_hours(24 * 365));
    });
}

#[test]
fn a_path_past_a_limit_is_refused_cheaply() {
    confined(|| {
        let nested = |open: &str, close: &str, depth| format!("$[?{}@.a{}]", open.repeat(depth), close.repeat(depth));
        for (text, limit) in [
            (format!("${}", ".a".repeat(1 << 20)), "1024 characters"),
            (nested("(", ")", 500), "levels"),
            (nested("(", "", 1000), "levels"),
            (nested("@[?", "]", 250), "levels"),
            (nested("count(", ")", 140), "levels"),
            (nested("@[']]']&&@[?", "]", 70), "levels"),
        ] {
            let why = text.parse::<Path>().unwrap_err();
            assert!(why.contains(limit), "{why}");
        }
        for text in [nested("@[?", "]", 5), nested("(", ")", 5), format!("${}", "['(']".repeat(200))] {
            text.parse::<Path>().unwrap();
        }
    });
}
