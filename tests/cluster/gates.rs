//! What can be put in a change's way: checks, `approve`, `bumper halt` and `rollout.first`.

mod with_controllers;
