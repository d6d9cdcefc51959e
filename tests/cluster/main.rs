//! Black-box tests: the real binary against a real API server. `make test` runs them.
//!
//! Each folder covers one subject, and each file in it one behaviour. [`support`] explains the test bed.

#![expect(clippy::needless_pass_by_value, reason = "a call reads better with `json!(..)` than with a reference to it")]

mod bumping;
mod chaos;
mod cli;
mod copying;
mod faults;
mod gates;
mod manual;
mod operations;
mod outcomes;
mod pins;
mod staging;
mod support;
mod tenants;
mod upgrade;
mod workloads;
