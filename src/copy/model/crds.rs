//! The Rust types of the custom resources, from which their CRDs are derived.
//!
//! In these files a doc comment becomes a description in the CRD, which `kubectl explain` shows. A remark for the
//! reader of the code is therefore a plain comment. Run `make manifests` after a change.

#![allow(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

pub mod mirror;
pub mod propagation;
mod schema;
pub mod secret_propagation;
mod selector;
pub mod status;
