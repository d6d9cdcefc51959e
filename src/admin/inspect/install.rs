//! Finding an installed bumper, by the labels that the chart gives it.

use std::fmt;

use crate::{
    base::object::{Kind, Object, SourceKind},
    k8s::{ApiClient, Error, Query},
};

const APP: &str = "app.kubernetes.io/name=bumper";
/// A Mirror's copy of the config has its labels too.
const CONFIG: &str = "app.kubernetes.io/name=bumper,app.kubernetes.io/component=config,!bumper.dev/owner-uid";

/// Where a config came from.
pub enum ConfigSource {
    File(String),
    /// The ConfigMap's `namespace/name`.
    Installed(String),
    Default,
    /// The default, although one may be installed.
    Hidden,
}

/// The installed configs. `None` where there may be one that the user cannot see.
pub async fn configs(client: &ApiClient, controller_namespace: Option<&str>) -> Result<Option<Vec<Object>>, Error> {
    let whole = configs_in(client, controller_namespace).await?;
    if whole.is_some() || controller_namespace.is_some() {
        return Ok(whole);
    }
    for likely in ["bumper", client.namespace()] {
        if let found @ Some(_) = configs_in(client, Some(likely)).await?.filter(|found| !found.is_empty()) {
            return Ok(found);
        }
    }
    Ok(None)
}

async fn configs_in(client: &ApiClient, namespace: Option<&str>) -> Result<Option<Vec<Object>>, Error> {
    let query = Query::sources(SourceKind::ConfigMap, namespace.map(Into::into)).labelled(CONFIG);
    match client.collect(&query).await {
        Err(error) if error.is_forbidden() => Ok(None),
        found => found.map(Some),
    }
}

/// The ServiceAccount of the bumper that is deployed in `home`.
pub async fn account(client: &ApiClient, controller_namespace: &str) -> Result<Option<String>, Error> {
    let query = Query::new(Kind::guess("apps/v1", "Deployment"), Some(controller_namespace.into())).labelled(APP);
    let deployments = client.collect(&query).await?;
    let account = |it: &Object| it.0["spec"]["template"]["spec"]["serviceAccountName"].as_str().map(str::to_owned);
    Ok(deployments.first().map(|it| account(it).unwrap_or_else(|| "default".into())))
}

impl fmt::Display for ConfigSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the config {path}"),
            Self::Installed(place) => write!(f, "the installed config, from the ConfigMap {place}"),
            Self::Default => f.write_str("the default config, as none is installed"),
            Self::Hidden => f.write_str("the default config, as you may not read an installed one"),
        }
    }
}
