//! Today's bumper against the releases. `make test-upgrade` builds those, and runs these tests.
//!
//! What any release has stored must open today: [`handover`] passes one cluster between a release and today's bumper.
//! What the last release offers must still work: [`chart`], [`examples`], [`flags`], [`metrics`] and [`output`] ask it
//! what that is, so none of them holds a list to keep up to date.

mod chart;
mod copies;
mod examples;
mod flags;
mod halt;
mod handover;
mod help;
mod json;
mod metrics;
mod near_misses;
mod output;
mod sub_paths;
mod world;

use std::path::{Path, PathBuf};

use crate::support::cli::Outcome;
use crate::support::*;

/// One version of bumper.
struct Version {
    binary: PathBuf,
    /// The root of its repository.
    root: PathBuf,
}

impl Version {
    fn release(number: &str) -> Self {
        let root = path_from_env("RELEASES").join(number);
        Self { binary: root.join("bumper"), root }
    }

    fn last_release() -> Self {
        Self::release("0.2.0")
    }

    fn today() -> Self {
        Self { binary: todays_binary().to_owned(), root: env!("CARGO_MANIFEST_DIR").into() }
    }

    /// Runs a command that needs no cluster.
    fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&command_of(&self.binary, args, &[], &scratch_dir()))
    }

    /// Reads a file of its repository.
    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.root.join(file)).unwrap()
    }

    /// Applies its CRDs over any that are there, as the docs say to.
    fn apply_crds(&self, plane: &Plane) {
        let crds = self.run(&["crds"]).expect(0).stdout;
        let default = Namespace { plane: plane.clone(), name: "default".into() };
        default.kubectl(&["apply", "--filename", &scratch_file(&crds)]);
        for kind in [MIRROR, PROPAGATION, CONFIG_ROLLOUT].into_iter().filter(|kind| crds.contains(kind.plural)) {
            plane.wait_until_served(kind);
        }
    }
}

fn path_from_env(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; run `make test-upgrade`"));
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The path of a new file that holds `text`.
fn scratch_file(text: &str) -> String {
    let path = scratch_dir().join("file.yaml");
    std::fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

/// Fails with all the breaks at once, one on each line.
#[track_caller]
fn assert_no_breaks(breaks: &[String]) {
    assert!(breaks.is_empty(), "today's bumper breaks what the last release offered:\n{}", breaks.join("\n"));
}
