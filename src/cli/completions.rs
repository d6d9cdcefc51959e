//! `bumper completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Failure, output};

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn execute(args: &Args) -> Result<(), Failure> {
    // Written straight to a closed pipe, the generator would panic.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "bumper", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}
