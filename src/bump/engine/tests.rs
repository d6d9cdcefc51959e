//! The pure half of the loop, driven by hand against a model of the API server.

mod adoption;
mod announcements;
mod bed;
mod cost;
mod deployments;
mod limits;
mod near_misses;
mod outcomes;
mod properties;
mod quotas;
mod records;
mod rotations;
mod settings;
mod simulation;
mod staging;
mod stories;
pub mod workloads;
