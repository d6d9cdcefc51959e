//! `bumper wait` for a team that has rights only in its own namespace, and so cannot read the config or the digest key.

use super::wait::{expect_step, finish, healthy, stall};
use crate::support::cli::{Account, Cli, Outcome};
use crate::support::workload::{deployment, env_from, pod, pod_using, secret, set_image};
use crate::support::*;

/// A user with the built-in role `view` or `edit`. Only the second covers Secrets.
fn member(ns: &Namespace, role: &str) -> (Account, Cli) {
    let user = Account::with_role(ns, role);
    let cli = ns.cli().without_config().as_user(&user);
    (user, cli)
}

#[test]
fn the_rule_is_learned_from_the_records_and_a_secret_is_compared_by_its_version() {
    let ns = Namespace::new();
    let (app, password) = (ns.configmap("app"), ns.create(secret("app")));
    let web = deployment(&ns, "web", json!({}), pod(env_from("app")));
    finish(&web);
    let counter = json!({"in": "$.spec.template.metadata.labels", "key": "example.com/restarts", "also": ["a.io/b"]});
    let rule = json!({"name": "apps", "auto": true, "counter": counter});
    let setup = workload::setup(&ns, &["bumper"]).rule(rule).start().stop();
    let (_, cli) = member(&ns, "edit");

    let at_rest = cli.run("wait deploy/web").expect(0);
    assert_mentions(&at_rest.stderr, &["preset is assumed for these rules: apps"]);
    assert!(!at_rest.both().contains("unknown"), "{at_rest:?}");

    // Only this first bump shows where the rule keeps its counter.
    app.edit();
    let waiter = cli.spawn("wait cm/app");
    expect_step(&waiter, "deployment/web: pending");
    let bumper = setup.start();
    expect_step(&waiter, "deployment/web: rolling");
    stall(&web);
    assert_mentions(&Outcome::of(&waiter).expect(1).stderr, &["deployment/web: failed"]);

    web.annotate("bumper.dev/pause", "true");
    web.annotate("bumper.dev/quiet", "1h");
    bumper.settle();
    password.edit();
    let waiter = cli.spawn("wait");
    expect_step(&waiter, "secret/app has been written to, and you cannot compare its content");
    web.patch(json!({"metadata": {"annotations": {"bumper.dev/pause": null, "bumper.dev/quiet": null}}}));
    expect_step(&waiter, "deployment/web: rolling");
    finish(&web);
    Outcome::of(&waiter).expect(0);
}

#[test]
fn a_secret_that_cannot_be_read_is_given_time_to_cause_its_bump_and_never_passes() {
    let ns = Namespace::new();
    let (_app, password) = (ns.configmap("app"), ns.create(secret("app")));
    let web = deployment(&ns, "web", workload::auto(), pod(env_from("app")));
    finish(&web);
    let _bumper = workload::setup(&ns, &["bumper"]).rule(json!({"quiet": "2s"})).start();
    let (_, cli) = member(&ns, "view");

    password.edit();
    let waiter = cli.spawn("wait");
    expect_step(&waiter, "deployment/web: rolling");
    finish(&web);
    let outcome = Outcome::of(&waiter).expect(1);
    assert_mentions(&outcome.stderr, &["cannot tell", "deployment/web: unknown (you may not list secrets"]);
    assert_mentions(&cli.run("wait -A").expect(1).stderr, &["you may not list", "in all namespaces"]);
}

#[test]
fn a_change_is_followed_from_its_origin_through_copies_of_copies() {
    let plane = copying::plane();
    let [home, platform, hub, team] = ["home", "platform", "hub", "team"].map(|name| plane.namespace_named(name));
    let origin = platform.configmap("app");
    origin.set_key("private", "left out");
    let first = plane.mirror("first", copying::spec(CONFIGMAP, &platform, &hub).with(json!({"keys": ["value"]})));
    plane.mirror("second", copying::spec(CONFIGMAP, &hub, &team));
    let bumper = copying::setup_with_rules(&home, json!([{"preset": "workloads", "quiet": "0s"}])).start();
    team.object(CONFIGMAP, "app").wait_for_value("first");
    let web = healthy(&team, "web", "app");
    web.wait_for_record();
    assert!(!bumper.cli().run("wait -A").expect(0).both().contains("unknown"), "the Mirror says which keys it copies");

    first.patch_spec(json!({"suspend": true}));
    first.wait_for_reason("Suspended");
    origin.edit();
    let (user, cli) = member(&team, "view");
    let blind = cli.spawn("wait");
    expect_step(&blind, "configmap/team/app is a copy of configmap/hub/app, which you may not read");
    drop(blind);

    for ns in [&hub, &platform] {
        let subject = format!("--serviceaccount=team:{}", user.name);
        ns.kubectl(&["create", "role", "read", "--verb=list,watch", "--resource=configmaps", "--resource-name=app"]);
        ns.kubectl(&["create", "rolebinding", "read", "--role=read", &subject]);
    }
    // The authorizer has the bindings above once it has this later one.
    user.allow(&["leases"], &["list"]);
    let admin = bumper.cli();
    let waiters = [cli.spawn("wait"), admin.spawn("wait cm/app -n platform")];
    for waiter in &waiters {
        expect_step(waiter, "web: pending (a change of configmap/platform/app has yet to reach configmap/hub/app");
    }
    first.patch_spec(json!({"suspend": false}));
    web.wait_for_counter(1);
    expect_step(&waiters[1], "deployment/team/web: rolling");
    finish(&web);
    for waiter in &waiters {
        assert_mentions(&Outcome::of(waiter).expect(0).stdout, &["web: done"]);
    }
}

#[test]
fn an_annotation_of_reloader_is_not_trusted_to_mute_a_source_as_the_rule_may_not_read_it() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let web = deployment(&ns, "web", json!({"reloader.stakater.com/search": "true"}), pod_using("app"));
    finish(&web);
    let setup = workload::setup(&ns, &["bumper"]).rule(json!({"auto": true})).start().stop();
    let (_, cli) = member(&ns, "view");

    app.edit();
    expect_step(&cli.spawn("wait"), "deployment/web: unknown (");
    let _bumper = setup.start();
    web.wait_for_counter(1);
}

#[test]
fn a_halt_counts_also_under_a_rule_with_other_settings_than_the_assumed_one() {
    let plane = copying::plane();
    let ns = plane.namespace();
    let (app, [a, _b]) = (ns.configmap("app"), ["a", "b"].map(|name| healthy(&ns, name, "app")));
    let rule = json!({"content": "all", "rollout": {"steps": [1, "100%"], "soak": "0s"}});
    let _bumper = ns.bumper().preset("workloads").rule(rule).start();
    let (user, cli) = member(&ns, "view");
    user.allow(&["configrollouts"], &["get", "list", "watch"]);

    app.edit();
    a.wait_for_counter(1);
    stall(&a);
    assert_mentions(&cli.run("wait deploy/b").expect(1).stderr, &["halted (", "deployment/a"]);
}

#[test]
fn a_release_that_carries_a_deletion_is_waited_for() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), healthy(&ns, "web", "app"));
    let bumper = ns.bumper().preset("workloads").rule(json!({"onDelete": "bump", "quiet": "1h"})).start();
    let (_, cli) = member(&ns, "view");

    app.delete();
    set_image(&web, 2);
    // A note in the record is written only once the sources are quiet.
    web.annotate("bumper.dev/quiet", "0s");
    expect_step(&bumper.cli().spawn("wait"), "a release carries the change");
    expect_step(&cli.spawn("wait"), "a release carries the change");
}
