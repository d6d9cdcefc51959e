//! Follows a Pod, or an object that only stands between a workload and its pods, to that workload.

use crate::{
    admin::{session::Session, tree::cannot},
    base::{
        names::is_dns_subdomain,
        object::{Kind, Object, elements},
    },
    k8s::discovery,
};

/// Owner references are untrusted, so they can form a loop.
const MAX_STEPS: usize = 4;

/// Returns the workload that controls the object, or else the object itself. The error is a message for the user.
pub async fn workload_of(session: &Session, mut kind: Kind, mut object: Object) -> Result<(Kind, Object), String> {
    for _ in 0..MAX_STEPS {
        let is_part = matches!(
            (kind.group(), &*kind.name),
            ("", "Pod" | "ReplicationController") | ("apps", "ReplicaSet") | ("batch", "Job")
        );
        let has_rule = session.config.rules.iter().flat_map(|rule| &rule.kinds).any(|it| it.is_same_as(&kind));
        if !is_part || has_rule {
            break;
        }
        let Some(owner) = controller_of(session, &kind, &object).await? else { break };
        (kind, object) = owner;
    }
    Ok((kind, object))
}

/// Returns `None` if the object has no controller, or if that no longer exists.
async fn controller_of(session: &Session, kind: &Kind, object: &Object) -> Result<Option<(Kind, Object)>, String> {
    let mut owners = elements(&object.0["metadata"]["ownerReferences"]);
    let Some(owner) = owners.find(|owner| owner["controller"] == true) else { return Ok(None) };
    let [api_version, owner_kind, name, uid] =
        ["apiVersion", "kind", "name", "uid"].map(|field| owner[field].as_str().unwrap_or_default());
    // These two become part of a URL.
    if !is_dns_subdomain(name) || !api_version.splitn(2, '/').all(is_dns_subdomain) {
        return Ok(None);
    }
    let failure = |error| {
        let why = cannot("get that", &error);
        format!("the {} {} belongs to the {owner_kind} {name}, but {why}", kind.name, object.name())
    };
    let Some(served) = discovery::find(&session.client, api_version, owner_kind).await.map_err(failure)? else {
        return Ok(None);
    };
    match session.client.get(&served.kind, if served.namespaced { object.namespace() } else { "" }, name).await {
        Ok(found) => Ok((found.uid() == uid).then_some((served.kind, found))),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(failure(error)),
    }
}
