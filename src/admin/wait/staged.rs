//! Finds out whether a staged rollout holds a change back, and whether its halt is about to end.

use std::time::Duration;

use super::{
    verdict::{Doubt, Observation},
    view::{Feed, MAX_WATCHES, Reader},
};
use crate::{
    admin::inspect::{
        commands::Commands,
        rollouts::{self, Present},
    },
    base::copy_link::{MAX_COPY_DEPTH, SourceKey},
    bump::model::config_rollout::{self, StoredRollout},
    copy::model::cached::NamespacedName,
    k8s::Query,
};

/// Returns the source's own ConfigRollout, or else its origin's. The error is a query that could not be read.
///
/// With `is_cluster_wide`, one watch serves all namespaces.
pub fn rollout<'a>(
    reader: &mut Reader<'a>,
    is_cluster_wide: bool,
    rule: &str,
    mut source: SourceKey,
) -> Result<Option<&'a StoredRollout>, Box<Query>> {
    for _ in 0..=MAX_COPY_DEPTH {
        let query = Query::new(config_rollout::kind(), (!is_cluster_wide).then(|| source.namespace.clone()));
        let Some(feed) = read(reader, &query) else { return Err(query.into()) };
        let id = NamespacedName::new(&source.namespace, &config_rollout::name(rule, &source));
        if let Some(rollout) = feed.rollouts.get(&id) {
            return Ok(Some(rollout));
        }
        let copy = feed_of(reader, &source).and_then(|(feed, id)| feed.sources.get(&id));
        let Some(origin) = copy.and_then(|copy| rollouts::marked_origin(source.kind, copy)) else { break };
        source = origin;
    }
    Ok(None)
}

/// Describes the rollout's halt. Returns `None` if there is none, or if the controller is about to end it.
pub fn halt(
    reader: &mut Reader<'_>,
    rollout: &StoredRollout,
    quiet: Duration,
    commands: &Commands,
) -> Option<Observation> {
    let (source, status) = (&rollout.source, rollouts::halt(rollout)?);
    let (label, key) = (rollouts::label(source), reader.view.key.as_ref());
    let found = feed_of(reader, source).and_then(|(feed, id)| feed.contents.get(&id));
    let is_kept = found.and_then(|(content, version)| {
        let is_unwritten = *version <= status.source_version;
        Present { source, content, key }.keeps_halt_of(status).or(is_unwritten.then_some(true))
    });
    if is_kept == Some(false) {
        return None;
    }
    let why = format!("its rollout is halted, but you cannot tell whether {label} has been corrected");
    let doubt = is_kept.is_none().then(|| Doubt { why, instance: found.map_or(0, |(_, version)| version.0) });
    Some(Observation {
        name: format!("{label} (rule {})", rollout.spec.rule),
        quiet,
        doubts: doubt.into_iter().collect(),
        halted: Some(format!(
            "halted ({}); {}",
            rollouts::progress(status),
            rollouts::how_to_end_halt(commands, source)
        )),
        ..Observation::default()
    })
}

/// Returns the feed that shows this source, and the source's key in it.
fn feed_of<'a>(reader: &mut Reader<'a>, source: &SourceKey) -> Option<(&'a Feed, NamespacedName)> {
    let id = NamespacedName::new(&source.namespace, &source.name);
    let query = reader.view.query_for(source.kind, &id);
    Some((read(reader, &query)?, id))
}

fn read<'a>(reader: &mut Reader<'a>, query: &Query) -> Option<&'a Feed> {
    if reader.would_exceed(query, MAX_WATCHES) { None } else { reader.read(query) }
}
