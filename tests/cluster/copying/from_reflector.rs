//! The steps of docs/migration.md, run as they are written there. Reflector itself does not run.

use crate::support::*;

const PREFIX: &str = "reflector.v1.k8s.emberstack.com/";
/// Namespaces whose names kubectl's YAML takes for something else, unless they are quoted.
const ODD_NAMES: [&str; 6] = ["no", "y", "1e3", "0x1f", "010", "2026-01-01"];

fn secret(name: &str, annotations: &[(&str, &str)]) -> Value {
    let annotations: Value = annotations.iter().map(|(key, value)| (format!("{PREFIX}{key}"), json!(value))).collect();
    let content = if name == "pull" {
        json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{}"}})
    } else {
        json!({"type": "kubernetes.io/tls", "stringData": {"tls.crt": "one", "tls.key": "private"}})
    };
    SECRET.object(name).with(content).with(json!({"metadata": {"annotations": annotations}}))
}

/// A copy with the annotations that Reflector writes.
fn reflection(name: &str, source: &str, is_automatic: &str) -> Value {
    let written = [("reflected-version", "1"), ("reflected-at", "2026-01-01T00:00:00.0000000+00:00")];
    secret(name, &[written, [("reflects", source), ("auto-reflects", is_automatic)]].concat())
}

fn documented_steps() -> String {
    let blocks = include_str!("../../../docs/migration.md").split("```sh\n").skip(1);
    blocks.map(|block| block.split_once("```").unwrap().0).collect()
}

/// A hand-made copy with metadata of its own, some of which kubectl's YAML would misread unless it is quoted.
fn labelled_reflection() -> Value {
    let odd = ["~", "<<", "=", "", " a: b #c ", "0o7", "1_000", "12:30", "--- x", "größe", &"long  text ".repeat(30)];
    let annotations: Value = odd.iter().enumerate().map(|(n, value)| (format!("example.com/{n}"), *value)).collect();
    let labels: Value = ODD_NAMES.into_iter().map(|text| (text, text)).chain([("follow", "yes")]).collect();
    reflection("tls", "platform/tls", "False").with(json!({"metadata": {"labels": labels, "annotations": annotations}}))
}

#[test]
fn all_but_some_namespaces_keep_their_copies_and_a_hand_made_one_keeps_its_metadata() {
    let plane = copying::plane();
    let [home, platform, shop, own, sandbox] =
        ["bumper", "platform", "shop", "own", "sandbox"].map(|name| plane.namespace_named(name));
    let allowed = ("reflection-allowed-namespaces", "^(?!(?:sandbox|kube-system)$).*");
    let issued = secret("tls", &[("reflection-allowed", "true"), ("reflection-auto-enabled", "true"), allowed]);
    let source = platform.create(issued.clone());
    let copies = [shop.create(reflection("tls", "platform/tls", "True")), own.create(labelled_reflection())];
    let uses = json!({"envFrom": [{"secretRef": {"name": "tls"}}]});
    let web = workload::deployment(&own, "web", workload::auto(), workload::pod(uses));
    let kinds = [DEPLOYMENT.reference()];
    let rule = json!({"preset": "workloads", "kinds": kinds, "quiet": "0s", "sourceSelector": "follow=yes"});
    let bumper = copying::setup_with_rules(&home, json!([rule])).config(json!({"secrets": true})).start();
    web.wait_for_record();

    let migrate = "bumper migrate reflector --controller-namespace bumper";
    let steps = format!(
        "set -e; {migrate} > mirrors.yaml; kubectl apply -f mirrors.yaml
         kubectl wait --for=condition=Ready -f mirrors.yaml --timeout=2m
         {migrate} | grep -v '^#' > again.yaml; grep -v '^#' mirrors.yaml | diff - again.yaml"
    );
    home.cli().without_config().shell(&steps).expect(0);

    source.delete();
    copies[0].wait_until_gone();
    platform.create(issued.with(json!({"stringData": {"tls.crt": "two"}})));
    let data = source.get()["data"].take();
    let late = plane.namespace_named("late").object(SECRET, "tls");
    for copy in copies.iter().chain([&late]) {
        copy.wait_until("the new certificate", |copy| copy["data"] == data);
    }
    web.wait_for_counter(1);
    bumper.settle_copies();
    assert!(sandbox.names(SECRET).is_empty());

    copies[1].delete();
    let restored = copies[1].wait_until("be created again", |copy| copy["data"].is_object());
    for field in ["labels", "annotations"] {
        let made = labelled_reflection()["metadata"][field].take();
        for (key, value) in made.as_object().unwrap().iter().filter(|(key, _)| !key.starts_with(PREFIX)) {
            assert_eq!(restored["metadata"][field][key], *value, "{key}");
        }
    }
}

#[test]
fn the_documented_steps_keep_every_copy_restart_nothing_and_pass_on_the_next_rotation() {
    let plane = copying::plane();
    let (home, platform, outsider) = (plane.namespace(), plane.namespace_named("platform"), plane.namespace());
    let kube_system = Namespace { plane: plane.clone(), name: "kube-system".into() };
    workload::deployment(&kube_system, "reflector", json!({}), workload::pod(json!({})));
    let automatic = |name, key, list: &str| {
        let source = secret(name, &[("reflection-allowed", "true"), ("reflection-auto-enabled", "true"), (key, list)]);
        platform.create(source.with(json!({"metadata": {"labels": {"private": "yes"}}})))
    };
    let tls = automatic("tls", "reflection-allowed-namespaces", &format!("team-.*,{}", ODD_NAMES.join(",")));
    let pull = automatic("pull", "reflection-auto-namespaces-selector", "tenant");

    let (mut copies, mut workloads) = (Vec::new(), Vec::new());
    for name in (0..24).map(|n| format!("team-{n}")).chain(ODD_NAMES.map(String::from)) {
        let ns = plane.namespace_named(&name);
        ns.label("tenant", "yes");
        copies.push((ns.create(reflection("tls", "platform/tls", "True")), &tls));
        copies.push((ns.create(reflection("pull", "platform/pull", "True")), &pull));
        let uses = json!({"envFrom": [{"secretRef": {"name": "tls"}}]});
        workloads.push(workload::deployment(&ns, "web", workload::auto(), workload::pod(uses)));
    }
    let hand_made = reflection("own-name", "platform/tls", "False").with(json!({"type": "Opaque"}));
    copies.push((workloads[0].ns.create(hand_made), &tls));
    let uninvited = outsider.create(reflection("tls", "platform/tls", "False"));
    let untouched = uninvited.get();
    let before: Vec<_> = copies.iter().map(|(copy, _)| copy.get()).collect();
    let rules = json!([{"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s"}]);
    let bumper = copying::setup_with_rules(&home, rules).config(json!({"secrets": true})).start();
    let expect_bumps = |count| bumper.expect_counters(&workloads.iter().map(|it| (it, count)).collect::<Vec<_>>());
    expect_bumps(0);

    let cli = home.cli().without_config();
    let printed = cli.run("migrate reflector").expect(0);
    assert_eq!(cli.proxy.writes().len(), 0);
    assert_mentions(&printed.both(), &["Mirrors: 3. Notes: 1.", &format!("{}/tls is left out", outsider.name)]);
    // Before the annotations go, a second run must print the same Mirrors.
    let second_run = "bumper migrate reflector | cmp - mirrors.yaml\nr=reflector";
    cli.shell(&format!("set -e\n{}", documented_steps().replace("r=reflector", second_run))).expect(0);

    bumper.settle_copies();
    expect_bumps(0);
    assert!(
        !json!([tls.get(), pull.get()].map(|it| it["metadata"]["annotations"].clone())).to_string().contains(PREFIX)
    );
    for ((copy, _), before) in copies.iter().zip(&before) {
        let after = copy.get();
        // An object that had been absent for a moment would have a new uid.
        for field in ["/metadata/uid", "/data", "/type", "/metadata/labels/private"] {
            assert_eq!(after.pointer(field), before.pointer(field), "{field} of {}/{}", copy.ns.name, copy.name);
        }
        assert_eq!(copy.annotation(&format!("{PREFIX}reflects")), None);
    }
    let mirrors = plane.cluster_scope();
    for name in mirrors.names(MIRROR) {
        assert_ne!(mirrors.object(MIRROR, &name).get()["spec"]["takeOver"], "Identical");
    }

    tls.set_key("tls.crt", "two");
    pull.set_key(".dockerconfigjson", r#"{"auths":{}}"#);
    for (copy, source) in &copies {
        let data = source.get()["data"].take();
        copy.wait_until("the rotation", |copy| copy["data"] == data);
    }
    expect_bumps(1);
    assert_eq!(uninvited.get(), untouched);
    let newcomer = plane.namespace_named("team-new").object(SECRET, "tls");
    wait_until("a later namespace to get its copy", || newcomer.exists());
}
