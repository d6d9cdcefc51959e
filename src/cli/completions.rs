//! `bumper completions` prints a shell's completion script.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Failure, output};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print the script for
    shell: Shell,
}

pub fn execute(args: &Args) -> Result<(), Failure> {
    // The script goes through a buffer, because clap's generator panics if it writes to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "bumper", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}
