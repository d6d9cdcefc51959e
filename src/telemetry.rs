//! bumper's Prometheus metrics, and the HTTP server that serves them and the kubelet's probes.

pub mod heartbeat;
pub mod http;
pub mod metrics;
