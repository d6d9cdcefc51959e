//! Properties of the parsers of selectors, paths and durations, and their limits.

use std::{collections::BTreeMap, time::Duration};

use proptest::{
    array::uniform4,
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
};
use serde_json::json;

use super::path::{Fields, Path};
use crate::{
    base::{duration, selector::Selector},
    tests::{
        confined,
        property::{seeded, typos},
    },
};

const KEYS: &[&str] = &["a", "in", "example.com/b-c", "notin"];
const VALUES: &[&str] = &["1", "x.y", "in", ""];

/// One requirement of a selector, and what it means.
#[derive(Clone, Debug)]
struct Term {
    text: String,
    key: &'static str,
    /// The values that it lists. With `None`, it asks only whether the label exists.
    values: Option<Vec<&'static str>>,
    negated: bool,
}

impl Term {
    fn is_met_by(&self, labels: &BTreeMap<&str, &str>) -> bool {
        let is_listed = |value| self.values.as_ref().is_none_or(|values| values.contains(value));
        labels.get(self.key).is_some_and(is_listed) != self.negated
    }
}

prop_compose! {
    /// A term with any operator and any spacing.
    fn term()(
        operator in 0..7,
        key in select(KEYS),
        a in select(VALUES),
        b in select(VALUES),
        gap in select(&["", " ", "  "]),
    ) -> Term {
        let (text, values, negated) = match operator {
            0 => (format!("{gap}{key}"), None, false),
            1 => (format!("!{gap}{key}"), None, true),
            2 => (format!("{key}{gap}={gap}{a}"), Some(vec![a]), false),
            3 => (format!("{key}=={a}{gap}"), Some(vec![a]), false),
            4 => (format!("{key}{gap}!={a}"), Some(vec![a]), true),
            5 => (format!("{key} in{gap}({a},{gap}{b})"), Some(vec![a, b]), false),
            _ => (format!("{key} {gap}notin ({gap}{a},{b})"), Some(vec![a, b]), true),
        };
        Term { text, key, values, negated }
    }
}

/// Some terms, and the same terms in another order.
fn terms_in_two_orders() -> impl Strategy<Value = (Vec<Term>, Vec<Term>)> {
    vec(term(), 0..4).prop_flat_map(|terms| (Just(terms.clone()), Just(terms).prop_shuffle()))
}

fn selector_text(terms: &[Term]) -> String {
    terms.iter().map(|term| term.text.as_str()).collect::<Vec<_>>().join(",")
}

prop_compose! {
    /// Some fields, and any spelling of the path through them.
    fn path()(
        segments in vec((select(&["spec", "a_1", "pod-meta", "example.com/b", "é"]), 0..3), 1..5),
        kubectl_wrapping in proptest::option::of(select(&["_", "{_}", " { _ } "])),
    ) -> (Vec<&'static str>, String) {
        let spell = |&(field, notation): &(&str, i32)| match notation {
            0 if kubectl_wrapping.is_some() || !field.contains(['-', '/']) => format!(".{}", field.replace('.', r"\.")),
            1 => format!(r#"["{field}"]"#),
            _ => format!("['{field}']"),
        };
        let text: String = segments.iter().map(spell).collect();
        let fields = segments.iter().map(|(field, _)| *field).collect();
        (fields, kubectl_wrapping.unwrap_or("$_").replace('_', &text))
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_selector_means_all_its_terms_in_any_order(
        labels in btree_map(select(KEYS), select(VALUES), 0..4),
        (terms, shuffled) in terms_in_two_orders(),
    ) {
        let selector: Selector = selector_text(&terms).parse().unwrap();
        let all_are_met = terms.iter().all(|term| term.is_met_by(&labels));
        prop_assert_eq!(selector.matches(|key| labels.get(key).copied()), all_are_met);
        prop_assert_eq!(selector_text(&shuffled).parse::<Selector>().unwrap().to_string(), selector.to_string());
    }

    #[test]
    fn a_mangled_selector_is_refused_or_displays_as_what_it_means(terms in vec(term(), 2), typos in typos()) {
        let text = typos.mangle(&selector_text(&terms));
        match text.parse::<Selector>() {
            Ok(selector) => prop_assert_eq!(selector.to_string().parse(), Ok(selector), "{}", text),
            Err(why) => prop_assert!(why.starts_with("invalid label selector"), "{why}"),
        }
    }

    #[test]
    fn every_spelling_of_a_path_names_the_same_fields((fields, text) in path()) {
        let object = fields.iter().rfold(json!("here"), |inner, field| json!({*field: inner, "other": 0}));
        prop_assert_eq!(text.parse::<Path>().unwrap().select(&object).collect::<Vec<_>>(), ["here"]);
        let parsed: Fields = text.parse().unwrap();
        prop_assert_eq!(parsed.fields(), fields);
    }

    #[test]
    fn a_mangled_path_is_refused_or_reads_where_it_writes(
        (_, head) in path(),
        tail in select(&["", "", "[*]", "[-1]", "[1:9:2]", "..a", "[?@.a=='b']", "[?match(@.a,'b.*')]"]),
        typos in typos(),
    ) {
        let text = typos.mangle(&(head + tail));
        let Ok(path) = text.parse::<Path>() else {
            prop_assert!(text.parse::<Fields>().is_err(), "{text}");
            return Ok(());
        };
        let lists = json!({"spec": [{"a": "b"}, [], 1], "a_1": [0], "é": {"spec": ["x"]}});
        prop_assert!(path.select(&lists).count() < 100, "{text}");
        if let Ok(fields) = text.parse::<Fields>() {
            let written = fields.patch(json!("here"));
            prop_assert_eq!(path.select(&written).collect::<Vec<_>>(), ["here"], "{}", text);
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts_and_a_mangled_one_is_at_most_a_year(
        [hours, minutes, seconds, millis] in uniform4(0..999_u64),
        typos in typos(),
    ) {
        let text = format!("{hours}h{minutes}m{seconds}s{millis}ms");
        let sum = Duration::from_millis(((hours * 60 + minutes) * 60 + seconds) * 1000 + millis);
        prop_assert_eq!(duration::parse(&text), Ok(sum));
        prop_assert!(duration::parse(&typos.mangle(&text)).unwrap_or_default() <= Duration::from_hours(24 * 365));
    }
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

#[test]
fn rules_overlap_unless_their_namespaces_selectors_or_conditions_rule_that_out() {
    let rule = |fields: &str| {
        let spec: super::spec::RuleSpec = serde_saphyr::from_str(&format!("{{preset: workloads, {fields}}}")).unwrap();
        spec.build(false).unwrap()
    };
    let is = |path: &str, test: &str| format!("where: [{{path: '{path}', {test}}}]");
    for (one, other, overlap) in [
        ("namespaces: [a, 'team-*']".into(), "namespaces: [b, 'ops-*']".into(), false),
        ("namespaces: ['team-*']".into(), "namespaces: ['*-prod']".into(), true),
        ("namespaces: ['*-dev']".into(), "namespaces: ['*-prod']".into(), false),
        ("namespaces: [team-a]".into(), "namespaces: ['team-*']".into(), true),
        ("namespaces: [a]".into(), "auto: true".into(), true),
        ("selector: tier=web".into(), "selector: tier!=web".into(), false),
        ("selector: tier".into(), "selector: '!tier'".into(), false),
        ("selector: tier=web".into(), "selector: team=shop".into(), true),
        (is("$.spec.tier", "in: [a]"), is("$.spec.tier", "in: [b]"), false),
        (is("$.spec.tiers[*]", "in: [a]"), is("$.spec.tiers[*]", "in: [b]"), true),
        (is("$.spec.tier", "in: [a]"), is("$.spec.tier", "notIn: [a, b]"), false),
    ] {
        let (first, second) = (rule(&one), rule(&other));
        assert_eq!([first.may_overlap(&second), second.may_overlap(&first)], [overlap; 2], "{one} and {other}");
    }
}
