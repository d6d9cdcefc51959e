//! Parses the command line and runs the command. The exit code is 0 for success, 1 for a failure, and 2 for bad
//! usage or a bad config.

mod args;
mod check;
mod completions;
mod crds;
mod explain;
mod forget;
mod history;
mod migrate;
mod object;
mod output;
mod policy;
mod rbac;
mod render;
mod resume;
mod run;
mod session;
mod staged_source;
mod status;
mod wait;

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
    /// List the dependents, with their state, last bump and rollout
    Status(status::Args),
    /// Explain why a dependent was or was not bumped, or what a change to a source would affect
    Explain(explain::Args),
    /// Wait until dependents run with their sources' present content, and fail if a rollout does
    Wait(wait::Args),
    /// Stop the present change of a source, so that no further dependent gets it
    Halt(resume::RequestArgs),
    /// Let a halted rollout go on, approve a step, or let a change skip its steps and windows
    Resume(resume::Args),
    /// List the last changes of a source, with who made each and what came of it
    History(history::Args),
    /// Validate a config, and check that the cluster has the kinds and rights that it needs
    Check(check::Args),
    /// Print the minimal RBAC manifests that a config needs
    Rbac(rbac::Args),
    /// Print the CRDs that copying and staged rollouts need
    Crds(crds::Args),
    /// Print the admission policy that pins need
    Policy(policy::Args),
    /// Print Mirrors that keep the copies of another tool, without writing anything
    Migrate(migrate::Args),
    /// Remove bumper's records, finalizers and ConfigRollouts before uninstalling, without restarting anything
    Forget(forget::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// The error message and exit code of a command that failed.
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

    /// Appends advice on how to work around a failure. A usage error is left as it is, because it has to be
    /// corrected.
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
    let cli = parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    match execute(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { code, message }) => {
            output::note(&format!("error: {message}"));
            code.into()
        }
    }
}

fn parse(mut args: Vec<OsString>) -> Result<Cli, clap::Error> {
    // kubectl accepts flags before the command, but clap does not. The command is therefore moved to the front, so
    // that `-n team status` becomes `status -n team`.
    let mut position = 1;
    while let Some(arg) = args.get(position).and_then(|arg| arg.to_str()) {
        if !arg.starts_with('-') {
            args[1..=position].rotate_right(1);
            break;
        }
        position += if takes_value(arg) { 2 } else { 1 };
    }
    let program = args.first().and_then(|path| Path::new(path).file_stem());
    let is_plugin = program.is_some_and(|name| name == "kubectl-bumper");
    let command = Cli::command().bin_name(if is_plugin { "kubectl bumper" } else { "bumper" });
    Cli::from_arg_matches(&command.try_get_matches_from(args)?)
}

/// Returns whether the flag, in any command, is followed by a value.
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
            Command::Wait(args) => wait::execute(&args).await,
            Command::Halt(args) => resume::halt(&args).await,
            Command::Resume(args) => resume::execute(&args).await,
            Command::History(args) => history::execute(&args).await,
            Command::Check(args) => check::execute(args).await,
            Command::Rbac(args) => rbac::execute(&args),
            Command::Crds(args) => crds::execute(&args),
            Command::Policy(args) => policy::execute(&args),
            Command::Migrate(args) => migrate::execute(&args).await,
            Command::Forget(args) => forget::execute(&args).await,
            Command::Completions(args) => completions::execute(&args),
        }
    });
    // A normal shutdown would wait for blocking tasks, so a DNS lookup that hangs would delay the exit.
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
