//! Translates Reflector's annotations into Mirrors. Nothing here does I/O.
//!
//! Tenants write those annotations, and an administrator applies the result. So wherever the meaning of an annotation
//! is in doubt, the translation grants less, and says so in a note.

mod expression;
pub mod inventory;
mod lookahead;
pub mod manifest;
mod namespaces;
mod own_metadata;
mod pattern;
#[cfg(test)]
mod tests;
pub mod translate;
