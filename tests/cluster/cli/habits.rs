//! What someone who knows kubectl expects of any command.

use crate::support::cli::states;
use crate::support::*;

#[test]
fn the_kubeconfig_and_its_context_are_chosen_as_for_kubectl() {
    let ns = Namespace::new();
    ns.model("web", &["app"]);
    let cli = ns.cli();

    for script in [
        "bumper status",
        "KUBECONFIG=absent bumper status --kubeconfig kubeconfig",
        "unset KUBECONFIG; mkdir .kube; mv kubeconfig .kube/config; bumper status",
    ] {
        assert_mentions(&cli.shell(script).expect(0).stdout, &["model/web"]);
    }
    for args in ["status --context other", "--context other status"] {
        assert_eq!(states(&cli.json(args)), [""; 0]);
    }
    assert_mentions(&cli.run("status --context absent").expect(1).stderr, &["absent"]);
}

#[test]
fn an_absent_file_in_the_list_of_kubeconfigs_is_skipped_as_by_kubectl() {
    let ns = Namespace::new();
    ns.model("web", &["app"]);

    let outcome = ns.cli().shell("export KUBECONFIG=absent:kubeconfig; kubectl get models -o name && bumper status");

    assert_mentions(&outcome.expect(0).stdout, &["model.example.com/web", "model/web"]);
}

#[test]
fn it_is_a_plugin_of_the_real_kubectl() {
    let ns = Namespace::new();
    ns.model("web", &["app"]);
    let cli = ns.cli();

    let status = cli.shell(&format!("kubectl bumper status --context other -n {}", ns.name)).expect(0);
    assert_mentions(&status.stdout, &["model/web", "not adopted"]);
    assert_mentions(&cli.shell("kubectl bumper explain model/absent").expect(1).stderr, &["absent"]);
}

#[test]
fn piped_output_has_no_control_character_even_if_the_cluster_has() {
    const HOSTILE: &str = "planted\u{1b}[2J\u{9b}2J\u{7}\r";
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    app.edit();
    web.wait_for_counter(1);
    bumper.stop();
    let record: Value = serde_json::from_str(&web.wait_for_record()).unwrap();
    web.annotate("seen.bumper.dev/models", record.with(json!({"last": {"by": [HOSTILE]}})).to_string());
    web.annotate("bumper.dev/quiet", HOSTILE);
    web.annotate("bumper.dev/counter", HOSTILE);
    web.patch(json!({"spec": {"configMaps": ["app", HOSTILE]}}));
    let lease = json!({"metadata": {"name": "bumper"}, "spec": {"holderIdentity": HOSTILE}});
    ns.plane.admin.post(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", ns.name), &lease);
    let cli = ns.cli();

    for args in ["status", "explain model/web", "explain cm/app", "check", "forget --dry-run"] {
        for format in ["", "-o json", "-o yaml"] {
            let text = cli.run(&format!("{args} {format}")).expect(0).both();
            assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{args} {format}: {text:?}");
            // The record's hostile cause is dropped when it is read, so only `explain` has such text to show.
            if args == "explain model/web" {
                assert_mentions(&text, &["planted"]);
            }
        }
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let ns = Namespace::new();
    ns.model("web", &["app"]);
    let cli = ns.cli();

    for args in ["status", "status -o json", "explain model/web", "check"] {
        // Descriptor 6 is a pipe whose only reader has gone.
        let outcome = cli.shell(&format!("mkfifo pipe; exec 5<>pipe 6>pipe 5<&-; bumper >&6 {args}")).expect(0);
        assert!(outcome.stderr.lines().all(|line| line.starts_with("Using ")), "{outcome:?}");
    }
}

#[test]
fn each_shell_has_completions_for_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let process = command(&["completions", shell], &[], &scratch_dir());
        assert_eq!(process.exit_code(), Some(0), "{}", process.stderr());
        assert_mentions(&process.stdout(), &["status", "explain", "check", "forget", "all-namespaces", "dry-run"]);
    }
}

#[test]
fn a_config_from_a_pipe_is_read_once() {
    let ns = Namespace::new();
    ns.model("web", &["app"]);
    let cli = ns.cli().without_config();
    for command in ["check --offline", "check", "status"] {
        let script = format!("echo '{}' | bumper {command} --config /dev/stdin", json!({"rules": [rule()]}));
        assert_mentions(&cli.shell(&script).expect(0).stdout, &["models"]);
    }
}
