//! What happens to the dependents, and to bumper, while a change spreads.

use super::*;

#[test]
fn a_restart_repeats_and_skips_nothing_and_begins_the_soak_again() {
    let mut fleet = Fleet::new();
    fleet.edit("second");
    assert_eq!(fleet.run(8), "a");
    fleet.restart();
    assert_eq!([fleet.run(8), fleet.run(4)], [NOBODY, "b"]);
    fleet.restart();
    assert_eq!(fleet.waves(), "cdefgh");

    let status_writes = fleet.server.status_writes;
    fleet.restart();
    assert_eq!((&*fleet.waves(), fleet.server.status_writes), (NOBODY, status_writes));
}

#[test]
fn a_halt_outlasts_the_app_that_failed_and_an_edit_of_another_key() {
    let events: [fn(&mut Fleet); 2] =
        [|fleet| fleet.server.delete(DEPENDENTS, "a"), |fleet| fleet.edit_key("j", "second")];
    for event in events {
        let mut fleet = Fleet::of("}", &[("abcd", &["cm.k"]), ("e", &["cm.j"])]).halted();
        event(&mut fleet);
        assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Halted"));
        fleet.restart();
        assert_eq!((&*fleet.waves(), &fleet.status("cm")["failedDependents"]), (NOBODY, &json!(["Deployment/a"])));
        fleet.edit("mended");
        assert!(fleet.waves().contains('d'));
        assert_eq!(fleet.phase(), "Complete");
    }
}

#[test]
fn a_pod_that_ceases_to_be_ready_begins_the_soak_again_but_not_the_deadline() {
    let mut fleet = Fleet::new();
    fleet.edit("second");
    let mut bumped = String::new();
    for _ in 0..9 {
        bumped += &fleet.run(7);
        fleet.set_crashing("a", true);
        bumped += &fleet.run(2);
        fleet.set_crashing("a", false);
    }
    assert_eq!((&*bumped, fleet.phase()), ("a", "Halted"));
}

#[test]
fn a_later_step_waits_until_a_member_that_has_relapsed_has_soaked_again() {
    let mut fleet = Fleet::new();
    fleet.edit("second");
    assert_eq!(fleet.run(15), "ab");
    fleet.set_crashing("b", true);
    assert_eq!(fleet.run(50), NOBODY);
    fleet.set_crashing("b", false);
    assert_eq!(fleet.run(9), NOBODY);
    assert_eq!(fleet.run(2), "cdefgh");
}

#[test]
fn one_that_was_down_before_goes_last_and_cannot_halt() {
    let mut fleet = Fleet::new();
    fleet.set_crashing("a", true);
    fleet.run(2);
    fleet.edit("second");
    assert_eq!(fleet.run(21), "bc");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("defgh a", "Complete"));
    let place = |name: &str| {
        let record = fleet.server.get(DEPENDENTS, name).unwrap().annotations().get(RECORD).unwrap();
        serde_json::from_str::<Value>(record).unwrap()["last"]["places"][0].clone()
    };
    assert_eq!((&place("a")["step"], &place("a")["as"]), (&json!(3), &json!("unhealthy")));
}

#[test]
fn a_fix_still_spreads_when_everything_is_down() {
    let mut fleet = Fleet::new();
    fleet.set_crashing("abcdefgh", true);
    fleet.edit("bad, so that nothing recovers");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("abcdefgh", "Complete"));
    assert_eq!([&fleet.status("cm")["verified"], &fleet.status("cm")["failed"]], [0, 8]);
}

#[test]
fn a_dependent_without_replicas_goes_last() {
    for (unobserved, waves) in [("ab", "c d efgh ab"), ("abcdefgh", "abcdefgh")] {
        let mut fleet = Fleet::new();
        fleet.scale_to_zero(unobserved);
        fleet.edit("second");
        assert_eq!(fleet.waves(), waves);
    }
}

#[test]
fn a_held_dependent_is_passed_over_and_gets_the_change_later() {
    let mut fleet = Fleet::new();
    fleet.annotate("a", "pause", "true");
    fleet.annotate("b", "quiet", "1h");
    fleet.edit("second");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("c d efgh", "Progressing"));
    fleet.annotate("a", "pause", "false");
    assert_eq!(fleet.waves(), "a");
}

#[test]
fn one_that_cannot_be_written_within_the_deadline_is_passed_over() {
    let mut fleet = Fleet::new();
    fleet.server.refused = Some("a".into());
    fleet.edit("second");
    assert_eq!([fleet.run(55), fleet.run(10)], [NOBODY, "b"]);
    assert_eq!(fleet.waves(), "c defgh");
    fleet.server.refused = None;
    assert_eq!((&*fleet.waves(), fleet.phase()), ("a", "Complete"));
}

#[test]
fn a_change_made_while_the_windows_are_closed_still_goes_step_by_step() {
    let mut fleet = Fleet::of("}, window: 0:20-0:30 UTC", &[("abcdefgh", &["cm"])]);
    fleet.annotate("h", "window", "0:00-24:00 UTC");
    fleet.edit("second");
    assert_eq!([fleet.waves(), fleet.run(70), fleet.waves()], ["h", NOBODY, "a bcdefg"]);
}

#[test]
fn the_first_step_tries_each_set_of_keys_unless_it_is_held_and_at_most_five() {
    let mut fleet = Fleet::of("}", &[("ab", &["cm.k"]), ("cd", &["cm.j"]), ("ef", &["cm"]), ("g", &["cm.j", "cm.k"])]);
    fleet.annotate("g", "pause", "true");
    fleet.server.apply(SOURCES, "cm", json!({"data": {"k": "second", "j": "bad"}}));
    assert_eq!((&*fleet.waves(), fleet.phase()), ("ace", "Halted"));

    let mut fleet = Fleet::of(
        "}",
        &[
            ("a", &["cm.k"]),
            ("b", &["cm.k", "cm.b"]),
            ("c", &["cm.k", "cm.c"]),
            ("d", &["cm.k", "cm.d"]),
            ("e", &["cm.k", "cm.e"]),
            ("f", &["cm"]),
        ],
    );
    fleet.edit("bad");
    assert_eq!(fleet.waves(), "abcde");
}

#[test]
fn two_changes_give_one_bump_and_do_not_wait_for_each_other() {
    let mut fleet = Fleet::of("}", &[("ab", &["other"]), ("cdef", &["cm", "other"]), ("gh", &["cm"])]);
    fleet.edit("second");
    fleet.server.set("other", "second");
    assert_eq!([fleet.run(5), fleet.run(LONG)], ["ag", "bcdefh"]);
    assert_eq!([&fleet.status("cm")["phase"], &fleet.status("other")["phase"]], ["Complete"; 2]);
}

#[test]
fn a_failure_halts_both_changes_and_a_halt_holds_the_other_sources_bumps() {
    let mut fleet = Fleet::of("}", &[("abcd", &["cm", "other"]), ("ef", &["third"]), ("g", &["cm", "third"])]);
    fleet.server.set("other", "second");
    let mut fleet = fleet.halted();
    assert_eq!(fleet.status("other")["phase"], "Halted");
    fleet.server.set("third", "second");
    assert_eq!(fleet.waves(), "e f");
}

#[test]
fn edits_that_come_faster_than_the_first_step_rolls_reach_nobody_else() {
    let mut fleet = Fleet::new();
    for edit in 0..5 {
        fleet.edit(&format!("bad {edit}"));
        assert_eq!(fleet.run(20), "a");
    }
}

#[test]
fn edits_that_come_faster_than_they_spread_starve_nobody() {
    let mut fleet = Fleet::new();
    let bumps = [1, 2, 3, 4].map(|edit| {
        fleet.edit(&edit.to_string());
        fleet.run(15)
    });
    assert_eq!(bumps, ["ab", "cd", "ef", "gh"]);
}

#[test]
fn a_tenant_that_forges_the_time_of_its_bump_still_fails_at_the_deadline() {
    let mut fleet = Fleet::new();
    fleet.edit("bad");
    assert_eq!(fleet.run(5), "a");
    let record = fleet.server.get(DEPENDENTS, "a").unwrap().annotations().get(RECORD).unwrap();
    let forged = record.replace("1970-", "9000-").replace(r#""basis":"#, r#""basis":1"#);
    fleet.server.annotate(DEPENDENTS, "a", RECORD, forged);
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Halted"));
}

#[test]
fn resume_with_all_carries_no_other_change_past_its_steps() {
    let mut fleet = Fleet::of("}", &[("abcd", &["cm", "other"]), ("e", &["other"])]);
    fleet.edit("bad");
    assert_eq!(fleet.run(5), "a");
    fleet.server.set("other", "urgent");
    assert_eq!(fleet.run(1), "e");
    fleet.server.resume("other", true);
    assert_eq!(fleet.waves(), "a");
}

#[test]
fn content_that_comes_back_is_a_new_change() {
    let mut fleet = Fleet::of(", steps: [1, 50%]}", &[("abcdefgh", &["cm"])]);
    fleet.edit("second");
    assert_eq!(fleet.waves(), "a bcd efgh");
    fleet.edit("third");
    assert_eq!(fleet.run(15), "abcd");
    fleet.edit("second");
    assert_eq!(fleet.waves(), "abcd");

    // No rollout begins for this edit, as it causes no bump.
    fleet.server.annotate(SOURCES, "cm", "bumper.dev/ignore", "true");
    fleet.edit("ignored");
    assert_eq!(fleet.run(5), NOBODY);
    let annotations = json!({"bumper.dev/ignore": null});
    fleet.server.apply(SOURCES, "cm", json!({"metadata": {"annotations": annotations}, "data": {"k": "second"}}));
    assert_eq!(fleet.run(5), "e");
}

#[test]
fn a_tenant_cannot_hold_a_step_by_taking_a_place_again_and_again() {
    let mut fleet = Fleet::of("}", &[("abcd", &["cm"]), ("t", &["cm.k"])]);
    fleet.server.refused = Some("t".into());
    fleet.edit("second");
    let toggle = |round: u32| {
        fleet.annotate("t", "pause", &(round % 2 == 1).to_string());
        fleet.run(4)
    };
    assert_eq!((0..40).map(toggle).collect::<String>(), "abcd");
}

#[test]
fn an_edit_of_another_key_does_not_hide_the_failures_of_a_later_step() {
    let mut fleet = Fleet::of("}", &[("abcdefg", &["cm.k"]), ("h", &["cm.j"])]);
    fleet.deployments.app("b").dislikes = Some("second");
    fleet.edit("second");
    assert_eq!(fleet.run(12), "ab");
    fleet.restart();
    fleet.edit_key("j", "second");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("h", "Halted"));
}

#[test]
fn a_bump_for_another_source_does_not_end_a_members_soak() {
    let mut fleet = Fleet::of("}", &[("a", &["cm", "other"]), ("bcd", &["cm"])]);
    fleet.edit("second");
    assert_eq!(fleet.run(3), "a");
    fleet.server.set("other", "second");
    assert_eq!(fleet.run(3), "a");
    fleet.set_crashing("a", true);
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Halted"));
}

#[test]
fn trouble_long_after_a_member_has_passed_is_not_the_changes_fault() {
    let mut fleet = Fleet::new();
    fleet.annotate("h", "pause", "true");
    fleet.edit("second");
    assert_eq!(fleet.waves(), "a b cdefg");
    Deployments::set_image(&mut fleet.server, "a", "bad");
    fleet.set_crashing("b", true);
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Progressing"));
}
