//! With `pin`, a bad edit reaches one pod, and bumper takes it back.

pub mod with_controllers;
