//! How many apps one bad edit harms. Unlike the other steps of the comparison, this one has pods.

use std::time::{Duration, Instant};

use super::{Peer, start};
use crate::bed::{APPS, Bed};
use crate::chart::{Bar, Panel};
use crate::fixtures::{SHARED, configmap, deployment};
use crate::fleet::{self, DEPLOYMENTS};
use crate::observer::Observer;
use crate::report::time;
use crate::support::kubelet::Kubelet;
use crate::support::{CONFIG_ROLLOUT, CONFIGMAP, DEPLOYMENT};
use crate::{Options, progress};

/// A controller that has done nothing for this long has stopped. It is longer than bumper's deadline and soak here.
const STOPPED: Duration = Duration::from_secs(10);

/// A pod that starts with this value never becomes ready.
const BAD_VALUE: &str = "bad";

pub struct Harm {
    name: String,
    deployments: usize,
    harmed: usize,
    /// From the edit to the last change of a pod template, if there was one.
    seconds: Option<f64>,
    /// Whether the controller had stopped within the limit.
    has_stopped: bool,
}

pub fn measure(options: &Options, peer: &Peer) -> Harm {
    progress(format!("{}: one bad edit", peer.name));
    let (bed, deployments, limit) = (Bed::start(), options.size(100), options.limit());
    bed.grant_everything();
    bed.install_crds(&options.bumper, &[CONFIG_ROLLOUT]);
    let _kubelet = Kubelet::start(&bed.plane);
    bed.create(&CONFIGMAP.path(APPS), [configmap(SHARED, 1000)]);
    bed.create(&DEPLOYMENT.path(APPS), (0..deployments).map(|index| deployment(&format!("app-{index}"), &[SHARED])));
    fleet::wait_until_finished(&bed, limit);
    let (controller, rested) = start(&bed, peer, limit);
    assert!(rested, "{} does not come to rest after its start", peer.name);
    // Some controllers roll every Deployment on install, and those pods must not start with the bad value.
    fleet::wait_until_finished(&bed, limit);

    let rollouts = Observer::start(&bed, DEPLOYMENTS, "/spec/template");
    let edited_at = Instant::now();
    bed.edit(SHARED, BAD_VALUE);
    let has_stopped = bed.settle(&controller, STOPPED, limit);
    controller.stop();
    let seconds = rollouts.take_now().last().map(|last| (last - edited_at).as_secs_f64());
    let harm = Harm {
        name: peer.name.clone(),
        deployments,
        harmed: fleet::count_harmed(&bed, BAD_VALUE, limit),
        seconds,
        has_stopped,
    };
    // At once, so that a failure later on does not lose it.
    progress(harm.line());
    harm
}

impl Harm {
    fn share(&self) -> String {
        format!("{}{} of {}", if self.has_stopped { "" } else { "at least " }, self.harmed, self.deployments)
    }

    fn line(&self) -> String {
        format!("| {} | {} | {} |", self.name, self.share(), self.seconds.map(time).unwrap_or_default())
    }
}

pub fn table(all: &[Harm]) -> String {
    let head = "| Controller | Apps harmed by one bad edit | Last of them rolled after |\n|---|---|---|\n".to_owned();
    all.iter().fold(head, |table, harm| table + &harm.line() + "\n")
}

pub fn panel(all: &[Harm]) -> Panel {
    let bar = |harm: &Harm| Bar {
        label: harm.name.clone(),
        value: harm.harmed as f64,
        text: harm.share(),
        target: None,
        stands_out: !harm.name.starts_with("bumper"),
    };
    Panel { title: "Apps harmed by one bad edit".to_owned(), bars: all.iter().map(bar).collect() }
}
