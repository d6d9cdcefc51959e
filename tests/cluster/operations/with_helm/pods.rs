//! The Deployment's pods: their image, user, volumes and address.

use super::*;
use crate::support::todays_binary;

#[test]
#[ignore = "needs Helm: make test-chart"]
fn the_secrets_that_notify_names_are_mounted_at_its_paths() {
    let chat = json!({"urlFile": "/etc/bumper/notify/chat/url", "format": "slack"});
    let signed = chat.clone().with(json!({"signingKeyFile": "/etc/bumper/notify/hooks/key"}));
    let objects =
        render("home", json!({"config": {"notify": [chat, signed, {"urlFile": "/own/url", "format": "teams"}]}}));
    let pod = &one(&objects, "Deployment")["spec"]["template"]["spec"];
    let secret = |name: &str, key: &str| {
        let items = json!([{"key": key, "path": format!("notify/{name}/{key}")}]);
        json!({"secret": {"name": name, "optional": true, "items": items}})
    };
    assert_eq!(pod["containers"][0]["volumeMounts"][0]["mountPath"], "/etc/bumper");
    let sources = pod["volumes"][0]["projected"]["sources"].as_array().unwrap();
    assert_eq!(sources[1..], [secret("chat", "url"), secret("hooks", "key")]);
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn so_are_the_token_and_the_authority_for_prometheus() {
    let [token, ca] = ["token", "ca.crt"].map(|key| format!("/etc/bumper/prometheus/access/{key}"));
    let prometheus = json!({"url": "https://prometheus.example.com", "tokenFile": token, "caFile": ca});
    let rollout = json!({"steps": [1, "approve"], "checks": [{"name": "up", "query": "up", "min": 0.5}]});
    let rule = json!({"preset": "workloads", "health": {"restarts": 3}, "rollout": rollout});
    let objects = render("home", json!({"config": {"prometheus": prometheus, "rules": [rule]}}));
    let sources = &one(&objects, "Deployment")["spec"]["template"]["spec"]["volumes"][0]["projected"]["sources"];
    let paths = [1, 2].map(|position| &sources[position]["secret"]["items"][0]["path"]);
    assert_eq!(paths, ["prometheus/access/token", "prometheus/access/ca.crt"]);
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn a_config_change_rolls_the_pods() {
    let template = |values| one(&render("home", values), "Deployment")["spec"]["template"].clone();
    assert_ne!(template(json!({})), template(json!({"config": {"secrets": true}})));
    assert_eq!(template(json!({})), template(json!({"replicas": 3})));
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn the_image_is_of_this_version_unless_named() {
    let image = |image: Value| {
        let objects = render("home", json!({"image": image}));
        one(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    let digest = format!("sha256:{}", "0".repeat(64));
    assert_eq!(image(json!({})), concat!("bumper:", env!("CARGO_PKG_VERSION")));
    assert_eq!(image(json!({"repository": "mine", "tag": "x"})), "mine:x");
    assert_eq!(image(json!({"tag": "x", "digest": digest})), format!("bumper@{digest}"));
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn a_global_registry_replaces_that_of_the_repository() {
    for (repository, path) in [("bumper", "bumper"), ("team/bumper", "team/bumper"), ("a.example:5000/b/c", "b/c")] {
        let image = json!({"repository": repository, "tag": "x"});
        let pod = pod(json!({"image": image, "global": {"imageRegistry": "mirror.example/all"}}));
        assert_eq!(pod["containers"][0]["image"], format!("mirror.example/all/{path}:x"));
    }
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn no_user_or_group_id_is_fixed() {
    let pod = pod(json!({}));
    assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
    for field in ["runAsUser", "runAsGroup", "fsGroup"] {
        assert!(!pod.to_string().contains(field), "{field} is set");
    }
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn extra_volumes_come_after_the_config() {
    let (volume, mount) =
        (json!({"name": "ca", "secret": {"secretName": "ca"}}), json!({"name": "ca", "mountPath": "/ca"}));
    let pod = pod(json!({"extraVolumes": [volume], "extraVolumeMounts": [mount]}));
    assert_eq!((&pod["volumes"][0]["name"], &pod["volumes"][1]), (&json!("config"), &volume));
    assert_eq!(pod["containers"][0]["volumeMounts"][1], mount);
}

/// Runs `bumper run` with the flag `$2`, and prints the loopback addresses on which it answers. `$1` is the sysctl that
/// keeps IPv4 from IPv6 sockets. The script must run in a network namespace of its own.
const PROBE_BOTH_FAMILIES: &str = r#"set -e
ip link set lo up
echo "$1" >/proc/sys/net/ipv6/bindv6only
"$0" run "$2" &
curl -s -o /dev/null --retry 20 --retry-connrefused --retry-delay 1 http://127.0.0.1:8080/healthz
for host in 127.0.0.1 '[::1]'; do
  if curl -sfg -o /dev/null --max-time 10 "http://$host:8080/healthz"; then echo "$host"; fi
done"#;

#[test]
#[ignore = "needs Helm: make test-chart"]
fn the_pods_answer_over_ipv6_and_ipv4_unless_listen_host_says_otherwise() {
    let cluster = json!({"server": "http://127.0.0.1:1"});
    let kubeconfig = file(&json!({
        "current-context": "none",
        "clusters": [{"name": "none", "cluster": cluster}],
        "contexts": [{"name": "none", "context": {"cluster": "none"}}],
    }));
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    for (values, ipv6_only_sockets, expected) in [
        (json!({}), "0", "127.0.0.1\n[::1]\n"),
        (json!({}), "1", "127.0.0.1\n[::1]\n"),
        (json!({"listenHost": "0.0.0.0"}), "0", "127.0.0.1\n"),
    ] {
        let pod = pod(values);
        let mut flags = pod["containers"][0]["args"].as_array().unwrap().iter().filter_map(Value::as_str);
        let listen = flags.find(|flag| flag.starts_with("--listen=")).unwrap();
        // With its own network, bumper listens on no interface of this machine. With its own pids, it ends with the script.
        let apart = ["--map-root-user", "--net", "--pid", "--fork", "--kill-child"];
        let script = ["sh", "-c", PROBE_BOTH_FAMILIES, todays_binary().to_str().unwrap(), ipv6_only_sockets, listen];
        let env = [("PATH", &*path), ("KUBECONFIG", &kubeconfig)];
        let probe = Process::spawn(Path::new("unshare"), &[&apart[..], &script].concat(), &env, &scratch_dir());
        assert_eq!(output(probe).unwrap(), expected, "with {listen} and bindv6only={ipv6_only_sockets}");
    }
}

fn pod(values: Value) -> Value {
    one(&render("home", values), "Deployment")["spec"]["template"]["spec"].clone()
}
