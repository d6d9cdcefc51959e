//! Turns what was observed of each dependent into a verdict. It does no I/O, and the caller passes the time in.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    base::{
        failure::{Failure, FailureReason},
        object::ObjectRef,
    },
    bump::{engine::verdict::Outage, model::outcome::Outcome},
};

/// After `quiet`, the controller gets this long to act on a change that the waiter cannot see for itself.
pub const MARGIN: Duration = Duration::from_secs(5);
/// Where the rollout had finished before its counter was removed, the controller ends `undone` with one write.
const UNDONE_GRACE: Duration = Duration::from_secs(2);

/// What is known of one dependent under one rule, or of something else that stands in the way.
#[derive(Default)]
pub struct Observation {
    /// The name under which the user is told of it. No two observations have the same.
    pub name: String,
    /// The dependent, and the name of its rule.
    pub subject: Option<(ObjectRef, String)>,
    /// Why a change is still on its way to the dependent, if one is.
    pub owed: Option<String>,
    pub doubts: Vec<Doubt>,
    pub quiet: Duration,
    /// Why the change cannot arrive unless someone acts, as during a halt.
    pub dead_end: Option<String>,
    /// Says which source or key its pods cannot start without, if one does not exist.
    pub missing: Option<String>,
    pub outcome: Option<Outcome>,
    /// Why the last change has failed, or what keeps it from being done.
    pub obstacle: Option<Failure>,
    /// This is set if no change is under way, and yet none of its pods is available.
    pub outage: Option<Outage>,
    /// What to do if the wait does not pass.
    pub remedy: Option<String>,
}

/// A reason why a change may be on its way without the waiter seeing it.
pub struct Doubt {
    pub why: String,
    /// Tells one doubt from the next that has the same reason, such as by the version of a Secret.
    pub instance: u64,
    pub ends: DoubtEnds,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DoubtEnds {
    /// It is not about the dependent's own sources, so it only gives the controller time to act.
    InTime,
    /// It ends when the controller writes the record.
    WithRecord,
    Never,
}

/// The order is that of precedence: one dependent that has failed decides the whole wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    /// It has been bumped, and nothing can show more than that.
    Unobserved,
    /// The user cannot tell, however long they wait.
    Unknown,
    /// The user cannot tell yet.
    Doubtful,
    Waiting,
    Failed,
}

impl Verdict {
    pub fn ends_wait(self) -> bool {
        !matches!(self, Self::Doubtful | Self::Waiting)
    }

    /// The word for a wait that ends with this verdict. Scripts read it from `-o json`.
    pub fn result(self) -> &'static str {
        match self {
            Self::Passed | Self::Unobserved => "passed",
            Self::Unknown | Self::Doubtful => "unknown",
            Self::Waiting => "timeout",
            Self::Failed => "failed",
        }
    }
}

/// The verdict on one dependent, with its state and the reason as the user reads them.
pub struct Standing {
    pub verdict: Verdict,
    pub text: String,
    pub observation: Observation,
}

#[derive(Default)]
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

impl Standing {
    /// The cause, if it has failed.
    pub fn failure(&self) -> Option<&Failure> {
        let Observation { obstacle, outage, .. } = &self.observation;
        obstacle.as_ref().or(outage.as_ref().map(|it| &it.cause)).filter(|_| self.verdict == Verdict::Failed)
    }

    /// Its text, and what it was waiting for even if that is usual during a rollout.
    pub fn last_words(&self) -> String {
        let Observation { obstacle, outage, .. } = &self.observation;
        let cause = obstacle.as_ref().or(outage.as_ref().map(|it| &it.cause)).map(ToString::to_string);
        cause.filter(|cause| !self.text.contains(cause)).map_or(self.text.clone(), |it| format!("{} ({it})", self.text))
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
            Standing { verdict, text, observation }
        });
        Report { standings: standings.collect() }
    }
}

/// The first of these that applies decides. Whatever is or may be owed comes before the outcome, because the outcome
/// describes an older change. `age` says for how long a condition has held.
fn verdict(observation: &Observation, mut age: impl FnMut(Timed) -> Duration) -> (Verdict, String) {
    let Observation { owed, doubts, quiet, dead_end, missing, .. } = observation;
    // Every doubt is timed, even while something else decides, so that they all run out side by side.
    let is_young = |doubt: &&Doubt| age(Timed::Doubt(doubt.why.clone(), doubt.instance)) < *quiet + MARGIN;
    let young_doubts: Vec<_> = doubts.iter().filter(is_young).collect();
    let unknown = |doubt: &Doubt| format!("unknown ({})", doubt.why);

    if let Some(why) = owed {
        return (Verdict::Waiting, why.clone());
    }
    if let Some(doubt) = young_doubts.first() {
        return (Verdict::Doubtful, unknown(doubt));
    }
    if let Some(why) = dead_end {
        return (Verdict::Failed, why.clone());
    }
    let (verdict, text) = by_outcome(observation, age);
    match (missing, doubts.iter().max_by_key(|doubt| doubt.ends)) {
        _ if verdict == Verdict::Failed => (verdict, text),
        (Some(what), _) => (Verdict::Waiting, format!("missing source ({what})")),
        _ if verdict == Verdict::Waiting => (verdict, text),
        (_, Some(doubt @ Doubt { ends: DoubtEnds::Never, .. })) => (Verdict::Unknown, unknown(doubt)),
        (_, Some(doubt @ Doubt { ends: DoubtEnds::WithRecord, .. })) => (Verdict::Doubtful, unknown(doubt)),
        _ => (verdict, text),
    }
}

fn by_outcome(observation: &Observation, mut age: impl FnMut(Timed) -> Duration) -> (Verdict, String) {
    let Observation { outcome, obstacle, outage, .. } = observation;
    let (verdict, outcome) = match (outage, *outcome) {
        (Some(outage), _) if outage.is_hopeless => return (Verdict::Failed, format!("down ({})", outage.cause)),
        (Some(_), _) => return (Verdict::Waiting, "no pod is available".into()),
        (_, None) => return (Verdict::Passed, "up to date".into()),
        (_, Some(outcome @ Outcome::Done)) => (Verdict::Passed, outcome),
        // Its obstacle is a pod that has the change all the same, and is not available.
        (_, Some(outcome @ Outcome::Unobserved(_))) if obstacle.is_some() => (Verdict::Waiting, outcome),
        (_, Some(outcome @ Outcome::Unobserved(_))) => (Verdict::Unobserved, outcome),
        (_, Some(outcome @ Outcome::Rolling)) => (Verdict::Waiting, outcome),
        (_, Some(outcome @ Outcome::Undone(_))) if age(Timed::Undone) < UNDONE_GRACE => {
            return (Verdict::Waiting, outcome.name().into());
        }
        (_, Some(outcome @ (Outcome::Undone(_) | Outcome::Failed(_) | Outcome::RolledBack))) => {
            (Verdict::Failed, outcome)
        }
    };
    // Pods that have yet to be created, to start, to become ready or to end are what any rollout goes through.
    let is_news = |it: &&Failure| {
        verdict == Verdict::Failed
            || !(it.reason.blames_change()
                || matches!(it.reason, FailureReason::NotCreated | FailureReason::Terminating))
    };
    let reason = obstacle.as_ref().filter(is_news).map(ToString::to_string).or(outcome.reason().map(String::from));
    (verdict, format!("{}{}", outcome.name(), reason.map(|reason| format!(" ({reason})")).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};
    use crate::bump::model::{health, undo::UndoneBy};

    const FAILED: Outcome = Outcome::Failed(FailureReason::Reported);
    const UNDONE: Outcome = Outcome::Undone(UndoneBy::Someone);

    fn with(outcome: Outcome) -> Observation {
        Observation { outcome: Some(outcome), quiet: Duration::from_secs(2), ..Observation::default() }
    }

    fn doubted(outcome: Outcome, instance: u64, ends: DoubtEnds) -> Observation {
        Observation { doubts: vec![Doubt { why: "a Secret".into(), instance, ends }], ..with(outcome) }
    }

    /// Shows one judge each observation at its second, and returns the verdicts.
    fn verdicts<const N: usize>(steps: [(u64, Observation); N]) -> [Verdict; N] {
        let (mut judge, start) = (Judge::default(), Instant::now());
        steps.map(|(second, seen)| judge.judge(vec![seen], start + Duration::from_secs(second)).verdict())
    }

    #[test]
    fn with_nothing_owed_the_outcome_decides() {
        let [done, unobserved] = [Outcome::Done, Outcome::Unobserved(health::Unobserved::OnDelete)].map(with);
        let steps = [Observation::default(), done, unobserved, with(Outcome::Rolling), with(FAILED)];
        assert_eq!(verdicts(steps.map(|seen| (0, seen))), [Passed, Passed, Unobserved, Waiting, Failed]);
    }

    #[test]
    fn a_change_that_is_owed_hides_the_outcome_of_the_one_before() {
        for outcome in [Outcome::Done, FAILED, UNDONE] {
            let owed = || Observation { owed: Some("pending".into()), ..with(outcome) };
            assert_eq!(verdicts([(0, owed()), (3600, owed())]), [Waiting; 2], "{outcome:?}");
        }
    }

    #[test]
    fn a_doubt_hides_the_outcome_for_quiet_and_the_margin_and_a_further_write_renews_that() {
        for (outcome, end) in [(Outcome::Done, Passed), (FAILED, Failed)] {
            let steps = [(0, 1), (6, 1), (7, 1), (8, 2), (14, 2), (15, 2)];
            let verdicts =
                verdicts(steps.map(|(second, version)| (second, doubted(outcome, version, DoubtEnds::InTime))));
            assert_eq!(verdicts, [Doubtful, Doubtful, end, Doubtful, Doubtful, end]);
        }
    }

    #[test]
    fn a_doubt_about_the_dependents_own_source_never_passes() {
        for (ends, end) in [(DoubtEnds::WithRecord, Doubtful), (DoubtEnds::Never, Unknown)] {
            assert_eq!(verdicts([0, 3600].map(|second| (second, doubted(Outcome::Done, 1, ends)))), [Doubtful, end]);
        }
    }

    #[test]
    fn a_doubt_runs_out_while_a_bump_is_owed() {
        let doubted = || doubted(Outcome::Done, 1, DoubtEnds::InTime);
        let owed = Observation { owed: Some("pending".into()), ..doubted() };
        assert_eq!(verdicts([(0, owed), (7, doubted())]), [Waiting, Passed]);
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
        assert_eq!(report.with(Failed).map(|standing| &*standing.observation.name).collect::<Vec<_>>(), ["b"]);
    }
}
