//! Which of two views of an object is the later one.
//!
//! Objects reach the index from watches, lists, live reads and the replies to writes, in any
//! order. A [`Stamp`] keeps the cached view of one object from ever moving backwards.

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
pub enum Origin {
    /// The very event in which the object took this state.
    Watch,
    /// The answer to a request that was sent after this tick: at least as new as anything before.
    Read(Tick),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    pub version: Version,
    pub stored: Tick,
    /// When the latest read that covered this object began.
    pub read: Tick,
}

impl Stamp {
    /// Whether a view at `version` replaces the cached one. If so, the stamp becomes its stamp.
    pub fn admit(&mut self, version: Version, origin: Origin, now: Tick) -> bool {
        // A read that began later wins even with a lower version: etcd was restored.
        let admitted = version >= self.version || matches!(origin, Origin::Read(began) if began > self.stored);
        if let Origin::Read(began) = origin {
            self.read = self.read.max(began);
        }
        if admitted {
            self.version = version;
            self.stored = now;
        }
        admitted
    }
}
