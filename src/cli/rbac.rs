//! `bumper rbac` prints the roles and bindings that a config needs.

use clap::ArgAction;

use super::{
    Failure,
    args::{ConfigArg, namespace},
    output,
    output::Format,
};
use crate::{admin::rbac::Rights, bump::model::watch_plan::WatchPlan};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,

    /// The namespace that the controller runs in
    #[arg(long, env = "BUMPER_CONTROLLER_NAMESPACE", value_name = "NAME", default_value = "bumper", value_parser = namespace)]
    controller_namespace: String,

    /// The ServiceAccount that the controller runs as
    #[arg(long, value_name = "NAME", default_value = "bumper")]
    service_account: String,

    /// The name of the roles and their bindings
    #[arg(long, default_value = "bumper")]
    name: String,

    /// Whether the controller runs with --leader-elect, and so needs access to its Lease
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, action = ArgAction::Set)]
    leader_elect: bool,

    /// The format of the manifests
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn execute(args: &Args) -> Result<(), Failure> {
    let rights = Rights::of(&WatchPlan::new(args.config.load()?), &args.controller_namespace, args.leader_elect);
    let manifests = rights.manifests(&args.name, &args.controller_namespace, &args.service_account)?;
    output::manifests(&manifests, args.output)
}
