//! `bumper crds`.

use serde_json::Value;

use super::{Failure, output, output::Format};
use crate::copy::model::owner::OwnerKind;

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn execute(args: &Args) -> Result<(), Failure> {
    let crds = OwnerKind::ALL.map(OwnerKind::crd);
    match args.output {
        Format::Yaml => output::print(&crds.map(|crd| format!("---\n{crd}")).concat()),
        Format::Json => {
            let crds: Vec<Value> = crds.into_iter().map(serde_saphyr::from_str).collect::<Result<_, _>>()?;
            output::manifests(&crds, Format::Json)
        }
    }
}
