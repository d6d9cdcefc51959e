//! Tools that the unit tests share, and the test of the source tree's layout.

mod confined;
mod layout;
pub mod property;

pub use self::confined::confined;
