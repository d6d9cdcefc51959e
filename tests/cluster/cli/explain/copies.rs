//! `bumper explain` on copies and their owners. These are the parts of one test, in which the Mirror `push` and the
//! propagation `pull` copy `platform/app`.

use super::{expect, find};
use crate::support::cli::{Account, Cli};
use crate::support::workload::{auto, deployment, pod_using};
use crate::support::*;

const MARK: &str = "bumper.dev/copy";

/// Explains a ConfigMap that does not exist.
#[track_caller]
fn absent(cli: &Cli, ns: &Namespace, name: &str) -> Value {
    let outcome = cli.run(&format!("explain cm/{name} -n {} -o json", ns.name)).expect(1);
    assert_mentions(&outcome.stderr, &["was not found"]);
    serde_json::from_str(&outcome.stdout).unwrap_or_default()
}

pub fn assert_origins(bumper: &Bumper, pushed: &Namespace, pulled: &Namespace) {
    let cli = bumper.cli();
    let tree = cli.json("explain mirror/push");
    expect(&tree, &["status"], "up to date", &["1 of 1"]);
    expect(&tree, &["sources", "ConfigMap/platform/app"], "ok", &[]);
    assert_mentions(&find(&tree, "copies").unwrap().to_string(), &["pushed/app"]);
    expect(&cli.json("explain cmp/pull -n pulled"), &["copies", "pulled/pull-app"], "up to date", &["platform/app"]);
    expect(&cli.json("explain cm/app -n pushed"), &["origin"], "up to date", &["platform/app", "mirror/push"]);

    let viewer = pushed.cli().without_config().as_user(&Account::with_role(pushed, "view"));
    expect(&viewer.json("explain cm/app"), &["origin"], "unknown", &["platform/app", "mirror/push", "you may not"]);
    expect(&absent(&viewer, pushed, "other"), &["Mirrors"], "unknown", &["you may not list"]);

    // The chart adds these rights to `view`.
    let account = Account::with_role(pulled, "view");
    account.allow(&["configmappropagations"], &["get", "list"]);
    let viewer = pulled.cli().without_config().as_user(&account);
    let tree = viewer.json("explain cm/pull-app");
    expect(&tree, &["origin", "pulled/pull", "source ConfigMap/platform/app"], "unknown", &["you may not"]);
    expect(&tree, &["origin", "pulled/pull", "status"], "up to date", &[]);
    expect(&absent(&viewer, pulled, "pull-other"), &["pulled/pull", "platform/other"], "unknown", &["you may not"]);
    expect(&viewer.json("explain cmp/pull"), &["sources"], "unknown", &["platform"]);
    pulled.object(CONFIGMAP, "pull-app").label(copying::CONSENT, Value::Null);
    expect(&viewer.json("explain cm/pull-app"), &["origin"], "not followed", &["detached"]);
}

pub fn assert_missing_copies(bumper: &Bumper, platform: &Namespace, pushed: &Namespace, pulled: &Namespace) {
    let cli = bumper.cli();
    platform.create(configmap("private").with(json!({"metadata": {"annotations": {"bumper.dev/no-copy": "true"}}})));
    platform.configmap("ca");
    expect(&absent(&cli, pushed, "private"), &["Mirror/push", "platform/private"], "not followed", &["no-copy"]);
    expect(&absent(&cli, pushed, "typo"), &["Mirror/push", "platform/typo"], "missing", &[]);
    expect(&absent(&cli, pulled, "pull-ca"), &["pulled/pull", "platform/ca"], "not followed", &["consent"]);
    expect(&absent(&cli, pulled, "app"), &["Mirror/push", "namespace pulled"], "not followed", &["to.namespaces"]);
    assert_eq!(absent(&cli, pulled, "typo"), Value::Null, "no owner has to do with it");

    // This Mirror copies a copy, to the namespaces with a label.
    let to = json!({"namespaceSelector": {"matchLabels": {"tls": "yes"}}});
    let spec = json!({"kind": "ConfigMap", "from": {"namespaces": ["pushed"], "names": ["ca"]}, "to": to});
    let mirror = platform.plane.mirror("onward", spec);
    pushed.object(CONFIGMAP, "ca").wait_for_value("first");
    deployment(pulled, "client", auto(), pod_using("ca"));
    let tree = cli.json("explain deploy/client -n pulled");
    expect(&tree, &["configmap/ca", "Mirror/onward", "namespace pulled"], "not followed", &["tls=yes"]);
    let obstacle = pulled.configmap("ca");
    let paste = |node: Option<&Value>| cli.without_config().shell(node.unwrap()["fix"].as_str().unwrap()).expect(0);
    paste(find(find(&tree, "Mirror/onward").unwrap(), "namespace pulled"));
    mirror.wait_for_reason("Collision");
    expect(&cli.json("explain cm/ca -n pulled"), &["Mirror/onward", "this copy"], "failed", &["Collision", "rename"]);
    expect(&cli.json("explain mirror/onward"), &["copies", "pulled/ca"], "failed", &["Collision"]);

    mirror.patch_spec(json!({"suspend": true}));
    mirror.wait_for_reason("Suspended");
    obstacle.delete();
    let tree = absent(&cli, pulled, "ca");
    expect(&tree, &["Mirror/onward", "status"], "held", &["Suspended"]);
    paste(find(find(&tree, "Mirror/onward").unwrap(), "status"));
    mirror.wait_for_copies(1);
    let tree = cli.json("explain cm/ca -n pulled");
    expect(&tree, &["origin of ConfigMap/pushed/ca"], "up to date", &["platform/ca", "mirror/push"]);

    let suspend = r#"--patch={"spec":{"suspend":true}}"#;
    platform.kubectl(&["patch", "mirror/onward", "--type=merge", "--field-manager=kustomize-controller", suspend]);
    mirror.wait_for_reason("Suspended");
    let text = cli.run("explain mirror/onward").expect(0).stdout;
    assert!(text.contains("hint: remove `spec.suspend` in the manifest") && !text.contains("fix: "), "{text}");
    mirror.patch_spec(json!({"suspend": false}));
}

pub fn assert_marks_are_untrusted(bumper: Bumper, pushed: &Namespace) {
    let (cli, copy) = (bumper.cli(), pushed.object(CONFIGMAP, "app"));
    let mark: Value = serde_json::from_str(&copy.annotation(MARK).unwrap()).unwrap();
    bumper.stop();
    copy.edit();
    expect(&cli.json("explain cm/app -n pushed"), &["origin"], "pending", &["differs"]);
    for (forged, state, words) in [
        (json!({"source": "pulled/pull-app"}), "not followed", "does not ask for this copy"),
        (json!({"uid": "another"}), "unknown", "is gone"),
        (json!({"owner": "Mirror/../odd\u{1b}[2J"}), "not followed", "not valid names"),
        (json!({"source": "platform/odd?watch=1"}), "not followed", "not valid names"),
    ] {
        copy.annotate(MARK, mark.clone().with(forged).to_string());
        expect(&cli.json("explain cm/app -n pushed"), &["origin"], state, &[words]);
    }
    assert!(cli.proxy.requests(Filter::ANY).iter().all(|request| !request.name.contains("odd")));
}
