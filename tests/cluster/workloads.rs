//! Restarting the pods of Deployments and other objects that have a pod template.

mod admission;
mod bad_input;
mod csi;
mod near_misses;
mod peers;
mod preset;
mod single_keys;
mod sub_paths;
mod up_to_date;
mod with_controllers;
