//! Many namespaces under a limit on open files.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::cli::Outcome;
use crate::support::*;

/// A script that runs bumper after `ulimit` with these arguments.
fn limited(ulimit: &str) -> PathBuf {
    let script = scratch_dir().join("bumper");
    let text = format!("#!/bin/sh\nulimit {ulimit} && exec '{}' \"$@\"\n", todays_binary().display());
    std::fs::write(&script, text).unwrap();
    std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
    script
}

#[test]
fn many_namespaces_work_under_a_low_soft_limit_and_discover_their_kind_once() {
    let namespaces: Vec<_> = (0..20).map(|_| Namespace::new()).collect();
    let pairs: Vec<_> = namespaces.iter().map(|ns| (ns.configmap("app"), ns.model("web", &["app"]))).collect();
    let names: Vec<_> = namespaces.iter().map(|ns| &ns.name).collect();

    let bumper = namespaces[0].bumper().config(json!({"namespaces": names})).binary(&limited("-Sn 32")).start();

    for (app, web) in &pairs {
        web.wait_for_record();
        app.edit();
        web.wait_for_counter(1);
    }
    assert_eq!(bumper.complaints(), [Value::Null; 0]);
    assert_eq!(outline(&bumper.proxy.requests(Filter::new("get", ""))), ["get 200"]);
}

#[test]
fn a_hard_limit_that_is_too_low_is_refused_and_check_names_the_number() {
    let (dir, ns) = (scratch_dir(), Namespace::new());
    let names: Vec<_> = (0..500).map(|n| format!("team-{n}")).collect();
    std::fs::write(dir.join("my.yaml"), json!({"namespaces": names, "rules": [rule()]}).to_string()).unwrap();
    let kubeconfig = ns.plane.admin_kubeconfig();

    let run = ["run", "--config", "my.yaml", "--dry-run", "--kubeconfig", kubeconfig.to_str().unwrap()];
    let refusal = Outcome::of(&command_of(&limited("-n 200"), &run, &[], &dir)).expect(1);
    assert_mentions(&refusal.stderr, &["needs 1120 open files", "limit is 200", "namespaceSelector"]);

    let check = Outcome::of(&command(&["check", "--config", "my.yaml"], &[], &dir)).expect(0);
    assert_mentions(&check.both(), &["open files", "warning", "1120"]);
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_files_is_not_blamed_on_the_network() {
    use rustix::process::{Resource, Rlimit, prlimit};
    let bumper = Namespace::new().bumper().start();

    prlimit(Some(bumper.process.pid()), Resource::Nofile, Rlimit { current: Some(3), maximum: Some(3) }).unwrap();

    // Each cut uses up one of the idle connections.
    wait_until("the cause to be logged", || {
        bumper.proxy.cut_watches(CONFIGMAP);
        bumper.proxy.cut_watches(MODEL);
        !bumper.logs("too many files are open").is_empty()
    });
}
