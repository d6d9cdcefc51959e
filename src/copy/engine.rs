//! The logic of copying. It is pure: the caller passes the time in, and does all I/O.

pub mod backlog;
pub mod cleanup;
pub mod desired;
pub mod interest;
pub mod links;
pub mod lost_copy;
pub mod observed;
pub mod plan;
mod problem;
pub mod quota;
pub mod sources;
pub mod status;
pub mod store;
pub mod takeover;
