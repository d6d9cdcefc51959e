//! What becomes of a bump: its rollout finishes, fails, is undone or cannot be seen.

mod with_controllers;
