//! What becomes of a bump, and of a change that someone else's release carries, where the status decides alone.

use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, RECORD, Replica, Server},
    deployments::{Deployments, rule},
};
use crate::{
    bump::model::{dependent::DependentKey, outcome::Outcome},
    config::Config,
};

struct Story {
    config: String,
    server: Server,
    deployments: Deployments,
    replica: Replica,
}

impl Story {
    /// The Deployment `web` runs with the ConfigMap `cm`, and has been adopted.
    fn new(extra: &str) -> Self {
        let (config, mut server, mut deployments) = (rule(extra), Server::default(), Deployments::default());
        deployments.hides_pods = true;
        server.set("cm", "first");
        deployments.create(&mut server, "web", &["cm"]);
        let mut story = Self { replica: Replica::start(&config, &server), config, server, deployments };
        story.run(5);
        story
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.replica.run(&mut self.server, 1);
            while self.deployments.step_all(&mut self.server) {}
        }
        self.replica.run(&mut self.server, 0);
    }

    fn restart(&mut self) {
        self.replica = self.replica.restarted(&self.config, &self.server);
    }

    fn undo(&mut self, revisions: usize) {
        self.deployments.undo(&mut self.server, "web", revisions);
        self.run(10);
    }

    fn release(&mut self, image: &str) {
        Deployments::set_image(&mut self.server, "web", image);
        self.run(10);
    }

    /// The outcome as a command would show it, which must also be what the controller makes of it.
    fn outcome(&self) -> Option<&'static str> {
        let key = DependentKey { namespace: "ns".into(), name: "web".into(), ..DependentKey::default() };
        let of = |replica: &Replica| replica.engine.index().status(&key).unwrap().outcome().map(Outcome::name);
        let mut restarted = self.replica.restarted(&self.config, &self.server);
        restarted.catch_up(&self.server);
        assert_eq!(of(&self.replica), of(&restarted));
        of(&self.replica)
    }

    fn running(&self) -> String {
        self.deployments.apps["web"].serving().unwrap().content["cm"].clone()
    }

    fn set_status(&mut self, status: &Value) {
        self.server.apply(DEPENDENTS, "web", json!({ "status": status }));
        self.replica.run(&mut self.server, 0);
    }
}

#[test]
fn a_bump_is_rolling_until_a_newer_status_is_healthy_and_then_stays_done() {
    let mut story = Story::new("quiet: 0s");
    assert_eq!(story.outcome(), None);
    story.server.set("cm", "second");
    story.replica.run(&mut story.server, 1);
    assert_eq!(story.outcome(), Some("rolling"));

    let writes = story.server.writes;
    story.run(700);
    story.server.annotate(DEPENDENTS, "web", "raises", "the generation");
    story.set_status(&json!({"availableReplicas": 0}));
    assert_eq!((story.outcome(), story.server.writes, story.replica.warnings()), (Some("done"), writes, vec![]));
}

#[test]
fn a_rollout_that_stalls_fails_at_the_deadline_with_one_warning_and_can_recover() {
    let mut story = Story::new("quiet: 0s, health: {deadline: 1m}");
    story.server.set("cm", "bad");
    story.run(59);
    assert_eq!((story.outcome(), story.replica.warnings()), (Some("rolling"), vec![]));
    story.run(30);
    assert_eq!((story.outcome(), story.replica.warnings()), (Some("failed"), vec!["RolloutFailed"]));

    story.set_status(&json!({"replicas": 1}));
    assert_eq!((story.outcome(), story.replica.warnings()), (Some("done"), vec![]));
}

#[test]
fn a_failure_counts_only_if_it_is_newer_than_the_bump() {
    let exceeded =
        |time| json!([{"type": "Progressing", "reason": "ProgressDeadlineExceeded", "lastUpdateTime": time}]);
    let mut story = Story::new("quiet: 0s");
    story.set_status(&json!({"availableReplicas": 0, "conditions": exceeded("before")}));
    story.server.set("cm", "second");
    story.replica.run(&mut story.server, 1);

    story.set_status(&json!({"observedGeneration": 100}));
    assert_eq!(story.outcome(), Some("rolling"));
    story.set_status(&json!({"conditions": exceeded("after")}));
    assert_eq!(story.outcome(), Some("failed"));
}

#[test]
fn an_undone_bump_stays_undone_until_a_later_release_has_replaced_the_pods() {
    let mut story = Story::new("quiet: 0s");
    story.server.set("cm", "bad");
    story.run(5);
    story.undo(1);
    assert_eq!((story.outcome(), story.replica.warnings()), (Some("undone"), vec!["BumpUndone"]));
    assert_eq!(story.server.counter("web"), 0);

    story.server.set("cm", "second");
    story.release("v2");
    assert_eq!((story.outcome(), &*story.running(), story.server.counter("web")), (Some("done"), "second", 0));
}

#[test]
fn a_rollback_past_a_bump_and_a_stalled_release_is_undone_too() {
    let mut story = Story::new("quiet: 0s");
    story.release("bad");
    story.server.set("cm", "second");
    story.run(5);
    story.undo(2);
    assert_eq!((story.outcome(), &*story.running()), (Some("undone"), "first"));
    assert_eq!(story.replica.warnings(), ["BumpUndone"]);
}

#[test]
fn a_counter_that_is_taken_back_after_the_rollout_gives_a_warning_and_leaves_it_done() {
    let mut story = Story::new("quiet: 0s");
    story.server.set("cm", "second");
    story.run(5);
    story.undo(1);
    assert_eq!(
        (story.outcome(), &*story.running(), story.replica.warnings()),
        (Some("done"), "second", vec!["BumpUndone"])
    );
}

#[test]
fn a_release_carries_a_change_only_if_it_finishes_whether_or_not_bumper_restarts() {
    for (image, restarts) in [("v2", false), ("v2", true), ("bad", false), ("bad", true)] {
        let mut story = Story::new("");
        story.server.set("cm", "second");
        Deployments::set_image(&mut story.server, "web", image);
        story.deployments.step(&mut story.server, "web");
        story.replica.run(&mut story.server, 60);
        if restarts {
            story.restart();
        }
        story.run(60);
        assert_eq!(story.server.counter("web"), 0);

        if image == "bad" {
            story.undo(1);
        }
        let expected = ("second", u32::from(image == "bad"));
        assert_eq!((&*story.running(), story.server.counter("web")), expected, "{image}, {restarts}");
        assert!(!story.server.get(DEPENDENTS, "web").unwrap().annotations().get(RECORD).unwrap().contains("release"));
    }
}

#[test]
fn no_release_carries_a_change_to_a_kind_whose_status_counts_no_pods_and_whose_pods_are_not_seen() {
    let mut story = Story::new("health: {changed: $.status.hash, ready: [{path: $.status.phase, in: [Healthy]}]}");
    story.server.set("cm", "second");
    Deployments::set_image(&mut story.server, "web", "v2");
    let generation = story.server.get(DEPENDENTS, "web").unwrap().generation();
    story.set_status(&json!({"phase": "Healthy", "hash": "b", "observedGeneration": generation}));
    story.replica.run(&mut story.server, 60);
    assert_eq!(story.server.counter("web"), 1);
}

#[test]
fn the_status_of_an_undo_proves_nothing_once_that_is_undone_too() {
    let mut story = Story::new("quiet: 0s");
    story.server.set("cm", "bad");
    story.run(5);
    story.undo(1);
    story.undo(1);
    assert_eq!(story.outcome(), Some("rolling"));
}

#[test]
fn a_new_template_carries_nothing_where_the_bump_is_not_in_the_template() {
    let mut story = Story::new("counter: {in: $.metadata.annotations}, patch: {spec: {restartAt: $now}}");
    story.server.set("cm", "second");
    story.release("v2");
    assert_eq!(story.server.counter("web"), 1);
}

#[test]
fn what_a_rules_patch_writes_into_the_template_is_not_someone_elses_release() {
    let mut story =
        Story::new("patch: {spec: {template: {metadata: {annotations: {at: $now}}, spec: {a: {b: $now}}}}}");
    story.server.set("cm", "second");
    story.run(5);
    assert_eq!(story.outcome(), Some("done"));
}

#[test]
fn moving_the_counter_is_no_undo() {
    let mut story = Story::new("");
    story.server.set("cm", "second");
    story.run(5);
    story.config = rule("counter: {in: $.spec.template.metadata.labels}");
    story.restart();
    assert_eq!(story.outcome(), None);
}

#[test]
fn a_health_rule_that_could_prove_nothing_is_refused() {
    for (health, complaint) in [
        ("{deadline: 1m}", "needs `health.ready`"),
        ("{ready: [{path: $.status.ok, exists: true}]}", "needs `health.changed`"),
        ("{failed: [{path: $.status.error, exists: true}]}", "needs `health.ready` too"),
        ("{deadline: 0s, changed: $.status.at}", "`health.deadline` of 0s"),
    ] {
        let error = Config::parse(super::bed::rule(&format!("health: {health}")).as_bytes()).unwrap_err();
        assert!(format!("{error:?}").contains(complaint), "{health}: {error:?}");
    }
}
