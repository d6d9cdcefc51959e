//! The logic behind the commands other than `run` and `migrate`. Only `cli` and `migrate` import this module.
//!
//! [`view`] reads the cluster, and gives the state of each dependent. [`inspect`] words that state, and [`wait`] waits for it.

pub mod commands;
pub mod forget;
pub mod history;
pub mod inspect;
pub mod install;
pub mod notify;
pub mod rbac;
pub mod requests;
pub mod session;
pub mod tree;
pub mod view;
pub mod wait;
