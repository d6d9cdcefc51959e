//! What Kubernetes and Prometheus see of a busy bumper: how soon it answers, and how often it renews its Lease.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use crate::bed::{Bed, HOME};
use crate::controller::{Controller, answers_ok};

/// The pause between two samples.
const PAUSE: Duration = Duration::from_millis(20);

pub struct Vitals {
    pub slowest_health: Duration,
    pub slowest_metrics: Duration,
    pub longest_lease_gap: Duration,
}

impl Vitals {
    /// Takes samples for as long as `work` runs. `leader` must hold the Lease.
    pub fn during(bed: &Bed, leader: &Controller, work: impl FnOnce()) -> Self {
        let (address, admin, is_done) = (leader.address(), &bed.plane.admin, AtomicBool::new(false));
        let time_to_answer = |route| {
            let start = Instant::now();
            assert!(answers_ok(&address, route).expect("an answer"), "{route} failed");
            start.elapsed()
        };
        let age_of_lease = || {
            let leases = admin.get(&format!("/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases"));
            let renewed = leases["items"][0]["spec"]["renewTime"].as_str().expect("a Lease that is held");
            Timestamp::now().duration_since(renewed.parse().expect("a time")).unsigned_abs()
        };
        let longest = |sample: &dyn Fn() -> Duration| {
            let mut longest = Duration::ZERO;
            while !is_done.load(Ordering::Relaxed) {
                longest = longest.max(sample());
                std::thread::sleep(PAUSE);
            }
            longest
        };
        std::thread::scope(|scope| {
            let samplers = [
                scope.spawn(|| longest(&|| time_to_answer("/healthz"))),
                scope.spawn(|| longest(&|| time_to_answer("/metrics"))),
                scope.spawn(|| longest(&age_of_lease)),
            ];
            let stop_samplers = SetOnDrop(&is_done);
            work();
            drop(stop_samplers);
            let [slowest_health, slowest_metrics, longest_lease_gap] =
                samplers.map(|sampler| sampler.join().expect("a sampler that does not fail"));
            Self { slowest_health, slowest_metrics, longest_lease_gap }
        })
    }
}

/// Ends the samplers even if the work panics. Otherwise their scope would wait for ever.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
