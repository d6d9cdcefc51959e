//! What bumping reads from the cluster's objects, as plain data.

mod annotation;
pub mod dependent;
pub mod problem;
pub mod record;
pub mod reference;
pub mod source;
pub mod watch_plan;
pub mod workload;
