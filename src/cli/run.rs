//! `bumper run` sets up logging and runs the controller.

use std::{io::IsTerminal, time::Duration};

use clap::{ValueEnum, builder::BoolishValueParser};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{
    Failure,
    args::{ClusterArgs, ConfigArg, positive},
};
use crate::{app, k8s::backoff::Backoff, telemetry::metrics::Metrics};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,

    #[command(flatten)]
    cluster: ClusterArgs,

    /// The address on which to serve /metrics, /healthz and /readyz; `:8080` listens on every interface, over IPv6 and IPv4
    #[arg(long, env = "BUMPER_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: app::ListenAddress,

    /// Write only while holding the Lease `bumper`, so that several replicas can run
    #[arg(long, env = "BUMPER_LEADER_ELECT", value_name = "BOOL", num_args = 0..=1, require_equals = true, value_parser = BoolishValueParser::new())]
    leader_elect: bool,

    /// Log what would be written, and write nothing, not even a Lease or an Event
    #[arg(long, env = "BUMPER_DRY_RUN", value_name = "BOOL", num_args = 0..=1, require_equals = true, value_parser = BoolishValueParser::new())]
    dry_run: bool,

    /// How many writes may be in flight at once
    #[arg(long, env = "BUMPER_CONCURRENCY", value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=1024))]
    concurrency: u16,

    /// How long to wait after a write first fails; the wait doubles with each further failure
    #[arg(long, env = "BUMPER_RETRY_INITIAL", value_name = "DURATION", default_value = "20ms", value_parser = positive)]
    retry_initial: Duration,

    /// The longest wait after a failed write
    #[arg(long, env = "BUMPER_RETRY_MAX", value_name = "DURATION", default_value = "2m", value_parser = positive)]
    retry_max: Duration,

    /// The format of the log, which goes to standard error
    #[arg(long, env = "BUMPER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, env = "BUMPER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn execute(args: Args) -> Result<(), Failure> {
    let (config, empty_file) = args.config.load_quietly()?;
    if args.retry_initial > args.retry_max {
        return Err(Failure::usage("--retry-initial must not be longer than --retry-max"));
    }
    start_logging(args.log_format, args.log_level);
    if let Some(file) = empty_file {
        tracing::warn!("{file}: {}", super::args::NO_CONFIG);
    }
    // A panic in any task ends the process. A replica that has lost a task would look healthy while it misses
    // changes, whereas a restart loses nothing.
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        std::process::exit(1);
    }));

    let metrics = Metrics::new()?;
    let client = args.cluster.connect(&metrics)?;
    let options = app::Options {
        listen: args.listen,
        namespace: args.cluster.controller_namespace.unwrap_or_else(|| client.namespace().into()),
        leader_elect: args.leader_elect,
        dry_run: args.dry_run,
        concurrency: args.concurrency,
        backoff: Backoff { initial: args.retry_initial, max: args.retry_max },
    };
    Ok(app::run(config, client, metrics, options).await?)
}

fn start_logging(format: LogFormat, level: Level) {
    // Only bumper's own lines are logged, whatever the level, because kube logs whole response bodies, including
    // Secrets.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("bumper", level));
    let layer =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    match format {
        LogFormat::Text => registry.with(layer.with_ansi(colour)).init(),
        LogFormat::Json => registry.with(layer.json().flatten_event(true)).init(),
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    use super::*;

    #[test]
    fn a_switch_may_have_a_value_as_in_go() {
        for (value, expected) in [("", true), ("=true", true), ("=false", false)] {
            let line = ["run".into(), format!("--leader-elect{value}"), format!("--dry-run{value}")];
            let matches = Args::augment_args(clap::Command::new("run")).try_get_matches_from(line).unwrap();
            let args = Args::from_arg_matches(&matches).unwrap();
            assert_eq!((args.leader_elect, args.dry_run), (expected, expected), "{value}");
        }
    }
}
