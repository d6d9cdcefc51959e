//! Config files and flags, as people write them, well or badly.

use crate::support::*;

const CLEAN: &str = "\
rules:
  - name: models
    kinds: [{apiVersion: example.com/v1, kind: Model}]
    sources:
      - kind: ConfigMap
        names: $.spec.configMaps[*]
    quiet: 0s
";

/// Returns the message with which bumper refuses `config`. It needs no cluster, because the config is checked first.
#[track_caller]
fn refusal(config: impl AsRef<[u8]>) -> String {
    let dir = scratch_dir();
    std::fs::write(dir.join("my.yaml"), config).unwrap();
    let process = command(&["run", "--config", "my.yaml"], &[], &dir);
    assert_eq!(process.exit_code(), Some(2), "{}", process.stderr());
    assert_eq!(process.stdout(), "");
    process.stderr()
}

#[test]
fn a_config_reads_the_same_however_it_was_saved() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let clean = format!("namespaces: [{}]\n{CLEAN}", ns.name);
    let json = serde_json::to_string_pretty(&json!({"namespaces": [ns.name], "rules": [rule()]})).unwrap();
    let spellings = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("---\n{clean}"),
        format!("# Größe\n\n{}", clean.replace('\n', "  # why\n")),
        clean.trim_end().to_owned(),
        format!("\u{feff}# All at once\n---\n{clean}").replace('\n', "\r\n"),
        json.replace("  ", "\t"),
        format!("\u{feff}{json}"),
    ];
    let mut setup = ns.bumper().spelled(&clean).start().stop();

    // If one spelling gave a different rule, the dependent would be adopted again and miss its bump.
    for (text, count) in spellings.iter().zip(1..) {
        app.edit();
        let bumper = setup.spelled(text).start();
        web.wait_for_counter(count);
        setup = bumper.stop();
    }
}

#[test]
fn an_unknown_field_is_refused_with_its_place_and_the_nearest_name() {
    let misspelt = CLEAN.replace("quiet", "quite");

    for saved in [misspelt.clone(), format!("\u{feff}{}", misspelt.replace('\n', "\r\n"))] {
        assert_mentions(&refusal(saved), &["my.yaml:7:5: ", "quite", "quiet"]);
    }
}

#[test]
fn a_bad_value_is_refused_with_its_line_and_the_cause() {
    for (good, bad, line, cause) in [
        ("quiet: 0s", "quiet: soon", 7, "soon"),
        ("quiet: 0s", "quiet: -1s", 7, "-1s"),
        ("quiet: 0s", "content: everything", 7, "everything"),
        ("quiet: 0s", "onDelete: panic", 7, "panic"),
        ("quiet: 0s", "preset: kubedirektor", 7, "kubedirector"),
        ("quiet: 0s", "selector: 'a in (b'", 7, "selector"),
        ("quiet: 0s", "counter: {key: a, in: $.status.annotations}", 7, "status"),
        ("name: models", "name: My_Models", 2, "My_Models"),
        ("kind: ConfigMap", "kind: Pod", 5, "Pod"),
        ("configMaps[*]", "configMaps[", 6, "configMaps["),
    ] {
        assert_mentions(&refusal(CLEAN.replace(good, bad)), &[&format!("my.yaml:{line}:"), cause]);
    }
}

#[test]
fn a_bad_counter_key_is_refused_with_its_own_line() {
    assert_mentions(&refusal(CLEAN.replace("quiet: 0s", "counter: {key: 'not a key'}")), &["my.yaml:7:", "not a key"]);
}

#[test]
fn a_rule_that_is_incomplete_or_repeated_is_refused_with_its_line() {
    assert_mentions(&refusal("rules:\n  - name: models\n"), &["my.yaml:2:", "kinds"]);
    let twice = "rules:\n  - preset: kubedirector\n  - preset: kubedirector\n";
    assert_mentions(&refusal(twice), &["my.yaml:3:", "kubedirector"]);
}

#[test]
fn a_file_that_is_no_config_is_refused() {
    assert_mentions(&refusal("rules:\n  - name: a\n   kinds: []\n"), &["my.yaml:3:"]);
    assert_mentions(&refusal("- a list\n"), &["my.yaml:1:"]);
    assert_mentions(&refusal(b"\x80\x81\x00"), &["my.yaml", "UTF-8"]);
    assert_mentions(&refusal("# padding\n".repeat(110_000)), &["my.yaml", "1 MiB"]);
}

#[test]
fn a_missing_file_and_bad_flags_exit_2_and_name_the_culprit() {
    for (flag, value) in [
        ("--config", "absent.yaml"),
        ("--concurrency", "0"),
        ("--retry-initial", "soon"),
        ("--listen", "nowhere"),
        ("--log-format", "xml"),
    ] {
        let process = command(&["run", flag, value], &[], &scratch_dir());
        assert_eq!(process.exit_code(), Some(2), "{flag} {value}: {}", process.stderr());
        assert_mentions(&process.stderr(), &[value]);
    }
}
