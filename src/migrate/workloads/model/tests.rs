use serde_json::{Value, json};

use super::*;
use crate::{base::object::SourceKind, config::Config, rule::path::merge};

const FULL: &str = "{secrets: true, rules: [{preset: workloads, annotations: [bumper, reloader, wave]}]}";
const AUTO: &str = "reloader.stakater.com/auto";
const RELOAD: &str = "configmap.reloader.stakater.com/reload";
const WAVE: &str = "wave.pusher.com/update-on-config-change";
const SAME: [&str; 0] = [];

/// A workload in the namespace `shop`, which uses one key of the ConfigMap `app` and all of the Secret `app`.
#[derive(Clone)]
struct Case {
    config: String,
    /// The options that Reloader has published, or null.
    options: Value,
    kind: WorkloadKind,
    object: Value,
}

fn annotated(annotations: &Value) -> Case {
    let container = json!({
        "env": [{"valueFrom": {"configMapKeyRef": {"name": "app", "key": "a"}}}],
        "envFrom": [{"secretRef": {"name": "app"}}],
    });
    let object = json!({
        "metadata": {"namespace": "shop", "name": "web", "uid": "1", "annotations": annotations},
        "spec": {"template": {"spec": {"containers": [container]}}},
    });
    Case { config: FULL.into(), options: Value::Null, kind: WorkloadKind::Deployment, object }
}

impl Case {
    fn config(&self, config: &str) -> Self {
        Self { config: config.into(), ..self.clone() }
    }

    /// Adds fields to the rule of the full config.
    fn rule(&self, fields: &str) -> Self {
        self.config(&FULL.replace("preset:", &format!("{fields}, preset:")))
    }

    fn options(&self, options: Value) -> Self {
        Self { options, ..self.clone() }
    }

    fn kind(&self, kind: WorkloadKind) -> Self {
        Self { kind, ..self.clone() }
    }

    fn with(&self, patch: Value) -> Self {
        let mut case = self.clone();
        merge(&mut case.object, patch);
        case
    }

    fn pod(&self, spec: &Value) -> Self {
        self.with(json!({"spec": {"template": {"spec": spec}}}))
    }

    fn differences(&self) -> Vec<Difference> {
        let config = Config::parse(self.config.as_bytes()).unwrap();
        let published = Object(json!({"data": {"reloaderOptions": self.options.to_string()}}));
        let reloader = ReloaderFlags::read(&published).unwrap_or_else(|| ReloaderFlags::assumed(&config));
        let mut sources = Sources::default();
        let annotations = [
            ("app", json!({})),
            ("app-config", json!({})),
            ("db", json!({"reloader.stakater.com/match": "true"})),
            ("muted", json!({"bumper.dev/ignore": "true"})),
        ];
        for kind in SourceKind::ALL {
            for (name, annotations) in &annotations {
                let metadata = json!({"namespace": "shop", "name": name, "annotations": annotations});
                sources.insert(kind, &Object(json!({"metadata": metadata})));
            }
            sources.set_complete(kind);
        }
        let comparison = Comparison { watch_plan: &WatchPlan::new(config), reloader: &reloader, sources: &sources };
        let labels = json!({"team": "shop"});
        let namespace = NamespaceView { name: "shop", labels: Some(Strings(&labels)) };
        comparison.compare(self.kind, &Object(self.object.clone()), namespace)
    }

    /// Each difference as its reason and its sources.
    fn found(&self) -> Vec<String> {
        let line = |it: &Difference| format!("{:?} {}", it.reason, it.sources.join(" ")).trim_end().to_owned();
        self.differences().iter().map(line).collect()
    }
}

fn both(reason: &str) -> [String; 1] {
    [format!("{reason} configmap/app secret/app")]
}

#[test]
fn what_both_sides_read_alike_is_not_reported() {
    let alike = [
        json!({}),
        json!({AUTO: "True"}),
        json!({AUTO: "false"}),
        json!({WAVE: "true"}),
        json!({RELOAD: "db, app.config", "secret.reloader.stakater.com/auto": "true"}),
        json!({AUTO: "true", "secrets.exclude.reloader.stakater.com/reload": "app"}),
        json!({"reloader.stakater.com/search": "true"}),
    ];
    for annotations in alike {
        let case = annotated(&annotations).options(json!({"reloadOnCreate": true}));
        assert_eq!(case.found(), SAME, "{annotations}");
    }
    let on_template = json!({"spec": {"template": {"metadata": {"annotations": {AUTO: "true"}}}}});
    assert_eq!(annotated(&json!({})).with(on_template).found(), SAME);
}

#[test]
fn each_gap_in_the_config_is_named() {
    let web = annotated(&json!({AUTO: "true"}));
    let top = |field: &str| web.config(&FULL.replace("secrets:", &format!("{field}, secrets:")));
    assert_eq!(top("namespaces: [other]").found(), both("NamespaceNotCovered"));
    assert_eq!(top("excludeNamespaces: ['sh*']").found(), both("NamespaceNotCovered"));
    assert_eq!(web.rule("sourceKinds: [Secret]").found(), ["NotFollowed configmap/app"]);
    assert_eq!(web.rule("sourceSelector: watched").found(), both("NotFollowed"));
    assert_eq!(web.rule("sourceSelector: watched").options(json!({"resourceSelectors": ["watched"]})).found(), SAME);
    assert_eq!(top("namespaceSelector: team=other").found(), both("NamespaceNotCovered"));
    assert_eq!(top("namespaceSelector: team=shop").found(), SAME);
    assert_eq!(web.kind(WorkloadKind::DeploymentConfig).found(), both("NoRule"));
    assert_eq!(web.rule("selector: a=b").found(), both("NotSelected"));
    assert_eq!(web.config(&FULL.replace("reloader, ", "")).found(), both("AnnotationsOff"));
    assert_eq!(web.config(&FULL.replace("true", "false")).found(), ["SecretsOff secret/app"]);
    // A pattern that matches nothing yet is lost too.
    assert_eq!(annotated(&json!({RELOAD: "next-.*"})).config("{}").found(), ["NoRule"]);
    assert_eq!(annotated(&json!({RELOAD: "muted"})).found(), ["NotFollowed configmap/muted"]);
}

#[test]
fn a_pattern_is_reported_with_the_sources_that_only_reloader_matches() {
    let found = |pattern: &str| annotated(&json!({RELOAD: pattern})).options(json!({"reloadOnCreate": true})).found();
    assert_eq!(found("app|db"), ["Pattern configmap/app-config"]);
    assert_eq!(found("*-config"), ["Pattern configmap/app-config"]);
    assert_eq!(found("one|two"), ["Pattern"]);
    assert_eq!(found(&"a?".repeat(200)), ["Pattern"]);
    assert_eq!(found("(app|db),app-.*,[a|b]"), SAME);
    assert_eq!(annotated(&json!({RELOAD: "app-.*"})).found(), ["SourceCreated"]);
}

#[test]
fn reloaders_published_flags_decide_its_side() {
    let (plain, web) = (annotated(&json!({})), annotated(&json!({AUTO: "true"})));
    let all = plain.options(json!({"autoReloadAll": true}));
    assert_eq!(all.found(), both("AutoReloadAll"));
    assert_eq!(all.rule("auto: true").found(), ["FewerKeys configmap/app"]);
    let only_secrets = annotated(&json!({"configmap.reloader.stakater.com/auto": "false"}));
    assert_eq!(only_secrets.rule("auto: true").found(), SAME);
    assert_eq!(plain.rule("auto: true").found(), ["FewerKeys configmap/app"]);
    assert_eq!(plain.rule("auto: true").options(json!({})).found(), both("NewlyFollowed"));

    for options in [
        json!({"namespacesToIgnore": ["shop"]}),
        json!({"namespaceSelectors": ["team:other"]}),
        json!({"resourceSelectors": ["watched=*"]}),
        json!({"webhookUrl": "http://127.0.0.1/"}),
    ] {
        assert_eq!(web.options(options).found(), both("NewlyFollowed"));
    }
    assert_eq!(web.options(json!({"resourcesToIgnore": ["Secrets"]})).found(), ["NewlyFollowed secret/app"]);
    let deletes = web.options(json!({"reloadOnDelete": true}));
    assert_eq!(deletes.found(), both("SourceDeleted"));
    assert_eq!(deletes.rule("onDelete: bump").found(), SAME);
    let renamed =
        annotated(&json!({"acme.io/auto": "true"})).options(json!({"reloaderAutoAnnotation": "acme.io/auto"}));
    assert_eq!(renamed.found(), both("RenamedAnnotation"));
}

#[test]
fn what_only_reloader_does_is_reported() {
    let web = annotated(&json!({AUTO: "true"}));
    let job = web.kind(WorkloadKind::Job);
    assert_eq!(job.found(), both("StartsJobs"));
    assert_eq!(job.options(json!({"workloadTypesToIgnore": ["jobs"]})).found(), SAME);
    assert_eq!(job.with(json!({"metadata": {"ownerReferences": [{"kind": "CronJob"}]}})).found(), SAME);

    let volume = json!({"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "vault"}});
    let csi = json!({"volumes": [{"name": "v", "csi": volume}]});
    let with_pods = web.pod(&csi).with(json!({"spec": {"selector": {}}}));
    let with_csi = with_pods.config(&FULL.replace("secrets: true", "csi: true, secrets: true"));
    assert_eq!(with_csi.found(), SAME);
    assert_eq!(with_csi.options(json!({})).found(), ["NewlyFollowed secretproviderclass/vault"]);
    assert_eq!(web.pod(&csi).found(), ["CsiVolume secretproviderclass/vault"]);
    assert_eq!(web.pod(&csi).options(json!({})).found(), SAME);
    assert_eq!(annotated(&json!({})).pod(&csi).found(), SAME);

    let unmounted = json!({"volumes": [{"name": "v", "configMap": {"name": "db"}}]});
    assert_eq!(web.pod(&unmounted).found(), ["NewlyFollowed configmap/db"]);
    assert_eq!(annotated(&json!({RELOAD: "absent"})).found(), ["SourceCreated configmap/absent"]);
    for (key, value, reason) in
        [("deployment.reloader.stakater.com/pause-period", "5m", "PausePeriod"), ("bumper.dev/pause", "true", "Paused")]
    {
        assert_eq!(annotated(&json!({AUTO: "true", key: value})).found(), [reason]);
    }
}

#[test]
fn a_rollout_must_keep_its_strategy() {
    let example = include_str!("../../../../manifests/examples/reloader-argo-rollouts.yaml");
    let always_new_revision =
        FULL.replace("preset:", "kinds: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout}], preset:");
    for (strategy, expected) in [("rollout", &[][..]), ("restart", &["RolloutStrategy"])] {
        let annotations = json!({AUTO: "true", "reloader.stakater.com/rollout-strategy": strategy});
        let rollout = annotated(&annotations).kind(WorkloadKind::Rollout);
        assert_eq!(rollout.config(example).found(), SAME);
        assert_eq!(rollout.config(&always_new_revision).found(), expected);
    }
}

#[test]
fn what_only_wave_does_is_reported() {
    let web = annotated(&json!({WAVE: "true"}));
    let from =
        |name: &str, optional: bool| json!([{"envFrom": [{"configMapRef": {"name": name, "optional": optional}}]}]);
    assert_eq!(web.pod(&json!({"containers": from("db", true)})).found(), ["SourceDeleted configmap/db"]);
    assert_eq!(web.pod(&json!({"containers": from("absent", false)})).found(), ["SourceCreated configmap/absent"]);
    assert_eq!(web.pod(&json!({"initContainers": from("db", false)})).found(), ["NewlyFollowed configmap/db"]);
    assert_eq!(web.pod(&json!({"initContainers": from("app", false)})).found(), ["MoreKeys configmap/app"]);
    let extras = annotated(&json!({WAVE: "true", "wave.pusher.com/extra-secrets": "platform/ca, db"}));
    assert_eq!(extras.found(), ["OtherNamespace secret/platform/ca", "NewlyFollowed secret/db"]);
}

#[test]
fn a_tenants_text_stays_out_of_the_command_to_paste() {
    let held = annotated(&json!({"wave.pusher.com/scheduling-disabled": "x'; echo '"}));
    let differences = held.pod(&json!({"schedulerName": "wave.pusher.com/invalid"})).differences();
    let patch = &differences[0].patches[0].body;
    assert!(patch.contains("default-scheduler") && !patch.contains("echo"), "{patch}");
}

#[test]
fn an_unschedulable_statefulset_also_needs_its_pods_deleted() {
    let stuck = annotated(&json!({})).pod(&json!({"schedulerName": "wave.pusher.com/invalid"}));
    assert_eq!(stuck.differences()[0].remedy, None);
    let remedy = stuck.kind(WorkloadKind::StatefulSet).differences().remove(0).remedy.unwrap();
    assert!(remedy.contains("delete its pending pods"), "{remedy}");
}
