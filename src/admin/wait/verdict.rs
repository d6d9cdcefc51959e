//! Turns what was observed of each dependent into a verdict. It does no I/O, and the caller passes the time in.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::bump::model::outcome::Outcome;

/// After `quiet`, the controller gets this long to act on a change that the waiter cannot see for itself.
pub const MARGIN: Duration = Duration::from_secs(5);
/// Where the rollout had finished before its counter was removed, the controller ends `undone` with one write.
const UNDONE_GRACE: Duration = Duration::from_secs(2);

/// What is known of one dependent under one rule, or of one halt.
#[derive(Clone, Default)]
pub struct Observation {
    /// The name under which the user is told of it. No two observations have the same.
    pub name: String,
    /// Why a change is still on its way to the dependent, if one is.
    pub owed: Option<String>,
    pub doubts: Vec<Doubt>,
    pub quiet: Duration,
    pub outcome: Option<Outcome>,
    /// This is set if the user named the object, but it is no dependent. It says so.
    pub not_followed: Option<String>,
    /// This is set if the observation is of a halted rollout. It names the dependents that have failed.
    pub halted: Option<String>,
}

/// A reason why a change may be on its way without the waiter seeing it.
#[derive(Clone)]
pub struct Doubt {
    pub why: String,
    /// Tells one doubt from the next that has the same reason, such as by the version of a Secret.
    pub instance: u64,
}

/// The order is that of precedence: one dependent that has failed decides the whole wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    Waiting,
    Failed,
}

/// The verdict on one dependent, with its state and the reason as the user reads them.
#[derive(Debug)]
pub struct Standing {
    pub name: String,
    pub verdict: Verdict,
    pub text: String,
}

#[derive(Debug, Default)]
pub struct Report {
    pub standings: Vec<Standing>,
}

impl Report {
    pub fn verdict(&self) -> Verdict {
        self.standings.iter().map(|standing| standing.verdict).max().unwrap_or(Verdict::Passed)
    }

    pub fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Standing> {
        self.standings.iter().filter(move |standing| standing.verdict == verdict)
    }
}

/// Remembers since when each condition has held that counts only for a while, or only after a while.
#[derive(Default)]
pub struct Judge {
    since: BTreeMap<(String, Timed), Instant>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Timed {
    Doubt(String, u64),
    Undone,
}

impl Judge {
    pub fn judge(&mut self, observations: Vec<Observation>, now: Instant) -> Report {
        let earlier = std::mem::take(&mut self.since);
        let standings = observations.into_iter().map(|observation| {
            let (verdict, text) = verdict(&observation, |condition| {
                let key = (observation.name.clone(), condition);
                let since = earlier.get(&key).copied().unwrap_or(now);
                self.since.insert(key, since);
                now.saturating_duration_since(since)
            });
            Standing { name: observation.name, verdict, text }
        });
        Report { standings: standings.collect() }
    }
}

/// The first of these that applies decides. Whatever is or may be owed comes before the outcome, because the outcome
/// describes an older change. `age` says for how long a condition has held.
fn verdict(observation: &Observation, mut age: impl FnMut(Timed) -> Duration) -> (Verdict, String) {
    let patience = observation.quiet + MARGIN;
    // Every doubt is timed, even while something else decides, so that they all run out side by side.
    let is_open = |doubt: &&Doubt| age(Timed::Doubt(doubt.why.clone(), doubt.instance)) < patience;
    let open_doubts: Vec<_> = observation.doubts.iter().filter(is_open).collect();

    if let Some(why) = &observation.owed {
        return (Verdict::Waiting, why.clone());
    }
    if let Some(doubt) = open_doubts.first() {
        return (Verdict::Waiting, format!("unknown for up to {patience:?} ({})", doubt.why));
    }
    if let Some(why) = observation.halted.as_ref().or(observation.not_followed.as_ref()) {
        return (Verdict::Failed, why.clone());
    }
    let Some(outcome) = observation.outcome else { return (Verdict::Passed, "up to date".into()) };
    let verdict = match outcome {
        Outcome::Done | Outcome::Unobserved(_) => Verdict::Passed,
        Outcome::Rolling => Verdict::Waiting,
        Outcome::Undone(_) if age(Timed::Undone) < UNDONE_GRACE => Verdict::Waiting,
        Outcome::Undone(_) | Outcome::Failed(_) => Verdict::Failed,
    };
    let reason = outcome.reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
    (verdict, format!("{}{reason}", outcome.name()))
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};
    use crate::bump::model::{health::Unobserved, outcome::Failure, undo::UndoneBy};

    const FAILED: Outcome = Outcome::Failed(Failure::Reported);
    const UNDONE: Outcome = Outcome::Undone(UndoneBy::Someone);

    fn with(outcome: Outcome) -> Observation {
        Observation { outcome: Some(outcome), quiet: Duration::from_secs(2), ..Observation::default() }
    }

    fn doubted(outcome: Outcome, instance: u64) -> Observation {
        Observation { doubts: vec![Doubt { why: "a Secret".into(), instance }], ..with(outcome) }
    }

    /// Shows one judge each observation at its second, and returns the verdicts.
    fn verdicts<const N: usize>(steps: [(u64, Observation); N]) -> [Verdict; N] {
        let (mut judge, start) = (Judge::default(), Instant::now());
        steps.map(|(second, seen)| judge.judge(vec![seen], start + Duration::from_secs(second)).verdict())
    }

    #[test]
    fn with_nothing_owed_the_outcome_decides() {
        let [done, unobserved] = [Outcome::Done, Outcome::Unobserved(Unobserved::OnDelete)].map(with);
        let steps = [Observation::default(), done, unobserved, with(Outcome::Rolling), with(FAILED)];
        assert_eq!(verdicts(steps.map(|seen| (0, seen))), [Passed, Passed, Passed, Waiting, Failed]);
    }

    #[test]
    fn a_change_that_is_owed_hides_the_outcome_of_the_one_before() {
        for outcome in [Outcome::Done, FAILED, UNDONE] {
            let owed = Observation { owed: Some("pending".into()), ..with(outcome) };
            assert_eq!(verdicts([(0, owed.clone()), (3600, owed)]), [Waiting; 2], "{outcome:?}");
        }
    }

    #[test]
    fn a_doubt_lasts_for_quiet_and_the_margin_and_a_further_write_renews_it() {
        for (outcome, end) in [(Outcome::Done, Passed), (FAILED, Failed)] {
            let steps = [(0, 1), (6, 1), (7, 1), (8, 2), (14, 2), (15, 2)];
            let verdicts = verdicts(steps.map(|(second, version)| (second, doubted(outcome, version))));
            assert_eq!(verdicts, [Waiting, Waiting, end, Waiting, Waiting, end]);
        }
    }

    #[test]
    fn a_doubt_runs_out_while_a_bump_is_owed() {
        let owed = Observation { owed: Some("pending".into()), ..doubted(Outcome::Done, 1) };
        assert_eq!(verdicts([(0, owed), (7, doubted(Outcome::Done, 1))]), [Waiting, Passed]);
    }

    #[test]
    fn an_undo_fails_only_once_it_has_lasted() {
        let steps = [(0, UNDONE), (1, Outcome::Done), (2, UNDONE), (3, UNDONE), (4, UNDONE)];
        let verdicts = verdicts(steps.map(|(second, outcome)| (second, with(outcome))));
        assert_eq!(verdicts, [Waiting, Passed, Waiting, Waiting, Failed]);
    }

    #[test]
    fn one_failure_ends_the_wait_while_others_are_rolling() {
        let named = |name: &str, outcome| Observation { name: name.into(), ..with(outcome) };
        let observations = vec![named("a", Outcome::Rolling), named("b", FAILED), named("c", Outcome::Done)];
        let report = Judge::default().judge(observations, Instant::now());
        assert_eq!(report.verdict(), Failed);
        assert_eq!(report.with(Failed).map(|standing| &*standing.name).collect::<Vec<_>>(), ["b"]);
    }
}
