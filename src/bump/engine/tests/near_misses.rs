//! What is almost right is honoured or reported.

use serde_json::{Value, json};

use super::bed::{DEPENDENTS, Replica, SOURCES, Server, rule};
use crate::{
    base::object::{Object, SourceKind},
    bump::{
        engine::announce::Notice,
        model::{
            dependent::{Dependent, DependentKey},
            hold::Hold,
            near_miss,
            pattern::{Invalid, Pattern},
            source::Source,
            watch_plan::{Target, WatchPlan},
        },
    },
    config::Config,
};

const AUTO: &str = "reloader.stakater.com/auto";
const RELOAD: &str = "configmap.reloader.stakater.com/reload";
const EXCLUDE: &str = "configmaps.exclude.reloader.stakater.com/reload";
const WAVE: &str = "wave.pusher.com/update-on-config-change";
const ALL_DIALECTS: &str = "annotations: [bumper, reloader, wave]";

fn config(fields: &str) -> String {
    format!(
        "rules: [{{name: apps, kinds: [{{apiVersion: a.dev/v1, kind: App}}], podTemplate: $.spec.template, {fields}}}]"
    )
}

fn plan(fields: &str) -> WatchPlan {
    WatchPlan::new(Config::parse(format!("secrets: true\n{}", config(fields)).as_bytes()).unwrap())
}

/// A workload with this metadata on itself and on its pod template. It uses the ConfigMap `cm` and the Secret `key`.
fn workload(own: &Value, template: &Value) -> Value {
    let container = json!({"envFrom": [{"configMapRef": {"name": "cm"}}, {"secretRef": {"name": "key"}}]});
    json!({"metadata": own, "spec": {"template": {"metadata": template, "spec": {"containers": [container]}}}})
}

fn read(fields: &str, own: &Value, template: &Value) -> Dependent {
    let key = DependentKey { target: Target::default(), namespace: "ns".into(), name: "app".into() };
    Dependent::new(&plan(fields), &key, &Object(workload(own, template))).unwrap()
}

fn annotations(annotations: Value) -> Value {
    Value::from_iter([("annotations", annotations)])
}

fn notes(dependent: &Dependent) -> Vec<&str> {
    dependent.problems.iter().map(|problem| &*problem.note).collect()
}

/// The names that are followed. Those that Reloader's `ignore` can mute end in `?`.
fn followed(dependent: &Dependent) -> String {
    let names =
        dependent.references.iter().map(|it| it.name_text() + if it.mute_rules.reloader_ignore { "?" } else { "" });
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn each_annotation_counts_where_its_users_expect_and_is_reported_elsewhere() {
    let (none, auto) = (json!({}), json!({"bumper.dev/auto": "true"}));
    for (own, template, follows, warning) in [
        (&none, &json!({"bumper.dev/auto": "TRUE"}), "cm key", ""),
        (&json!({"bumper.dev/auto": "False"}), &auto, "", ""),
        (&auto, &json!({"bumper.dev/exclude": "secret/key"}), "cm", ""),
        (
            &json!({"bumper.dev/configmaps": "a"}),
            &json!({"bumper.dev/configmaps": "b", "bumper.dev/secrets": "c"}),
            "a b c",
            "",
        ),
        (&json!({"secret.reloader.stakater.com/reload": "a"}), &json!({RELOAD: "b"}), "b? a?", ""),
        (&json!({AUTO: "true"}), &json!({RELOAD: "b"}), "cm? key?", "is ignored on the pod template"),
        (&none, &json!({AUTO: "true", EXCLUDE: "cm"}), "cm? key?", "it is on the pod template"),
        (&json!({EXCLUDE: "cm"}), &json!({AUTO: "true"}), "key?", ""),
        (&json!({WAVE: "true", EXCLUDE: "cm"}), &none, "cm key", "use bumper.dev/exclude"),
        (&json!({AUTO: "true", "bumper.dev/configmaps": "cm"}), &none, "cm key?", ""),
        (&json!({AUTO: "true", EXCLUDE: "mc"}), &none, "cm? key?", "`mc` is ignored, as it matches no source"),
        (&json!({RELOAD: "a.*", "bumper.dev/exclude": "configmap/ab"}), &none, "~a.*?", ""),
        (&auto, &json!({"bumper.dev/exclude": "secret/cm"}), "cm key", "`secret/cm` is ignored, as it matches no"),
        (&json!({RELOAD: "db_main"}), &none, "", "can match no name"),
        (&json!({AUTO: "yes"}), &none, "", "neither true nor false"),
        (&json!({"reloader.stakater.com/search": "True"}), &none, "", "exactly \"true\""),
        (&json!({WAVE: "True"}), &none, "", "exactly \"true\""),
        (&json!({"wave.pusher.com/extra-secrets": "a"}), &none, "", "is ignored without"),
        (&none, &json!({WAVE: "true"}), "", "it is on the pod template"),
        (&none, &json!({"bumper.dev/pause": "true"}), "", "it is on the pod template"),
        (&json!({"bumper.dev/quiet": "1s"}), &json!({"bumper.dev/quiet": "1s"}), "", ""),
        (&json!({"bumper.dev/paused": "true"}), &none, "", "did you mean bumper.dev/pause?"),
        (&none, &json!({"bumper.dev/configMap": "a"}), "", "did you mean bumper.dev/configmaps?"),
        (&json!({"bumper.dev/auto-reload": "true"}), &none, "", "did you mean bumper.dev/auto?"),
        (&json!({"bumper.io/auto": "true"}), &none, "", "did you mean bumper.dev/auto?"),
        (&json!({"secrets.reloader.stakater.com/reload": "a"}), &none, "", "did you mean secret.reloader"),
        (&json!({"bumper.dev/enabled": "true"}), &none, "", "on this object it reads auto, configmaps"),
        (&json!({"bumper.dev/ignore": "true"}), &none, "", "belongs on a ConfigMap or Secret"),
        (&json!({"knative.dev/auto": "1"}), &json!({"reloader.stakater.com/last-reloaded-from": "x"}), "", ""),
    ] {
        let dependent = read(ALL_DIALECTS, &annotations(own.clone()), &annotations(template.clone()));
        let notes = notes(&dependent);
        assert_eq!(followed(&dependent), follows, "{own} {template}");
        assert_eq!(notes.len(), usize::from(!warning.is_empty()), "{own} {template}: {notes:?}");
        assert!(notes.concat().contains(warning), "{own} {template}: {notes:?}");
    }
}

#[test]
fn the_rules_auto_obeys_reloaders_annotations_kind_by_kind() {
    let follows = |own| followed(&read("annotations: [bumper, reloader], auto: true", &annotations(own), &json!({})));
    assert_eq!(follows(json!({EXCLUDE: "cm"})), "key?");
    assert_eq!(follows(json!({"secret.reloader.stakater.com/auto": "false"})), "cm?");
}

#[test]
fn a_label_is_reported_unless_bumper_writes_it_or_the_config_mentions_it() {
    let labels = json!({"labels": {"bumper.dev/auto": "true"}});
    for (own, template) in [(&labels, &json!({})), (&json!({}), &labels)] {
        assert_eq!(
            notes(&read("", own, template)),
            ["bumper.dev/auto is ignored, as it is a label; make it an annotation"]
        );
    }

    let fields = r#"selector: "bumper.dev/team=a", counter: {in: $.spec.template.metadata.labels, key: bumper.dev/rolls},
        patch: {metadata: {annotations: {bumper.dev/touched: "1"}}},
        holdWhile: [{path: "$.metadata.annotations['bumper.dev/frozen']", in: ["1"]}]"#;
    let keys = json!({
        "bumper.dev/team": "a", "bumper.dev/rolls": "1", "bumper.dev/touched": "1", "bumper.dev/frozen": "0",
        "bumper.dev/counter": "1", "seen.bumper.dev/other": "{}", "bumper.dev/copy": "{}", "bumper.dev/owner-uid": "1",
        "bumper.dev/propagation": "original", "reloader.stakater.com/auto": "true",
    });
    let metadata = json!({"labels": keys, "annotations": keys});
    assert_eq!(notes(&read(fields, &metadata, &metadata)), [""; 0]);
    assert_eq!(near_miss::on_source(&plan(fields), SourceKind::ConfigMap, &Object(json!({"metadata": metadata}))), []);
}

#[test]
fn an_opt_in_is_reported_if_no_rule_for_the_kind_reads_it() {
    let problems = |fields: &str, key: &str| {
        let watch_plan = WatchPlan::new(Config::parse(rule(fields).as_bytes()).unwrap());
        near_miss::on_dependent(
            &watch_plan,
            Target::default(),
            &Object(json!({"metadata": {"annotations": {key: "a"}}})),
        )
    };
    assert!(problems("", "bumper.dev/configmaps")[0].note.contains("no rule for this kind reads bumper's"));
    assert_eq!(problems("annotations: [bumper]", "bumper.dev/configmaps"), []);
    assert!(problems("annotations: [bumper]", "bumper.dev/auto")[0].note.contains("podTemplate"));
}

#[test]
fn a_pause_holds_unless_it_is_false() {
    for (value, holds, warnings) in [("True", true, 0), ("FALSE", false, 0), ("yes", true, 1), ("", true, 1)] {
        let metadata = annotations(json!({"bumper.dev/pause": value}));
        let dependent = read("auto: true", &metadata, &json!({}));
        assert_eq!((dependent.hold, dependent.problems.len()), (holds.then_some(Hold::Paused), warnings), "{value}");
        let source = Object(json!({"metadata": metadata}));
        let problems = near_miss::on_source(&plan(""), SourceKind::Secret, &source);
        assert_eq!((Source::new(&source).is_paused, problems.len()), (holds, warnings), "{value}");
    }
    let ignored = json!({"metadata": annotations(json!({"bumper.dev/ignore": "True"}))});
    assert!(Source::new(&Object(ignored)).mute_annotations.ignore);
}

#[test]
fn a_pattern_is_invalid_if_no_name_can_match_it() {
    for text in ["db_main", "App", "ns/app", "app-", "-.*", "a_.*", r"a\.\.b", "a b", "app_[0-9]+"] {
        assert_eq!(Pattern::new(text).invalid(), Some(Invalid::MatchesNoName), "{text}");
    }
    for text in ["db[_-]main", "(?i)App", "a_b|c", ".*", "app-.*", r"a\.b", "a--b+", r"\bapp\b", "^a$"] {
        assert_eq!(Pattern::new(text).invalid(), None, "{text}");
    }
}

/// Lets time pass, and returns each Warning after the name of the object that it is about.
fn warnings_within(seconds: u64, replica: &mut Replica, server: &mut Server) -> Vec<String> {
    replica.run(server, seconds);
    let warning = |notice| match notice {
        Notice::Problem { dependent: object, problem, .. } | Notice::SourceProblem { source: object, problem } => {
            Some(format!("{}: {}", object.name, problem.note))
        }
        _ => None,
    };
    replica.engine.take_notices().into_iter().filter_map(warning).collect()
}

#[test]
fn a_listed_source_is_reported_once_each_time_that_it_stays_missing() {
    for key in ["bumper.dev/configmaps", RELOAD] {
        let mut server = Server::default();
        // The pod template vouches for the name `cm`, which never exists.
        server.apply(DEPENDENTS, "app", workload(&annotations(json!({key: "cm, late, a.typo"})), &json!({})));
        let mut replica = Replica::start(&config(ALL_DIALECTS), &server);
        let missing = |name| {
            [format!(
                "app: {key}: `{name}` matches no ConfigMap that bumper can see; correct it, or create the ConfigMap"
            )]
        };
        assert_eq!(warnings_within(20, &mut replica, &mut server), [""; 0]);
        server.set("late", "1");
        assert_eq!(warnings_within(15, &mut replica, &mut server), missing("a.typo"));
        server.annotate(DEPENDENTS, "app", "touched", "1");
        assert_eq!(warnings_within(600, &mut replica, &mut server), [""; 0]);

        server.set("a.typo", "1");
        replica.settle(&mut server);
        server.delete(SOURCES, "a.typo");
        assert_eq!(warnings_within(20, &mut replica, &mut server), [""; 0]);
        assert_eq!(warnings_within(15, &mut replica, &mut server), missing("a.typo"));
    }
}

#[test]
fn a_near_miss_on_a_source_is_reported_once_and_only_if_it_is_followed() {
    let mut server = Server::default();
    server.annotate(SOURCES, "cm", "bumper.dev/auto", "false");
    let mut replica = Replica::start(&config(""), &server);
    assert_eq!(warnings_within(60, &mut replica, &mut server), [""; 0]);

    for name in ["a", "b"] {
        server.apply(DEPENDENTS, name, workload(&annotations(json!({"bumper.dev/auto": "true"})), &json!({})));
    }
    let misplaced = "cm: bumper.dev/auto is ignored, as it belongs on the workload that uses this source";
    assert_eq!(warnings_within(60, &mut replica, &mut server), [misplaced]);
    server.set("cm", "2");
    replica.list(SOURCES, &server);
    assert_eq!(warnings_within(60, &mut replica, &mut server), [""; 0]);

    server.annotate(SOURCES, "cm", "bumper.dev/auto", Value::Null);
    server.annotate(SOURCES, "cm", "bumper.dev/ignored", "true");
    let misspelt = "cm: bumper.dev/ignored is ignored, as bumper knows no such key; did you mean bumper.dev/ignore?";
    assert_eq!(warnings_within(60, &mut replica, &mut server), [misspelt]);
    server.delete(SOURCES, "cm");
    replica.settle(&mut server);
    assert!(replica.engine.index().statuses().all(|status| replica.engine.problems(status.key).is_empty()));
}

#[test]
fn a_workloads_annotation_on_a_source_is_reported_only_if_a_dependent_lacks_it() {
    let common = annotations(json!({"bumper.dev/auto": "true", AUTO: "true", "bumper.dev/quiet": "1s"}));
    let mut server = Server::default();
    server.apply(SOURCES, "cm", json!({"metadata": common}));
    server.apply(DEPENDENTS, "a", workload(&common, &common));
    let mut replica = Replica::start(&config(ALL_DIALECTS), &server);
    assert_eq!(warnings_within(60, &mut replica, &mut server), [""; 0]);
    assert!(replica.engine.index().statuses().all(|status| replica.engine.problems(status.key).is_empty()));

    // An apply reaches the source before the workload.
    let edited = annotations(json!({"bumper.dev/quiet": "2s"}));
    for (watch, name, patch) in
        [(SOURCES, "cm", json!({"metadata": edited})), (DEPENDENTS, "a", workload(&edited, &edited))]
    {
        server.apply(watch, name, patch);
        assert_eq!(warnings_within(20, &mut replica, &mut server), [""; 0]);
    }

    // It has opted in with another annotation than the source has, and has no `quiet`.
    server.apply(DEPENDENTS, "b", workload(&annotations(json!({"bumper.dev/configmaps": "cm"})), &json!({})));
    let misplaced = "cm: bumper.dev/quiet is ignored, as it belongs on the workload that uses this source";
    assert_eq!(warnings_within(60, &mut replica, &mut server), [misplaced]);
    let problems: Vec<_> =
        replica.engine.index().statuses().map(|status| replica.engine.problems(status.key).len()).collect();
    assert_eq!(problems, [0, 1]);
}

#[test]
fn an_order_is_reported_unless_a_rule_with_rollout_applies() {
    let kinds = "kinds: [{apiVersion: apps/v1, kind: Deployment}], podTemplate: $.spec.template, auto: true";
    let rules = format!("rules: [{{name: plain, {kinds}}}, {{name: staged, selector: tier, rollout: {{}}, {kinds}}}]");
    let watch_plan = WatchPlan::new(Config::parse(rules.as_bytes()).unwrap());
    let key = DependentKey { target: Target::default(), namespace: "ns".into(), name: "app".into() };
    let ignored = "bumper.dev/order is ignored, as no rule that applies to this object has `rollout`";
    for (labels, order, expected) in
        [(json!({}), "1", &[ignored][..]), (json!({}), "last", &[ignored]), (json!({"tier": "a"}), "1", &[])]
    {
        let own = json!({"labels": labels, "annotations": {"bumper.dev/order": order}});
        let dependent = Dependent::new(&watch_plan, &key, &Object(workload(&own, &json!({})))).unwrap();
        assert_eq!(notes(&dependent), expected, "{own}");
    }
}

#[test]
fn an_opt_in_that_goes_is_reported_only_if_a_change_goes_with_it() {
    let own = |annotations: Value| json!({"metadata": {"annotations": annotations}});
    let opt_out = own(json!({"bumper.dev/auto": null}));
    let mut release = opt_out.clone();
    release["spec"] = json!({"template": {"spec": {"hostname": "new"}}});
    for (is_owed, patch, is_reported) in [
        (true, &opt_out, true),
        (true, &own(json!({"bumper.dev/auto": null, "bumper.dev/configmaps": "other"})), true),
        (true, &own(json!({"bumper.dev/auto": null, "seen.bumper.dev/apps": null})), true),
        (true, &own(json!({"bumper.dev/auto": null, "bumper.dev/configmaps": "cm"})), false),
        (true, &release, false),
        (false, &opt_out, false),
    ] {
        let mut server = Server::default();
        server.set("cm", "1");
        server.set("other", "1");
        let paused = annotations(json!({"bumper.dev/auto": "true", "bumper.dev/pause": "true"}));
        server.apply(DEPENDENTS, "app", workload(&paused, &json!({})));
        let mut replica = Replica::start(&config(""), &server);
        replica.settle(&mut server);
        if is_owed {
            server.set("cm", "2");
        }
        replica.settle(&mut server);

        server.apply(DEPENDENTS, "app", patch.clone());
        let warnings = warnings_within(600, &mut replica, &mut server);
        assert_eq!(warnings.len(), usize::from(is_reported), "{patch}: {warnings:?}");
        assert!(warnings.iter().all(|it| it.contains("configmap/cm") && !it.contains("Flux")), "{warnings:?}");
    }
}
