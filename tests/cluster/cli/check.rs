//! `bumper check`: a config on its own, and against a cluster.

use crate::support::cli::{Account, Outcome};
use crate::support::*;

/// Checks `config` where there is no kubeconfig.
fn offline(config: &str) -> Outcome {
    check_file("--config", config)
}

fn check_file(flag: &str, text: &str) -> Outcome {
    let dir = scratch_dir();
    std::fs::write(dir.join("my.yaml"), text).unwrap();
    Outcome::of(&command(&["check", flag, "my.yaml"], &[], &dir))
}

#[test]
fn a_key_that_the_chart_refuses_is_named() {
    let config = "config:\n  rules: [{preset: workloads}]\n";
    for (values, words) in [
        (config.replace("config", "Config"), ["`Config`", "did you mean `config`?"]),
        (format!("{config}secrets: true"), ["`secrets`", "belongs under `config`"]),
        (format!("{config}image:\n  secrets: true"), ["`image.secrets`", "belongs under `config`"]),
        (format!("{config}image: {{repositroy: a}}"), ["`image.repositroy`", "did you mean `repository`?"]),
    ] {
        assert_mentions(&check_file("--values", &values).expect(2).stderr, &words);
    }
}

#[test]
fn the_other_commands_warn_of_an_empty_config_too() {
    let dir = scratch_dir();
    std::fs::write(dir.join("my.yaml"), "").unwrap();
    for name in ["rbac", "run", "wait"] {
        let said = Outcome::of(&command(&[name, "--config", "my.yaml"], &[], &dir)).both();
        assert_mentions(&said, &["my.yaml: it has no config"]);
    }
}

#[test]
fn a_file_that_configures_nothing_gets_a_warning() {
    let configs = ["", "# rules: [{preset: workloads}]\n", "{}", "rules:\n"].map(|text| ("--config", text));
    let values = ["", "replicas: 1", "config:", "config: {}", "configText: '# none'"].map(|text| ("--values", text));
    for (flag, text) in configs.into_iter().chain(values) {
        let stdout = check_file(flag, text).expect(0).stdout;
        assert_mentions(&stdout, &["my.yaml", "warning", "no config", "only KubeDirectorClusters"]);
    }
    for (flag, text) in
        [("--config", "rules: []"), ("--values", "config: {secrets: true}"), ("--values", "configText: 'rules: []'")]
    {
        let stdout = check_file(flag, text).expect(0).stdout;
        assert!(!stdout.contains("warning"), "{text}: {stdout}");
    }
}

#[test]
fn without_a_cluster_it_validates_and_warns() {
    let second = rule().with(json!({"name": "second"}));
    let apart = second.clone().with(json!({"counter": {"key": "example.com/second"}}));
    let clean = offline(&json!({"rules": [rule(), apart]}).to_string()).expect(0).both();
    assert!(!clean.contains("warning"), "{clean}");

    let shared = offline(&json!({"rules": [rule(), second]}).to_string()).expect(0).both();
    assert_mentions(&shared, &["warning", "models", "second", "bumper.dev/counter"]);

    let misspelt = offline("rules:\n  - preset: workloads\n    quite: 1s\n").expect(2);
    assert_mentions(&misspelt.stderr, &["my.yaml:3:5: ", "quite"]);
}

#[test]
fn a_kind_must_be_installed_under_its_plural_unless_the_check_is_offline() {
    let cli = Namespace::new().cli();
    let absent = cli.rule(json!({"kinds": [{"apiVersion": "example.org/v1", "kind": "Widget"}]}));
    absent.run("check --offline").expect(0);
    assert_eq!(outline(&cli.proxy.requests(Filter::ANY)), [""; 0]);

    cli.run("check").expect(0);
    assert_mentions(&absent.run("check").expect(1).both(), &["Widget", "not installed"]);
    let misnamed = cli.rule(json!({"kinds": [MODEL.reference().with(json!({"plural": "modelz"}))]}));
    assert_mentions(&misnamed.run("check").expect(1).both(), &["modelz", "models"]);
}

#[test]
fn a_path_that_the_schema_would_prune_fails() {
    let cli = Namespace::new().cli();
    let gadgets = cli.rule(json!({"kinds": [GADGET.reference()]}));
    wait_until("the schema to be published", || !gadgets.run("check").expect(0).both().contains("unknown"));

    for (fields, path) in [
        (json!({"counter": {"in": "$.spec.annotations"}}), "spec.annotations"),
        (json!({"patch": {"spec": {"restart": true}}}), "spec.restart"),
    ] {
        assert_mentions(&gadgets.rule(fields.clone()).run("check").expect(1).both(), &["Gadget", path]);
        cli.rule(fields).run("check").expect(0);
    }
}

#[test]
fn missing_rights_are_named_for_the_caller_or_for_an_account() {
    let ns = Namespace::new();
    let (admin, account) = (ns.cli(), Account::create(&ns));
    let own = admin.as_user(&account);
    let of_account = format!("check --service-account {}", account.name);

    admin.grant(&account, Some("watch"));
    for outcome in [own.run("check"), admin.run(&of_account)] {
        let text = outcome.expect(1).both();
        for resource in ["configmaps", "models"] {
            assert!(text.lines().any(|line| line.contains("watch") && line.contains(resource)), "{text}");
        }
    }

    admin.grant(&account, None);
    wait_until("the rights to apply", || own.run("check").code == Some(0));
    admin.run(&of_account).expect(0);
}

#[test]
fn with_an_install_the_rights_are_those_of_its_deployment() {
    let plane = Plane::borrow();
    plane.install(MODEL);
    let home = plane.namespace();
    let (cli, account) = (home.cli(), Account::create(&home));
    home.install_config(&cli.text_of_config());
    let pod = workload::pod(json!({"args": ["run"]})).with(json!({"serviceAccountName": account.name}));
    workload::deployment(&home, "bumper", json!({}), pod).label("app.kubernetes.io/name", "bumper");

    cli.grant(&account, Some("patch"));
    assert_mentions(&cli.without_config().run("check").expect(1).both(), &[&account.name, "patch", "models"]);

    cli.grant(&account, None);
    wait_until("the check to pass", || cli.without_config().run("check").code == Some(0));
}
