//! The steps hold on a cluster where pods are pending, apps scale and are drained, and people intervene.

use super::*;

const ALL: &str = "abcdefgh";

impl Fleet {
    fn set_spec(&mut self, names: &str, spec: &Value) {
        names.chars().for_each(|name| Deployments::set_spec(&mut self.server, &name.to_string(), spec));
    }

    /// Asks for one more pod, for which no node has room.
    fn add_pending_pod(&mut self, names: &str) {
        names.chars().for_each(|name| self.deployments.app(&name.to_string()).lacks_room = true);
        self.set_spec(names, &json!({"replicas": 2}));
        self.run(2);
    }

    fn make_room(&mut self, names: &str) {
        names.chars().for_each(|name| self.deployments.app(&name.to_string()).lacks_room = false);
    }

    fn drain(&mut self, names: &str) {
        names.chars().for_each(|name| self.deployments.drain(&mut self.server, &name.to_string()));
    }

    fn named_by_halt(&self) -> String {
        let names = self.status("cm")["failedDependents"].as_array().cloned().unwrap_or_default();
        names.iter().map(|name| name.as_str().unwrap().trim_start_matches("Deployment/")).collect()
    }
}

#[test]
fn a_harmless_edit_of_each_apps_own_source_carries_no_shared_change_past_its_steps() {
    let own: Vec<_> = ALL.chars().map(|name| (name.to_string(), format!("own-{name}"))).collect();
    let sources: Vec<_> = own.iter().map(|(_, source)| ["cm", source.as_str()]).collect();
    let groups: Vec<_> = own.iter().zip(&sources).map(|((name, _), sources)| (name.as_str(), &sources[..])).collect();
    for (value, waves, phase) in [("crash", "a", "Halted"), ("second", "a b cdefgh", "Complete")] {
        let mut fleet = Fleet::of("}", &groups);
        for (_, source) in &own {
            fleet.server.set(source, "second");
        }
        fleet.edit(value);
        assert_eq!((&*fleet.waves(), fleet.phase()), (waves, phase));
    }
}

#[test]
fn an_app_that_lacks_a_pod_or_is_in_a_release_keeps_its_rank_and_its_failure_halts() {
    let untidy: [fn(&mut Fleet); 2] = [
        |fleet| fleet.add_pending_pod(ALL),
        |fleet| {
            for name in ALL.chars().map(String::from) {
                fleet.deployments.app(&name).lacks_room = true;
                Deployments::set_image(&mut fleet.server, &name, "v2");
            }
            fleet.run(2);
        },
    ];
    for make_untidy in untidy {
        let mut fleet = Fleet::new();
        make_untidy(&mut fleet);
        fleet.edit("crash");
        assert_eq!(fleet.run(2), "a");
        fleet.make_room("a");
        assert_eq!((&*fleet.waves(), fleet.phase(), &*fleet.named_by_halt()), (NOBODY, "Halted", "a"));
    }
}

#[test]
fn the_order_holds_while_the_first_app_is_scaling_up() {
    let mut fleet = Fleet::new();
    fleet.annotate("abcdefg", "order", "1");
    fleet.add_pending_pod("h");
    fleet.edit("second");
    assert_eq!(fleet.run(30), "h");
}

#[test]
fn apps_that_are_drained_during_the_soak_and_break_halt_the_change_and_are_all_named() {
    for value in ["crash", "bad"] {
        let mut fleet = Fleet::of("}", &[("abcde", &["cm"])]);
        fleet.deployments.app("a").is_tolerant = true;
        fleet.edit(value);
        assert_eq!(fleet.run(5), "a");
        fleet.drain("bcd");
        assert_eq!((&*fleet.waves(), fleet.phase(), &*fleet.named_by_halt()), (NOBODY, "Halted", "bcd"));
    }
}

#[test]
fn one_pod_that_gets_the_change_before_its_turn_halts_it_and_gets_the_fix_first() {
    let mut fleet = Fleet::of("}", &[("abcd", &["cm"])]);
    fleet.set_spec("d", &json!({"replicas": 2}));
    fleet.deployments.app("a").is_tolerant = true;
    fleet.run(2);
    fleet.edit("crash");
    assert_eq!(fleet.run(5), "a");
    fleet.drain("d");
    assert_eq!((&*fleet.waves(), fleet.phase(), &*fleet.named_by_halt()), (NOBODY, "Halted", "d"));

    fleet.restart();
    fleet.edit("mended");
    assert_eq!(fleet.run(5), "d");
}

#[test]
fn a_halt_of_an_innocent_change_does_not_keep_the_fix_from_the_app_that_caused_it() {
    let mut fleet = Fleet::of("}", &[("a", &["cm"]), ("b", &["cm", "own"])]);
    fleet.set_spec("b", &json!({"replicas": 2}));
    fleet.run(2);
    fleet.edit("bad");
    fleet.server.set("own", "second");
    assert_eq!(fleet.run(3), "a");
    fleet.drain("b");
    assert_eq!((&*fleet.waves(), &fleet.status("own")["phase"]), (NOBODY, &json!("Halted")));

    fleet.edit("first");
    assert_eq!(fleet.run(3), "ab");
}

#[test]
fn a_member_that_leaves_with_an_unavailable_pod_halts_and_any_other_is_replaced() {
    let ways_to_leave: [fn(&mut Fleet); 4] = [
        |fleet| fleet.set_spec("a", &json!({"paused": true})),
        |fleet| fleet.scale_to_zero("a"),
        |fleet| fleet.server.delete(DEPENDENTS, "a"),
        |fleet| fleet.deployments.undo(&mut fleet.server, "a", 1),
    ];
    for leave in ways_to_leave {
        for (has_started, bumped, phase) in [(true, NOBODY, "Halted"), (false, "b", "Progressing")] {
            let mut fleet = Fleet::new();
            fleet.deployments.app("a").lacks_room = !has_started;
            fleet.edit("bad");
            assert_eq!(fleet.run(5), "a");
            leave(&mut fleet);
            assert_eq!((&*fleet.run(5), fleet.phase()), (bumped, phase));
        }
    }
}

#[test]
fn the_last_step_soaks_too() {
    let mut fleet = Fleet::of("}", &[("a", &["cm"])]);
    fleet.edit("second");
    assert_eq!((&*fleet.run(4), fleet.phase()), ("a", "Progressing"));
    fleet.set_crashing("a", true);
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Halted"));
}

#[test]
fn a_restarted_bumper_excuses_no_member_that_broke_in_its_soak() {
    for was_running in [true, false] {
        let mut fleet = Fleet::new();
        fleet.edit("second");
        assert_eq!(fleet.run(4), "a");
        fleet.set_crashing("a", true);
        if was_running {
            fleet.run(LONG);
        } else {
            fleet.replica.now += std::time::Duration::from_secs(LONG);
        }
        fleet.restart();
        assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Halted"));
    }
}

#[test]
fn a_restarted_bumper_does_not_judge_a_member_again_that_passed_its_step_long_ago() {
    let mut fleet = Fleet::new();
    fleet.annotate("bcdefgh", "pause", "true");
    fleet.edit("second");
    assert_eq!(fleet.waves(), "a");
    fleet.restart();
    fleet.run(2);
    fleet.set_crashing("a", true);
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Progressing"));
}

#[test]
fn a_release_that_carries_the_change_is_a_member() {
    let mut fleet = Fleet::new();
    fleet.config = fleet.config.replace("quiet: 0s", "quiet: 2s");
    fleet.restart();
    fleet.edit("crash");
    fleet.run(1);
    Deployments::set_image(&mut fleet.server, "e", "v2");
    assert_eq!((&*fleet.waves(), fleet.phase(), &*fleet.named_by_halt()), (NOBODY, "Halted", "e"));
}

#[test]
fn a_release_is_not_failed_for_its_own_pods_if_bumper_first_sees_one_of_its_changes_in_a_list() {
    let mut fleet = Fleet::of("}", &[("a", &["cm", "other"])]);
    fleet.annotate("a", "quiet", "5s");
    fleet.edit("second");
    fleet.run(1);
    fleet.server.set("other", "second");
    Deployments::set_image(&mut fleet.server, "a", "v2");
    fleet.replica.run(&mut fleet.server, 6);
    // The record has the release, but for bumper the second source is as young as the list that shows it.
    let record = fleet.server.get(DEPENDENTS, "a").unwrap().annotations().get(RECORD).unwrap();
    let mut record: Value = serde_json::from_str(record).unwrap();
    record["carried"] = Value::Null;
    fleet.server.annotate(DEPENDENTS, "a", RECORD, record.to_string());
    while fleet.deployments.step_all(&mut fleet.server) {}
    fleet.replica.now += std::time::Duration::from_secs(20);
    fleet.restart();
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Complete"));
}

#[test]
fn a_second_rule_carries_no_change_past_the_steps() {
    for second in ["", ", rollout: {soak: 10s, steps: [2]}"] {
        let mut fleet = Fleet::new();
        let other = rule(&format!("quiet: 0s, counter: {{key: other}}{second}")).replace("apps,", "other,");
        fleet.config =
            format!("{}, {}", fleet.config.strip_suffix(']').unwrap(), other.strip_prefix("rules: [").unwrap());
        fleet.restart();
        fleet.run(2);
        fleet.edit("crash");
        fleet.waves();
        let harmed = fleet.deployments.apps.values().filter(|app| app.pods.iter().any(|pod| pod.has("crash")));
        assert_eq!(harmed.count(), 1);
    }
}

#[test]
fn a_halt_outlives_the_deletion_and_return_of_the_source() {
    let mut fleet = Fleet::new().halted();
    fleet.server.delete(SOURCES, "cm");
    fleet.run(LONG);
    fleet.restart();
    fleet.server.apply(SOURCES, "cm", json!({"data": {"k": "bad", "j": "first"}}));
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Halted"));
}

#[test]
fn a_halt_outlives_the_release_of_the_copies() {
    let mut fleet = Fleet::with_copies();
    fleet.edit_and_copy("bad");
    assert_eq!(fleet.waves(), "a");
    fleet.vouch_for(&[]);
    assert_eq!((&*fleet.waves(), &fleet.status("three")["phase"]), (NOBODY, &json!("Halted")));
}

#[test]
fn copies_that_catch_up_late_go_in_steps() {
    let mut fleet = Fleet::of("}", &[("a", &["cm"]), ("bcdefgh", &["one"])]);
    fleet.vouch_for(&["one"]);
    fleet.edit("second");
    assert_eq!(fleet.waves(), "a");
    fleet.server.set("one", "second");
    assert_eq!(fleet.waves(), "b cdefgh");
}

#[test]
fn an_edit_that_removes_a_required_key_touches_no_app_until_that_is_mended() {
    let mut fleet = Fleet::of("}", &[("ab", &["cm"]), ("c", &["cm.j"])]);
    fleet.server.apply(SOURCES, "cm", json!({"data": {"k": "second", "j": null}}));
    assert_eq!((&*fleet.waves(), fleet.phase(), &*fleet.named_by_halt()), (NOBODY, "Halted", "c"));
    fleet.server.delete(DEPENDENTS, "c");
    fleet.restart();
    assert_eq!((&*fleet.waves(), fleet.phase()), ("a b", "Complete"));
}

#[test]
fn a_pod_that_an_autoscaler_adds_during_the_soak_fails_nothing() {
    let mut fleet = Fleet::new();
    fleet.edit("second");
    assert_eq!(fleet.run(7), "a");
    fleet.add_pending_pod("a");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("b cdefgh", "Complete"));
}

#[test]
fn another_app_takes_the_place_of_one_whose_quota_is_full_and_the_end_says_so() {
    let mut fleet = Fleet::new();
    fleet.deployments.app("a").has_full_quota = true;
    fleet.edit("second");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("a b c defgh", "Complete"));
    let status = fleet.status("cm");
    assert_eq!([&status["concerned"], &status["verified"], &status["failed"]], [8, 7, 1]);
    assert!(status["conditions"][0]["message"].as_str().unwrap().contains("only 7 of 8"));
}

#[test]
fn a_halt_ends_once_what_failed_has_run_with_the_change_for_the_deadline() {
    let mut fleet = Fleet::new().halted();
    fleet.restart();
    fleet.deployments.app("a").is_tolerant = true;
    assert_eq!((&*fleet.run(55), fleet.phase()), (NOBODY, "Halted"));
    assert_eq!((&*fleet.run(10), fleet.phase()), ("b", "Progressing"));
}

#[test]
fn a_revert_reaches_all_that_have_the_change_at_once_also_outside_a_window() {
    let mut fleet = Fleet::of(", steps: [1, 5, 6]}", &[(ALL, &["cm"])]);
    fleet.edit("second");
    assert_eq!(fleet.run(15), "abcde");
    fleet.annotate("c", "window", "Sun 12:00-13:00 UTC");
    fleet.restart();
    fleet.edit("first");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("abcde", "Complete"));

    // The content that was taken back has proven nothing, so going back to it is no revert.
    let mut fleet = Fleet::new().halted();
    fleet.edit("first");
    assert_eq!(fleet.run(2), "a");
    fleet.edit("bad");
    assert_eq!((fleet.waves().len(), fleet.phase()), (1, "Halted"));
}

#[test]
fn a_broken_app_that_someone_has_restarted_gets_the_fix_first() {
    let mut fleet = Fleet::new().halted();
    fleet.set_spec("a", &json!({"template": {"metadata": {"annotations": {"restartedAt": "now"}}}}));
    fleet.run(5);
    fleet.edit("mended");
    assert_eq!(fleet.waves(), "a b cdefgh");
}

#[test]
fn an_app_that_is_down_does_not_wait_for_one_that_is_held() {
    let mut fleet = Fleet::of("}", &[("ab", &["cm"])]);
    fleet.annotate("a", "pause", "true");
    fleet.set_crashing("b", true);
    fleet.edit("the fix");
    assert_eq!(fleet.waves(), "b");
}

#[test]
fn a_new_change_shows_before_quiet_in_the_terms_of_kstatus() {
    let mut fleet = Fleet::new();
    fleet.annotate(ALL, "quiet", "20s");
    let holds = |fleet: &Fleet| -> Vec<Value> {
        let conditions = fleet.status("cm")["conditions"].as_array().cloned().unwrap_or_default();
        conditions.iter().filter(|it| it["status"] == "True").map(|it| it["type"].clone()).collect()
    };
    fleet.edit("crash");
    assert_eq!((&*fleet.run(2), holds(&fleet)), (NOBODY, vec![json!("Reconciling")]));
    assert_eq!((&*fleet.waves(), holds(&fleet)), ("a", vec![json!("Halted"), json!("Stalled")]));
}

#[test]
fn a_halt_ends_also_if_the_app_that_failed_runs_with_the_change_after_an_undo() {
    let mut fleet = Fleet::of("}", &[("a", &["cm", "own"])]);
    fleet.server.set("own", "second");
    fleet.edit("crash");
    fleet.waves();
    assert_eq!(fleet.status("own")["phase"], "Halted");
    fleet.edit("first");
    fleet.run(5);

    fleet.deployments.undo(&mut fleet.server, "a", 2);
    Deployments::set_image(&mut fleet.server, "a", "v2");
    fleet.run(900);

    assert_eq!(fleet.status("own")["phase"], "Complete");
}
