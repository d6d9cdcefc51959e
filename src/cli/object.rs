//! Finds the object that the user has named as `KIND/NAME`.

use super::Failure;
use crate::{
    admin::inspect::{Session, tree::cannot},
    base::object::{Kind, Object},
    k8s::{discovery, discovery::ApiResource},
};

/// Reads the object. `namespace` is ignored for a kind that has none.
pub async fn get(session: &Session, namespace: &str, kind: &str, name: &str) -> Result<(Kind, Object), Failure> {
    let ApiResource { kind, namespaced, .. } = resolve(session, kind).await?;
    let namespace = if namespaced { namespace } else { "" };
    let object = session.client.get(&kind, namespace, name).await.map_err(|error| {
        let within = if namespaced { format!(" in the namespace {namespace}") } else { String::new() };
        if error.is_not_found() {
            Failure::new(format!("the {} {name} was not found{within}", kind.name))
        } else {
            Failure::new(cannot(&format!("get the {} {name}{within}", kind.name), &error))
        }
    })?;
    Ok((kind, object))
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
            return Ok(found);
        }
    }
    Err(Failure::new(format!("the server has no kind called `{typed}`; `kubectl api-resources` lists them")))
}
