//! Taking objects over and back, and what is reported of the sources.

use super::*;
use crate::{
    copy::engine::{
        desired::release_patch,
        status::{Summary, stored_reasons},
    },
    rule::path::merge,
};

/// Returns the planned writes, and then the reasons of the blocked copies.
fn verdict(policy: &Policy, objects: &[Object]) -> String {
    let plan = plan_with(policy, &store(objects), &store(objects));
    let reasons = plan.copies.iter().filter_map(|copy| match &copy.state {
        CopyState::Blocked(problem) => Some(problem.reason.to_owned()),
        _ => None,
    });
    outline(&plan).into_iter().chain(reasons).collect::<Vec<_>>().join(", ")
}

fn restored(mut policy: Policy) -> Policy {
    policy.owner.uid = "restored".into();
    policy
}

#[test]
fn take_over_never_takes_what_is_claimed_or_would_have_to_be_deleted() {
    let owned_by = |controller| json!({"metadata": {"ownerReferences": [{"uid": "1", "controller": controller}]}});
    for (extra, identical, always) in [
        (json!({}), true, true),
        (json!({"immutable": true}), true, true),
        (owned_by(false), true, true),
        (json!({"data": {"k": "other"}}), false, true),
        (json!({"data": {"more": "v"}}), false, true),
        (json!({"data": {"k": "other"}, "immutable": true}), false, false),
        (json!({"type": "other"}), false, false),
        (owned_by(true), false, false),
        (json!({"metadata": {"labels": {OWNER_LABEL: "another"}}}), false, false),
        (json!({"metadata": {"finalizers": ["bumper.dev/mirror-another"]}}), false, false),
        (json!({"metadata": {"deletionTimestamp": "now"}}), false, false),
    ] {
        let mut objects = [source("a/x"), source("b/x")];
        merge(&mut objects[1].0, extra.clone());
        for (take_over, takes) in [("Never", false), ("Identical", identical), ("Always", always)] {
            let policy = mirror("m", &["a"], &["b"], json!({"takeOver": take_over}));
            assert_eq!(verdict(&policy, &objects), if takes { "Put b/x" } else { "Collision" }, "{take_over} {extra}");
        }
    }

    let always = json!({"takeOver": "Always"});
    let mut objects = vec![source("a/x")];
    copy(&mirror("another", &["a"], &["b"], json!({})), &mut objects);
    assert_eq!(verdict(&mirror("m", &["a"], &["b"], always.clone()), &objects), "Collision");
    let both_ways = mirror("m", &["a", "b"], &["a", "b"], always);
    assert_eq!(verdict(&both_ways, &[source("a/x"), source("b/x")]), "Collision, Collision");
}

#[test]
fn a_predecessors_mark_leads_only_to_the_update_of_a_desired_copy() {
    let mut objects = vec![source("a/x")];
    copy(&mirror("m", &["a"], &["b", "c", "dropped"], json!({})), &mut objects);
    for from in ["a", "*"] {
        assert_eq!(verdict(&restored(mirror("m", &[from], &["b", "c"], json!({}))), &objects), "Put b/x, Put c/x");
    }
    let policy = restored(mirror("m", &["a"], &["b"], json!({})));
    assert_eq!(verdict(&policy, &objects[1..]), "", "the source is gone");

    for forgery in [
        json!({"immutable": true, "data": {"k": "precious"}}),
        json!({"metadata": {"ownerReferences": [{"uid": "1", "controller": true}]}}),
    ] {
        let mut objects = objects.clone();
        merge(&mut objects[1].0, forgery);
        assert_eq!(verdict(&policy, &objects), "Collision");
    }
    objects.push(source("other/x"));
    assert_eq!(verdict(&restored(mirror("m", &["other"], &["b"], json!({}))), &objects), "Collision");
}

#[test]
fn in_another_cluster_a_namesake_of_another_installation_is_no_predecessor() {
    let remote =
        |take_over| mirror("m", &["a"], &["b"], json!({"to": {"cluster": {"secret": "r"}}, "takeOver": take_over}));
    let mut objects = vec![source("a/x")];
    copy(&remote("Never"), &mut objects);
    assert_eq!(verdict(&restored(remote("Never")), &objects), "Put b/x");

    let mut mark = CachedObject::new(&objects[1]).mark.unwrap();
    mark.provenance.visited[1] = "elsewhere".into();
    objects[1].0["metadata"]["annotations"][MARK] = json!(mark).to_string().into();
    assert_eq!(verdict(&restored(remote("Never")), &objects), "Collision");
    assert_eq!(verdict(&restored(remote("Always")), &objects), "Collision");
}

#[test]
fn a_restored_propagation_takes_back_its_copies_unless_they_are_detached() {
    let mut objects = vec![original("a/x")];
    copy(&propagation("b/p", "a"), &mut objects);
    let policy = restored(propagation("b/p", "a"));
    assert_eq!(verdict(&policy, &objects), "Put b/p-x");
    objects[1].0["metadata"]["labels"][PROPAGATION_LABEL] = "mine".into();
    assert_eq!(verdict(&policy, &objects), "Collision");
}

#[test]
fn only_its_own_mirror_takes_back_a_released_copy_and_only_unchanged() {
    let (policy, mut objects) = (mirror("m", &["*"], &["b", "c"], json!({})), vec![source("a/x")]);
    copy(&policy, &mut objects);
    for released in &mut objects[1..] {
        let cached = CachedObject::new(released);
        let mut patch = release_patch(&cached, true);
        takeover::note_release(&mut patch, &cached);
        merge(&mut released.0, patch);
    }
    assert_eq!(verdict(&policy, &objects[1..]), "", "a released copy is no source");
    objects[0].0["data"]["k"] = "issued again".into();
    assert_eq!(verdict(&policy, &objects), "Put b/x, Put c/x");
    assert_eq!(verdict(&mirror("another", &["a"], &["b"], json!({})), &objects), "Collision");
    objects[1].0["data"]["k"] = "edited".into();
    assert_eq!(verdict(&mirror("m", &["a"], &["b"], json!({})), &objects), "Collision");
}

#[test]
fn a_key_is_missing_only_if_it_is_still_asked_for() {
    let with_keys = |keys: Value| mirror("m", &["a"], &["b"], json!({"keys": keys}));
    let mut objects = vec![object("a/x", json!({"data": {"k": "v", "l": "v"}}))];
    assert_eq!(verdict(&with_keys(json!(["typo"])), &objects), "KeyMissing");
    copy(&with_keys(json!(["k", "l", "optional"])), &mut objects);
    assert_eq!(verdict(&with_keys(json!(["typo"])), &objects), "KeyMissing");
    assert_eq!(verdict(&with_keys(json!(["k"])), &objects), "Put b/x");

    objects[0].0["data"] = json!({"k": "v"});
    assert_eq!(verdict(&with_keys(json!(["k", "l"])), &objects), "KeyMissing");
    assert_eq!(verdict(&with_keys(json!(["k"])), &objects), "Put b/x");
    assert_eq!(verdict(&with_keys(Value::Null), &objects), "Put b/x");
}

#[test]
fn an_edit_that_takes_a_key_from_a_copy_and_names_an_absent_one_is_a_typo() {
    let with_keys = |keys: &Value| mirror("m", &["a"], &["b"], json!({"keys": keys, "takeOver": "Always"}));
    let (right, misspelt) = (json!(["user", "password"]), json!(["user", "pasword"]));
    let login = |id| object(id, json!({"data": {"user": "u", "password": "p"}}));
    assert_eq!(verdict(&with_keys(&misspelt), &[login("a/x"), login("b/x")]), "KeyMissing", "a takeover");
    for before in [&right, &Value::Null] {
        let mut objects = vec![login("a/x")];
        copy(&with_keys(before), &mut objects);
        assert_eq!(verdict(&with_keys(&misspelt), &objects), "KeyMissing");
        assert_eq!(verdict(&with_keys(&json!(["user", "password", "optional"])), &objects), "");
        objects[0].0["data"] = json!({"user": "u", "pass": "renamed"});
        assert_eq!(verdict(&with_keys(&right), &objects), "KeyMissing");
        let mended = |keys| Policy { reports_missing_key: true, ..with_keys(&keys) };
        assert_eq!(verdict(&mended(json!(["user", "pas"])), &objects), "KeyMissing");
        assert_eq!(verdict(&mended(json!(["user", "pass"])), &objects), "Put b/x");
    }
}

#[test]
fn a_key_that_someone_adds_to_a_copy_is_no_typo() {
    let policy = mirror("m", &["a"], &["b"], json!({"keys": ["k", "optional"]}));
    let mut objects = vec![source("a/x")];
    copy(&policy, &mut objects);
    objects[1].0["data"]["added"] = "v".into();
    assert_eq!(verdict(&policy, &objects), "Put b/x");
}

#[test]
fn a_source_must_have_the_keys_that_the_type_requires() {
    for (r#type, data, expected) in [
        ("kubernetes.io/tls", json!({"tls.crt": "", "tls.key": ""}), "Put b/x"),
        ("kubernetes.io/tls", json!({"tls.crt": ""}), "KeyMissing"),
        ("kubernetes.io/basic-auth", json!({"password": ""}), "Put b/x"),
        ("kubernetes.io/basic-auth", json!({"token": ""}), "KeyMissing"),
    ] {
        let policy = mirror("m", &["a"], &["b"], json!({"kind": "Secret", "type": r#type}));
        assert_eq!(verdict(&policy, &[object("a/x", json!({"type": "Opaque", "data": data}))]), expected, "{data}");
    }
}

#[test]
fn a_mirror_says_why_a_named_source_is_not_copied_and_a_propagation_never_does() {
    let private = object("a/private", json!({"metadata": {"labels": {"bumper.dev/no-copy": "true"}}}));
    let objects = store(&[source("a/x"), source("home/x"), private]);
    let namespaces = store(&["a", "b", "home"].map(|name| object(name, json!({}))));
    let view = |store| View([(ALL.into(), store)].into());
    let observed = Observed {
        sources: view(&objects),
        copies: view(&objects),
        local_namespaces: view(&namespaces),
        controller_namespace: "home",
        ..Observed::default()
    };
    let problems = |policy: &Policy, observed: &Observed<'_>| {
        let problems = plan(policy, observed).source_problems.into_iter();
        problems.map(|it| format!("{} {}", it.problem.reason, it.name)).collect::<Vec<_>>().join(", ")
    };
    for (from, names, to, expected) in [
        (&["a"][..], json!(["x"]), "b", ""),
        (&["a", "b"], json!(["x"]), "b", ""),
        (&["*"], json!(["x"]), "b", ""),
        (&["a"], Value::Null, "b", ""),
        (&["b"], Value::Null, "a", ""),
        (&["a"], json!(["x", "y"]), "b", "SourceMissing a/y"),
        (&["*"], json!(["y"]), "b", "SourceMissing y"),
        (&["typo"], Value::Null, "b", "SourceMissing typo"),
        (&["a"], json!(["private"]), "b", "SourceRefused a/private"),
        (&["a"], json!(["x"]), "a", "SourceRefused a/x"),
        (&["home"], json!(["x"]), "b", "SourceRefused home/x"),
        (&["home"], Value::Null, "b", "SourceRefused home"),
        (&["a"], Value::Null, "home", "SourceRefused home"),
    ] {
        let policy = mirror("m", from, &[to], json!({"kind": "Secret", "from": {"names": names}}));
        assert_eq!(problems(&policy, &observed), expected, "{from:?} {names} {to}");
    }
    for from in ["a", "typo"] {
        assert_eq!(problems(&propagation("b/p", from), &observed), "");
    }
    let unlisted = Store::default();
    let policy = mirror("m", &["a"], &["b"], json!({"from": {"names": ["y"]}}));
    assert_eq!(problems(&policy, &Observed { sources: view(&unlisted), ..observed }), "");
}

#[test]
fn a_status_that_is_cut_short_still_holds_every_reason() {
    let copies = (0..600).map(|number| CopyStatus {
        id: NamespacedName::new("b", &number.to_string()),
        source: NamespacedName::new("a", "x"),
        source_version: Some("1".into()),
        state: blocked(if number < 599 { "Collision" } else { "WriteFailed" }, "why"),
    });
    let summary = Summary { copies: copies.collect(), ..Summary::default() };
    let messages: Vec<_> = summary.problem_of_each_reason().into_iter().map(|problem| problem.message).collect();
    assert_eq!(messages, ["b/0: why (and 598 more)", "b/599: why"]);
    for kind in OwnerKind::ALL {
        let status = summary.status(kind, &Object::default(), k8s_openapi::jiff::Timestamp::UNIX_EPOCH);
        assert_eq!(stored_reasons(&Object(json!({"status": status}))), ["Collision", "WriteFailed"].into());
    }
}

#[test]
fn a_last_good_copy_still_loses_the_annotations_that_it_should_never_have_had() {
    let leaky = json!({"data": {"k": "v"}, "metadata": {"annotations": {"example.com/original": "all keys"}}});
    let mut objects = vec![object("a/x", leaky)];
    copy(&mirror("m", &["a"], &["b"], json!({})), &mut objects);
    let misspelt = mirror("m", &["a"], &["b"], json!({"keys": ["typo"]}));
    assert_eq!(verdict(&misspelt, &objects), "Redact b/x, KeyMissing");
    objects[1].0["metadata"]["annotations"].as_object_mut().unwrap().remove("example.com/original");
    assert_eq!(verdict(&misspelt, &objects), "KeyMissing");
}

#[test]
fn two_mirrors_that_have_taken_over_each_others_source_delete_neither() {
    let (there, back) = (mirror("there", &["a"], &["b"], json!({})), mirror("back", &["b"], &["a"], json!({})));
    let objects = [(&there, "a/x"), (&back, "b/x")].map(|(policy, id)| {
        let mut objects = vec![source(id)];
        copy(policy, &mut objects);
        objects.pop().unwrap()
    });
    assert_eq!([&there, &back].map(|policy| verdict(policy, &objects)), ["Collision", "Collision"]);
}
