//! Finds an installed bumper by the labels that the Helm chart gives it.

use std::fmt;

use crate::{
    base::object::{Kind, Object, SourceKind},
    k8s::{ApiClient, Error, Query},
};

const APP_SELECTOR: &str = "app.kubernetes.io/name=bumper";
/// The last term leaves out copies that a Mirror has made of the config, which carry the same labels.
const CONFIG_SELECTOR: &str = "app.kubernetes.io/name=bumper,app.kubernetes.io/component=config,!bumper.dev/owner-uid";

/// The name of the ConfigMap that a user with only `get` can find. The chart keeps the config under it whatever the
/// release is called, if `rbac.readerGroups` is set.
const READABLE_NAME: &str = "bumper";

/// Says which right reveals the installed config, and how to get it.
pub const RIGHT_TO_CONFIG: &str = "`get` on the ConfigMap `bumper` in the controller's namespace, which the chart's \
    `rbac.readerGroups` grants";

/// Where a config came from.
pub enum ConfigSource {
    /// It was read from the file that `--config` names.
    File(String),
    /// It was read from the ConfigMap with this `namespace/name`.
    Installed(String),
    /// It is the default config, because none is installed.
    Default,
    /// The user may not read the installed config. The session has a guess at it.
    Hidden,
}

/// Returns the ConfigMaps that hold installed configs, or `None` if there may be one that the user cannot see.
pub async fn configs(client: &ApiClient, controller_namespace: Option<&str>) -> Result<Option<Vec<Object>>, Error> {
    let found = configs_in(client, controller_namespace).await?;
    if found.is_some() || controller_namespace.is_some() {
        return Ok(found);
    }
    // The user may not list ConfigMaps across the cluster, so try the namespaces where bumper most likely is.
    for likely in ["bumper", client.namespace()] {
        if let found @ Some(_) = configs_in(client, Some(likely)).await?.filter(|found| !found.is_empty()) {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Returns `None` if the user may neither list ConfigMaps there, nor get one with a config.
async fn configs_in(client: &ApiClient, namespace: Option<&str>) -> Result<Option<Vec<Object>>, Error> {
    let query = Query::sources(SourceKind::ConfigMap, namespace.map(Into::into)).labelled(CONFIG_SELECTOR);
    match (client.collect(&query).await, namespace) {
        (Err(error), Some(namespace)) if error.is_forbidden() => get_config(client, namespace).await,
        (Err(error), None) if error.is_forbidden() => Ok(None),
        (found, _) => found.map(Some),
    }
}

async fn get_config(client: &ApiClient, namespace: &str) -> Result<Option<Vec<Object>>, Error> {
    match client.get(&SourceKind::ConfigMap.kind(), namespace, READABLE_NAME).await {
        Ok(found) => Ok((found.labels().get("app.kubernetes.io/name") == Some("bumper")).then(|| vec![found])),
        Err(error) if error.is_forbidden() || error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Returns the ServiceAccount of the bumper Deployment in the namespace, or `None` if there is no such Deployment.
pub async fn account(client: &ApiClient, controller_namespace: &str) -> Result<Option<String>, Error> {
    let query =
        Query::new(Kind::guess("apps/v1", "Deployment"), Some(controller_namespace.into())).labelled(APP_SELECTOR);
    let deployments = client.collect(&query).await?;
    let Some(deployment) = deployments.first() else { return Ok(None) };
    let account = deployment.0["spec"]["template"]["spec"]["serviceAccountName"].as_str();
    Ok(Some(account.unwrap_or("default").into()))
}

impl fmt::Display for ConfigSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the config {path}"),
            Self::Installed(name) => write!(f, "the installed config, from the ConfigMap {name}"),
            Self::Default => f.write_str("the default config, as none is installed"),
            Self::Hidden => f.write_str("the records and Events, as you may not read the installed config"),
        }
    }
}
