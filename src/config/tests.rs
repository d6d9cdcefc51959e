use super::*;
use crate::tests::confined;

const CLEAN: &str = "namespaces: [a]\nrules:\n  - preset: kubedirector\n    quiet: 5s\n";

fn read(bytes: impl AsRef<[u8]>) -> String {
    format!("{:?}", Config::parse(bytes.as_ref()).unwrap())
}

fn refusal(text: &str) -> String {
    Config::parse(text.as_bytes()).unwrap_err().in_file("f")
}

#[test]
fn a_config_as_people_save_it_reads_like_a_clean_one() {
    let json = "{\n\t\"namespaces\": [\"a\"],\n\t\"rules\": [{\"preset\": \"kubedirector\", \"quiet\": \"5s\"}]\n}";
    for text in
        [CLEAN.replace('\n', "\r\n"), format!("\u{feff}{CLEAN}"), format!("# hi\n---\n{CLEAN}---\n"), json.into()]
    {
        assert_eq!(read(&text), read(CLEAN), "{text:?}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16), read(CLEAN));
}

#[test]
fn an_empty_config_is_the_kubedirector_preset() {
    for text in ["", "\n", "# nothing\n", "---\n", "{}", "null", "rules:\n"] {
        assert_eq!(read(text), read("rules: [{preset: kubedirector}]"), "{text:?}");
    }
}

#[test]
fn a_field_replaces_the_presets() {
    let config = Config::parse(b"rules: [{preset: kubedirector, name: mine, counter: {key: a/b}}]").unwrap();
    let rule = config.rules.first().unwrap();
    assert_eq!(rule.record_key, "seen.bumper.dev/mine");
    assert_eq!(rule.counter.to_string(), "metadata.annotations.a/b");
    assert_eq!(rule.kinds[0].plural, "kubedirectorclusters");
}

#[test]
fn a_refusal_gives_the_line_and_the_cause() {
    for (field, line, cause) in [
        ("qiet: 1s", 3, "unknown field `qiet`; did you mean `quiet`?"),
        ("content: al", 3, "did you mean `all`?"),
        ("apiVersion: v1", 3, "unknown field `apiVersion` (valid here: "),
        ("sources: [{kind: ConfigMap, names: $.spec.x[*]}]", 3, "put a path with brackets in quotes"),
        ("selector: {matchLabels: {a: b}}", 3, "like the selector `a=b`"),
        ("kinds: [Deployment]", 3, "like `{a: b, c: d}`"),
        ("quiet: -1s", 3, "`-1s` is not a duration"),
        ("quiet: 5", 3, "`5` is not a duration"),
        ("selector: a b", 3, "`a b` is not a label key"),
        ("counter: {in: '$.spec.a[0]'}", 3, "must be plain fields"),
        ("where: [{path: $.a}]", 3, "exactly one of"),
        ("preset: kubedirector", 3, "duplicate"),
        ("name: Big", 3, "is not a DNS label"),
        ("perMinute: 1.5", 3, "expected a whole number"),
        ("counter: {key: \"a\\0\"}", 3, "`a\\0` is not an annotation key"),
        ("sourceKinds: [Secrets]", 3, "did you mean `Secret`?"),
        ("sourceSelector: a=b", 2, "need a `podTemplate` or `annotations`"),
        ("annotations: [bumper, reloader]", 2, "can only be `[bumper]`"),
        ("auto: true", 2, "needs a `podTemplate`"),
        ("annotations: [bumper]\n    sourceKinds: []", 2, "empty `sourceKinds`"),
        ("annotations: [bumper]\n    sourceKinds: [Secret]", 2, "needs `secrets: true`"),
        ("kinds: []", 2, "needs `kinds`"),
        ("kinds: [{apiVersion: v1, kind: Secret}]", 2, "cannot be a dependent"),
        ("sources: [{kind: Secret}]", 2, "needs `secrets: true`"),
        ("patch: {metadata: {finalizers: [a]}}", 2, "beyond single labels and annotations"),
    ] {
        let refusal = refusal(&format!("rules:\n  - preset: kubedirector\n    {field}\n"));
        assert!(refusal.starts_with(&format!("f:{line}:")) && refusal.contains(cause), "{field}: {refusal}");
    }
}

#[test]
fn ambiguous_configs_are_refused() {
    assert!(refusal("rules: [{preset: kubedirector}, {preset: kubedirector}]").contains("two rules are named"));
    assert!(refusal("namespaces: [a]\nnamespaceSelector: b").contains("not both"));
    assert!(refusal("namespaces: [a]\nexcludeNamespaces: [b]").contains("not both"));
    assert!(refusal("excludeNamespaces: [a, 'kube-.*']").starts_with("f:1:24: `kube-.*` is not the name"));
    let unquoted = refusal("excludeNamespaces: [*-dev]");
    assert!(unquoted.contains("pattern that begins with `*` in quotes"), "{unquoted}");
    assert!(refusal("secrets: true\n---\nsecrets: false").contains("several YAML documents"));
    assert!(refusal(&"#".repeat(MAX_BYTES + 1)).contains("1 MiB"));
}

#[test]
fn a_name_that_is_unfit_for_a_uri_and_a_recovery_from_nothing_are_refused() {
    for name in ["''", "prod eu", "prod/eu", "<!channel>", &"a".repeat(64)] {
        let refusal = refusal(&format!("secrets: true\nclusterName: {name}"));
        assert!(refusal.starts_with("f:2:") && refusal.contains("is not a cluster's name"), "{refusal}");
    }
    assert!(read("clusterName: gke_Shop_europe-west1.a").contains("gke_Shop_europe-west1.a"));
    let refusal = refusal("notify: [{urlFile: a, format: slack, events: [bumped, recovered]}]");
    assert!(refusal.contains("add `failed` or `halted`"), "{refusal}");
}

#[test]
fn a_config_past_a_limit_is_refused_cheaply() {
    confined(|| {
        let rule = |field: &str| format!("rules:\n- preset: workloads\n  {field}");
        let doubling = (0..40).map(|n| format!("a{}: &a{0} [*a{n}, *a{n}]", n + 1)).collect::<Vec<_>>().join(", ");
        for (text, cause) in [
            ("#".repeat(8 << 20), "1 MiB"),
            (rule(&format!("patch: {{a0: &a0 [0], {doubling}}}")), "aliases"),
            (rule(&format!("patch: {}", "{a: ".repeat(100_000))), "deep"),
            (rule(&format!("selector: {}", "a".repeat(500_000))), "not a label key"),
            (rule(&format!("quiet: {}", "1s".repeat(250_000))), "not a duration"),
        ] {
            let why = Config::parse(text.as_bytes()).unwrap_err().in_file("config");
            assert!(why.contains(cause) && why.len() < 1000, "{why}");
        }
    });
}

#[test]
fn a_counter_is_listed_only_once() {
    for counter in ["{key: a/b, also: [a/b]}", "{also: [a/b, c/d, a/b]}"] {
        let error = refusal(&format!("rules: [{{preset: workloads, counter: {counter}}}]"));
        assert!(error.contains("has the counter `a/b` twice"), "{error}");
    }
}
