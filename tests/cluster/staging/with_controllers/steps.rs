//! A good edit reaches everyone step by step, and the ConfigRollout keeps track of it.

use std::time::Duration;

use super::{Scene, expect_counters, namespace};
use crate::staging::{rollout_of, rollouts_of, staged_rule, wait_for_rollout};
use crate::support::workload::*;
use crate::support::*;

#[test]
fn a_good_edit_reaches_one_then_a_quarter_then_all_and_its_rollout_goes_with_its_source() {
    let Scene { app, webs, bumper } = Scene::new(8);

    app.set("second");
    wait_for_rollout(&app, json!({"phase": "Complete", "bumped": 8, "waiting": 0, "failed": 0}));
    assert!(webs.iter().all(|web| web.running_values().contains(&"second".to_owned())));
    assert_mentions(&app.wait_for_event("Completed")["note"].to_string(), &["8 in all"]);
    expect_counters(&bumper, &webs, &[1; 8]);

    let bumps = bumper.proxy.requests(Filter::new("*", DEPLOYMENT.plural));
    let bumps: Vec<_> = bumps.into_iter().filter(|request| request.verb != "watch").collect();
    assert_eq!(outline(&bumps), ["patch 200"; 8]);
    let rollout = rollout_of(&app);
    let statuses = bumper.proxy.requests(rollout.requests("patch"));
    let stored_step = |bump: &Request| {
        let latest = statuses.iter().rfind(|status| status.at < bump.at).expect("a status before the bump");
        latest.body["status"]["step"].clone()
    };
    assert_eq!(bumps.iter().map(stored_step).collect::<Vec<_>>(), [1, 2, 3, 3, 3, 3, 3, 3]);
    assert!(
        bumps[..3].windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(1)),
        "a soak was cut short"
    );
    // There is one for each step and one for the end. A slow step may also get one for its counts.
    assert!(statuses.len() <= 7, "{statuses:#?}");

    app.delete();
    rollout.wait_until_gone();
    assert_eq!(bumper.complaints().iter().filter(|line| line.to_string().contains("ConfigRollout")).count(), 0);
}

#[test]
fn the_same_content_in_two_secrets_is_stored_as_two_digests_unlike_in_two_configmaps() {
    let ns = namespace();
    let sources = ["a", "b"].map(|name| [ns.configmap(name), ns.create(secret(name))]);
    let webs = ["a", "b"].map(|name| deployment(&ns, name, auto(), pod(env_from(name))));
    let bumper = ns.bumper().config(json!({"secrets": true, "rules": [staged_rule()]})).start();
    super::wait_until_adopted(&bumper, &webs);

    let change = |source: &Object| {
        source.set("swordfish");
        wait_for_rollout(source, json!({"phase": "Complete"}))["change"].take()
    };
    let [a, b] = sources.each_ref().map(|pair| pair.each_ref().map(change));

    assert_eq!(a[0], b[0]);
    assert!(a[1] != b[1] && a[1] != a[0] && b[1] != a[0], "{a:?} {b:?}");
}

#[test]
fn a_dry_run_logs_the_first_step_and_creates_no_config_rollout() {
    let Scene { app, webs, bumper } = Scene::new(3);
    let bumper = bumper.stop().flags(&["--dry-run"]).spawn();
    bumper.wait_until_ready();

    app.set("second");

    assert_mentions(&bumper.wait_for_log("would bump").to_string(), &[&webs[0].name]);
    bumper.process.signal(Signal::TERM);
    assert_eq!(bumper.process.exit_code(), Some(0));
    assert_eq!((outline(&bumper.proxy.writes()), rollouts_of(&app)), (vec![], vec![]));
}
