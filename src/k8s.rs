//! Everything that talks to an API server. This module knows nothing about bumping or copying.

mod api_resource;
pub mod backoff;
mod client;
pub mod connect;
pub mod discovery;
mod error;
pub mod events;
pub mod health;
mod kind_gate;
pub mod lease;
pub mod limits;
mod list_stream;
mod liveness;
pub mod open_files;
pub mod repeats;
pub mod roots;
pub mod storage;
pub mod watch;

pub use self::{
    client::{ApiClient, Query, Reply, decode},
    error::Error,
};
