//! Finds out whether a change has yet to reach a source that is a copy.

use std::sync::Arc;

use crate::{
    admin::{
        inspect::copies::origin::{is_as_desired, is_detached, is_propagated},
        view::{ClusterView, dependent::DependentView, feed::Cause},
    },
    base::{
        copy_link::{MAX_COPY_DEPTH, SourceKey},
        names::{is_dns_label, is_dns_subdomain},
        object::SourceKind,
    },
    copy::{
        engine::{plan::fingerprint, sources::missing_key},
        model::{
            cached::{CachedObject, Mark, NamespacedName},
            owner::OwnerKind,
            policy::{Phase, Policy},
        },
    },
    k8s::Query,
};

/// What stands between a copy and the present content of its origin.
pub enum Lag {
    /// A change is on its way. This says where it is.
    Behind(String),
    /// The change cannot arrive until someone acts. This says why.
    Stuck(String),
    /// That cannot be told, for this reason.
    Unknown(String),
}

/// Returns what stands between the copies among the dependent's sources and their origins.
pub fn lags(dependent: DependentView<'_>) -> Vec<Lag> {
    let (view, mut lags) = (dependent.view, Vec::new());
    for reference in dependent.references() {
        let Some(Ok(feed)) = view.read_sources(reference) else { continue };
        let first = NamespacedName::new(&reference.namespace, reference.name().unwrap_or_default());
        let candidates = feed.sources.range(first..).take_while(|(id, _)| {
            id.namespace == reference.namespace && reference.name().is_none_or(|name| *name == *id.name)
        });
        let sources = candidates.filter(|(id, _)| reference.covers(&id.name));
        lags.extend(sources.filter_map(|(_, source)| lag(view, reference.kind, &source.object)));
    }
    lags
}

/// Says which changes are known not to have reached the copies among the dependent's sources.
pub fn undelivered(dependent: DependentView<'_>) -> impl Iterator<Item = String> {
    lags(dependent).into_iter().filter_map(|lag| match lag {
        Lag::Behind(why) | Lag::Stuck(why) => Some(why),
        Lag::Unknown(_) => None,
    })
}

/// Follows the marks from `source` back to the first origin. Returns `None` if it is no copy, or is up to date.
fn lag<'a>(view: &'a ClusterView, kind: SourceKind, mut source: &'a Arc<CachedObject>) -> Option<Lag> {
    let mut unknown = None;
    for _ in 0..MAX_COPY_DEPTH {
        let Some(mark) = source.mark.as_deref().filter(|mark| is_synced(source, mark)) else { break };
        let policy = policy(view, source, mark);
        let label = |id: &NamespacedName| format!("{}/{id}", kind.lowercase());
        let (copy_label, origin_label) = (label(&source.id), label(&mark.provenance.source));
        let origin = match origin(view, kind, mark, policy) {
            Ok(origin) => origin,
            Err(why) => return Some(Lag::Unknown(format!("{copy_label} is a copy of {origin_label}, {why}"))),
        };
        let is_current = match policy {
            Some(policy) => Some(is_as_desired(policy, origin, source, mark)),
            None => has_same_data(origin, source, mark),
        };
        match is_current {
            Some(true) => {}
            Some(false) => {
                if let Some((policy, problem)) =
                    policy.and_then(|it| Some((it, missing_key(it, origin, Some(source))?)))
                {
                    return Some(Lag::Stuck(format!(
                        "{} has {}: {}",
                        policy.owner.label(&source.id.namespace),
                        problem.reason,
                        problem.message
                    )));
                }
                let is_suspended = policy.is_some_and(|policy| policy.phase == Phase::Suspended);
                let cause = if is_suspended { ", as its Mirror is suspended" } else { "" };
                return Some(Lag::Behind(format!("a change of {origin_label} has yet to reach {copy_label}{cause}")));
            }
            None => {
                let why = format!("{copy_label} lacks keys of {origin_label}, and you may not read its Mirror");
                unknown = Some(Lag::Unknown(why));
            }
        }
        source = origin;
    }
    unknown
}

/// A tenant can detach a propagation's copy, and can forge a mark that names no object.
fn is_synced(copy: &CachedObject, mark: &Mark) -> bool {
    let origin = &mark.provenance.source;
    !is_detached(copy, mark) && is_dns_label(&origin.namespace) && is_dns_subdomain(&origin.name)
}

/// Returns the policy of the copy's owner, if that is in this cluster and the user may read it.
fn policy<'a>(view: &'a ClusterView, copy: &CachedObject, mark: &Mark) -> Option<&'a Policy> {
    let (owner_kind, name) = OwnerKind::named_in(mark)?;
    let namespace = if owner_kind == OwnerKind::Mirror { "" } else { &*copy.id.namespace };
    let scope = view.scope_of(namespace).filter(|namespace| !namespace.is_empty());
    let feed = view.read(&Query::new(owner_kind.kind(), scope)).ok()?;
    feed.owners.get(&NamespacedName::new(namespace, name)).filter(|policy| policy.owner.uid == mark.provenance.uid)
}

/// The error continues a sentence that ends with the origin's name.
fn origin<'a>(
    view: &'a ClusterView,
    kind: SourceKind,
    mark: &Mark,
    policy: Option<&Policy>,
) -> Result<&'a Arc<CachedObject>, &'static str> {
    if policy.is_some_and(|policy| policy.from.cluster.is_some()) {
        return Err("which is in another cluster");
    }
    let NamespacedName { namespace, name } = mark.provenance.source.clone();
    let found = view.read_source(&SourceKey { kind, namespace, name }).map_err(|unread| match unread.cause {
        Cause::TooManyQueries => "and there are too many origins to watch",
        _ => "which you may not read",
    })?;
    // A Mirror can copy from another cluster, and an object of the same name in this one is then not the origin.
    let is_origin = |origin: &&Arc<CachedObject>| {
        policy.is_some() || is_propagated(mark) || mark.provenance.visited.last() == Some(&fingerprint(&[&origin.uid]))
    };
    found.map(|seen| &seen.object).filter(is_origin).ok_or("which is gone or in another cluster")
}

/// Returns `None` if the copy only lacks keys, because its owner may leave those out.
fn has_same_data(origin: &CachedObject, copy: &CachedObject, mark: &Mark) -> Option<bool> {
    let is_subset = copy.data.iter().all(|entry| origin.data.contains(entry));
    let is_same = is_subset && copy.data.len() == origin.data.len();
    let has_all_keys = matches!(OwnerKind::named_in(mark), Some((OwnerKind::ConfigMapPropagation, _)));
    (is_same || !is_subset || has_all_keys).then_some(is_same)
}
