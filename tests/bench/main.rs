//! `make bench`: bumper's speed and memory on a real control plane, against a bare client or other controllers.
//!
//! Everything is measured from outside the controller. docs/internals/benchmarks.md gives the method.

#![expect(clippy::cast_precision_loss, reason = "counts and sizes here are far below 2^52")]

mod bed;
mod chart;
mod client;
mod compare;
mod controller;
mod costs;
mod fixtures;
mod fleet;
mod floor;
mod idle;
mod isolation;
mod meter;
mod observer;
mod pods;
mod race;
mod report;
mod scenarios;
mod staged;
#[path = "../cluster/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the benchmark needs only the control plane")]
#[allow(clippy::needless_pass_by_value, reason = "as in the cluster tests")]
mod support;
mod vitals;
mod waits;
mod world;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use clap::Parser;

use compare::Peer;
use scenarios::Scenario;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Measures bumper against its targets, or with --peer against other controllers.
#[derive(Parser)]
#[command(name = "bench")]
struct Options {
    /// The scenarios to run; by default all
    #[arg(value_delimiter = ',', conflicts_with = "peers")]
    only: Vec<Scenario>,

    /// Use a twentieth of the objects and fewer runs, to try the harness
    #[arg(long)]
    quick: bool,

    /// Compare with this controller, which finds the cluster through KUBECONFIG; may be repeated
    #[arg(long = "peer", value_name = "NAME=COMMAND")]
    peers: Vec<Peer>,

    /// Compare only how many apps one bad edit harms
    #[arg(long, conflicts_with = "only")]
    harm_only: bool,

    /// How long a controller may take over one step
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    limit: u64,

    /// Draw the chart here; a full run of the scenarios draws docs/internals/benchmarks.svg
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    /// The binary to measure
    #[arg(long, env = "BUMPER_BINARY", value_name = "FILE", value_parser = |file: &str| Path::new(file).canonicalize())]
    bumper: PathBuf,

    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, scenarios: &[Scenario]) -> bool {
        self.only.is_empty() || scenarios.iter().any(|scenario| self.only.contains(scenario))
    }

    fn size(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(20) } else { full }
    }

    fn runs(&self, full: usize) -> usize {
        if self.quick { 2 } else { full }
    }

    fn limit(&self) -> Duration {
        Duration::from_secs(self.limit)
    }
}

/// Goes to stderr, which leaves stdout to the table.
fn progress(text: impl std::fmt::Display) {
    eprintln!("[{:4.0} s] {text}", START.elapsed().as_secs_f64());
}

fn main() {
    let options = Options::parse();
    assert!(Path::new("/proc/self/status").exists(), "the benchmark reads memory from /proc, so it needs Linux");
    progress(format!("measuring {}", options.bumper.display()));

    let compares = options.harm_only || !options.peers.is_empty();
    let (table, panels) = if compares {
        compare::run(&options)
    } else {
        let rows = scenarios::run(&options);
        (report::table(&rows), report::panels(&rows))
    };
    println!("\n{table}\n{}", report::machine());
    if options.quick || cfg!(debug_assertions) {
        println!("This was a trial, with small sizes or an unoptimised floor. Its figures mean little.");
    }

    let is_full = options.only.is_empty() && !compares && !options.quick && !cfg!(debug_assertions);
    let in_docs = is_full.then(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/internals/benchmarks.svg"));
    if let Some(file) = options.chart.or(in_docs) {
        std::fs::write(&file, chart::draw(&panels)).expect("a writable chart file");
        progress(format!("drew {}", file.display()));
    }
}
