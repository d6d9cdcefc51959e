//! A person approves a step, halts a change, or says who goes first.

use super::*;

fn with_steps(count: usize, steps: Value, config: Value) -> Scene {
    Scene::new(count, json!({"rollout": {"steps": steps}}), config)
}

#[test]
fn a_step_waits_for_approval_across_a_restart_and_an_approval_covers_one_change() {
    let chat = Receiver::start(&[]);
    let scene = with_steps(3, json!([1, "approve", "100%"]), notify(&chat));
    assert_mentions(&scene.bumper.cli().run("explain cm/app").expect(0).stdout, &["after approval, 3 of 3"]);

    scene.app.set("second");
    scene.wait_for(json!({"phase": "AwaitingApproval", "bumped": 1, "waiting": 2}));
    let message = chat.wait_for_accepted(1).remove(0);
    assert_eq!(message["type"], "dev.bumper.awaitingApproval");
    assert_mentions(&message["data"]["text"].to_string(), &["awaits approval", "2 dependents", "bumper resume"]);

    let scene = scene.restart();
    let cli = scene.bumper.cli();
    assert_mentions(
        &cli.run("wait cm/app --timeout 3s").expect(1).both(),
        &["awaits approval", "approve it with `bumper resume"],
    );
    assert_mentions(&cli.run("explain deploy/web-1").expect(0).stdout, &["awaits approval", "bumper resume"]);
    assert!(scene.bumper.metric("bumper_oldest_held_timestamp_seconds") > 0, "the alert on held bumps reads this");
    assert_eq!((scene.counters(), chat.posts().len()), (vec![1, 0, 0], 1));

    assert_mentions(&cli.run("resume cm/app").expect(0).stdout, &["Its step is approved"]);
    scene.wait_for(json!({"phase": "Complete", "verified": 3}));

    scene.app.set("third");
    scene.wait_for(json!({"phase": "AwaitingApproval", "bumped": 1, "waiting": 2}));
    scene.app.set("second");
    scene.wait_for(json!({"phase": "Complete", "isRevert": true}));
    assert_eq!(scene.counters(), [3, 1, 1], "a revert needs no approval");
}

#[test]
fn approval_is_needed_before_the_first_step_if_it_stands_there_and_for_those_that_go_last() {
    let early = with_steps(1, json!(["approve", 1]), json!({}));
    let late = with_steps(2, json!([1, "approve"]), json!({}));
    late.webs[1].patch(json!({"spec": {"replicas": 0}}));
    late.webs[1].wait_for_pods(&[]);

    for (scene, before) in [(early, vec![0]), (late, vec![1, 0])] {
        scene.app.set("second");
        scene.wait_for(json!({"phase": "AwaitingApproval", "waiting": 1}));
        assert_eq!(scene.counters(), before);
        scene.bumper.cli().run("resume cm/app").expect(0);
        scene.wait_for(json!({"phase": "Complete", "waiting": 0}));
    }
}

#[test]
fn a_change_that_awaits_approval_does_not_keep_another_from_its_first_step() {
    let scene = with_steps(2, json!([1, "approve"]), json!({}));
    let other = scene.app.ns.configmap("other");
    for web in &scene.webs {
        web.annotate("bumper.dev/configmaps", "other");
        web.wait_until("follow both", |it| it["metadata"]["annotations"].to_string().contains("configmap/other#"));
    }
    scene.app.set("second");
    scene.wait_for(json!({"phase": "AwaitingApproval"}));

    other.edit();

    wait_for_rollout(&other, json!({"phase": "AwaitingApproval"}));
    assert_eq!(scene.counters(), [2, 0]);
}

#[test]
fn a_source_sets_its_own_pace_but_removes_no_approval() {
    let rule = json!({"rollout": {"steps": [3, "approve"], "soak": "1h"}});
    let scene = Scene::new(4, rule, json!({}));
    scene.app.annotate("bumper.dev/steps", "2, 100%");
    assert_mentions(&scene.bumper.cli().run("explain cm/app").stdout, &["web-1", "after approval, 4 of 4"]);
    scene.app.set("second");
    scene.wait_for(json!({"phase": "Progressing", "bumped": 2}));

    scene.app.annotate("bumper.dev/soak", "1s");
    scene.wait_for(json!({"phase": "AwaitingApproval", "bumped": 2}));
    scene.bumper.cli().run("resume cm/app").expect(0);
    scene.wait_for(json!({"phase": "Complete"}));

    scene.app.annotate("bumper.dev/steps", "all at once");
    scene.app.set("third");
    assert_mentions(
        &scene.app.wait_for_event("InvalidAnnotation").to_string(),
        &["is not a step", "the rule's applies"],
    );
    scene.wait_for(json!({"phase": "AwaitingApproval", "bumped": 3}));
}

#[test]
fn accepting_a_failure_approves_nothing() {
    let scene = with_steps(2, json!([1, "approve"]), json!({}));
    scene.app.set("crash");
    scene.wait_for(json!({"phase": "Halted"}));

    scene.bumper.cli().run("resume cm/app").expect(0);

    scene.wait_for(json!({"phase": "AwaitingApproval"}));
    assert_eq!(scene.counters(), [1, 0]);
}

#[test]
fn a_halt_by_hand_outlives_a_restart_and_the_deadline_and_ends_with_a_resume_or_other_content() {
    let chat = Receiver::start(&[]);
    let scene = Scene::new(3, json!({"rollout": {"steps": [1, 2]}, "health": {"deadline": "1s"}}), notify(&chat));
    let cli = scene.bumper.cli();
    assert_mentions(&cli.run("halt cm/app --timeout 1s").expect(1).stderr, &["there is nothing to halt"]);
    for web in &scene.webs {
        web.annotate("bumper.dev/deadline", "10m");
    }
    scene.app.set("bad");
    scene.webs[0].wait_for_unready_pod();

    assert_mentions(&cli.run("halt cm/app").expect(0).stdout, &["Halted configmap/", "No further dependent"]);
    assert_mentions(&chat.wait_for_accepted(1)[0]["data"]["text"].to_string(), &["Someone has halted"]);
    scene.webs[0].set_pods_ready(true);
    scene.webs[0].wait_for_pods(&["bad"]);
    let scene = scene.restart();
    // Another rollout takes longer than the deadline, after which any other halt would have ended.
    let other = scene.app.ns.configmap("other");
    let bystanders = ["a", "b"].map(|name| {
        deployment(
            &other.ns,
            name,
            json!({"bumper.dev/auto": "true", "bumper.dev/deadline": "10m"}),
            pod_using("other"),
        )
    });
    for bystander in &bystanders {
        bystander.wait_for_record();
    }
    other.edit();
    wait_for_rollout(&other, json!({"phase": "Complete"}));
    assert_mentions(&cli.run("wait cm/app").expect(1).stderr, &["halted by hand", "go on with `bumper resume"]);
    assert_eq!(scene.counters(), [1, 0, 0]);

    assert_mentions(&cli.run("resume cm/app").expect(0).stdout, &["Its steps go on"]);
    scene.webs[1].wait_for_unready_pod();
    cli.run("halt cm/app").expect(0);
    scene.app.set("mended");
    scene.wait_for(json!({"phase": "Complete", "verified": 3}));
}

#[test]
fn those_that_meet_first_go_before_all_others_whatever_their_order() {
    let first = json!([{"path": "$.metadata.name", "in": ["web-2", "web-3"]}]);
    let scene = Scene::new(4, json!({"rollout": {"steps": [3, "approve"], "first": first}}), json!({}));
    scene.webs[2].annotate("bumper.dev/order", "7");

    scene.app.set("bad");
    scene.webs[3].wait_for_unready_pod();
    assert_eq!(scene.counters(), [0, 0, 0, 1]);
    scene.webs[3].set_pods_ready(true);
    scene.webs[2].wait_for_unready_pod();
    assert_eq!(scene.counters(), [0, 0, 1, 1]);
}
