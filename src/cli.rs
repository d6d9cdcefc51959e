//! The command line. Exit codes: 0, 1 for a failure, 2 for bad usage or a bad config.

mod args;
mod check;
mod completions;
mod crds;
mod explain;
mod forget;
mod output;
mod rbac;
mod render;
mod run;
mod session;
mod status;

use std::{ffi::OsString, fmt::Display, path::Path, process::ExitCode};

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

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
    /// List the dependents, with their state and last bump
    Status(status::Args),
    /// Say why a dependent was or was not bumped, or what a change to a source would reach
    Explain(explain::Args),
    /// Validate a config, and with a cluster, its kinds and rights
    Check(check::Args),
    /// Print the least RBAC that a config needs
    Rbac(rbac::Args),
    /// Print the CRDs that copying needs
    Crds(crds::Args),
    /// Remove bumper's records and finalizers, for uninstalling; nothing restarts
    Forget(forget::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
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

    /// Adds a way round a failure. Bad usage has none.
    fn with_advice(self, advice: &str) -> Self {
        if self.code == 1 { Self::new(format!("{}; {advice}", self.message)) } else { self }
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
    match execute(parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit()).command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { code, message }) => {
            output::note(&format!("error: {message}"));
            code.into()
        }
    }
}

fn parse(mut args: Vec<OsString>) -> Result<Cli, clap::Error> {
    // As with kubectl, `-n team status` is `status -n team`.
    let mut at = 1;
    while let Some(arg) = args.get(at).and_then(|arg| arg.to_str()) {
        at += match arg {
            _ if takes_value(arg) => 2,
            _ if arg.starts_with('-') => 1,
            _ => {
                args[1..=at].rotate_right(1);
                break;
            }
        };
    }
    let is_plugin = args.first().and_then(|name| Path::new(name).file_stem()).is_some_and(|it| it == "kubectl-bumper");
    let command = Cli::command().bin_name(if is_plugin { "kubectl bumper" } else { "bumper" });
    Cli::from_arg_matches(&command.try_get_matches_from(args)?)
}

fn takes_value(flag: &str) -> bool {
    let is_named = |arg: &Arg| match flag.strip_prefix("--") {
        Some(long) => arg.get_long() == Some(long),
        None => arg.get_short().is_some_and(|short| flag == format!("-{short}")),
    };
    let command = Cli::command();
    let mut args = command.get_subcommands().flat_map(clap::Command::get_arguments);
    args.find(|arg| is_named(arg)).is_some_and(|arg| arg.get_action().takes_values())
}

fn execute(command: Command) -> Result<(), Failure> {
    // One thread is enough: the API server is the limit, and each further thread costs memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(args) => run::execute(args).await,
            Command::Status(args) => status::execute(&args).await,
            Command::Explain(args) => explain::execute(&args).await,
            Command::Check(args) => check::execute(&args).await,
            Command::Rbac(args) => rbac::execute(&args),
            Command::Crds(args) => crds::execute(&args),
            Command::Forget(args) => forget::execute(&args).await,
            Command::Completions(args) => completions::execute(&args),
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_may_come_before_the_command() {
        for line in ["-o json status", "-A --request-timeout 1s -n status status", "--context=a -nb status -o yaml"] {
            let args = format!("bumper {line}").split(' ').map(Into::into).collect();
            assert!(matches!(parse(args), Ok(Cli { command: Command::Status(_) })), "{line}");
        }
    }
}
