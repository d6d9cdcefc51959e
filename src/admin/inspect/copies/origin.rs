//! Explains where the content of a copy comes from. Anyone can forge a mark, so it is held against the owner that it
//! names, where the user may read that.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Owner, absent, may_be_on, selection, subject};
use crate::{
    admin::{
        inspect::abbreviate,
        session::Session,
        tree::{Node, State, cannot},
        view::rollouts::marked_origin,
    },
    base::{
        copy_link::MAX_COPY_DEPTH,
        names::{clip, is_dns_subdomain},
        object::{Object, SourceKind},
    },
    copy::{
        engine::desired::{DesiredContent, DesiredCopy},
        model::{
            cached::{CachedObject, Mark, PROPAGATION_LABEL},
            owner::OwnerKind,
            policy::{Phase, Policy},
        },
    },
};

/// Returns a node for each step back to the first origin, and one for each owner that the object is in the way of.
pub async fn explain(session: &Session, kind: SourceKind, object: &Object) -> Vec<Node> {
    let first = Arc::new(CachedObject::new(object));
    let (mut nodes, mut visited, mut next) = (Vec::new(), BTreeSet::new(), Some(first.clone()));
    while let Some(copy) = next.take().filter(|copy| visited.len() < MAX_COPY_DEPTH && visited.insert(copy.id.clone()))
    {
        let Some(mark) = &copy.mark else { break };
        let title = if nodes.is_empty() { "origin".into() } else { format!("origin of {}", subject(kind, &copy.id)) };
        let (node, source) = step(session, kind, &copy, mark, Node::new(title)).await;
        nodes.push(node);
        next = source;
    }
    if may_be_on(session) {
        let own = first.mark.as_ref().map_or("", |mark| &mark.provenance.uid);
        nodes.extend(absent::blocked_owners(session, kind, &first.id, own).await);
    }
    nodes
}

/// Explains one mark. It also returns the source, if the owner does copy that here.
async fn step(
    session: &Session,
    kind: SourceKind,
    copy: &CachedObject,
    mark: &Mark,
    node: Node,
) -> (Node, Option<Arc<CachedObject>>) {
    let id = &mark.provenance.source;
    let node = node.detail(
        format!("its mark names {} and {}", subject(kind, id), clip(&mark.provenance.owner, 280)).to_lowercase(),
    );
    let owner = match read_owner(session, kind, copy, mark).await {
        Ok(owner) => owner,
        // The copy itself shows this, also to a team that may not read its propagation.
        Err((State::Unknown, _)) if is_detached(copy, mark) => {
            return (node.is(State::NotFollowed).detail("it is detached"), None);
        }
        Err((state, why)) => return (node.is(state).detail(why), None),
    };
    let policy = &owner.policy;
    let namespace = selection::read_namespace(session, &copy.id.namespace).await;
    let left_out = selection::explain_destination(session, policy, id, &copy.id, &namespace);
    let is_wanted = policy.from.namespaces.covers(&id.namespace)
        && policy.to.naming.name(id) == *copy.id.name
        && left_out.as_ref().is_none_or(|node| node.state == Some(State::Unknown));

    let (found, source) = match selection::why_remote(policy) {
        Some(why) => (selection::unreadable(policy, id, &why), None),
        None => match session.client.get(&kind.kind(), &id.namespace, &id.name).await {
            Ok(source) => {
                let source = Arc::new(CachedObject::new(&source));
                (selection::explain_source(session, policy, &source), Some(source))
            }
            Err(error) if error.is_not_found() => (selection::missing(policy, id), None),
            Err(error) => (selection::unreadable(policy, id, &cannot("get it", &error)), None),
        },
    };
    let is_kept = is_wanted && !policy.is_detached(copy) && matches!(found.state, Some(State::Ok | State::Unknown));
    let node = match &source {
        _ if policy.is_detached(copy) => node.is(State::NotFollowed).detail("it is detached"),
        _ if !is_kept => node.is(State::NotFollowed).detail("that owner does not ask for this copy"),
        None => node.unknown("it cannot be compared with its source"),
        Some(source) if is_as_desired(policy, source, copy, mark) => node.is(State::UpToDate),
        Some(_) if policy.phase == Phase::Suspended => node.is(State::Held).detail("it differs from its source"),
        Some(_) => node.is(State::Pending).detail("it differs from its source"),
    };
    let node = policy
        .projection
        .keys
        .iter()
        .fold(node, |node, keys| node.detail(format!("only these keys are copied: {}", abbreviate(keys))));
    let children = [found].into_iter().chain(left_out);
    (node.with([owner.explain(session, &copy.id, children)]), source.filter(|_| is_kept))
}

/// Reads the owner that a mark names. The error is the state of the copy, and the reason for it.
async fn read_owner(
    session: &Session,
    kind: SourceKind,
    copy: &CachedObject,
    mark: &Mark,
) -> Result<Owner, (State, String)> {
    let Some((owner_kind, name)) =
        OwnerKind::named_in(mark).filter(|(_, name)| is_dns_subdomain(name) && marked_origin(kind, copy).is_some())
    else {
        return Err((State::NotFollowed, "those are not valid names, so bumper did not write it".into()));
    };
    let is_mirror = owner_kind == OwnerKind::Mirror;
    let gone = || {
        if is_mirror {
            (State::Unknown, "that Mirror is gone, is in another cluster, or has been created again".into())
        } else {
            (State::NotFollowed, "that propagation is gone, or has been created again".into())
        }
    };
    match session.client.get(&owner_kind.kind(), if is_mirror { "" } else { &copy.id.namespace }, name).await {
        Ok(object) if *object.uid() == *mark.provenance.uid => match owner_kind.policy(&object) {
            Ok(policy) if policy.kind == kind => Ok(Owner { object, policy }),
            Ok(_) => Err((State::NotFollowed, "that owner copies another kind".into())),
            Err(why) => Err((State::Failed, format!("that owner's spec is invalid: {why}"))),
        },
        Err(error) if error.code() != Some(404) => {
            Err((State::Unknown, format!("that is not confirmed, as {}", cannot("get that owner", &error))))
        }
        _ => Err(gone()),
    }
}

/// Asks the copying loop's own question, apart from which object should own the copy.
pub fn is_as_desired(policy: &Policy, origin: &Arc<CachedObject>, copy: &CachedObject, mark: &Mark) -> bool {
    let content = Arc::new(DesiredContent::new(policy, origin, mark.provenance.visited.clone()));
    let owner_ref = mark.owner_ref_uid.as_deref().map(|uid| OwnerReference { uid: uid.into(), ..Default::default() });
    DesiredCopy { content, id: copy.id.clone(), owner_ref }.is_met_by(copy)
}

pub fn is_propagated(mark: &Mark) -> bool {
    OwnerKind::named_in(mark).is_some_and(|(kind, _)| kind != OwnerKind::Mirror)
}

/// Whether a tenant has detached this copy from its propagation.
pub fn is_detached(copy: &CachedObject, mark: &Mark) -> bool {
    is_propagated(mark) && copy.label(PROPAGATION_LABEL) != Some("copy")
}
