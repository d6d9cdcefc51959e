//! bumper is a Kubernetes controller. When a ConfigMap or Secret changes, it increments an
//! annotation counter on each object that depends on it.
//!
//! Its interface is the command, not this library. To read the code, start at `bump.rs`.

mod app;
mod bump;
mod cli;
mod config;
mod context;
mod copy;
mod digest;
mod forget;
mod http;
mod inspect;
mod k8s;
mod metrics;
mod names;
mod object;
#[cfg(test)]
mod property;
mod rbac;
mod rule;
mod shared;

pub use cli::main;
