//! Tells which of two views of one object is the later.
//!
//! Objects reach the index from watches, lists, live reads and the replies to writes, in any order. [`Freshness`] keeps
//! the cached view of an object from ever moving backwards.

use crate::base::object::Version;

/// A moment on the index's logical clock, which orders what happens within this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u64);

impl Tick {
    pub fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// How a view of an object reached us.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SeenIn {
    /// It came in the watch event of the very write that gave the object this state.
    Watch,
    /// It came in the reply to a request that was sent at this tick. It is no older than anything seen before that.
    Reply(Tick),
}

/// How recent the cached view of one object is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Freshness {
    pub version: Version,
    /// When the view was put into the cache.
    pub stored_tick: Tick,
    /// When the latest request was sent whose reply covered this object.
    pub read_tick: Tick,
}

impl Freshness {
    /// Returns whether a view at `version` should replace the cached one. If so, this now describes the new view.
    pub fn admit(&mut self, version: Version, seen_in: SeenIn, now: Tick) -> bool {
        let mut is_later = version >= self.version;
        if let SeenIn::Reply(sent_tick) = seen_in {
            // A later request wins even if its reply has a lower version, as it does after an etcd restore.
            is_later |= sent_tick > self.stored_tick;
            self.read_tick = self.read_tick.max(sent_tick);
        }
        if is_later {
            self.version = version;
            self.stored_tick = now;
        }
        is_later
    }
}
