//! The example configs work unedited against look-alike CRDs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hyper::Method;

use crate::support::*;

const EXTENSION: Kind =
    Kind { group: "extensions.gardener.cloud", version: "v1alpha1", name: "Extension", plural: "extensions" };
const ROLLOUT: Kind = Kind { group: "argoproj.io", version: "v1alpha1", name: "Rollout", plural: "rollouts" };
const DEPLOYMENT_CONFIG: Kind =
    Kind { group: "apps.openshift.io", version: "v1", name: "DeploymentConfig", plural: "deploymentconfigs" };
const PROMETHEUS: Kind =
    Kind { group: "monitoring.coreos.com", version: "v1", name: "Prometheus", plural: "prometheuses" };
const ALERTMANAGER: Kind = Kind { name: "Alertmanager", plural: "alertmanagers", ..PROMETHEUS };
const COLLECTOR: Kind = Kind {
    group: "opentelemetry.io",
    version: "v1beta1",
    name: "OpenTelemetryCollector",
    plural: "opentelemetrycollectors",
};

const OPERATION: &str = "gardener.cloud/operation";

/// The examples watch all namespaces, so they do not run on the shared control plane. Each uses its own kinds.
static PLANE: LazyLock<Plane> = LazyLock::new(Plane::start);

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn start(ns: &Namespace, example: &str, dependents: &[&Object]) -> Bumper {
    let text = fs::read_to_string(repository().join("manifests/examples").join(example)).unwrap();
    let config = serde_saphyr::from_str(&text).unwrap();
    let bumper = ns.bumper().without_config().config(config).spelled(&text).spawn();
    for dependent in dependents {
        dependent.wait_for_record();
    }
    bumper.wait_until_ready();
    bumper
}

fn collection(ns: &Namespace, kind: Kind) -> String {
    format!("/apis/{}/{}/namespaces/{}/{}", kind.group, kind.version, ns.name, kind.plural)
}

fn create(ns: &Namespace, kind: Kind, name: &str, body: Value) -> Object {
    let object = kind.reference().with(json!({"metadata": {"name": name}})).with(body);
    ns.plane.admin.post(&collection(ns, kind), &object);
    Object { ns: ns.clone(), kind, name: name.into() }
}

fn set_state(extension: &Object, state: &str) {
    let path = format!("{}/{}/status", collection(&extension.ns, EXTENSION), extension.name);
    let operation = json!({
        "type": "Reconcile",
        "state": state,
        "progress": 1,
        "description": "a test",
        "lastUpdateTime": "2026-01-01T00:00:00Z",
    });
    extension.ns.plane.admin.send(Method::PATCH, &path, Some(&json!({"status": {"lastOperation": operation}})));
}

#[test]
fn gardener_extensions_reconcile_when_new_and_once_no_longer_busy() {
    PLANE.install(EXTENSION);
    let (shoot, other_shoot) = (PLANE.namespace(), PLANE.namespace());
    let home = Namespace { name: "extension-cri-resmgr".into(), ..shoot.clone() };
    PLANE.admin.post("/api/v1/namespaces", &json!({"metadata": {"name": home.name}}));
    let labels = json!({
        "app.kubernetes.io/name": "gardener-extension-cri-resmgr",
        "resources.gardener.cloud/managed-by": "gardener",
    });
    let configs = configmap("gardener-extension-cri-resmgr-configs").with(json!({"metadata": {"labels": labels}}));
    let (source, namesake) = (home.create(configs.clone()), shoot.create(configs));
    let extension = |ns, name, of_type| create(ns, EXTENSION, name, json!({"spec": {"type": of_type}}));
    let unrelated = extension(&shoot, "unrelated", "dns");
    let [new, busy, moving] = ["new", "busy", "moving"].map(|name| extension(&shoot, name, "cri-resmgr-extension"));
    let idle = extension(&other_shoot, "idle", "cri-resmgr-extension");
    set_state(&idle, "Succeeded");
    set_state(&busy, "Processing");
    moving.annotate(OPERATION, "migrate");
    let all = [&new, &idle, &busy, &moving];
    let bumper = start(&shoot, "gardener.yaml", &all);

    namesake.edit();
    source.edit();
    new.wait_for_counter(1);
    idle.wait_for_counter(1);
    bumper.wait_for_metric(r#"bumper_pending{state="held"}"#, 2);
    assert_eq!(all.map(Object::counter), [1, 1, 0, 0]);
    assert_eq!(busy.annotation(OPERATION), None);
    assert_eq!(moving.annotation(OPERATION).unwrap(), "migrate");

    set_state(&busy, "Succeeded");
    moving.annotate(OPERATION, Value::Null);
    for extension in all {
        extension.wait_for_counter(1);
        assert_eq!(extension.annotation(OPERATION).unwrap(), "reconcile");
        extension.annotate(OPERATION, Value::Null);
    }

    source.delete();
    for extension in all {
        extension.wait_for_counter(2);
        assert_eq!(extension.annotation(OPERATION).unwrap(), "reconcile");
    }
    bumper.wait_until_idle();
    assert_eq!(all.map(Object::counter), [2; 4]);
    assert_eq!(unrelated.record(), None);
    for request in bumper.proxy.requests(Filter::new("*", "configmaps")) {
        assert_eq!(request.namespace, home.name, "{request:?}");
    }
    assert_eq!(bumper.complaints(), [Value::Null; 0]);
}

#[test]
fn an_argo_rollout_restarts_without_a_new_revision() {
    PLANE.install(ROLLOUT);
    let ns = PLANE.namespace();
    let app = ns.configmap("app");
    let template = json!({"spec": {"containers": [{"name": "web", "envFrom": [{"configMapRef": {"name": "app"}}]}]}});
    let body = json!({"spec": {"template": template}});
    let outsider = create(&ns, ROLLOUT, "outsider", body.clone());
    let web = create(&ns, ROLLOUT, "web", body.with(json!({"metadata": {"annotations": {"bumper.dev/auto": "true"}}})));
    let bumper = start(&ns, "argo-rollout.yaml", &[&web]);
    assert_eq!(web.get()["spec"], json!({"template": template}));

    app.edit();
    web.wait_for_counter(1);

    bumper.wait_until_idle();
    let spec = &web.get()["spec"];
    assert!(spec["restartAt"].as_str().unwrap().parse::<k8s_openapi::jiff::Timestamp>().is_ok(), "{spec}");
    assert_eq!(spec["template"], template);
    assert_eq!((web.counter(), outsider.record()), (1, None));
}

/// A workload that has Reloader's `auto` and these annotations, and uses the ConfigMap and the Secret `app`.
fn reloaded(annotations: Value) -> Value {
    let annotations = json!({"reloader.stakater.com/auto": "true"}).with(annotations);
    let template = json!({"spec": workload::pod(workload::env_from("app"))});
    json!({"metadata": {"annotations": annotations}, "spec": {"template": template}})
}

fn template_counter(object: &Value) -> &Value {
    &object["spec"]["template"]["metadata"]["annotations"]["bumper.dev/counter"]
}

#[test]
fn each_of_reloaders_strategies_for_argo_rollouts_has_its_rule() {
    // The other example for Rollouts would write to the same objects, so this one has a control plane of its own.
    let plane = Plane::borrow();
    plane.install(ROLLOUT);
    let ns = plane.namespace();
    let (app, _secret) = (ns.configmap("app"), ns.create(workload::secret("app")));
    let [unset, rollout, restart] = [None, Some("rollout"), Some("restart")].map(|strategy| {
        let body = reloaded(json!({"reloader.stakater.com/rollout-strategy": strategy}));
        create(&ns, ROLLOUT, strategy.unwrap_or("unset"), body)
    });
    let bumper = start(&ns, "reloader-argo-rollouts.yaml", &[&unset, &rollout, &restart]);

    app.edit();

    bumper.wait_for_metric("bumper_bumps_total", 3);
    bumper.wait_until_idle();
    for object in [unset.get(), rollout.get()] {
        assert_eq!((template_counter(&object), &object["spec"]["restartAt"]), (&json!("1"), &Value::Null));
    }
    let restarted = restart.get();
    assert!(restarted["spec"]["restartAt"].is_string(), "{restarted}");
    assert_eq!(restarted["spec"]["template"], reloaded(json!({}))["spec"]["template"]);
    assert_eq!(restart.events("InvalidAnnotation"), [Value::Null; 0]);
}

#[test]
fn a_deployment_config_gets_the_counter_in_its_template() {
    PLANE.install(DEPLOYMENT_CONFIG);
    let ns = PLANE.namespace();
    let (_app, secret) = (ns.configmap("app"), ns.create(workload::secret("app")));
    let outsider = create(&ns, DEPLOYMENT_CONFIG, "outsider", reloaded(json!({"reloader.stakater.com/auto": null})));
    let web = create(&ns, DEPLOYMENT_CONFIG, "web", reloaded(json!({})));
    let bumper = start(&ns, "deployment-config.yaml", &[&web]);
    assert_eq!(web.get()["spec"], reloaded(json!({}))["spec"]);

    secret.edit();

    web.wait_until("be bumped", |object| template_counter(object) == "1");
    bumper.wait_until_idle();
    assert_eq!(outsider.record(), None);
}

#[test]
fn the_prometheus_operator_finds_the_counter_in_pod_metadata() {
    PLANE.install(PROMETHEUS);
    PLANE.install(ALERTMANAGER);
    let ns = PLANE.namespace();
    let targets = ns.configmap("targets");
    let token = ns.create(SECRET.reference().with(json!({"metadata": {"name": "token"}})));
    let spec = json!({"configMaps": ["targets"], "podMetadata": {"annotations": {"team": "a"}}});
    let prometheus = create(&ns, PROMETHEUS, "main", json!({"spec": spec}));
    let alertmanager = create(&ns, ALERTMANAGER, "main", json!({"spec": {"secrets": ["token"]}}));
    let bumper = start(&ns, "prometheus-operator.yaml", &[&prometheus, &alertmanager]);

    targets.edit();
    token.patch(json!({"stringData": {"value": "second"}}));

    bumper.wait_for_metric("bumper_bumps_total", 2);
    let annotations = |object: &Object| object.get()["spec"]["podMetadata"]["annotations"].take();
    assert_eq!(annotations(&prometheus), json!({"team": "a", "bumper.dev/counter": "1"}));
    assert_eq!(annotations(&alertmanager), json!({"bumper.dev/counter": "1"}));
}

#[test]
fn an_opentelemetry_collector_passes_on_only_the_counter_and_a_sidecar_is_left_alone() {
    PLANE.install(COLLECTOR);
    let ns = PLANE.namespace();
    let rules = ns.configmap("rules");
    let body = json!({
        "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}},
        "spec": {"configmaps": [{"name": "rules", "mountpath": "/etc/rules"}]},
    });
    let sidecar = create(&ns, COLLECTOR, "sidecar", body.clone().with(json!({"spec": {"mode": "sidecar"}})));
    let collector = create(&ns, COLLECTOR, "main", body);
    let bumper = start(&ns, "opentelemetry-operator.yaml", &[&collector]);
    let example = fs::read_to_string(repository().join("manifests/examples/opentelemetry-operator.yaml")).unwrap();
    let patterns = example.lines().filter_map(|line| Some(line.split_once("--annotations-filter=")?.1));
    let filters = regex::RegexSet::new(patterns).unwrap();
    let passed_on = |object: &Value| -> Vec<String> {
        let maps = [&object["metadata"]["annotations"], &object["spec"]["podAnnotations"]];
        let keys = maps.into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
        keys.filter(|key| !filters.is_match(key)).cloned().collect()
    };

    rules.edit();

    let bumped = collector.wait_until("be bumped", |object| object["spec"]["podAnnotations"].is_object());
    bumper.wait_until_idle();
    assert_eq!((passed_on(&bumped), sidecar.record()), (vec!["bumper.dev/counter".into()], None));
}

#[test]
fn with_controllers_the_staged_example_stops_a_bad_change_at_the_first_deployment() {
    let plane = copying::plane();
    let _kubelet = kubelet::Kubelet::start(&plane);
    let ns = plane.namespace();
    let app = ns.configmap("app");
    let [first, second] = ["first", "second"].map(|name| {
        let manifest = workload::manifest(DEPLOYMENT, name, workload::auto(), workload::pod_using("app"));
        // The Deployment gives up long before the example's deadline.
        ns.create(manifest.with(json!({"spec": {"progressDeadlineSeconds": 2}})))
    });
    let bumper = start(&ns, "staged.yaml", &[&first, &second]);
    for deployment in [&first, &second] {
        deployment.wait_for_pods(&["first"]);
    }

    app.set("bad");

    bumper.wait_for_metric("bumper_halted", 1);
    assert_eq!([first.counter(), second.counter()], [1, 0]);
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

/// Returns bumper's error if it refuses the config.
fn objection(config: &str) -> Option<String> {
    let dir = scratch_dir();
    fs::write(dir.join("config.yaml"), config).unwrap();
    let rbac = command(&["rbac", "--config", "config.yaml"], &[], &dir);
    (rbac.exit_code() != Some(0)).then(|| rbac.stderr())
}

#[test]
fn every_example_loads() {
    assert!(objection("rules: [{name: incomplete}]").is_some());

    let examples = files("manifests/examples", "yaml");
    assert!(examples.len() >= 3, "{examples:?}");
    for example in examples {
        assert_eq!(objection(&fs::read_to_string(&example).unwrap()), None, "{}", example.display());
    }
}
