//! The logic behind the commands other than `run` and `migrate`. Only `cli` and `migrate` import this module.

pub mod forget;
pub mod inspect;
pub mod notify;
pub mod rbac;
pub mod resume;
pub mod wait;
