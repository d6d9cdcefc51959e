//! `bumper check` validates a config, and checks it against the cluster if there is one.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{
    Failure,
    args::{ConfigArg, NO_CONFIG, read},
    output::{self, Format},
    render,
    session::{self, SessionArgs},
};
use crate::{
    admin::{
        inspect::checks,
        install::ConfigSource,
        notify,
        tree::{Node, State},
    },
    config::{
        Config,
        helm::{self, Rewrite},
    },
    k8s::{ApiClient, connect},
    migrate::workloads,
    telemetry::metrics::Metrics,
};

#[derive(clap::Args)]
pub struct Args {
    /// Check the config in this values file of the Helm chart, as Helm would read it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["config", "notify"])]
    values: Option<PathBuf>,

    /// Check only the config, even if a cluster is configured
    #[arg(long)]
    offline: bool,

    /// The ServiceAccount in the controller's namespace whose rights to check [default: the installed bumper's, or
    /// else your own user]
    #[arg(long, value_name = "NAME", conflicts_with = "offline")]
    service_account: Option<String>,

    /// Send a test message to each destination in `notify`
    // A config from the cluster could name any file on this machine, so the user must give one.
    #[arg(long, requires = "config")]
    notify: bool,

    /// Also list each workload of the cluster that would behave differently than under Reloader or Wave
    #[arg(long, conflicts_with = "offline")]
    migration: bool,

    /// Print JSON or YAML instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Serialize)]
struct CheckResults {
    config: String,
    checks: Vec<Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    migration: Option<workloads::Report>,
}

pub async fn execute(mut args: Args) -> Result<(), Failure> {
    let (config, file_checks) = match &args.values {
        Some(path) => load_values(path)?,
        None => load_config(&args.session.config)?,
    };
    // From here on, a values file stands where a config file would, and so wins over the installed config.
    args.session.config.config = args.values.take().or(args.session.config.config);
    let test_messages = if args.notify { notify::send_test_messages(&config).await } else { Vec::new() };
    let mut results = match connect(&args)? {
        Some(client) => {
            let session = args.session.open_in(client, config).await.map_err(|failure| failure.with_advice(ADVICE))?;
            session::require_config(&session)?;
            let mut checks = checks::offline(&session.config);
            checks.extend(checks::online(&session, args.service_account.clone()).await);
            let migration = if args.migration { Some(workloads::Report::make(&session).await) } else { None };
            CheckResults { config: session.config_source.to_string(), checks, migration }
        }
        None => offline(&args, &config),
    };
    results.checks.extend(file_checks.into_iter().chain(test_messages));
    render::print_data_or_text(args.output, &results, |text| {
        let mut worst_first: Vec<_> = results.checks.iter().collect();
        worst_first.sort_by_key(|check| (check.state != Some(State::Failed), check.state == Some(State::Ok)));
        for check in worst_first {
            text.tree(check);
        }
        if let Some(report) = &results.migration {
            text.tree(&report.tree());
        }
    })?;
    match results.checks.iter().filter(|check| check.state == Some(State::Failed)).count() {
        0 if results.migration.as_ref().is_some_and(|report| !report.unknown.is_empty()) => {
            Err(Failure::new("the migration report is incomplete"))
        }
        0 => Ok(()),
        1 => Err(Failure::new("a check failed")),
        count => Err(Failure::new(format!("{count} checks failed"))),
    }
}

/// Returns the config, and what is wrong with its file.
fn load_config(arg: &ConfigArg) -> Result<(Config, Vec<Node>), Failure> {
    let (config, empty_file) = arg.load_quietly()?;
    Ok((config, empty_file.iter().map(|file| no_config_warning(file, "give it `rules`")).collect()))
}

/// Like [`load_config`], for a values file of the chart.
fn load_values(path: &Path) -> Result<(Config, Vec<Node>), Failure> {
    let file = path.display().to_string();
    let reading = helm::parse(&read("values", path)?).map_err(|error| Failure::usage(error.in_file(&file)))?;
    let remedy = "put `rules` under `config`, unless another values file has them";
    let warning = reading.is_empty.then(|| no_config_warning(&file, remedy));
    Ok((reading.config, reading.rewrites.iter().map(rewrite_failure).chain(warning).collect()))
}

fn no_config_warning(file: &str, remedy: &str) -> Node {
    Node::new(file).is(State::Warning).detail(NO_CONFIG).remedy(remedy)
}

fn rewrite_failure(Rewrite { line, written, read, .. }: &Rewrite) -> Node {
    Node::new(format!("line {line} of the values"))
        .is(State::Failed)
        .detail(format!("Helm turns `{written}` into `{read}`"))
        .remedy(format!("write \"{written}\" in quotes, or write {read} if you mean that"))
}

const ADVICE: &str = "to check only the config, pass --offline";

/// Returns `None` with `--offline`, or if no cluster is configured, as in most CI pipelines.
fn connect(args: &Args) -> Result<Option<ApiClient>, Failure> {
    if args.offline {
        return Ok(None);
    }
    match args.session.cluster.connect(&*Metrics::new()?) {
        Err(connect::Error::NotFound) if args.service_account.is_none() && !args.migration => Ok(None),
        client => Ok(Some(client.map_err(|error| Failure::new(error).with_advice(ADVICE))?)),
    }
}

fn offline(args: &Args, config: &Config) -> CheckResults {
    let file = args.session.config.config.as_ref();
    let config_source = file
        .map_or_else(|| "the default config".into(), |path| ConfigSource::File(path.display().to_string()).to_string());
    output::note(&format!("Using {config_source}, and no cluster: kinds and rights are not checked."));
    CheckResults { config: config_source, checks: checks::offline(config), migration: None }
}
