//! What copying reads from the cluster's objects, as plain data.

pub mod cached;
pub mod crds;
pub mod naming;
pub mod owner;
pub mod policy;
pub mod scope;
