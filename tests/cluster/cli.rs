//! The commands other than `bumper run`, and the config files that all commands read.

mod as_team;
mod check;
mod config_files;
mod examples;
mod explain;
mod fixes;
mod flux;
mod forget;
mod habits;
mod hooks;
mod kubeconfigs;
mod migration;
mod next_edit;
mod staged;
mod status;
pub mod wait;
mod wait_as_team;
