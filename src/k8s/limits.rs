//! Limits on what bumper asks of an API server. Namespaces share each of them fairly, so that whatever happens in one
//! namespace delays no other for long. Bumps, copies and Events all use these.

mod budget;
mod permits;
mod turns;

pub use self::{
    budget::{Budget, Ticket},
    permits::{WritePermit, WritePermits},
};
