//! Small pure building blocks. They import nothing else of bumper's.

pub mod copy_link;
pub mod crd;
pub mod digest;
pub mod duration;
pub mod edit;
pub mod failure;
pub mod flux;
pub mod name_map;
pub mod names;
pub mod namespace_pattern;
pub mod news;
pub mod object;
pub mod pins;
pub mod selector;
pub mod table;
pub mod weak_map;
pub mod well_known;
pub mod window;
