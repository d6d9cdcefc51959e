//! Tools that the unit tests share, and the test of the source tree's layout.

mod confined;
pub mod property;

pub use self::confined::confined;
