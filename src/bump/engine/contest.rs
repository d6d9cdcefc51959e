//! Backs off from another writer that keeps removing or rewinding a dependent's record, so that the two never fight.

use std::time::{Duration, Instant};

use crate::bump::model::{
    dependent::Dependent,
    record::{Record, StoredRecord},
};

/// The record is restored at once this many times in a row. After that, bumper warns and waits.
const IMMEDIATE_RESTORES: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_hours(1);
/// The count starts over once the record has been left alone for this long.
const FORGIVEN_AFTER: Duration = Duration::from_mins(5);

/// How often another writer has undone the record, and when bumper will restore it.
#[derive(Clone, Copy)]
pub struct Contest {
    rounds: u32,
    pub restore_at: Instant,
}

impl Contest {
    /// Counts one more time that the record was undone.
    pub fn next(previous: Option<Self>, now: Instant) -> Self {
        let recent = previous.filter(|previous| now < previous.restore_at + FORGIVEN_AFTER);
        let rounds = recent.map_or(1, |recent| recent.rounds.saturating_add(1));
        let wait = match rounds.checked_sub(IMMEDIATE_RESTORES + 1) {
            Some(doublings) => FIRST_WAIT.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_WAIT),
            None => Duration::ZERO,
        };
        Self { rounds, restore_at: now + wait }
    }

    pub fn is_persistent(self) -> bool {
        self.rounds > IMMEDIATE_RESTORES
    }
}

/// Whether a later record comes from a bumper with another config or another digest key. Such a bumper drops the
/// entries that we need, and we would drop its.
pub fn is_from_other_bumper(later: &Record, earlier: &Record, dependent: &Dependent) -> bool {
    let was_dropped = |id| earlier.refs.contains_key(id) && !later.refs.contains_key(id);
    let drops_our_entry = dependent.references.iter().any(|reference| was_dropped(&reference.id));
    let has_other_key = later.key.is_some() && earlier.key.is_some() && later.key != earlier.key;
    let has_entries_of_its_own = matches!(dependent.record, StoredRecord::Trimmed(_));
    drops_our_entry || has_entries_of_its_own || has_other_key
}
