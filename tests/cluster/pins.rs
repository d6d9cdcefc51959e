//! With `pin`, a bad edit reaches one pod, and bumper takes it back.

mod with_controllers;
