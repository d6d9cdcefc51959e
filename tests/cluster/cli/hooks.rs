//! The Job in `manifests/examples/wait`. No pod runs here, so the tests run its command, with its config and its
//! ServiceAccount. `make e2e` runs the Helm hook with real pods.

use std::fs;
use std::path::Path;

use super::wait::{expect_step, finish, stall};
use crate::support::cli::{Account, Cli, Outcome};
use crate::support::workload::{auto, deployment, env_from, pod, secret};
use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/examples/wait");
const JOB: Kind = Kind { group: "batch", version: "v1", name: "Job", plural: "jobs" };

/// Applies the example as docs/restarts.md says for Flux, beside an app whose ConfigMap has this value.
fn apply(ns: &Namespace, config: &Value, value: &str) {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/restarts.md")).unwrap();
    let mut blocks = page.split("```").filter_map(|block| block.strip_prefix("yaml\n"));
    let kustomization = blocks.find(|block| block.contains("configMapGenerator")).unwrap();

    let dir = scratch_dir();
    fs::create_dir(dir.join("wait")).unwrap();
    for file in ["kustomization.yaml", "job.yaml"] {
        let text = fs::read_to_string(Path::new(EXAMPLE).join(file)).unwrap();
        fs::write(dir.join("wait").join(file), text.replace("# - {apiGroups", "- {apiGroups")).unwrap();
    }
    let app = configmap("app").with(json!({"data": {"value": value}}));
    let web = workload::manifest(DEPLOYMENT, "web", auto(), pod(env_from("app")));
    let web = web.with(json!({"metadata": {"labels": {"app.kubernetes.io/name": "web"}}}));
    for (file, content) in [("wait/config.yaml", config), ("configmap.yaml", &app), ("deployment.yaml", &web)] {
        fs::write(dir.join(file), content.to_string()).unwrap();
    }
    fs::write(dir.join("kustomization.yaml"), kustomization).unwrap();
    // Like Flux, `--force` replaces a Job whose template has changed.
    ns.kubectl(&["apply", "--force", "--cascade=background", "--kustomize", dir.to_str().unwrap()]);
}

/// Returns the Job's ServiceAccount at a shell, and the Job's arguments with this timeout.
fn job(ns: &Namespace, timeout: &str) -> (Cli, String) {
    let pod = ns.object(JOB, "bumper-wait").get()["spec"]["template"]["spec"].take();
    let config = ns.object(CONFIGMAP, pod["volumes"][0]["configMap"]["name"].as_str().unwrap()).get();
    let mount = scratch_dir();
    fs::write(mount.join("config.yaml"), config["data"]["config.yaml"].as_str().unwrap()).unwrap();
    let container = &pod["containers"][0];
    let args: Vec<_> = container["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    let args =
        args.join(" ").replace(container["volumeMounts"][0]["mountPath"].as_str().unwrap(), mount.to_str().unwrap());

    let name = pod["serviceAccountName"].as_str().unwrap().to_owned();
    let path = format!("/api/v1/namespaces/{}/serviceaccounts/{name}/token", ns.name);
    let token = ns.plane.admin.post(&path, &json!({"spec": {}}))["status"]["token"].as_str().unwrap().to_owned();
    let cli = ns.cli().without_config().as_user(&Account { ns: ns.clone(), token, name });
    wait_until("the Role to apply", || cli.shell("kubectl auth can-i list configmaps").code == Some(0));
    (cli, args.replace("--timeout=4m", &format!("--timeout={timeout}")))
}

/// The content of a ConfigMap can be compared under this rule only by someone who knows the rule.
fn config() -> Value {
    json!({"secrets": true, "rules": [{"preset": "workloads", "quiet": "0s", "content": "all"}]})
}

#[test]
fn the_job_does_not_pass_before_bumper_has_acted_and_then_gives_the_outcome() {
    let ns = Namespace::new();
    ns.create(secret("app"));
    apply(&ns, &config(), "first");
    let web = ns.object(DEPLOYMENT, "web");
    finish(&web);
    let expect_timeout = |state: &str| {
        let (cli, args) = job(&ns, "3s");
        assert_mentions(&cli.run(&args).expect(1).stderr, &["timed out", state]);
    };
    expect_timeout("deployment/web: not adopted");

    let setup = workload::setup(&ns, &["bumper"]).rule(config()["rules"][0].take()).start().stop();
    apply(&ns, &config(), "bad");
    expect_timeout("deployment/web: pending (a bump is owed for configmap/app)");

    let (cli, args) = job(&ns, "4m");
    let waiter = cli.spawn(&args);
    let _bumper = setup.start();
    expect_step(&waiter, "deployment/web: rolling");
    stall(&web);
    assert_mentions(&Outcome::of(&waiter).expect(1).stderr, &["deployment/web: failed"]);

    apply(&ns, &config(), "good");
    let waiter = cli.spawn(&args);
    expect_step(&waiter, "deployment/web: rolling");
    finish(&web);
    assert_mentions(&Outcome::of(&waiter).expect(0).both(), &["deployment/web: done"]);
}

#[test]
fn the_job_fails_if_bumper_follows_none_of_its_workloads() {
    let ns = Namespace::new();
    apply(&ns, &config(), "first");
    ns.object(DEPLOYMENT, "web").annotate("bumper.dev/auto", Value::Null);
    deployment(&ns, "other", auto(), workload::pod_using("app"));

    let (cli, args) = job(&ns, "4m");
    assert_mentions(&cli.run(&args).expect(1).stderr, &["no dependent matches the selector"]);
}

#[test]
fn under_a_kustomization_the_job_is_replaced_exactly_when_the_apps_config_changes() {
    let ns = Namespace::new();
    let [first, unchanged, changed] = ["first", "first", "second"].map(|value| {
        apply(&ns, &config(), value);
        ns.object(JOB, "bumper-wait").get()["metadata"]["uid"].take()
    });
    assert_eq!(first, unchanged);
    assert_ne!(first, changed);
}

#[test]
fn the_helm_hook_has_the_same_rights_as_the_job() {
    let [hook, job] = ["helm-hook.yaml", "job.yaml"].map(|file| {
        let text = fs::read_to_string(Path::new(EXAMPLE).join(file)).unwrap();
        let objects: Vec<Value> = serde_saphyr::from_str_multiple(&text).unwrap();
        objects.into_iter().find(|object| object["kind"] == "Role").unwrap()["rules"].take()
    });
    assert_eq!(hook, job);
}
