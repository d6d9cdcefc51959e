//! The pure half of the loop, driven by hand against a model of the API server.

mod bed;
mod cost;
mod limits;
mod properties;
mod quotas;
mod records;
mod simulation;
mod stories;
pub mod workloads;
