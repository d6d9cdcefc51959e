//! Changes sources while faults overlap, and judges from outside whether each change arrived once. `docs/internals/chaos.md`
//! describes the method.

mod faults;
mod history;
mod judge;
mod observer;
mod report;
mod schedule;
mod staged;
mod tenant;
mod traffic;
mod untidy;
mod world;

use std::time::{Duration, Instant};

use fastrand::Rng;

use self::faults::Faults;
use self::report::{Played, Report};
use self::schedule::Round;
use self::traffic::Traffic;
use self::world::World;

/// How much longer than its limit the test waits for a round, to tell a late delivery from a missed one.
const OVERTIME: Duration = Duration::from_secs(45);

/// How long the observer keeps watching after the last delivery, to catch a bump or a deletion that should not
/// happen.
const AFTERMATH: Duration = Duration::from_secs(5);

#[test]
#[ignore = "takes minutes: make chaos"]
fn full() {
    run(schedule::full, 100, 1000);
}

#[test]
#[ignore = "takes minutes: make chaos-short"]
fn short() {
    run(schedule::short, 25, 200);
}

fn run(schedule: fn(&mut Rng) -> Vec<Round>, least_faults: usize, least_changes: usize) {
    let given = std::env::var("CHAOS_SEED").ok().filter(|text| !text.is_empty());
    let seed = given.map_or_else(|| fastrand::u32(..).into(), |text| text.parse().expect("a number in CHAOS_SEED"));
    println!("\nCHAOS_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    let mut planned = schedule(&mut rng).into_iter();

    let (world, replicas) = World::start();
    assert!(world.dependents().count() >= 200);
    let mut faults = Faults::new(&world, replicas, rng.fork());
    let mut traffic = Traffic::new(&world, rng.fork());
    let mut rounds = Vec::new();
    loop {
        // A slow machine gets fewer changes into a round, and makes up for it with more rounds.
        let enough = || report(&world, &rounds).changes() >= least_changes;
        let Some(round) = planned.next().or_else(|| (!enough()).then(|| Round::random(&mut rng, None))) else { break };
        print!(
            "round {:>2}: {:?} + {} s",
            rounds.len() + 1,
            round.troubles().collect::<Vec<_>>(),
            round.length.as_secs()
        );
        let (played, settled) = play(round, &mut faults, &mut traffic);
        println!(", {} after {:.1?}", if settled { "settled" } else { "NOT SETTLED" }, played.from.elapsed());
        rounds.push(played);
        if !settled {
            break;
        }
    }
    traffic.staged.finish(Instant::now() + OVERTIME);
    let untidy = std::mem::take(&mut traffic.untidy).into_iter();
    let untidy: Vec<_> = untidy.map(|fleet| fleet.finish(Instant::now() + 2 * OVERTIME)).collect();
    std::thread::sleep(AFTERMATH);

    let groups: Vec<_> =
        world.casts.iter().map(|cast| cast.sources[0].group()).chain(traffic.staged.groups()).collect();
    let gaps = [world.observer.gaps(&groups), traffic.gaps()].concat();
    let report = report(&world, &rounds);
    report.print();
    let staged = traffic.staged.verdicts();
    report::print_staged("staged", &staged);
    report::print_staged("untidy", &untidy[..1]);
    report::print_staged("pinned", &untidy[1..]);
    let mut failures = report.failures();
    failures.extend(staged.iter().chain(&untidy).flat_map(|verdict| verdict.findings.clone()));
    failures.extend(gaps.iter().map(|gap| format!("a gap in the history: {gap}")));
    if !failures.is_empty() {
        for (replica, lines) in faults.complaints().iter().enumerate() {
            lines.iter().rev().take(50).rev().for_each(|line| println!("replica {replica}: {line}"));
        }
    }
    // Otherwise their whole logs would bury the findings.
    drop(faults);
    assert!(failures.is_empty(), "with CHAOS_SEED={seed}:\n{}", failures.join("\n"));
    assert!(report.faults() >= least_faults && report.changes() >= least_changes);
    assert!(staged.iter().map(|verdict| verdict.completed).sum::<usize>() >= rounds.len(), "too few staged changes");
}

/// Runs one round, in which sources change before, during and after the faults. It also returns whether every change
/// was delivered.
fn play(round: Round, faults: &mut Faults, traffic: &mut Traffic) -> (Played, bool) {
    faults.begin_round();
    let (began, [before, during, after]) = (Instant::now(), traffic.deal());
    traffic.during(&before, || faults.begin(&round.minor));
    let from = traffic.during(&during, || faults.strike(&round));
    traffic.once(&after);
    let settled = traffic.settle(from + round.limit() + OVERTIME);
    (Played { round, during: began..Instant::now(), from }, settled)
}

fn report<'a>(world: &'a World, rounds: &'a [Played]) -> Report<'a> {
    let histories: Vec<_> = world.casts.iter().map(|cast| world.observer.history(cast.sources[0].group())).collect();
    Report { world, verdict: judge::judge(world.casts.iter().zip(histories.iter().map(Vec::as_slice))), rounds }
}
