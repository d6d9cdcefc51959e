//! `bumper history` lists the last changes of a source, with who made each and what came of it.

use serde::Serialize;

use super::{
    Failure,
    output::{self, Format},
    staged_source::SourceArgs,
};
use crate::{
    admin::{history::History, inspect::rollouts::label},
    base::{edit::Edit, names::clip},
    bump::model::config_rollout::{PastChange, Phase},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// Also show the differences, wherever revisions hold the content
    #[arg(long)]
    diff: bool,

    /// Print JSON or YAML instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Changes<'a> {
    items: &'a [Item<'a>],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item<'a> {
    source: String,
    rule: &'a str,
    result: &'static str,
    #[serde(flatten)]
    change: &'a PastChange,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    /// Why there is no diff, although one was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    no_diff: Option<String>,
}

pub async fn execute(args: &Args) -> Result<(), Failure> {
    let (session, source, rule) = args.source.find().await?;
    let history = History::read(&session.client, source, rule.as_deref()).await.map_err(Failure::new)?;
    let mut items = Vec::new();
    for rollout in &history.rollouts {
        for (position, change) in rollout.status.iter().flat_map(|status| &status.history).enumerate() {
            let result = match change.phase {
                Phase::Complete => "complete",
                Phase::Halted => "halted",
                Phase::Progressing if position == 0 => "progressing",
                Phase::AwaitingApproval if position == 0 => "awaiting approval",
                Phase::Progressing | Phase::AwaitingApproval => "superseded",
            };
            let diff = if args.diff { Some(history.diff(change).await) } else { None };
            let (diff, no_diff) = (diff.clone().and_then(Result::ok), diff.and_then(Result::err));
            items.push(Item {
                source: label(&rollout.source, ""),
                rule: &rollout.spec.rule,
                result,
                change,
                diff,
                no_diff,
            });
        }
    }
    if let Some(format) = args.output {
        return output::data(&Changes { items: &items }, format);
    }
    if items.is_empty() {
        output::note("No change has been recorded yet.");
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.change.at));
    output::print_untrusted(&items.iter().map(|item| describe(item, history.rollouts.len() > 1)).collect::<String>())
}

fn describe(Item { rule, result, change, diff, no_diff, .. }: &Item<'_>, names_rule: bool) -> String {
    let PastChange { at, managers, keys, key_count, counts, cause, is_revert, .. } = change;
    let (keys, managers) = (keys.iter().cloned().collect(), managers.iter().cloned().collect());
    let edit = Edit { keys, key_count: *key_count, is_partial: false, managers };
    let edit =
        if edit == Edit::default() { "bumper did not see the edit".into() } else { edit.describe(|it| clip(it, 253)) };
    let rule = if names_rule { format!(" under the rule {}", clip(rule, 63)) } else { String::new() };

    let counts = [
        (counts.bumped, "bumped"),
        (counts.waiting, "waiting"),
        (counts.failed, "failed"),
        (counts.rolled_back, "rolled back"),
    ];
    // A workload that was rolled back has a revert without any bump.
    let result = if *is_revert { format!("{result} revert") } else { (*result).into() };
    let counts = counts[usize::from(*is_revert)..]
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"));
    let mut lines = vec![format!("{at}  {result}{rule}{}: {edit}\n", counts.collect::<String>())];
    lines.extend(cause.iter().map(|cause| format!("    It failed {}.\n", clip(cause, 1024).trim_end_matches('.'))));
    lines.extend(no_diff.iter().map(|why| format!("    There is no diff, as {why}.\n")));
    lines.extend(diff.iter().flat_map(|diff| diff.lines()).map(|line| format!("    {line}\n")));
    lines.concat()
}
