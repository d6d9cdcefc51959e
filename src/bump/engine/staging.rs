//! Staged rollouts: a change reaches its dependents step by step, and halts when too many fail.
//!
//! There is one [`rollout::Rollout`] for each rule and source that has had a change. Whenever something happens to the
//! source or to one of its dependents, the index plans that rollout afresh:
//!
//! 1. The index describes each dependent of the source and of its copies. [`origins`] knows which those copies are.
//! 2. [`standing`] says of each whether it is owed the change, or how it fares with it.
//! 3. [`plan`] says which of them may be bumped, and whether the step has passed.
//! 4. [`rollout`] turns that into the ConfigRollout's status, and [`storage`] into a request.
//! 5. Each dependent that is owed the change gets a clearance, which `gate` reads. None is let go before the API server
//!    has stored the step, so a restart repeats nothing.

pub mod origins;
pub mod plan;
pub mod rollout;
pub mod standing;
mod status;
pub mod storage;
