//! bumper's Prometheus metrics, the HTTP server that serves them and the kubelet's probes, notifications, and the queries
//! of checks.

pub mod heartbeat;
pub mod http;
pub mod metrics;
pub mod notify;
mod outbound;
pub mod promql;
