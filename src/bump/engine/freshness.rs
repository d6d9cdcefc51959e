//! Which of two views of an object is the later one.
//!
//! Objects reach the index from watches, lists, live reads and the replies to writes, in any
//! order. A [`Freshness`] keeps the cached view of one object from ever moving backwards.

use crate::base::object::Version;

/// The index's logical clock. It orders what happened in this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u64);

impl Tick {
    pub fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SeenIn {
    /// The very event in which the object took this state.
    Watch,
    /// The answer to a request that was sent after this tick: at least as new as anything before.
    Read(Tick),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Freshness {
    pub version: Version,
    pub stored: Tick,
    /// When the latest read that covered this object began.
    pub read: Tick,
}

impl Freshness {
    /// Whether a view at `version` replaces the cached one. If so, the stamp becomes its stamp.
    pub fn admit(&mut self, version: Version, seen_in: SeenIn, now: Tick) -> bool {
        // A read that began later wins even with a lower version: etcd was restored.
        let admitted = version >= self.version || matches!(seen_in, SeenIn::Read(began) if began > self.stored);
        if let SeenIn::Read(began) = seen_in {
            self.read = self.read.max(began);
        }
        if admitted {
            self.version = version;
            self.stored = now;
        }
        admitted
    }
}
