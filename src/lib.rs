//! bumper is a Kubernetes controller. When a ConfigMap or Secret changes, it increments an
//! annotation counter on each object that depends on it.
//!
//! Its interface is the command, not this library. To read the code, start at `bump.rs`.

mod admin;
mod app;
mod base;
mod bump;
mod cli;
mod config;
mod context;
mod copy;
mod k8s;
mod migrate;
mod revisions;
mod rule;
mod telemetry;
#[cfg(test)]
mod tests;

pub use cli::main;
