//! `bumper resume` lets a staged rollout go on after a halt or an `approve`, or skip its steps. `bumper halt` stops one.

use std::time::Duration;

use super::{Failure, args::positive, output, staged_source::SourceArgs};
use crate::{
    admin::{
        inspect::pause,
        requests::{Request, Requester},
        tree::Remedy,
    },
    bump::model::source::Source,
};

#[derive(clap::Args)]
pub struct Args {
    /// Let this change skip its remaining steps and the windows
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    common: RequestArgs,
}

#[derive(clap::Args)]
pub struct RequestArgs {
    #[command(flatten)]
    source: SourceArgs,

    /// How long to wait for the controller to see the latest edit, and again for it to act
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive)]
    timeout: Duration,
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    send(&args.common, if args.all { Request::ResumeAll } else { Request::Resume }).await
}

pub async fn halt(args: &RequestArgs) -> Result<(), Failure> {
    send(args, Request::Halt).await
}

async fn send(args: &RequestArgs, request: Request) -> Result<(), Failure> {
    let (session, source, rule) = args.source.find().await?;
    let requester = Requester { client: &session.client, source, rule, request, patience: args.timeout };
    let object = requester.read_source().await.map_err(Failure::new)?;
    if let Some(paused) = object.as_ref().filter(|object| request != Request::Halt && Source::new(object).is_paused) {
        let action = match pause::how_to_end(&session, &requester.source.kind.kind(), paused) {
            Remedy::Fix(command) => format!("run `{command}`"),
            Remedy::Hint(advice) => advice,
        };
        output::note(&format!("The source is paused, so its bumps are held until you {action}."));
    }
    for change in requester.find(object.as_ref()).await.map_err(Failure::new)? {
        output::print(&format!("{}\n", requester.send(&change).await.map_err(Failure::new)?))?;
    }
    Ok(())
}
