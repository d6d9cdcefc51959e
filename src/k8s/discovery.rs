//! Asks the API server which kinds it serves, and under which names.

pub use super::api_resource::{ApiResource, Availability, OtherVersions};
use super::{ApiClient, Error, client::group_url};
use crate::base::object::{Kind, Object, elements};

/// Looks up one kind. If its version does not have it, this looks in the other versions of its group.
pub async fn availability(client: &ApiClient, kind: &Kind) -> Result<Availability, Error> {
    if let Some(resource) = find(client, &kind.api_version, &kind.name).await? {
        return Ok(Availability::Served(resource));
    }
    // The core group has only one version.
    if kind.group().is_empty() {
        return Ok(Availability::NotInstalled);
    }
    let group = match client.get_url(&format!("/apis/{}", kind.group())).await {
        Err(error) if error.code() == Some(404) => return Ok(Availability::NotInstalled),
        group => group?,
    };
    let mut served = Vec::new();
    for api_version in elements(&group.0["versions"]).filter_map(|version| version["groupVersion"].as_str()) {
        if api_version != kind.api_version && find(client, api_version, &kind.name).await?.is_some() {
            served.push(api_version.to_owned());
        }
    }
    if served.is_empty() {
        return Ok(Availability::NotInstalled);
    }
    Ok(Availability::OtherVersions(OtherVersions { wanted: kind.clone(), served }))
}

/// Looks up one kind. Returns `None` if it is not served in this version.
pub async fn find(client: &ApiClient, api_version: &str, kind: &str) -> Result<Option<ApiResource>, Error> {
    Ok(resources_in(client, api_version).await?.into_iter().find(|served| served.kind.name == kind))
}

/// Returns the resources of a group version, without their subresources.
pub async fn resources_in(client: &ApiClient, api_version: &str) -> Result<Vec<ApiResource>, Error> {
    let list = match client.get_url(&group_url(api_version)).await {
        Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
        list => list?,
    };
    let served = elements(&list.0["resources"]).filter_map(|resource| {
        let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
        Some(ApiResource {
            kind: Kind::new(api_version, resource["kind"].as_str()?, plural),
            namespaced: resource["namespaced"] == true,
            short_names: (elements(&resource["shortNames"]).chain([&resource["singularName"]]))
                .filter_map(|name| name.as_str().map(Into::into))
                .collect(),
        })
    });
    Ok(served.collect())
}

/// Returns the preferred version of each API group, such as `apps/v1`.
pub async fn versions(client: &ApiClient) -> Result<Vec<String>, Error> {
    let groups = client.get_url("/apis").await?;
    let preferred =
        elements(&groups.0["groups"]).filter_map(|group| group["preferredVersion"]["groupVersion"].as_str());
    Ok(preferred.map(Into::into).collect())
}

/// Returns the OpenAPI v3 document of a group version.
pub async fn openapi(client: &ApiClient, api_version: &str) -> Result<Object, Error> {
    client.get_url(&format!("/openapi/v3{}", group_url(api_version))).await
}
