//! Asks the API server which kinds it serves, and under which names.

pub use super::api_resource::ApiResource;
use super::{ApiClient, Error, client::group_url};
use crate::base::object::{Kind, Object, elements};

/// Looks up one kind. Returns `None` if it is not installed.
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
