//! What bumper shows to the outside: its metrics, and the HTTP server for them and for the probes.

pub mod http;
pub mod metrics;
