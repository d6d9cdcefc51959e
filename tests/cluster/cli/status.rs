//! `bumper status`: its table, its states, where it finds its config, and what it costs.

use crate::support::cli::{Account, states};
use crate::support::workload::{auto, deployment, env_from, pod, secret};
use crate::support::*;

/// The cells of each line of a table.
fn cells(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect()
}

#[test]
fn the_counter_and_the_last_bump_read_the_same_in_every_format() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    app.edit();
    bumper.expect_counters(&[(&web, 1)]);
    let cli = bumper.cli();

    let outcome = cli.run("status").expect(0);
    let table = cells(&outcome.stdout);
    assert_eq!(table.len(), 2, "{table:?}");
    assert_eq!(table[0], ["NAME", "RULE", "COUNTER", "STATE", "LAST-BUMP", "CAUSE", "ROLLOUT"]);
    assert_eq!((&table[1][..4], table[1][5]), (&["model/web", "models", "1", "up to date"][..], "configmap/app"));
    assert!(table[1][4].starts_with(|first: char| first.is_ascii_digit()), "{table:?}");
    assert_eq!(outcome.stderr, "");

    let (json, record) = (cli.json("status"), serde_json::from_str::<Value>(&web.wait_for_record()).unwrap());
    let item = json!({
        "namespace": ns.name, "name": "web", "rule": "models", "counter": 1, "state": "up to date",
        "lastBump": {"at": record["last"]["at"], "by": ["configmap/app"]}, "rollout": "unobserved",
    });
    assert_eq!(json["items"], json!([MODEL.reference().with(item)]));
    assert_eq!(serde_saphyr::from_str::<Value>(&cli.run("status -o yaml").expect(0).stdout).unwrap(), json);
}

#[test]
fn each_state_foretells_what_the_controller_then_does() {
    let ns = Namespace::new();
    let (app, _db) = (ns.configmap("app"), ns.configmap("db"));
    let [behind, paused] = ["behind", "paused"].map(|name| ns.model(name, &["app"]));
    let (current, orphan) = (ns.model("current", &["db"]), ns.model("orphan", &["absent"]));
    paused.annotate("bumper.dev/pause", "true");
    let (cli, setup) = (ns.cli(), ns.bumper().start().stop());
    app.edit();
    let new = ns.model("new", &["app"]);

    let before =
        ["behind: pending", "current: up to date", "new: not adopted", "orphan: missing source", "paused: held"];
    assert_eq!(states(&cli.json("status")), before);
    assert_eq!(outline(&cli.proxy.writes()), [""; 0]);

    setup.start().expect_counters(&[(&behind, 1), (&current, 0), (&new, 0), (&orphan, 0), (&paused, 0)]);
    let after = ["behind: up to date", "current: up to date", "new: up to date", before[3], before[4]];
    assert_eq!(states(&cli.json("status")), after);
}

#[test]
fn a_secret_that_is_not_followed_is_named() {
    let ns = Namespace::new();
    ns.configmap("app");
    ns.create(secret("app"));
    deployment(&ns, "web", auto(), pod(env_from("app")));
    let admin = ns.bumper().preset("workloads").start().cli();
    let team = admin.without_config().as_user(&Account::with_role(&ns, "edit"));

    for cli in [&admin, &team] {
        let notes = cli.run("status").expect(0).stderr;
        assert_mentions(&notes, &["not followed", "secret/app of deployment/web", "`secrets: true`"]);
        assert_eq!(cli.json("status")["items"][0]["unfollowedSecrets"], json!(["secret/app"]));
    }
    let only_secret =
        json!({"containers": [{"name": "app", "image": "app", "envFrom": [{"secretRef": {"name": "app"}}]}]});
    deployment(&ns, "worker", auto(), only_secret);
    assert_mentions(&admin.run("status").expect(0).stderr, &["secret/app of deployment/worker"]);
    for cli in [admin.config(json!({"secrets": true})), admin.rule(json!({"sourceKinds": ["ConfigMap"]}))] {
        assert_eq!(cli.json("status")["items"][0].get("unfollowedSecrets"), None);
    }
}

#[test]
fn the_namespace_is_the_contexts_unless_a_flag_says_otherwise() {
    let (here, there) = (Namespace::new(), Namespace::new());
    here.model("near", &["app"]);
    there.model("far", &["app"]);
    let cli = here.cli().config(json!({"namespaces": [here.name, there.name]}));

    assert_eq!(states(&cli.json("status")), ["near: not adopted"]);
    for args in [format!("status -n {}", there.name), format!("-n {} status", there.name)] {
        assert_eq!(states(&cli.json(&args)), ["far: not adopted"]);
    }
    assert_eq!(states(&cli.json("status -A")), ["far: not adopted", "near: not adopted"]);
    let table = cli.run("status -A").expect(0).stdout;
    assert_eq!(cells(&table)[0][..2], ["NAMESPACE", "NAME"]);
    assert!(cells(&table).iter().any(|row| row[..2] == [&there.name, "model/far"]), "{table}");
}

#[test]
fn a_user_who_may_not_list_the_sources_is_told_unknown() {
    let ns = Namespace::new();
    ns.configmap("app");
    ns.model("web", &["app"]);
    ns.bumper().start().stop();
    let user = Account::create(&ns);
    let cli = ns.cli().as_user(&user);
    assert_mentions(&cli.run("status").expect(1).stderr, &["models"]);

    user.allow(&["models"], &["get", "list"]);
    assert_eq!(states(&cli.json("status")), ["web: unknown"]);
}

#[test]
fn many_dependents_take_a_few_paged_lists() {
    const COUNT: usize = 1100;
    let ns = Namespace::new();
    ns.configmap("app");
    std::thread::scope(|scope| {
        for first in 0..4 {
            let ns = &ns;
            scope.spawn(move || (first..COUNT).step_by(4).for_each(|n| _ = ns.model(&format!("m{n}"), &["app"])));
        }
    });
    let cli = ns.cli();

    assert_eq!(states(&cli.json("status")).len(), COUNT);

    let (all, pages) = (cli.proxy.requests(Filter::ANY), cli.proxy.requests(Filter::new("*", "models")));
    assert!(all.len() < 20, "{all:#?}");
    assert!(
        pages.len() > 1 && pages.iter().all(|page| page.verb == "list" && page.query.contains("limit=")),
        "{all:#?}"
    );
}

#[test]
fn without_a_file_the_installed_config_is_used_or_else_the_default() {
    let plane = Plane::borrow();
    plane.install(MODEL);
    plane.install(KD_CLUSTER);
    let [team, first, second] = ["team", "first", "second"].map(|name| plane.namespace_named(name));
    team.model("web", &["app"]);
    team.kd_cluster("spark", &["app"]);
    let cli = team.cli().without_config();
    let expect = |args: &str, source: &str, name: &str| {
        let outcome = cli.run(args).expect(0);
        assert_eq!(outcome.stderr.starts_with("Using the default config"), source == "default", "{outcome:?}");
        assert_mentions(&cli.json(args)["config"].to_string(), &[source]);
        assert_eq!(cells(&outcome.stdout).iter().map(|row| row[0]).collect::<Vec<_>>(), ["NAME", name]);
    };
    expect("status", "default", "kubedirectorcluster/spark");

    first.install_config(&team.cli().text_of_config());
    expect("status", "first", "model/web");

    let other = second.install_config("");
    assert_mentions(&cli.run("status").expect(2).stderr, &["--controller-namespace", "first", "second"]);
    expect("status --controller-namespace first", "first", "model/web");
    expect("status --controller-namespace second", "second", "kubedirectorcluster/spark");
    assert_eq!(states(&team.cli().json("status")), ["web: not adopted"], "a file comes first");

    // An installed config is text from the cluster, and errors quote it.
    for text in [r#""\e[2J\x9b2J": 1"#, "rules: [{name: \u{1b}[2J\u{9b}2J}]"] {
        other.set_key("config.yaml", text);
        let refusal = cli.run("status --controller-namespace second").expect(2).both();
        assert!(refusal.contains("second") && !refusal.contains(['\u{1b}', '\u{9b}']), "{refusal:?}");
    }
}
