//! What bumping reads from the cluster's objects, as plain data.

pub mod dependent;
pub mod record;
pub mod reference;
pub mod source;
pub mod watch_plan;
pub mod workload;
