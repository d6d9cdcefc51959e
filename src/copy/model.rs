//! What copying reads from the cluster's objects, as plain data.

pub mod api;
pub mod item;
pub mod naming;
pub mod policy;
