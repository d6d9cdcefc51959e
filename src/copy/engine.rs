//! The logic of copying. It is pure: the caller passes the time in, and does all I/O.

pub mod cleanup;
pub mod desired;
pub mod plan;
pub mod status;
pub mod store;
