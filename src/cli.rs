//! The command line. Exit codes: 0, 1 for a failure, 2 for bad usage or a bad config.

mod args;
mod crds;
mod output;
mod rbac;
mod run;

use std::{fmt::Display, io::Write, process::ExitCode};

use clap::{Parser, Subcommand};

/// Increments a counter on whatever depends on a changed ConfigMap or Secret.
#[derive(Parser)]
#[command(name = "bumper", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller
    Run(run::Args),
    /// Print the least RBAC that a config needs
    Rbac(rbac::Args),
    /// Print the CRDs that copying needs
    Crds(crds::Args),
}

/// Why a command ended early.
struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    fn new(message: impl Display) -> Self {
        Self { code: 1, message: message.to_string() }
    }

    fn usage(message: impl Display) -> Self {
        Self { code: 2, message: message.to_string() }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

/// Runs the `bumper` command with the process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { code, message }) => {
            _ = writeln!(std::io::stderr(), "error: {message}");
            code.into()
        }
    }
}

fn execute(command: Command) -> Result<(), Failure> {
    // One thread is enough: the API server is the limit, and each further thread costs memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(args) => run::execute(args).await,
            Command::Rbac(args) => rbac::execute(&args),
            Command::Crds(args) => crds::execute(&args),
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
