//! What this process remembers of a pinned workload, beyond what the object itself says.

use std::time::Duration;

use crate::{
    base::{
        failure::Failure,
        object::Uid,
        pins::{Pins, Suffix},
    },
    bump::model::{
        dependent::Dependent,
        write_times::{Moment, Second},
    },
};

/// A release takes the newest content with it for this long. After that its pods are no longer new.
const RELEASE_LASTS: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub struct PinMemory {
    /// When the workload was created, or was given a new pod template that has kept its pins.
    release: Option<Moment>,
    /// The pins that its pod template has lost to someone else's write, as it does with `kubectl replace`.
    pub dropped: Pins,
    /// Whether the revisions that its pins name have yet to be looked for.
    pub is_unchecked: bool,
    /// Those of them that do not exist, and cannot be made again.
    pub lost: Vec<Suffix>,
    /// Those of the lost that can be, should their source hold that content again.
    pub awaited: Vec<Suffix>,
    /// The count of a bump that has failed after it was done, as it can in a soak, and the cause.
    pub late_failure: Option<(i64, Failure)>,
    /// The pods of an abandoned template whose deletion has been asked for.
    pub deleted: Vec<Uid>,
}

impl PinMemory {
    /// Begins with the first view of a workload. `created` is set if that view is of its creation.
    pub fn new(dependent: &Dependent, created: Option<Moment>) -> Self {
        Self { release: created, is_unchecked: dependent.pins().is_some(), ..Self::default() }
    }

    /// Notes what has happened between two states of the workload. `release` is set if its pod template is another.
    pub fn advance(&mut self, old: &Dependent, new: &Dependent, release: Option<Moment>, time: Second) {
        let has_other_pins = old.pins() != new.pins();
        let is_own_write = new.record.record().is_some_and(|record| record.basis >= old.version());
        let dropped = old.pins().filter(|_| new.pins().is_none() && !is_own_write);
        if has_other_pins {
            self.dropped = dropped.cloned().unwrap_or_default();
        }
        if dropped.is_some() {
            self.release = Some(Moment { time, version: new.version() });
        } else if new.counter < old.counter || (has_other_pins && release.is_some()) {
            // An undo or a rollback brings its own pins, and those are respected.
            self.release = None;
        } else {
            self.release = release.or(self.release);
        }
        if has_other_pins {
            self.is_unchecked = new.pins().is_some();
            self.lost.retain(|suffix| new.pins().is_some_and(|pins| pins.has(*suffix)));
            self.awaited.retain(|suffix| self.lost.contains(suffix));
        }
        if new.counter > old.counter {
            self.deleted.clear();
        }
    }

    /// When the release began that is still taking content with it, if there is one.
    pub fn open_release(&self, now: Second) -> Option<Moment> {
        self.release.filter(|began| now < began.time.plus(RELEASE_LASTS))
    }
}
