//! Decides whether a bump that is owed may be sent now, and if not, why and until when.
//!
//! This is the one place that knows every reason for a bump to wait before it is sent. The queue, the metrics and the
//! commands all read its answer, and it is asked again before every attempt to write. The waits after a failed attempt
//! are in `bump/limits.rs`.

use std::time::{Duration, Instant};

use super::clock::WallClock;
use crate::bump::model::{
    dependent::Dependent,
    hold::{Clearance, Hold},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Open,
    /// The bump waits for as long as this reason stands.
    Held(Hold),
    /// The bump waits for time to pass.
    Delayed {
        reason: Delay,
        until: Instant,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delay {
    /// The sources changed less than `quiet` ago, so more changes may follow.
    Quiet,
    /// The rule's `perMinute` allows no further bump yet.
    Pace,
}

/// When the changes that a dependent is owed were seen.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    pub first_change: Instant,
    pub last_change: Instant,
    /// Whether the queue has handed the bump to the writer. From then on only a hold stops it. A retry delivers
    /// whatever has changed by then, without a new wait for quiet.
    pub is_claimed: bool,
    /// Whether the bump was held when the gate was last asked.
    is_held: bool,
    /// When its latest hold ended.
    released: Option<Instant>,
}

/// What the changes that a dependent is owed have to say about its bump.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    pub has_paused_source: bool,
    /// Whether an earlier change has broken the dependent. The next one may be the fix, so it waits for no window.
    pub may_mend: bool,
    /// What their staged rollouts say together. It is `None` if the rule has no `rollout`.
    pub clearance: Option<Clearance>,
}

/// Spaces out the bumps of one rule, as its `perMinute` says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    gap: Duration,
    next_bump: Option<Instant>,
}

/// The wait of a write that adopts a dependent or a reference.
///
/// That write falls due just when the dependent's creator and its operator are writing to it too, and would give them
/// conflicts. So it waits until the dependent has been still for its rule's `quiet`.
#[derive(Clone, Copy, Debug)]
pub struct AdoptionWait {
    pub until: Instant,
    quiet: Duration,
    deadline: Instant,
}

pub fn gate(
    dependent: &Dependent,
    changes: Changes,
    pending: Pending,
    pace: Pace,
    clock: WallClock,
    now: Instant,
) -> Gate {
    if let Some(hold) = hold(dependent, changes, clock, now) {
        return Gate::Held(hold);
    }
    if pending.is_claimed {
        return Gate::Open;
    }
    let quiet_at = pending.quiet_at(dependent);
    if now < quiet_at {
        return Gate::Delayed { reason: Delay::Quiet, until: quiet_at };
    }
    match pace.earliest(now) {
        until if now < until => Gate::Delayed { reason: Delay::Pace, until },
        _ => Gate::Open,
    }
}

/// If there are several reasons to hold the bump, this returns the one that its owner most needs to know.
fn hold(dependent: &Dependent, changes: Changes, clock: WallClock, now: Instant) -> Option<Hold> {
    let is_urgent = changes.may_mend || changes.clearance == Some(Clearance::AtOnce);
    let windows = dependent.windows.as_ref().filter(|_| !is_urgent);
    let closed = || windows?.next_opening(clock.time_at(now)).map(Hold::Window);
    let paused = changes.has_paused_source.then_some(Hold::SourcePaused);
    let staged = changes.clearance.filter(|clearance| !clearance.allows_bump()).map(Hold::Staged);
    let halted = staged.filter(|hold| *hold == Hold::Staged(Clearance::Halted));
    dependent.hold.or(paused).or(halted).or_else(closed).or(staged)
}

impl Gate {
    /// Whether the bump will be sent as soon as the queue comes to it.
    pub fn waits_only_for_its_turn(self) -> bool {
        matches!(self, Self::Open | Self::Delayed { reason: Delay::Pace, .. })
    }
}

impl Pending {
    pub fn since(now: Instant) -> Self {
        Self { first_change: now, last_change: now, is_claimed: false, is_held: false, released: None }
    }

    /// With `has_changed`, the sources were not quiet.
    pub fn note(&mut self, has_changed: bool, now: Instant) {
        if has_changed {
            self.last_change = now;
        }
    }

    /// Notes whether the gate holds the bump.
    pub fn note_hold(&mut self, is_held: bool, now: Instant) {
        if std::mem::replace(&mut self.is_held, is_held) && !is_held {
            self.released = Some(now);
        }
    }

    /// When the bump falls due, if it is not held. Every wait up to then was asked for, so only later time makes it late.
    pub fn due_at(self, dependent: &Dependent) -> Instant {
        let quiet_at = self.quiet_at(dependent);
        self.released.map_or(quiet_at, |released| released.max(quiet_at))
    }

    /// When the sources will have been quiet for long enough, or when `maxWait` runs out if that is sooner.
    pub fn quiet_at(self, dependent: &Dependent) -> Instant {
        let longest_wait = dependent.max_wait.max(dependent.quiet);
        (self.last_change + dependent.quiet).min(self.first_change + longest_wait)
    }
}

impl AdoptionWait {
    /// A change is safe from a crash only once the record is written, so the wait is never longer than this.
    const LONGEST: Duration = Duration::from_secs(2);

    pub fn new(rule_quiet: Duration, now: Instant) -> Self {
        let quiet = rule_quiet.min(Self::LONGEST);
        Self { until: now + quiet, quiet, deadline: now + Self::LONGEST }
    }

    /// Notes that someone has written to the dependent.
    pub fn prolong(&mut self, now: Instant) {
        self.until = self.deadline.min(now + self.quiet);
    }
}

impl Pace {
    /// A rate of 0 is unlimited.
    pub fn per_minute(rate: u32) -> Self {
        Self { gap: Duration::from_mins(1).checked_div(rate).unwrap_or_default(), next_bump: None }
    }

    /// The least time between two bumps.
    pub fn gap(self) -> Duration {
        self.gap
    }

    /// When a bump may go that is otherwise ready at `ready`.
    pub fn earliest(self, ready: Instant) -> Instant {
        self.next_bump.map_or(ready, |next_bump| next_bump.max(ready))
    }

    pub fn count_bump(&mut self, now: Instant) {
        self.next_bump = (!self.gap.is_zero()).then(|| now + self.gap);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bump::engine::tests::workloads::read;

    const SECOND: Duration = Duration::from_secs(1);

    fn clock() -> WallClock {
        WallClock::new(Instant::now(), k8s_openapi::jiff::Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_bump_waits_for_quiet_and_then_for_the_pace() {
        let (dependent, start) = (read(&json!({"bumper.dev/auto": "true", "bumper.dev/quiet": "2s"})), Instant::now());
        let mut pace = Pace::per_minute(12);
        pace.count_bump(start);
        let after = |seconds| {
            gate(&dependent, Changes::default(), Pending::since(start), pace, clock(), start + SECOND * seconds)
        };
        assert_eq!(after(1), Gate::Delayed { reason: Delay::Quiet, until: start + SECOND * 2 });
        assert_eq!(after(2), Gate::Delayed { reason: Delay::Pace, until: start + SECOND * 5 });
        assert_eq!(after(5), Gate::Open);
    }

    #[test]
    fn a_bump_falls_due_after_quiet_and_after_its_last_hold() {
        let (dependent, start) = (read(&json!({"bumper.dev/auto": "true", "bumper.dev/quiet": "15m"})), Instant::now());
        let mut pending = Pending::since(start);
        let mut due_after = |is_held, seconds| {
            pending.note_hold(is_held, start + SECOND * seconds);
            (pending.due_at(&dependent) - start).as_secs()
        };
        let steps = [(true, 1), (false, 2), (true, 1000), (false, 2000), (false, 3000)];
        assert_eq!(steps.map(|(is_held, seconds)| due_after(is_held, seconds)), [900, 900, 900, 2000, 2000]);
    }

    #[test]
    fn a_retry_does_not_wait_its_turn_again_but_a_pause_stops_it() {
        let now = Instant::now();
        let claimed = Pending { is_claimed: true, ..Pending::since(now) };
        let ask = |pause| {
            let annotations = json!({"bumper.dev/auto": "true", "bumper.dev/quiet": "1h", "bumper.dev/pause": pause});
            gate(&read(&annotations), Changes::default(), claimed, Pace::default(), clock(), now)
        };
        assert_eq!(ask("false"), Gate::Open);
        assert_eq!(ask("true"), Gate::Held(Hold::Paused));
    }
}
