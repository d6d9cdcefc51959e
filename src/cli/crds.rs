//! `bumper crds` prints the CRDs that copying and staged rollouts need.

use serde_json::Value;

use super::{Failure, output, output::Format};
use crate::{base::crd, bump::model::config_rollout::ConfigRollout, copy::model::owner::OwnerKind};

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn execute(args: &Args) -> Result<(), Failure> {
    output::manifests(&manifests(), args.output)
}

fn manifests() -> Vec<Value> {
    OwnerKind::ALL.map(OwnerKind::crd).into_iter().chain([crd::manifest::<ConfigRollout>()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charts_copies_are_fresh() {
        for derived in manifests() {
            let name = derived["spec"]["names"]["singular"].as_str().unwrap();
            let path = format!("{}/manifests/chart/files/crds/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
            let in_chart: Value = serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
            assert_eq!(in_chart, derived, "{path} is stale; run `make manifests`");
        }
    }
}
