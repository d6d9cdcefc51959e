//! Finds the object that the user has named as `KIND/NAME`.

use super::Failure;
use crate::{
    admin::{session::Session, tree::cannot},
    base::object::{Kind, Object},
    bump::model::mount,
    k8s::discovery::{self, ApiResource},
};

/// Reads the object. `namespace` is ignored for a kind that has none.
pub async fn get(session: &Session, namespace: &str, kind: &str, name: &str) -> Result<(Kind, Object), Failure> {
    let resource = resolve(session, kind).await?;
    let object = find(session, &resource, namespace, name).await?;
    let object = object.ok_or_else(|| not_found(&resource, namespace, name))?;
    Ok((resource.kind, object))
}

/// Reads the object, or returns `None` if it does not exist.
pub async fn find(
    session: &Session,
    resource: &ApiResource,
    namespace: &str,
    name: &str,
) -> Result<Option<Object>, Failure> {
    match session.client.get(&resource.kind, if resource.namespaced { namespace } else { "" }, name).await {
        Ok(object) => Ok(Some(object)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => {
            let action = format!("get the {} {name}{}", resource.kind.name, within(resource, namespace));
            Err(Failure::new(cannot(&action, &error)))
        }
    }
}

pub fn not_found(resource: &ApiResource, namespace: &str, name: &str) -> Failure {
    Failure::new(format!("the {} {name} was not found{}", resource.kind.name, within(resource, namespace)))
}

fn within(resource: &ApiResource, namespace: &str) -> String {
    if resource.namespaced { format!(" in the namespace {namespace}") } else { String::new() }
}

/// Splits `KIND/NAME`. The name becomes part of a URL, so one that would change the URL's meaning is refused.
pub fn split_kind_and_name(argument: &str) -> Result<(&str, &str), Failure> {
    let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['/', '%', '?', '#', ' ']);
    match argument.split_once('/') {
        Some((kind, name)) if !kind.is_empty() && is_name(name) => Ok((kind, name)),
        _ => Err(Failure::usage(format!("expected KIND/NAME, like deploy/web or cm/app, and not `{argument}`"))),
    }
}

/// Finds the kind that the user typed. The core group and the groups of the config's rules are tried first, which
/// saves requests and gives them precedence if the name is ambiguous.
pub async fn resolve(session: &Session, typed: &str) -> Result<ApiResource, Failure> {
    let rule_versions = session.config.rules.iter().flat_map(|rule| &rule.kinds).map(|kind| kind.api_version.clone());
    let mut likely: Vec<_> = ["v1".into()].into_iter().chain(rule_versions).collect();
    likely.dedup();
    for version in &likely {
        let mut served = discovery::resources_in(&session.client, version).await?.into_iter();
        if let Some(found) = served.find(|served| served.is_called(typed)) {
            return Ok(found);
        }
    }
    for version in discovery::versions(&session.client).await? {
        // Errors are ignored, so that an aggregated API that is down does not hide the groups after it.
        let mut served = discovery::resources_in(&session.client, &version).await.into_iter().flatten();
        if let Some(found) = served.find(|served| served.is_called(typed)) {
            if found.kind.group() == mount::kind().group() {
                return Err(Failure::usage(
                    "bumper follows a CSI volume by its pods, so name a workload that mounts it",
                ));
            }
            return Ok(found);
        }
    }
    Err(Failure::new(format!("the server has no kind called `{typed}`; `kubectl api-resources` lists them")))
}
