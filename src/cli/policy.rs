//! `bumper policy` prints the admission policy that pins need.

use super::{Failure, output, output::Format};
use crate::revisions::policy;

#[derive(clap::Args)]
pub struct Args {
    /// Print it as v1beta1, which Kubernetes 1.34 and 1.35 serve with a feature gate
    #[arg(long)]
    beta: bool,

    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn execute(args: &Args) -> Result<(), Failure> {
    let [stable, beta] = policy::VERSIONS;
    let version = if args.beta { beta } else { stable };
    match args.output {
        Format::Yaml => output::print(&policy::text(version)),
        Format::Json => output::manifests(&policy::manifests(version)?, Format::Json),
    }
}
