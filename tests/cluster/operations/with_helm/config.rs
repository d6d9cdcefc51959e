//! How the config gets from the values to the pods, and what the notes say of it.

use super::*;
use crate::support::cli::Outcome;

#[test]
#[ignore = "needs Helm: make test-chart"]
fn check_reports_exactly_the_words_that_helm_changes() {
    let words = "yes Y n oN OFF True true 010 08 0o17 0X1f 0b11 -0x1 1_000 _1 1.10 1.0 1.5 1e3 +1 .5 1. -0 1000000 \
                 1234567.5 0.0000001 1e21 9007199254740993 1:30 2001-01-01 inf nan v1 0x";
    let words: Vec<_> = words.split(' ').collect();
    let list = words.join("\n      - ");
    let values = scratch_dir().join("values.yaml");
    let rule = format!("  - preset: workloads\n    where:\n    - path: $.a\n      in:\n      - {list}\n");
    std::fs::write(&values, format!("config:\n  secrets: yes\n  rules:\n{rule}")).unwrap();
    let values = values.to_str().unwrap();

    let rendered = helm(&["template", CHART, "-f", values, "--show-only", "templates/config.yaml"], &[]).unwrap();
    let config = yaml(&rendered)["data"]["config.yaml"].as_str().unwrap().to_owned();
    let items =
        config.lines().skip_while(|line| !line.ends_with("in:")).skip(1).filter_map(|it| it.trim().strip_prefix("- "));
    let changed = words.iter().zip(items.map(|item| item.trim_matches('"'))).filter(|(word, item)| *word != item);
    let expected: Vec<_> = changed.map(|(word, item)| format!("Helm turns `{word}` into `{item}`")).collect();

    let check = Outcome::of(&command(&["check", "--values", values, "-o", "json"], &[], &scratch_dir())).expect(1);
    let results: Value = serde_json::from_str(&check.stdout).unwrap();
    let failed = results["checks"].as_array().unwrap().iter().filter(|check| check["state"] == "failed");
    assert_eq!(failed.map(|check| check["detail"].as_str().unwrap()).collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn check_refuses_the_same_keys_and_types_as_helm() {
    for (values, is_valid) in [
        (json!({"Config": {"secrets": true}}), false),
        (json!({"secrets": true}), false),
        (json!({"image": {"config": {"secrets": true}}}), false),
        (json!({"imagePullSecrets": [{"name": "a", "secrets": true}]}), false),
        (json!({"config": {"secrets": "true"}}), false),
        (json!({"config": {"rules": null}}), false),
        (json!({"config": null, "resources": {"limits": null}}), true),
        (json!({"enabled": true, "global": {"any": 1}, "podLabels": {"any": "a"}, "affinity": {"any": {}}}), true),
        (yaml(&std::fs::read_to_string(format!("{CHART}/values.yaml")).unwrap()), true),
    ] {
        let check = output(command(&["check", "--values", &file(&values)], &[], &scratch_dir()));
        assert_eq!([template("home", &values).is_ok(), check.is_ok()], [is_valid; 2], "{values}");
    }
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn config_text_reaches_the_pods_unchanged_and_brings_the_same_rights() {
    let text = "# Mine.\nnamespaces: ['no']\nrules:\n  - preset: workloads\n    rollout: {}\n    where: [{path: $.a, in: [yes]}]\n";
    let objects = render("home", json!({"configText": text}));
    assert_eq!(one(&objects, "ConfigMap")["data"]["config.yaml"], text);
    assert_eq!(rights(&objects), rights(&render("home", json!({"config": yaml(text)}))));
    one(&objects, "CustomResourceDefinition");

    for (values, word) in [
        (json!({"configText": text, "config": {"secrets": true}}), "not both"),
        (json!({"configText": "rules: ["}), "not a valid config"),
        (json!({"configText": "namespaces: [no]"}), "in quotes"),
        (json!({"configText": "namespaces: ['*']"}), "valid name"),
        (json!({"configText": "secrets: 'false'"}), "without quotes"),
    ] {
        assert_mentions(&template("home", &values).unwrap_err(), &[word]);
    }
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn the_notes_say_which_rules_run() {
    let notes = |config: Value| {
        let values = file(&json!({"config": config}));
        let printed = helm(&["install", "bumper", CHART, "--dry-run=client", "-f", &values], &[]).unwrap();
        printed.split_once("\nNOTES:").unwrap().1.to_owned()
    };
    let rule = |listed: Value| json!({"name": "web", "preset": "workloads", "where": [{"path": "$.a", "in": listed}]});

    assert_mentions(&notes(json!({})), &["KubeDirectorCluster", "NOTHING TO DO", "examples/deployments.yaml"]);
    assert_mentions(&notes(json!({"rules": [], "copies": {"mirrors": ["Secret"]}})), &["no rules", "Mirrors: Secret"]);
    assert_mentions(&notes(json!({"rules": [rule(json!(["a", 1, true]))]})), &["WARNING", "bumper check --values"]);
    let own = notes(json!({"namespaces": ["a", "b"], "rules": [rule(json!(["yes", "true"]))]}));
    assert_mentions(&own, &["web, for each Deployment", "bumper.dev/auto", "the namespaces a, b", "no Secrets"]);
    assert!(!own.contains("KubeDirector") && !own.contains("WARNING"), "{own}");
}
