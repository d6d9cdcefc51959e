//! Counts everything that an idle replica sends, and scales it to a day.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::bed::Bed;
use crate::controller::{Controller, bumper_command};
use crate::report::{Row, Target, Unit};
use crate::support::wait_until;
use crate::{Options, progress};

const DAY: f64 = 86_400.0;
/// The `workloads` preset with Secrets watches five kinds in each namespace.
const KINDS: usize = 5;
const POLL: Duration = Duration::from_secs(4);
/// The requests of a start, such as those for the digest key, are over by then.
const START_UP: Duration = Duration::from_secs(15);

/// client-go's watches last a random 5 to 10 minutes.
const CLIENT_GO_WATCH_SECONDS: f64 = 450.0;

pub fn requests(options: &Options) -> Row {
    let namespaces = options.size(20);
    let watches = namespaces * KINDS;
    progress(format!("waiting until an idle replica has renewed its {watches} watches"));
    let bed = Bed::start();
    let config =
        json!({"namespaces": bed.create_teams(namespaces), "secrets": true, "rules": [{"preset": "workloads"}]});
    bed.grant_for(&options.bumper, &config);
    let bumper = Controller::spawn(&bed, &bumper_command(&options.bumper, &config));
    wait_until("the watches to start", || bed.requests().watches >= watches);
    let opened = Instant::now();
    sleep(START_UP);

    let (before, start) = (bed.reading(), Instant::now());
    assert_eq!(before.requests().watches, watches, "the watches at the start");
    // For each renewal, the seconds after which it came.
    let mut lifetimes = Vec::new();
    while lifetimes.len() < watches {
        assert!(start.elapsed() < options.limit() + START_UP, "only {} watches were renewed", lifetimes.len());
        bumper.process.assert_running();
        sleep(POLL);
        lifetimes.resize(bed.requests().watches - watches, opened.elapsed().saturating_sub(POLL / 2).as_secs_f64());
    }
    let (after, seconds) = (bed.reading(), start.elapsed().as_secs_f64());

    let daily = |count: usize, seconds: f64| (count as f64 * DAY / seconds).round();
    let renewals = daily(watches, lifetimes.iter().sum::<f64>() / lifetimes.len() as f64);
    let probes = daily(after.liveness_probes() - before.liveness_probes(), seconds);
    let others = daily((after.requests() - before.requests()).work(), seconds);

    let name = format!("Requests a day of an idle replica with {namespaces} listed namespaces");
    let target = Target::AtMost(daily(watches, CLIENT_GO_WATCH_SECONDS));
    let (first, last) = (lifetimes[0], lifetimes[watches - 1]);
    Row::new(name, Unit::Count, target, renewals + probes + others)
        .detail(format!("{renewals} watches of {first:.0} to {last:.0} s, {probes} probes and {others} others"))
}
