//! The reports for those who come from Reloader, Wave or Reflector. Only `cli` imports this module.

pub mod reflector;
pub mod workloads;
