//! The custom resources and the objects that copying reads, as plain data. Nothing here does I/O.

pub mod cached;
pub mod crds;
pub mod naming;
pub mod owner;
pub mod policy;
pub mod reasons;
pub mod scope;
pub mod secret_type;
mod spec_check;
pub mod tool_marks;
