//! The pure half of the loop, driven by hand against a model of the API server.

mod bed;
mod cost;
mod limits;
mod properties;
mod simulation;
mod stories;
pub mod workloads;
