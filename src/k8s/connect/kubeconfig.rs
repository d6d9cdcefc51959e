//! Reads kubeconfig files as kubectl does, and selects the settings of one context.

use std::{ffi::OsStr, path::Path};

use kube::config::{AuthInfo, ExecAuthCluster, Kubeconfig, KubeconfigError};
use serde_json::Value;

use super::{Error, proxy};

/// Reads one file, and drops each setting that is an empty string, which kubectl treats as unset.
pub fn read(file: &Path) -> Result<Kubeconfig, Error> {
    let malformed = |_| Error::Malformed("it is malformed");
    let mut document = serde_json::to_value(Kubeconfig::read_from(file)?).map_err(malformed)?;
    // kube has resolved every path against the file's folder, so this is what an empty path has become.
    let empty_path = file.parent().unwrap_or(file).join("");
    let drop_empty = |settings: &mut Value| {
        if let Some(settings) = settings.as_object_mut() {
            settings.retain(|_, value| value != "" && value.as_str().is_none_or(|text| text != empty_path.as_os_str()));
        }
    };
    drop_empty(&mut document);
    for (list, part) in [("clusters", "cluster"), ("users", "user")] {
        let entries = document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        entries.filter_map(|entry| entry.get_mut(part)).for_each(drop_empty);
    }
    serde_json::from_value(document).map_err(malformed)
}

/// Merges the files that `KUBECONFIG` lists. Like kubectl, it skips missing files, and fails only if all are
/// missing.
pub fn merged(list: &OsStr) -> Result<Kubeconfig, Error> {
    let (present, absent): (Vec<_>, Vec<_>) = std::env::split_paths(list).partition(|file| file.exists());
    let files = if present.is_empty() { absent } else { present };
    files.iter().try_fold(Kubeconfig::default(), |merged, file| Ok(merged.merge(read(file)?)?))
}

/// Returns the connection settings of the named context, or else of the current one.
///
/// kube's `Config::from_custom_kubeconfig` does the same, but it also chooses the proxy, and fails on values of
/// `NO_PROXY` that kubectl accepts.
pub fn select(kubeconfig: &Kubeconfig, context: Option<&str>) -> Result<kube::Config, Error> {
    let name = context.or(kubeconfig.current_context.as_deref()).ok_or(KubeconfigError::CurrentContextNotSet)?;
    let context = kubeconfig.contexts.iter().find(|entry| entry.name == name);
    let context =
        context.and_then(|entry| entry.context.as_ref()).ok_or_else(|| KubeconfigError::LoadContext(name.into()))?;
    let cluster = kubeconfig.clusters.iter().find(|entry| entry.name == context.cluster);
    let cluster = cluster
        .and_then(|entry| entry.cluster.as_ref())
        .ok_or_else(|| KubeconfigError::LoadClusterOfContext(context.cluster.clone()))?;
    let user = kubeconfig.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());
    let user = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();

    // This conversion loads the CA, whether it is inline or in a file.
    let loaded = ExecAuthCluster::try_from(cluster)?;
    let server = cluster.server.as_deref().ok_or(KubeconfigError::MissingClusterUrl)?;
    let mut config = kube::Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
    config.default_namespace = context.namespace.clone().unwrap_or_default();
    config.root_cert = loaded.certificate_authority_data.as_deref().map(certificates).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.proxy_url = proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref())?;
    config.auth_info = completed(user, loaded);
    Ok(config)
}

/// Decodes the certificates of a PEM bundle.
fn certificates(bundle: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let blocks = pem::parse_many(bundle).map_err(|_| Error::Malformed("its certificate authority is not valid PEM"))?;
    Ok(blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect())
}

/// Adds to a user's settings what an exec plugin or an `oidc` provider needs besides them.
fn completed(mut user: AuthInfo, cluster: ExecAuthCluster) -> AuthInfo {
    if let Some(plugin) = &mut user.exec {
        plugin.cluster = plugin.provide_cluster_info.then_some(cluster);
    }
    if let Some(provider) = user.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
        // A public client has no secret, but kube refreshes no token without this field.
        provider.config.entry("client-secret".into()).or_default();
    }
    user
}
