//! What a change does by itself, and what a user can do about it.

use super::*;
use crate::{bump::model::hold::Clearance, config::Config, rule::RuleId};

#[test]
fn a_good_change_spreads_in_steps_with_one_write_for_each_bump() {
    let mut fleet = Fleet::new();
    let writes = fleet.server.writes;
    assert_eq!(fleet.phase(), "none");
    fleet.edit("second");
    assert_eq!([fleet.run(10), fleet.run(10), fleet.run(20)], ["a", "b", "cdefgh"]);
    assert_eq!((fleet.phase(), fleet.server.writes - writes), ("Complete", 8));
    assert_eq!(fleet.status("cm")["bumped"], 8);
}

#[test]
fn the_writes_of_the_status_do_not_grow_with_the_dependents() {
    let status_writes = |names| {
        let mut fleet = Fleet::of("}, perMinute: 60", &[(names, &["cm"])]);
        fleet.edit("second");
        assert_eq!((fleet.run(LONG).len(), fleet.phase()), (names.len(), "Complete"));
        fleet.server.status_writes
    };
    assert_eq!(status_writes("abcdefgh"), status_writes("abcdefghijklmnopqrstuvwxyz0123456789"));
}

#[test]
fn a_bad_change_stops_at_the_first_app_and_its_revert_bumps_only_that() {
    let mut fleet = Fleet::new().halted();
    assert_eq!(fleet.status("cm")["failedDependents"], json!(["Deployment/a"]));
    assert_eq!(
        (fleet.hold("b"), fleet.replica.engine.rollouts().count_halted(RuleId::FIRST)),
        (Some(Hold::Staged(Clearance::Halted)), 1)
    );
    fleet.edit("first");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("a", "Complete"));
}

#[test]
fn another_edit_goes_to_the_broken_app_first_even_outside_its_window() {
    let mut fleet = Fleet::new().halted();
    fleet.annotate("a", "window", "Sun 12:00-13:00 UTC");
    fleet.edit("bad too");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("a", "Halted"));
    fleet.edit("mended");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("a b cdefgh", "Complete"));
}

#[test]
fn resume_accepts_the_present_failures_of_this_change_alone() {
    let mut fleet = Fleet::new().halted();
    fleet.server.resume("cm", false);
    assert_eq!((&*fleet.waves(), fleet.phase()), ("b", "Halted"));

    fleet.edit("bad too");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("ab", "Halted"));
    fleet.edit("bad");
    assert_eq!((&*fleet.waves(), fleet.phase()), ("ab", "Halted"));
}

#[test]
fn resume_with_all_skips_the_steps_and_the_windows_of_this_change_alone() {
    let mut fleet = Fleet::of("}, window: Sun 12:00-13:00 UTC", &[("abcd", &["cm"])]);
    fleet.edit("urgent");
    assert_eq!(fleet.waves(), NOBODY);
    fleet.server.resume("cm", true);
    assert_eq!((&*fleet.waves(), fleet.phase()), ("abcd", "Complete"));
    fleet.edit("not urgent");
    assert_eq!(fleet.waves(), NOBODY);
}

#[test]
fn failures_are_tolerated_only_after_the_first_step() {
    Fleet::of(", maxFailures: 5}", &[("abc", &["cm"])]).halted();
    for (tolerated, bumped, phase) in [(0, "b", "Halted"), (1, "b cdefgh", "Complete")] {
        let mut fleet = Fleet::of(&format!(", maxFailures: {tolerated}}}"), &[("abcdefgh", &["cm"])]);
        fleet.edit("second");
        assert_eq!([fleet.run(10), fleet.run(5)], ["a", "b"]);
        fleet.set_crashing("b", true);
        assert_eq!((format!("b {}", fleet.waves()).trim(), fleet.phase()), (bumped, phase));
    }
}

#[test]
fn a_lower_order_passes_before_a_higher_one_starts() {
    let mut fleet = Fleet::of(", steps: [1, 100%]}", &[("abcde", &["cm"])]);
    fleet.annotate("a", "order", "last");
    fleet.annotate("bc", "order", "7");
    fleet.edit("second");
    assert_eq!(fleet.waves(), "d e bc a");
}

#[test]
fn a_paused_source_holds_its_bumps_with_or_without_steps() {
    for (config, waves) in [(format!("{RULE}}}"), "a b cdefgh"), ("quiet: 0s".into(), "abcdefgh")] {
        let mut fleet = Fleet { config: rule(&config), ..Fleet::new() };
        fleet.restart();
        fleet.server.annotate(SOURCES, "cm", "bumper.dev/pause", "true");
        fleet.edit("second");
        assert_eq!((&*fleet.waves(), fleet.hold("a")), (NOBODY, Some(Hold::SourcePaused)));
        fleet.server.annotate(SOURCES, "cm", "bumper.dev/pause", Value::Null);
        assert_eq!(fleet.waves(), waves);
    }
}

#[test]
fn a_window_needs_no_rollout_and_an_annotation_replaces_it() {
    // The clock shows about 00:17 on a Thursday.
    let mut fleet = Fleet { config: rule("window: [Sun 0:00-1:00 UTC, Thu 0:20-0:30 UTC]"), ..Fleet::new() };
    fleet.restart();
    fleet.annotate("a", "window", "0:00-0:20 UTC");
    fleet.annotate("b", "window", "at night");
    fleet.annotate("c", "window", "Fri 0:00-24:00 UTC");
    fleet.edit("second");
    assert_eq!([fleet.run(LONG), fleet.run(2 * LONG)], ["a", "defgh"]);
    assert_eq!((fleet.hold("b"), fleet.phase()), (Some(Hold::UnreadableWindow), "none"));
    assert_eq!(fleet.hold("c"), Some(Hold::Window("1970-01-02T00:00:00Z".parse().unwrap())));
}

#[test]
fn without_the_crd_the_bumps_are_held() {
    let mut fleet = Fleet::new();
    fleet.server.lacks_rollout_crd = true;
    fleet.edit("second");
    assert_eq!((&*fleet.waves(), fleet.hold("a")), (NOBODY, Some(Hold::Staged(Clearance::NotStored))));
    fleet.server.lacks_rollout_crd = false;
    assert_eq!(fleet.waves(), "a b cdefgh");
}

#[test]
fn the_config_rollout_goes_with_its_source_but_not_before() {
    let mut fleet = Fleet::new().halted();
    let name = fleet.server.rollout("cm").unwrap().name().to_owned();
    fleet.server.delete(DEPENDENTS, "a");
    fleet.server.delete(ROLLOUTS, &name);
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "Halted"));
    fleet.delete_source_for_good();
    assert_eq!((&*fleet.waves(), fleet.phase()), (NOBODY, "none"));
}

#[test]
fn a_rule_that_cannot_be_staged_is_refused() {
    for (config, complaint) in [
        (super::super::bed::rule("rollout: {}"), "needs a `health`"),
        ("rules: [{preset: kubedirector, rollout: {}}]".into(), "picks every change up by itself"),
        ("rules: [{preset: kubedirector, window: 1:00-2:00 UTC}]".into(), "picks every change up by itself"),
        (rule("window: 1:00-2:00"), "needs a time zone"),
    ] {
        let error = Config::parse(config.as_bytes()).unwrap_err();
        assert!(format!("{error:?}").contains(complaint), "{config}: {error:?}");
    }
}
