//! How many apps and pods one bad edit harms, while the cluster drains and scales. Unlike the other steps of the comparison, this one has pods.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Peer, STILL, start};
use crate::bed::{APPS, Bed};
use crate::chart::{Bar, Panel};
use crate::fixtures::{SHARED, configmap, deployment};
use crate::fleet::{self, BAD_VALUE, DEPLOYMENTS, PODS};
use crate::observer::Observer;
use crate::report::time;
use crate::support::kubelet::{Kubelet, Pod};
use crate::support::{CONFIG_ROLLOUT, CONFIGMAP, DEPLOYMENT, With, wait_until};
use crate::{Options, progress};

/// A controller that has done nothing for this long has stopped. It is longer than a pod waits for its second restart.
const STOPPED: Duration = Duration::from_secs(12);

pub struct Harm {
    name: String,
    deployments: usize,
    apps: usize,
    pods: usize,
    /// How many pods are not ready in the end.
    left_broken: usize,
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
    bed.plane.install_pin_policy(&options.bumper);
    let (controller, rested) = start(&bed, peer, limit);
    assert!(rested, "{} does not come to rest after its start", peer.name);
    let app = |index| deployment(&format!("app-{index}"), &[SHARED]).with(json!({"spec": {"replicas": 2}}));
    bed.create(&DEPLOYMENT.path(APPS), (0..deployments).map(app));
    // Some controllers roll every new Deployment, and those pods must not start with the bad value.
    assert!(bed.settle(&controller, STILL, limit), "{} does not come to rest", peer.name);
    fleet::wait_until_finished(&bed, limit);

    let rollouts = Observer::start(&bed, DEPLOYMENTS, "/spec/template");
    let edited_at = Instant::now();
    bed.edit(SHARED, BAD_VALUE);
    wait_until("the first pod with the bad value", || !bed.plane.pods_that_had(BAD_VALUE).is_empty());
    fleet::drain_and_scale(&bed, limit);
    let has_stopped = bed.settle(&controller, STOPPED, limit);
    controller.stop();
    let seconds = rollouts.take_now().last().map(|last| (last - edited_at).as_secs_f64());
    let pods = bed.plane.pods_that_had(BAD_VALUE);
    let harm = Harm {
        name: peer.name.clone(),
        deployments,
        apps: pods.iter().map(|(_, app, _)| app).collect::<BTreeSet<_>>().len(),
        pods: pods.len(),
        left_broken: bed.list(PODS).into_iter().filter(|pod| !Pod::new(pod.clone()).ready).count(),
        seconds,
        has_stopped,
    };
    // At once, so that a failure later on does not lose it.
    progress(harm.line());
    harm
}

impl Harm {
    fn share(&self) -> String {
        format!("{}{} of {}", if self.has_stopped { "" } else { "at least " }, self.apps, self.deployments)
    }

    fn line(&self) -> String {
        let Self { name, pods, left_broken, seconds, .. } = self;
        format!("| {name} | {pods} | {} | {left_broken} | {} |", self.share(), seconds.map(time).unwrap_or_default())
    }
}

pub fn table(all: &[Harm]) -> String {
    let head =
        "| Controller | Pods harmed | Apps harmed | Pods left broken | Last write after |\n|---|---|---|---|---|\n";
    all.iter().fold(head.to_owned(), |table, harm| table + &harm.line() + "\n")
}

pub fn panel(all: &[Harm]) -> Panel {
    let bar = |harm: &Harm| Bar {
        label: harm.name.clone(),
        value: harm.apps as f64,
        text: harm.share(),
        target: None,
        stands_out: !harm.name.starts_with("bumper"),
    };
    Panel { title: "Apps harmed by one bad edit".to_owned(), bars: all.iter().map(bar).collect() }
}
