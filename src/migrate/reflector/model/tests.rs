use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{inventory::Inventory, manifest::Section, translate::translate};
use crate::{
    base::object::{Object, SourceKind},
    rule::path::merge,
};

const ALLOWED: &str = "reflection-allowed-namespaces";
const AUTO: &str = "reflection-auto-namespaces";
const ALLOWED_SELECTOR: &str = "reflection-allowed-namespaces-selector";
const AUTO_SELECTOR: &str = "reflection-auto-namespaces-selector";
const FROZEN: &str = "lists namespaces that match today";

fn secret(id: &str, annotations: &[(&str, &str)]) -> Value {
    let (namespace, name) = id.split_once('/').unwrap();
    let annotations =
        annotations.iter().map(|(key, value)| (format!("reflector.v1.k8s.emberstack.com/{key}"), json!(value)));
    let metadata = json!({"namespace": namespace, "name": name, "annotations": annotations.collect::<Value>()});
    json!({"metadata": metadata, "type": "Opaque", "data": {"key": "dmFsdWU="}})
}

fn automatic(id: &str, annotations: &[(&str, &str)]) -> Value {
    secret(id, &[&[("reflection-allowed", "true"), ("reflection-auto-enabled", "True")], annotations].concat())
}

fn run(secrets: &[Value]) -> Vec<Section> {
    let mut inventory = Inventory::default();
    for name in ["app", "app-dev", "bumper", "platform", "team-1", "team-a"] {
        let labels = if name.starts_with("app") { json!({"tier": "web"}) } else { json!({}) };
        inventory.add_namespace(&Object(json!({"metadata": {"name": name, "labels": labels}})));
    }
    for secret in secrets {
        inventory.add(SourceKind::Secret, &Object(secret.clone()));
    }
    translate(&inventory, Some("bumper"), super::translate::HandMade::Mirrors)
}

fn specs(sections: &[Section]) -> Vec<&Value> {
    sections.iter().flat_map(|section| &section.mirrors).map(|mirror| &mirror["spec"]).collect()
}

fn destinations(sections: &[Section]) -> Value {
    specs(sections).into_iter().map(|spec| spec["to"].clone()).collect()
}

fn notes(sections: &[Section]) -> String {
    sections.iter().flat_map(|section| section.notes.clone()).collect::<Vec<_>>().join("\n")
}

#[test]
fn what_a_mirror_can_say_is_kept_and_the_rest_becomes_todays_namespaces() {
    let names = |names: &[&str]| json!([{"namespaces": names}]);
    let web = json!({"key": "tier", "operator": "In", "values": ["web"]});
    let selector = |all: Value| json!([{"namespaceSelector": {"matchExpressions": all}}]);
    let cases: [(&[_], _, _); 12] = [
        (&[], json!([{"namespaceSelector": {}}]), false),
        (&[(ALLOWED, "^team-.*$, app")], names(&["app", "team-*"]), false),
        (&[(ALLOWED, "team-.*"), (AUTO, "team-a.*,app")], names(&["team-a*"]), false),
        (&[(ALLOWED, "team-[0-9]+"), (AUTO, "team-1,team-a")], names(&["team-1"]), false),
        (&[(AUTO, r"team-\d+")], names(&["team-1"]), true),
        (&[(AUTO, "app|app-dev")], names(&["app"]), true),
        (&[(AUTO, "(?:app|app-dev)$")], names(&["app", "app-dev"]), true),
        (&[(ALLOWED, "app.*"), (AUTO, ".*-dev")], names(&["app-dev"]), true),
        (&[(AUTO_SELECTOR, "tier=web")], selector(json!([web])), false),
        (
            &[(ALLOWED_SELECTOR, "!x"), (AUTO_SELECTOR, "tier=web")],
            selector(json!([web, {"key": "x", "operator": "DoesNotExist"}])),
            false,
        ),
        (&[(AUTO, "team-.*"), (AUTO_SELECTOR, "tier=web")], names(&["app", "app-dev", "team-*"]), true),
        (&[(ALLOWED_SELECTOR, "tier=web"), (AUTO, "app,team-a")], names(&["app"]), true),
    ];
    for (annotations, expected, is_frozen) in cases {
        let sections = run(&[automatic("platform/tls", annotations)]);
        assert_eq!(destinations(&sections), expected, "{annotations:?}");
        assert_eq!(notes(&sections).contains(FROZEN), is_frozen, "{annotations:?}");
    }
}

#[test]
fn a_negative_lookahead_becomes_an_exclusion() {
    let all_but = |excluded: &[&str]| json!({"namespaceSelector": {}, "excludeNamespaces": excluded});
    let today = |names: &[&str]| json!({"namespaces": names});
    let cases: [(&[_], _, _); 11] = [
        (&[(ALLOWED, "^(?!(?:sandbox|kube-system)$).*")], all_but(&["kube-system", "sandbox"]), false),
        (&[(ALLOWED, r"^(?!app$|kube\-(system|public)$).+$")], all_but(&["app", "kube-public", "kube-system"]), false),
        (&[(AUTO, "(?!kube-)(?!.*-dev$)(?!app.*).*")], all_but(&["*-dev", "app*", "kube-*"]), false),
        (&[(AUTO, "^((?!dev|test).)*$")], all_but(&["*dev*", "*test*"]), false),
        (&[(ALLOWED, "(?!app$).*"), (AUTO, "(?!team).*")], all_but(&["app", "team*"]), false),
        (&[(AUTO, "(?!team-1$)team-.*")], json!({"namespaces": ["team-*"], "excludeNamespaces": ["team-1"]}), false),
        (&[(ALLOWED, "(?!app$).*"), (AUTO, "app,team-a")], today(&["team-a"]), false),
        (&[(AUTO, r"(?!team-\d).*")], today(&["app", "app-dev", "team-a"]), true),
        (&[(AUTO, "(?!app$)[a-z-]+")], today(&["app-dev", "team-a"]), true),
        (&[(AUTO, "(?!team).*,team-a")], today(&["app", "app-dev", "team-a"]), true),
        (&[(AUTO, "(?!app).*"), (AUTO_SELECTOR, "tier=web")], today(&["app", "app-dev", "team-1", "team-a"]), true),
    ];
    for (annotations, expected, is_frozen) in cases {
        let sections = run(&[automatic("platform/tls", annotations)]);
        assert_eq!(destinations(&sections), json!([expected]), "{annotations:?}");
        assert_eq!(notes(&sections).contains(FROZEN), is_frozen, "{annotations:?}");
    }
}

#[test]
fn no_note_claims_to_know_what_an_unread_entry_allows() {
    for key in [ALLOWED, AUTO] {
        let copy = secret("app/tls", &[("reflects", "platform/tls"), ("auto-reflects", "True")]);
        let notes = notes(&run(&[automatic("platform/tls", &[(key, "(?=app).*")]), copy]));
        assert!(notes.contains("app/tls is left out, as bumper cannot tell"), "{notes}");
        assert!(notes.contains("No namespace is known to get"), "{notes}");
    }
}

fn copy_with(id: &str, is_automatic: &str, metadata: Value) -> Value {
    let mut copy = secret(id, &[("reflects", "platform/tls"), ("auto-reflects", is_automatic)]);
    merge(&mut copy["metadata"], metadata);
    copy
}

#[test]
fn a_hand_made_copy_with_metadata_gets_a_mirror_that_carries_it() {
    let own = json!({"labels": {"follow": "yes"}, "annotations": {"example.com/team": "a"}});
    let applied = json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}});
    let sections = run(&[
        automatic("platform/tls", &[]),
        copy_with("app/tls", "False", own.clone()),
        copy_with("app-dev/tls", "False", applied),
        copy_with("team-1/tls", "True", own.clone()),
        copy_with("team-1/cert", "False", json!({})),
        copy_with("team-a/cert", "False", own.clone()),
    ]);
    let expected = json!([
        {"namespaceSelector": {}, "excludeNamespaces": ["app"]},
        {"name": "cert", "namespaces": ["team-1"]},
        {"name": "cert", "namespaces": ["team-a"]},
        {"namespaces": ["app"]},
    ]);
    assert_eq!(destinations(&sections), expected);
    for field in ["labels", "annotations"] {
        let carried: Value = specs(&sections).iter().map(|spec| spec[field].clone()).collect();
        assert_eq!(carried, json!([null, null, own[field], own[field]]));
    }
    assert_eq!(notes(&sections), "The Mirror will create copies in team-a, where Reflector has none.");
}

#[test]
fn metadata_that_a_mirror_must_not_carry_is_named_in_a_note() {
    let unfit = json!({
        "bumper.dev/pause": "true",
        "meta.helm.sh/release-name": "app",
        "example.com/encoded": r#"{"key":"dmFsdWU="}"#,
        "example.com/decoded": "key: value",
        "example.com/lines": "a\u{2028}kind: B",
        "example.com/long": "x".repeat(20_000),
    });
    let labels: Value = (0..65).map(|number| (format!("label-{number:02}"), "")).collect();
    let copy = copy_with("app/tls", "False", json!({"labels": labels, "annotations": unfit}));
    let sections = run(&[secret("platform/tls", &[("reflection-allowed", "true")]), copy]);
    let spec = specs(&sections)[0];
    assert_eq!((spec["labels"].as_object().map(serde_json::Map::len), &spec["annotations"]), (Some(64), &Value::Null));
    for key in unfit.as_object().unwrap().keys().map(String::as_str).chain(["label-64"]) {
        assert!(notes(&sections).contains(key), "{key}");
    }
}

#[test]
fn a_copy_that_has_been_taken_over_stays_with_its_mirror() {
    let source = secret("platform/tls", &[("reflection-allowed", "true")]);
    let mirrors = |copy: Value| run(&[source.clone(), copy]).remove(0);
    for (before, is_carried) in [(json!({}), false), (json!({"labels": {"first": "1"}}), true)] {
        let name = mirrors(copy_with("app/tls", "False", before)).mirrors[0]["metadata"]["name"].take();
        let mark = json!({
            "v": 1, "at": "app/tls", "owner": format!("Mirror/{}", name.as_str().unwrap()), "uid": "1",
            "source": "platform/tls", "labels": [], "annotations": [], "trail": [],
        });
        let labels = json!({"later": "1", "bumper.dev/owner-uid": "1"});
        let taken = json!({"labels": labels, "annotations": {"bumper.dev/copy": mark.to_string()}});
        let again = mirrors(copy_with("app/tls", "False", taken));
        assert_eq!(again.mirrors[0]["metadata"]["name"], name);
        assert_eq!(again.mirrors[0]["spec"]["labels"]["later"] == "1", is_carried);
        assert_eq!(notes(&[again]).contains("later"), !is_carried);
    }
}

#[test]
fn what_reflector_does_not_match_or_might_not_is_not_granted() {
    let unmatched = ["team-*", "team", "team-.*?", " ", ",", "gone", "platform", "bumper"];
    let doubtful = [
        "*",
        "*,app",
        "(?=app).*",
        "(?!team)app|team-a",
        "(?!team)*.*",
        "(?!(a.)*$).*",
        "(?!(?i)TEAM).*",
        "(?!team.*",
        "team-[a-z-[a]]",
        "[[:alpha:]]+",
        "ap*+",
        "(?U)app",
        "(|a|p)*",
        "ap{1,2}",
        "a)|(.*",
    ];
    let lists = unmatched.into_iter().chain(doubtful).map(|list| (ALLOWED, list));
    for annotation in lists.chain(["tier notin ()", "tier: web"].map(|selector| (ALLOWED_SELECTOR, selector))) {
        let sections = run(&[automatic("platform/tls", &[annotation])]);
        assert_eq!(destinations(&sections), json!([]), "{annotation:?}");
        assert_eq!(notes(&sections).contains("is invalid"), doubtful.contains(&annotation.1), "{annotation:?}");
    }
    assert!(run(&[secret("platform/tls", &[("reflection-auto-enabled", "true")])]).is_empty());
    assert!(specs(&run(&[automatic("platform/tls", &[("reflects", "app/other")])])).is_empty());
    assert!(notes(&run(&[automatic("bumper/tls", &[])])).contains("out of bumper's namespace"));
}

#[test]
fn a_copy_gets_only_a_source_that_allows_its_namespace() {
    let source = secret("platform/tls", &[("reflection-allowed", "true"), (ALLOWED, "team-.*")]);
    let copy = |id, source| secret(id, &[("reflects", source)]);
    let mut typed = copy("team-a/typed", "platform/tls");
    (typed["type"], typed["data"]) = (json!("example.com/own"), json!({}));
    let sections = run(&[
        source,
        secret("platform/private", &[]),
        copy("team-1/cert", "platform/tls"),
        copy("team-a/cert", "platform/tls"),
        typed,
        copy("app/cert", "platform/tls"),
        copy("team-a/private", "platform/private"),
        copy("team-a/lost", "platform/gone"),
        secret("team-a/tls", &[("reflects", "platform/tls"), ("auto-reflects", "True")]),
    ]);

    let expected =
        json!([{"name": "cert", "namespaces": ["team-1", "team-a"]}, {"name": "typed", "namespaces": ["team-a"]}]);
    assert_eq!(destinations(&sections), expected);
    assert_eq!(
        specs(&sections).iter().map(|spec| &spec["type"]).collect::<Vec<_>>(),
        [&json!(null), &json!("example.com/own")]
    );
    assert!(specs(&sections).iter().all(|spec| spec["deletionPolicy"] == "Retain"));
    for note in [
        "app/cert is left out, as its namespace is not",
        "team-a/private is left out, as its namespace is not",
        "team-a/tls is left out, as it is an automatic copy",
        "team-a/typed has other data",
        "`platform/gone`, which does not exist",
    ] {
        assert!(notes(&sections).contains(note), "{note} is not in:\n{}", notes(&sections));
    }
}

#[test]
fn no_mirror_reaches_an_object_that_is_not_a_copy_of_its_source() {
    for (list, expected) in [
        ("", json!({"namespaceSelector": {}, "excludeNamespaces": ["team-a"]})),
        ("team-.*,app.*", json!({"namespaces": ["app*", "team-*"], "excludeNamespaces": ["team-a"]})),
        ("team-a,app", json!({"namespaces": ["app"]})),
    ] {
        let sections = run(&[automatic("platform/tls", &[(AUTO, list)]), secret("team-a/tls", &[])]);
        assert_eq!(destinations(&sections), json!([expected]));
        assert!(notes(&sections).contains("leave out team-a") && !notes(&sections).contains(FROZEN));
    }
}

#[test]
fn a_tenants_text_stays_in_its_comment_and_names_stay_apart() {
    let text = "(\n---\rkind: A\u{85}kind: B\u{2028}kind: C\u{1b}[2J";
    let mut odd_type = secret("app/odd", &[("reflects", "app/a-b")]);
    odd_type["type"] = text.into();
    let long = format!("app/{}.b", "a".repeat(31));
    let sections = run(&[
        automatic("app/list", &[(AUTO, text)]),
        automatic("app/selector", &[(AUTO_SELECTOR, text)]),
        secret("app/copy", &[("reflects", text)]),
    ]);
    let yaml: String = sections.iter().map(|section| section.to_yaml().unwrap()).collect();
    assert_eq!(yaml.matches("kind: C").count(), 3);
    assert!(yaml.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{yaml}");
    assert!(yaml.lines().all(|line| line == "---" || line.starts_with("# ")), "{yaml}");

    let sources = ["app/dev-x", "app-dev/x", "app/a.b", "app/a-b", &long].map(|id| automatic(id, &[]));
    let sections = run(&[&sources[..], &[odd_type]].concat());
    let mirrors = sections.iter().flat_map(|section| &section.mirrors);
    let names: BTreeSet<_> = mirrors.map(|mirror| mirror["metadata"]["name"].as_str().unwrap()).collect();
    assert_eq!(names.len(), sources.len());
    assert!(names.iter().all(|name| crate::base::names::is_dns_label(name)), "{names:?}");
}
