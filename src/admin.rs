//! What the commands do, apart from running the controller. Only `cli` imports this.

pub mod forget;
pub mod inspect;
pub mod rbac;
