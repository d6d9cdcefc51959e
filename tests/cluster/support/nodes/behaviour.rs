//! How the program in a container behaves, and the words that say so.

use k8s_openapi::jiff::SignedDuration;

/// `None` stands for never.
#[derive(Clone, Copy)]
pub struct Behaviour {
    /// From its start until it is ready. An init container completes then.
    pub ready_after: Option<SignedDuration>,
    /// From its start until it exits with an error.
    pub crash_after: Option<SignedDuration>,
    /// From the deletion of its pod until it exits.
    pub stop_after: SignedDuration,
    /// The wait before its second restart, which then doubles. A real kubelet waits 10 s.
    pub backoff: SignedDuration,
}

impl Behaviour {
    /// It starts and stops at once.
    pub const HEALTHY: Self = Self {
        ready_after: Some(SignedDuration::ZERO),
        crash_after: None,
        stop_after: SignedDuration::ZERO,
        backoff: SignedDuration::from_secs(1),
    };

    /// Applies the words of `text` that it knows, and passes over the others.
    pub fn with_words(mut self, text: &str) -> Self {
        for word in text.split(|letter: char| !letter.is_alphanumeric() && letter != '=') {
            let (name, time) = word.split_once('=').unwrap_or((word, ""));
            match (name, time.parse::<SignedDuration>().ok()) {
                ("bad", None) => self.ready_after = None,
                ("crash", None) => (self.ready_after, self.crash_after) = (None, Some(SignedDuration::ZERO)),
                ("crash", time) => self.crash_after = time,
                ("start", Some(time)) => self.ready_after = Some(time),
                ("stop", Some(time)) => self.stop_after = time,
                ("backoff", Some(time)) => self.backoff = time,
                _ => {}
            }
        }
        self
    }
}
