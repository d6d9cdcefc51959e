//! Turns a verdict into the summary, and into the reasons for which a run fails.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use super::history::{Id, Version};
use super::judge::Verdict;
use super::schedule::{Round, Trouble};
use super::staged;
use super::world::World;

/// A round as it went.
pub struct Played {
    pub round: Round,
    pub during: Range<Instant>,
    /// When the clock of the recovery started.
    pub from: Instant,
}

pub struct Report<'a> {
    pub world: &'a World,
    pub verdict: Verdict,
    pub rounds: &'a [Played],
}

pub fn print_staged(rule: &str, verdicts: &[staged::Verdict]) {
    let sum = |count: fn(&staged::Verdict) -> usize| verdicts.iter().map(count).sum::<usize>();
    for (name, count) in [
        ("completed", sum(|verdict| verdict.completed)),
        ("halted", sum(|verdict| verdict.halted)),
        ("findings", sum(|verdict| verdict.findings.len())),
    ] {
        println!("{:<20}{count:>6}", format!("{rule}: {name}"));
    }
}

impl Report<'_> {
    /// The test's own writes that obliged bumper to do something.
    pub fn changes(&self) -> usize {
        let is_source = |id: &Id| self.world.casts.iter().any(|cast| cast.sources.contains(id));
        let began = self.rounds.first().map(|first| first.during.start);
        let changes = self.verdict.debts.iter().map(|debt| &debt.change);
        let own = changes.filter(|change| began.is_some_and(|began| change.at >= began) && is_source(&change.id));
        own.map(|change| (change.id.cluster as usize, change.revision)).collect::<HashSet<_>>().len()
    }

    pub fn faults(&self) -> usize {
        self.rounds.iter().flat_map(|played| played.round.troubles()).count()
    }

    pub fn recovery(&self, played: &Played) -> Option<Duration> {
        self.verdict.recovery(&played.during, played.from)
    }

    pub fn print(&self) {
        let mut kinds = BTreeMap::<Trouble, (usize, Option<Duration>)>::new();
        for played in self.rounds {
            for trouble in played.round.troubles() {
                let (count, worst) = kinds.entry(trouble).or_default();
                *count += 1;
                // Beside a major fault, the time says nothing about a minor one.
                if played.round.major.is_none_or(|major| major == trouble) {
                    *worst = self.recovery(played).max(*worst);
                }
            }
        }
        println!("\n{:<20}{:>6}{:>18}", "fault", "hits", "worst recovery");
        for (trouble, (count, worst)) in kinds {
            let worst = worst.map_or("-".to_owned(), |worst| format!("{:.1} s", worst.as_secs_f64()));
            println!("{:<20}{count:>6}{worst:>18}", format!("{trouble:?}"));
        }
        println!();
        for (name, count) in [
            ("faults", self.faults()),
            ("dependents", self.world.dependents().count()),
            ("changes", self.changes()),
            ("bumps", self.verdict.bumps),
            ("copies deleted", self.verdict.deletions),
            ("missed changes", self.verdict.missed().count()),
            ("needless bumps", self.verdict.needless.len()),
            ("wrong deletions", self.verdict.wrong_deletions.len()),
        ] {
            println!("{name:<20}{count:>6}");
        }
    }

    pub fn failures(&self) -> Vec<String> {
        let missed = self.verdict.missed().map(|it| format!("{} missed {}", it.creditor, self.place(&it.change)));
        let mut failures: Vec<_> = missed.collect();
        failures.extend(self.verdict.needless.iter().map(|it| format!("needless bump: {}", self.place(it))));
        failures.extend(self.verdict.wrong_deletions.iter().map(|it| format!("wrong deletion: {}", self.place(it))));
        for (number, played) in (1..).zip(self.rounds) {
            match self.recovery(played) {
                Some(time) if time <= played.round.limit() => {}
                Some(time) => failures.push(format!("round {number}: the recovery took {time:.1?}")),
                None => failures.push(format!("round {number}: no change, so no proof of a recovery")),
            }
        }
        failures
    }

    fn place(&self, version: &Version) -> String {
        let round = self.rounds.iter().filter(|played| played.during.start <= version.at).count();
        format!("{} at revision {}, in round {round}", version.id, version.revision)
    }
}
