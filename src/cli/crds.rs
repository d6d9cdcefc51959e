//! `bumper crds` prints the CRDs that copying needs.

use super::{Failure, output, output::Format};
use crate::copy::model::owner::OwnerKind;

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn execute(args: &Args) -> Result<(), Failure> {
    output::manifests(&OwnerKind::ALL.map(OwnerKind::crd), args.output)
}
