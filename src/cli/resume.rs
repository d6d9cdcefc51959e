//! `bumper resume` lets a staged rollout go on after a halt, or skip its steps.

use std::time::Duration;

use super::{Failure, args::positive, output, staged_source::SourceArgs};
use crate::{
    admin::{inspect::pause, resume::Resumer, tree::Remedy},
    bump::model::source::Source,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// Let this change skip its remaining steps and the windows
    #[arg(long)]
    all: bool,

    /// How long to wait for the controller to see the latest edit, and again for it to act
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive)]
    timeout: Duration,
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let (session, source, rule) = args.source.find().await?;
    let resumer = Resumer { client: &session.client, source, rule, all: args.all, patience: args.timeout };
    let object = resumer.read_source().await.map_err(Failure::new)?;
    if let Some(paused) = object.as_ref().filter(|object| Source::new(object).is_paused) {
        let action = match pause::how_to_end(&session, &resumer.source.kind.kind(), paused) {
            Remedy::Fix(command) => format!("run `{command}`"),
            Remedy::Hint(advice) => advice,
        };
        output::note(&format!("The source is paused, so its bumps are held until you {action}."));
    }
    for change in resumer.find(object.as_ref()).await.map_err(Failure::new)? {
        output::print(&format!("{}\n", resumer.resume(&change).await.map_err(Failure::new)?))?;
    }
    Ok(())
}
