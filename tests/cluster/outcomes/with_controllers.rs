//! Outcomes under the real workload controllers, with simulated pods.

mod pods;
