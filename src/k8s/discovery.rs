//! Asking the API server how it serves a kind.

use super::{Cluster, Error, client::group_url};
use crate::object::{Kind, elements};

#[derive(Clone, Debug)]
pub struct Served {
    pub kind: Kind,
    pub namespaced: bool,
}

/// `None` where the kind is not installed.
pub async fn find(cluster: &Cluster, api_version: &str, kind: &str) -> Result<Option<Served>, Error> {
    Ok(served_in(cluster, api_version).await?.into_iter().find(|served| served.kind.name == kind))
}

pub async fn served_in(cluster: &Cluster, api_version: &str) -> Result<Vec<Served>, Error> {
    let list = match cluster.get_url(&group_url(api_version)).await {
        Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
        list => list?,
    };
    let served = elements(&list.0["resources"]).filter_map(|resource| {
        let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
        Some(Served {
            kind: Kind::new(api_version, resource["kind"].as_str()?, plural),
            namespaced: resource["namespaced"] == true,
        })
    });
    Ok(served.collect())
}
