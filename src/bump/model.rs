//! What bumping reads from the cluster's objects, as plain data.

mod annotation;
mod choice;
pub mod config_rollout;
mod configured_keys;
pub mod delivery;
pub mod dependent;
pub mod event_reasons;
pub mod health;
pub mod hold;
pub mod keys;
pub mod near_miss;
pub mod outcome;
pub mod pattern;
pub mod place;
pub mod pod;
pub mod problem;
pub mod record;
pub mod reference;
pub mod room;
pub mod source;
pub mod trim;
pub mod undo;
pub mod watch_plan;
pub mod workload;
pub mod write_times;
