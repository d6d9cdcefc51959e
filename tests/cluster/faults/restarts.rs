//! State lives in the cluster, so stopping and starting loses nothing and repeats nothing.

use crate::support::*;

#[test]
fn a_restart_writes_nothing() {
    let ns = Namespace::new();
    let (app, gone) = (ns.configmap("app"), ns.configmap("gone"));
    let web = ns.model("web", &["app"]);
    ns.model("waiting", &["missing"]);
    ns.model("bereft", &["gone"]);
    let bumper = ns.bumper().start();
    app.edit();
    gone.delete();
    bumper.expect_counters(&[(&web, 1)]);
    let setup = bumper.stop();
    app.touch();
    web.touch();

    let bumper = setup.start();

    bumper.settle();
    assert_eq!(outline(&bumper.proxy.writes()), [""; 0]);
}

#[test]
fn changes_made_while_it_was_down_give_one_bump() {
    let ns = Namespace::new();
    let (app, db, undone) = (ns.configmap("app"), ns.configmap("db"), ns.configmap("undone"));
    let (web, bystander) = (ns.model("web", &["app", "db", "late"]), ns.model("bystander", &["undone"]));
    let setup = ns.bumper().start().kill();
    app.edit();
    app.edit();
    db.edit();
    ns.configmap("late");
    undone.set("passing");
    undone.set("first");

    let bumper = setup.start();

    bumper.expect_counters(&[(&web, 1), (&bystander, 0)]);
}

#[test]
fn a_write_to_the_dependent_after_a_change_does_not_hide_it() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let setup = ns.bumper().start().stop();
    app.edit();
    web.patch(json!({"spec": {"replicas": 3}}));

    let bumper = setup.start();

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_crash_in_the_middle_of_a_change_leaves_each_dependent_with_one_bump() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let [done, unheard, unsent] = ["done", "unheard", "unsent"].map(|name| ns.model(name, &["app"]));
    let bumper = ns.bumper().start();
    bumper.proxy.inject(unheard.requests("patch"), 1, Fault::LoseReply);
    bumper.proxy.inject(unsent.requests("patch"), 1, Fault::Hang);
    app.edit();
    done.wait_for_counter(1);
    unheard.wait_for_counter(1);
    bumper.proxy.wait_for_requests(unsent.requests("patch"), 1);

    let bumper = bumper.kill().start();

    bumper.expect_counters(&[(&done, 1), (&unheard, 1), (&unsent, 1)]);
}

#[test]
fn sigterm_finishes_the_write_in_flight_and_exits_0() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.proxy.forget();
    bumper.proxy.inject(web.requests("patch"), 1, Fault::Hang);
    app.edit();
    bumper.proxy.wait_for_requests(web.requests("patch"), 1);

    bumper.process.signal(Signal::TERM);
    bumper.wait_for_log("stopping");
    bumper.proxy.heal();

    assert_eq!(bumper.process.exit_code(), Some(0));
    assert_eq!(web.counter(), 1);
    assert_eq!(bumper.logs(r#""bumped""#).len(), 1, "it did not wait for the reply");
}

#[test]
fn sigterm_does_not_wait_for_a_backoff() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().flags(&["--retry-initial", "10m", "--retry-max", "10m"]).start();
    bumper.proxy.inject(web.requests("patch"), 1, Fault::Status(500));
    app.edit();
    bumper.wait_for_metric(r#"bumper_pending{state="retrying"}"#, 1);

    let bumper = bumper.stop().start();

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn ctrl_c_exits_0_even_before_the_first_reply() {
    let setup = Namespace::new().bumper().flags(&["--request-timeout", "10m"]);
    setup.proxy.inject(Filter::ANY, ALWAYS, Fault::Hang);
    let bumper = setup.spawn();
    bumper.proxy.wait_for_requests(Filter::ANY, 1);

    bumper.process.signal(Signal::INT);

    assert_eq!(bumper.process.exit_code(), Some(0));
}
