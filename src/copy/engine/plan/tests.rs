use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::*;
use crate::{
    base::object::{Object, Update},
    copy::{
        engine::{
            backlog::{Backlog, Target},
            interest::{Interest, Interests},
            links::{Links, links},
            lost_copy,
            store::View,
        },
        model::{cached::PROPAGATION_LABEL, owner::OwnerKind},
    },
};

mod life_cycle;

fn object(id: &str, extra: Value) -> Object {
    let NamespacedName { namespace, name } = NamespacedName::from(id.to_owned());
    let mut value = json!({"metadata": {"namespace": namespace, "name": name, "uid": id, "resourceVersion": "1"}});
    crate::rule::path::merge(&mut value, extra);
    Object(value)
}

fn source(id: &str) -> Object {
    object(id, json!({"data": {"k": "v"}}))
}

fn mirror(name: &str, from: &[&str], to: &[&str], extra: Value) -> Policy {
    let mut spec = json!({"kind": "ConfigMap", "from": {"namespaces": from}, "to": {"namespaces": to}});
    crate::rule::path::merge(&mut spec, extra);
    OwnerKind::Mirror.policy(&object(name, json!({"spec": spec}))).unwrap()
}

fn store(objects: &[Object]) -> Store {
    let mut store = Store::default();
    for update in [Update::Listing]
        .into_iter()
        .chain(objects.iter().cloned().map(Update::Listed))
        .chain([Update::Synced(crate::base::object::Version(0))])
    {
        store.update(&update);
    }
    store
}

fn plan_with(policy: &Policy, sources: &Store, copies: &Store) -> Plan {
    let namespaces = store(&[object("kube-system", json!({}))]);
    let view = |store| View([(ALL.into(), store)].into());
    plan(
        policy,
        &Observed {
            sources: view(sources),
            copies: view(copies),
            local_namespaces: view(&namespaces),
            ..Observed::default()
        },
    )
}

fn outline(plan: &Plan) -> Vec<String> {
    let verb = |action: &Action| format!("{action:?}").split('(').next().unwrap().to_owned();
    plan.actions.iter().map(|action| format!("{} {}", verb(action), action.id())).collect()
}

fn actions(policy: &Policy, objects: &[Object]) -> Vec<String> {
    outline(&plan_with(policy, &store(objects), &store(objects)))
}

/// Adds the copies that the policy would create.
fn copy(policy: &Policy, objects: &mut Vec<Object>) {
    for action in plan_with(policy, &store(objects), &store(objects)).actions {
        let Action::Put(desired, None) = action else { panic!("{action:?}") };
        let source = objects.iter().find(|it| NamespacedName::of(it) == desired.content.source.id).unwrap();
        objects.push(object(&desired.id.to_string(), desired.body(source, None)));
    }
}

/// The copies that are linked, or `None` if that cannot be known.
fn linked(policy: &Policy, store: &Store, earlier: &[&str]) -> Option<Vec<String>> {
    let view = || View([(ALL.into(), store)].into());
    let observed = Observed { sources: view(), copies: view(), ..Observed::default() };
    let earlier: Links = earlier.iter().map(|id| ((*id).to_owned().into(), NamespacedName::new("a", "x"))).collect();
    let links = links(policy, &observed, &plan(policy, &observed).copies, &earlier)?;
    Some(links.keys().map(ToString::to_string).collect())
}

#[test]
fn a_copy_is_linked_before_it_is_written_but_no_foreign_object_or_forged_mark_is() {
    let mut objects = vec![source("a/x")];
    copy(&mirror("m", &["a"], &["forged"], json!({})), &mut objects);
    objects.push(source("foreign/x"));
    let policy = mirror("m", &["a"], &["b", "foreign"], json!({}));
    assert_eq!(linked(&policy, &store(&objects), &[]).unwrap(), ["b/x"]);
    assert_eq!(linked(&policy, &Store::default(), &["b/x"]), None);
}

#[test]
fn a_suspended_mirror_keeps_the_links_of_the_copies_that_exist() {
    let mut objects = vec![source("a/x")];
    copy(&mirror("m", &["a"], &["b", "dropped"], json!({})), &mut objects);
    objects[0].0["data"]["k"] = "edited".into();
    let policy = mirror("m", &["a"], &["b", "unwritten"], json!({"suspend": true}));
    assert_eq!(linked(&policy, &store(&objects), &["dropped/x", "gone/x"]).unwrap(), ["b/x", "dropped/x"]);
}

#[test]
fn only_a_pause_that_holds_changes_a_copy() {
    let copied = |annotations: Value| {
        let mut objects = vec![object("a/x", json!({"metadata": {"annotations": annotations}}))];
        copy(&mirror("m", &["a"], &["b"], json!({"omitMetadata": ["*"]})), &mut objects);
        objects.remove(1)
    };
    for pause in ["true", "True", "yes"] {
        assert!(copied(json!({"bumper.dev/pause": pause})).annotations().is_true("bumper.dev/pause"));
    }
    assert_eq!(copied(json!({"bumper.dev/pause": "false"})).0, copied(json!({})).0);
}

#[test]
fn a_copy_that_loses_the_selector_of_hnc_is_not_propagated_any_further() {
    let (select, none) = ("propagate.hnc.x-k8s.io/select", "propagate.hnc.x-k8s.io/none");
    for (extra, expected) in [
        (json!({}), [None, Some("true")]),
        (json!({"annotations": {select: "own"}}), [Some("own"), None]),
        (json!({"omitMetadata": ["*"]}), [None, None]),
    ] {
        let mut objects = vec![object("a/x", json!({"metadata": {"annotations": {select: "child"}}}))];
        copy(&mirror("m", &["a"], &["b"], extra), &mut objects);
        assert_eq!([select, none].map(|key| objects[1].annotations().get(key)), expected);
    }
}

#[test]
fn an_exclusion_wins_over_every_way_to_choose_namespaces() {
    let namespaces = store(&["a", "b", "c-dev"].map(|name| object(name, json!({}))));
    let mut objects = vec![source("a/x")];
    copy(&mirror("m", &["a"], &["c-dev"], json!({})), &mut objects);
    let objects = store(&objects);
    let view = |store| View([(ALL.into(), store)].into());
    let observed = Observed {
        sources: view(&objects),
        copies: view(&objects),
        namespaces: view(&namespaces),
        ..Observed::default()
    };
    for (mut to, excluded, expected) in [
        (json!({"namespaces": ["b", "c-dev", "gone-dev"]}), "*-dev", &["Put b/x", "Delete c-dev/x"][..]),
        (json!({"namespaces": ["*"]}), "c-dev", &["Put b/x", "Delete c-dev/x"]),
        (json!({"namespaces": null, "namespaceSelector": {}}), "c-*", &["Put b/x", "Delete c-dev/x"]),
        (json!({"namespaces": null, "naming": "K3k", "clusterName": "v"}), "a", &["Delete c-dev/x"]),
    ] {
        to["excludeNamespaces"] = json!([excluded]);
        let plan = plan(&mirror("m", &["a"], &[], json!({"to": to})), &observed);
        assert_eq!(outline(&plan), expected, "{to}");
        assert!(plan.copies.iter().all(|copy| &*copy.id.namespace == "b"), "{to}");
    }
}

#[test]
fn a_named_source_is_not_refused_because_its_destinations_are_excluded() {
    let objects = store(&[source("a/x")]);
    for to in
        [json!({"excludeNamespaces": ["b"]}), json!({"namespaces": null, "name": "y", "excludeNamespaces": ["a"]})]
    {
        let policy = mirror("m", &["a"], &["b"], json!({"from": {"names": ["x"]}, "to": to}));
        let view = || View([(ALL.into(), &objects)].into());
        let plan = plan(&policy, &Observed { sources: view(), copies: view(), ..Observed::default() });
        assert!(plan.actions.is_empty() && plan.source_problems.is_empty(), "{plan:?}");
    }
}

#[test]
fn a_lost_copy_holds_back_only_replacements_and_only_while_it_is_wanted() {
    let typed = |to: &[&str], name: &str| mirror("m", &["a"], to, json!({"kind": "Secret", "type": name}));
    let mut objects = vec![source("a/x")];
    copy(&typed(&["b", "dropped"], "old"), &mut objects);
    let (objects, lost) = (store(&objects), NamespacedName::new("lost", "x"));

    let mut plan = plan_with(&typed(&["b", "lost", "new"], "new"), &objects, &objects);
    assert!(!lost_copy::is_settled(&lost, &plan, &Observed::default()));
    lost_copy::hold_back_others(&lost, &mut plan);
    assert_eq!(outline(&plan), ["Put lost/x", "Put new/x", "Delete dropped/x"]);

    let plan = plan_with(&typed(&["b"], "new"), &objects, &objects);
    assert!(lost_copy::is_settled(&lost, &plan, &Observed::default()));
    let unlisted = Store::default();
    let sources = View([(ALL.into(), &unlisted)].into());
    assert!(!lost_copy::is_settled(&lost, &plan, &Observed { sources, ..Observed::default() }));
}

#[test]
fn the_mark_is_frozen() {
    let mut objects = vec![object("a/x", json!({"metadata": {"labels": {"l": "1"}, "annotations": {"n": "2"}}}))];
    copy(&mirror("m", &["a"], &["b"], json!({})), &mut objects);
    let golden = concat!(
        r#"{"annotations":["n"],"at":"b/x","labels":["bumper.dev/owner-uid","l"],"owner":"Mirror/m","source":"a/x","#,
        r#""trail":["ARjpDooy","qEeFjK95","JdJbxMFx"],"uid":"m","v":1}"#
    );
    assert_eq!(objects[1].annotations().get(MARK), Some(golden));
}

#[test]
fn a_copy_that_is_right_costs_nothing_whatever_others_add() {
    let (policy, mut objects) = (mirror("m", &["a"], &["b"], json!({})), vec![source("a/x")]);
    copy(&policy, &mut objects);
    objects[1].0["metadata"]["labels"]["theirs"] = "1".into();
    assert_eq!(actions(&policy, &objects), [""; 0]);
    objects[1].0["data"]["extra"] = "1".into();
    assert_eq!(actions(&policy, &objects), ["Put b/x"]);
}

#[test]
fn a_foreign_object_and_a_clone_of_a_copy_are_left_alone() {
    let (policy, mut objects) = (mirror("m", &["a"], &["b"], json!({})), vec![source("a/x")]);
    copy(&policy, &mut objects);
    objects[1].0["metadata"]["namespace"] = "c".into();
    objects.push(source("b/x"));
    let plan = plan_with(&policy, &store(&objects), &store(&objects));
    assert_eq!(outline(&plan), [""; 0]);
    assert!(matches!(&plan.copies[0].state, CopyState::Blocked(problem) if problem.reason == "Collision"));
}

#[test]
fn a_source_that_cannot_be_read_is_not_gone() {
    let (policy, mut objects) = (mirror("m", &["a"], &["b"], json!({})), vec![source("a/x")]);
    copy(&policy, &mut objects);
    let (mut sources, copies) = (store(&[]), store(&objects));
    assert_eq!(outline(&plan_with(&policy, &sources, &copies)), ["Delete b/x"]);
    sources.failure = Some("down".into());
    assert_eq!(outline(&plan_with(&policy, &sources, &copies)), [""; 0]);
    assert_eq!(outline(&plan_with(&policy, &Store::default(), &copies)), [""; 0]);
}

#[test]
fn content_never_returns_to_where_it_came_from() {
    let (there, back) =
        (mirror("there", &["*"], &["a", "b"], json!({})), mirror("back", &["b"], &["a", "c"], json!({})));
    let mut objects = vec![source("a/x")];
    assert_eq!(actions(&there, &objects), ["Put b/x"]);
    copy(&there, &mut objects);
    objects.remove(0);
    assert_eq!(actions(&back, &objects), ["Put c/x"], "the deleted original would be brought back");
    assert_eq!(actions(&there, &objects), ["Delete b/x"]);
}

#[test]
fn of_two_sources_for_one_name_the_holder_keeps_it() {
    let (policy, mut objects) = (mirror("m", &["a", "b"], &["c"], json!({})), vec![source("b/x")]);
    copy(&policy, &mut objects);
    objects.push(source("a/x"));
    assert_eq!(actions(&policy, &objects), [""; 0]);
}

#[test]
fn a_suspended_mirror_only_lets_a_deletion_finish() {
    let mut objects = vec![source("a/x")];
    copy(&mirror("m", &["a"], &["b"], json!({})), &mut objects);
    let policy = mirror("m", &["a"], &["b", "c"], json!({"suspend": true, "sourceFinalizer": true}));
    objects[0].0["metadata"]["finalizers"] = json!(["bumper.dev/mirror-m"]);
    assert_eq!(actions(&policy, &objects), [""; 0]);
    objects[0].0["metadata"]["deletionTimestamp"] = "now".into();
    assert_eq!(actions(&policy, &objects), ["Delete b/x"]);
    assert_eq!(actions(&policy, &objects[..1]), ["SetFinalizer a/x"]);
}

#[test]
fn no_selector_widens_a_sources_consent() {
    let spec = json!({"originalNamespace": "a", "selector": {"matchLabels": {"pick": "me"}}});
    let policy = OwnerKind::ConfigMapPropagation.policy(&object("team-b/p", json!({"spec": spec}))).unwrap();
    let with = |id, consent: Value, allowed: Value| {
        let labels = json!({"pick": "me", PROPAGATION_LABEL: consent});
        object(id, json!({"metadata": {"labels": labels, "annotations": {"bumper.dev/allowed-namespaces": allowed}}}))
    };
    let objects = [
        with("a/open", "original".into(), Value::Null),
        with("a/teams", "original".into(), "ops, team-*".into()),
        with("a/ops", "original".into(), "ops".into()),
        with("a/nobody", "original".into(), "".into()),
        with("a/private", Value::Null, "*".into()),
    ];
    let plan = plan_with(&policy, &store(&objects), &store(&objects));
    assert_eq!(outline(&plan), ["Put team-b/p-open", "Put team-b/p-teams"]);
    assert_eq!(plan.copies.len(), 2);
}

#[test]
fn a_marked_object_outside_the_destinations_is_removed_but_holds_nothing_up() {
    let mut objects = vec![source("a/x")];
    copy(&mirror("m", &["a"], &["b", "c"], json!({})), &mut objects);
    let policy = mirror("m", &["a"], &["b"], json!({"sourceFinalizer": true}));
    objects[0].0["metadata"]["finalizers"] = json!(["bumper.dev/mirror-m"]);
    assert_eq!(actions(&policy, &objects), ["Delete c/x"]);
    assert_eq!(plan_with(&policy, &store(&objects), &store(&objects)).copies.len(), 1);

    for deleting in [0, 2] {
        objects[deleting].0["metadata"]["deletionTimestamp"] = "now".into();
    }
    assert_eq!(actions(&policy, &objects), ["Delete b/x"]);
    objects.remove(1);
    assert_eq!(actions(&policy, &objects), ["SetFinalizer a/x"]);
}

fn propagation(id: &str, from: &str) -> Policy {
    OwnerKind::ConfigMapPropagation.policy(&object(id, json!({"spec": {"originalNamespace": from}}))).unwrap()
}

fn original(id: &str) -> Object {
    object(id, json!({"metadata": {"labels": {PROPAGATION_LABEL: "original"}}}))
}

#[test]
fn a_propagation_ignores_its_mark_in_another_namespace() {
    let (policy, mut objects) = (propagation("b/p", "a"), vec![original("a/x")]);
    copy(&policy, &mut objects);
    let forged = objects[1].0.to_string().replace("b/p-x", "c/p-x").replace(r#""b""#, r#""c""#);
    objects.push(Object(serde_json::from_str(&forged).unwrap()));
    assert!(CachedObject::new(&objects[2]).mark.is_some());
    assert_eq!(actions(&policy, &objects), [""; 0]);
}

#[test]
fn a_copy_concerns_only_its_owner_even_in_the_namespace_of_the_sources() {
    let policies: Vec<_> = (0..3).map(|number| propagation(&format!("a/p{number}"), "a")).collect();
    let mut interests = Interests::default();
    for (id, policy) in (0..).zip(&policies) {
        interests.set(id, Interest::in_sources(policy, &ALL.into()));
    }
    let mut objects = vec![original("a/x")];
    copy(&policies[1], &mut objects);
    let concerned = |object| interests.matching(&CachedObject::new(object)).map(|(id, _)| id).collect::<BTreeSet<_>>();
    assert_eq!(concerned(&objects[0]), [0, 1, 2].into());
    assert_eq!(concerned(&objects[1]), [1].into());
    for unrelated in &[source("a/unrelated"), original("b/x")] {
        assert_eq!(interests.matching(&CachedObject::new(unrelated)).count(), 0);
    }
}

#[test]
fn the_longest_waiting_copy_goes_first_and_a_new_version_keeps_the_backoff() {
    let (policy, start) = (mirror("m", &["a"], &["b", "c", "d"], json!({})), Instant::now());
    let (mut backlog, mut written) = (Backlog::default(), Vec::new());
    for version in 1..=7 {
        let now = start + Duration::from_secs(version);
        let objects = store(&[object("a/x", json!({"metadata": {"resourceVersion": version.to_string()}}))]);
        let planned = plan_with(&policy, &objects, &objects).actions.into_iter();
        backlog.replace(planned.map(|action| (Target::of(&action), action)).collect(), |_| false, now);
        // There is time for only one write before the next version comes, and the one to `c` fails.
        let action = backlog.pop().unwrap();
        let error = (&*action.id().namespace == "c").then_some("refused");
        backlog.record(&action, error, now + Duration::from_mins(1));
        written.push(action.id().namespace.to_string());
    }
    assert_eq!(written, ["b", "c", "d", "b", "d", "b", "d"]);
}

#[test]
fn past_its_allowance_a_namespace_is_abridged_and_keeps_its_copies() {
    let keys: Value = (0..10_000).map(|number| (format!("{number:0>40}"), "")).collect();
    let heavy = |id: &str| object(id, json!({"data": keys}));
    let (policy, mut objects) = (mirror("m", &["a"], &["b"], json!({"from": {"names": ["x"]}})), vec![heavy("a/x")]);
    copy(&policy, &mut objects);
    let crowded: Vec<_> = (0..12).map(|number| heavy(&format!("a/{number}"))).chain(objects.clone()).collect();
    let mut cache = store(&crowded);
    assert!(cache.within("a").map(|object| object.weight()).sum::<usize>() <= ALLOWANCE);
    assert!(cache.within("b").all(|object| !object.is_abridged));
    let plan = plan_with(&policy, &cache, &cache);
    assert_eq!(outline(&plan), [""; 0]);
    assert!(matches!(&plan.copies[0].state, CopyState::Blocked(problem) if problem.reason == "LimitExceeded"));

    cache.update(&Update::Deleted(crowded[0].clone()));
    cache.update(&Update::Applied(objects[0].clone()));
    assert_eq!(plan_with(&policy, &cache, &cache).copies[0].state, CopyState::Ready);
}
