//! The scenarios and their targets. Those that need the same objects share a control plane.

use std::time::Duration;

use crate::fixtures::Batch;
use crate::floor::{BUMPS, COPIES, Work, list_time};
use crate::race::{Outcome, Race};
use crate::report::{Row, Target, Unit, grouped, median, range, time};
use crate::world::World;
use crate::{Options, costs, idle, isolation, pods, progress, staged, waits};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Scenario {
    #[value(name = "fanout-1k")]
    Fanout1k,
    #[value(name = "fanout-10k")]
    Fanout10k,
    Latency,
    Waits,
    Requests,
    Restart,
    Idle,
    IdleRequests,
    MemoryLarge,
    MemoryMany,
    Scaling,
    Copies,
    SharedSources,
    HangingWebhook,
    ManyNamespaces,
    ManyMirrors,
    ManyPropagations,
    Pods,
    Staged,
    StagedCopies,
    StagedSharedSources,
    Pinned,
    PinnedCopies,
    Revisions,
    MemoryPinned,
}

use Scenario::{
    Copies, Fanout1k, Fanout10k, HangingWebhook, Idle, IdleRequests, Latency, ManyMirrors, ManyNamespaces,
    ManyPropagations, MemoryLarge, MemoryMany, MemoryPinned, Pinned, PinnedCopies, Pods, Requests, Restart, Revisions,
    Scaling, SharedSources, Staged, StagedCopies, StagedSharedSources, Waits,
};

type Measure = fn(&Options) -> Vec<Row>;

/// Small sources for each dependent.
const SHARE: usize = 5;

pub fn run(options: &Options) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |scenario, row: Row| {
        if options.wants(&[scenario]) {
            // At once, so that a failure later on does not lose it.
            progress(row.line());
            rows.push((scenario, row));
        }
    };
    if options.wants(&[Idle]) {
        add(Idle, idle_memory(options));
    }
    if options.wants(&[IdleRequests]) {
        add(IdleRequests, idle::requests(options));
    }
    if options.wants(&[Latency]) {
        add(Latency, latency(options));
    }
    let small = options.wants(&[Fanout1k, Requests, Scaling]).then(|| thousand(options, &mut add));
    if options.wants(&[Fanout10k, Restart, MemoryMany, Scaling]) {
        ten_thousand(options, small.as_ref(), &mut add);
    }
    if options.wants(&[MemoryLarge]) {
        add(MemoryLarge, large_sources(options));
    }
    if options.wants(&[Copies]) {
        let world = World::of_copies(options, options.size(1000));
        let name = format!("One change copied to {} namespaces", grouped(world.targets));
        add(Copies, against_floor(name, &fan_out(&world, &COPIES, 31), 1.1));
    }
    if options.wants(&[ManyMirrors]) {
        add(ManyMirrors, costs::many_mirrors(options));
    }
    if options.wants(&[ManyPropagations]) {
        add(ManyPropagations, costs::many_propagations(options));
    }
    if options.wants(&[ManyNamespaces]) {
        add(ManyNamespaces, costs::many_namespaces(options));
    }
    if options.wants(&[Staged]) {
        staged::one_source(options, &mut |row| add(Staged, row));
    }
    let with_several_rows: [(_, Measure); _] = [
        (Waits, |options| waits::run(options).into()),
        (SharedSources, costs::shared_sources),
        (HangingWebhook, isolation::hanging_webhook),
        (Pods, pods::run),
        (StagedCopies, staged::through_copies),
        (StagedSharedSources, staged::shared_sources::run),
        (Pinned, staged::pinned::one_source),
        (PinnedCopies, staged::pinned::through_copies),
        (Revisions, staged::pinned::revisions),
        (MemoryPinned, staged::pinned::memory),
    ];
    for (scenario, measure) in with_several_rows.into_iter().filter(|(scenario, _)| options.wants(&[*scenario])) {
        for row in measure(options) {
            add(scenario, row);
        }
    }
    rows.sort_by_key(|(scenario, _)| *scenario as u8);
    rows.into_iter().map(|(_, row)| row).collect()
}

fn idle_memory(options: &Options) -> Row {
    let world = World::of_dependents(options, 0, &[]);
    let (bumper, _) = world.start();
    std::thread::sleep(Duration::from_secs(3));
    Row::new("Memory, idle", Unit::Mib, Target::AtMost(16.0), bumper.stop())
}

fn latency(options: &Options) -> Row {
    let world = World::of_dependents(options, 1, &[]);
    let race = Race { world: &world, work: &BUMPS, warm_up: 5, edits: options.size(40).max(5) };
    against_floor("Edit to bump, one dependent".into(), &race.run(options.runs(7)), 1.5)
}

fn fleet(options: &Options, dependents: usize) -> World<'_> {
    let dependents = options.size(dependents);
    World::of_dependents(options, dependents, &[Batch::small(dependents * SHARE)])
}

/// The outcome's peak covers the whole life of the world.
fn thousand(options: &Options, add: &mut impl FnMut(Scenario, Row)) -> Outcome {
    let mut world = fleet(options, 1000);
    // These runs are short, and so the noisiest.
    let mut outcome = fan_out(&world, &BUMPS, 21);
    add(Fanout1k, against_floor(format!("One change to {} dependents", grouped(world.targets)), &outcome, 1.1));

    let (requests, bumps) = (outcome.requests, outcome.deliveries);
    for (class, count, target) in [("Writes", requests.writes, 1.0), ("Reads", requests.reads, 0.0)] {
        let name = format!("{class} per ordinary bump, Events aside");
        let row = Row::new(name, Unit::Count, Target::Exactly(target), count as f64 / bumps as f64);
        add(Requests, row.detail(format!("{} for {} bumps", grouped(count), grouped(bumps))));
    }
    let name = "Requests about pods, with only custom resources";
    add(Requests, Row::new(name, Unit::Count, Target::Exactly(0.0), world.bed.requests().about_pods as f64));
    if options.wants(&[Scaling]) {
        outcome.lists = list_times(&world);
        world.strain(world.start().0);
        outcome.peak = outcome.peak.max(world.peak);
    }
    outcome
}

fn ten_thousand(options: &Options, small: Option<&Outcome>, add: &mut impl FnMut(Scenario, Row)) {
    let mut world = fleet(options, 10_000);
    let (dependents, sources) = (grouped(world.targets), grouped(world.targets * SHARE));
    let (bumper, writes) = world.restart();
    let name = format!("Writes at a restart, with {dependents} dependents");
    add(Restart, Row::new(name, Unit::Count, Target::Exactly(0.0), writes as f64));
    drop(bumper);

    let mut large = Outcome::default();
    if options.wants(&[Fanout10k, Scaling]) {
        large = fan_out(&world, &BUMPS, 11);
        large.lists = list_times(&world);
        add(Fanout10k, against_floor(format!("One change to {dependents} dependents"), &large, 1.1));
    }
    if options.wants(&[MemoryMany, Scaling]) {
        world.strain(world.start().0);
        large.peak = large.peak.max(world.peak);
        let name = format!("Peak memory, {sources} small sources and {dependents} dependents");
        add(MemoryMany, Row::new(name, Unit::Mib, Target::Under(64.0), large.peak));
    }
    if let Some(small) = small.filter(|_| options.wants(&[Scaling])) {
        add(Scaling, tenfold("Time of one change", median(&small.bumper), median(&large.bumper), time));
        add(Scaling, tenfold("Time to be ready", median(&small.start_up), median(&large.start_up), time));
        let name = "Time for a bare client to list the same objects";
        add(Scaling, tenfold(name, median(&small.lists), median(&large.lists), time));
        add(Scaling, tenfold("Peak memory", small.peak, large.peak, |peak| Unit::Mib.show(peak)));
    }
}

fn list_times(world: &World<'_>) -> Vec<f64> {
    (0..world.options.runs(5)).map(|_| list_time(&world.bed)).collect()
}

fn large_sources(options: &Options) -> Row {
    let sources = Batch::heavy(options);
    let mut world = World::of_dependents(options, options.size(1000), &sources);
    world.strain(world.start().0);
    let [medium, large, dependents] = [sources[0].count, sources[1].count, world.targets].map(grouped);
    let name = format!("Peak memory, {medium} sources of 100 kB, {large} of 900 kB and {dependents} dependents");
    Row::new(name, Unit::Mib, Target::Under(48.0), world.peak)
}

fn fan_out(world: &World<'_>, work: &'static Work, pairs: usize) -> Outcome {
    Race { world, work, warm_up: 0, edits: 1 }.run(world.options.runs(pairs))
}

/// How a measure grows from some objects to ten times as many.
pub fn tenfold(what: &str, from: f64, to: f64, show: fn(f64) -> String) -> Row {
    let row = Row::new(format!("{what} at 10 × the objects"), Unit::Growth, Target::AtMost(12.0), to / from);
    row.detail(format!("from {} to {}", show(from), show(to)))
}

pub fn against_floor(name: String, outcome: &Outcome, target: f64) -> Row {
    let ratios = outcome.ratios();
    let (bumper, floor, (low, high)) = (time(median(&outcome.bumper)), time(median(&outcome.floor)), range(&ratios));
    Row::new(name, Unit::Floors, Target::AtMost(target), median(&ratios))
        .detail(format!("{bumper} against {floor}; {} pairs, from {low:.2} to {high:.2}", ratios.len()))
}
