//! Parses the kubeconfig of another cluster. It comes from a Secret, so it must not be able to make bumper run a
//! program or read a file.
//!
//! Only the fields that are known to be harmless are allowed. No error quotes a value, as it could be a credential.

use kube::config::Kubeconfig;
use serde::Deserialize;
use serde_json::Value;

use crate::base::{names::clip, object::elements};

/// For each list in a kubeconfig: its name, the key under which an entry has its settings, and the allowed settings.
const ALLOWED: [(&str, &str, &[&str]); 2] = [
    ("clusters", "cluster", &["server", "certificate-authority-data"]),
    ("users", "user", &["token", "client-certificate-data", "client-key-data"]),
];

pub fn parse(bytes: &[u8]) -> Result<Kubeconfig, String> {
    let malformed = || "it is not a kubeconfig".to_owned();
    let document: Value =
        serde_saphyr::from_slice_with_options(bytes, crate::config::yaml_limits()).map_err(|_| malformed())?;
    for (list, part, allowed) in ALLOWED {
        let fields = elements(&document[list]).filter_map(|entry| entry[part].as_object()).flatten();
        for (field, value) in fields {
            let is_unset = value.is_null() || *value == false || *value == "";
            if !is_unset && !allowed.contains(&field.as_str()) && field != "extensions" {
                return Err(format!(
                    "its {part} has the field `{}`; only {} are allowed",
                    clip(field, 40),
                    allowed.join(", ")
                ));
            }
        }
    }

    // The kubeconfig is rebuilt from the allowed fields alone, so that no other spelling of a field can slip through.
    let mut checked =
        serde_json::json!({"contexts": document["contexts"], "current-context": document["current-context"]});
    for (list, part, allowed) in ALLOWED {
        let entry = |entry: &Value| {
            let is_set = |field: &&&str| entry[part][field].as_str().is_some_and(|text| !text.is_empty());
            let settings: Value =
                allowed.iter().filter(is_set).map(|field| (*field, entry[part][field].clone())).collect();
            serde_json::json!({"name": entry["name"], part: settings})
        };
        checked[list] = elements(&document[list]).map(entry).collect();
    }
    let mut kubeconfig = Kubeconfig::deserialize(checked).map_err(|_| malformed())?;
    if let ([only], None | Some("")) = (&kubeconfig.contexts[..], kubeconfig.current_context.as_deref()) {
        kubeconfig.current_context = Some(only.name.clone());
    }
    Ok(kubeconfig)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(cluster: &str, user: &str) -> Result<Kubeconfig, String> {
        let text = format!(
            "contexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1', {cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]"
        );
        parse(text.as_bytes())
    }

    #[test]
    fn inline_credentials_are_accepted() {
        let kubeconfig = with("certificate-authority-data: eA==", "token: t").unwrap();
        assert_eq!(kubeconfig.current_context.as_deref(), Some("c"));
        assert!(kubeconfig.auth_infos[0].auth_info.as_ref().unwrap().token.is_some());
    }

    #[test]
    fn any_other_field_is_refused_by_name_and_without_its_value() {
        let users = ["exec", "auth-provider", "tokenFile", "client-key", "as"]
            .map(|field| (field, with("", &format!("{field}: hunter2"))));
        let clusters = ["certificate-authority", "proxy-url", "insecure-skip-tls-verify"]
            .map(|field| (field, with(&format!("{field}: hunter2"), "")));
        for (field, result) in users.into_iter().chain(clusters) {
            let error = result.unwrap_err();
            assert!(error.contains(&format!("`{field}`")) && !error.contains("hunter2"), "{error}");
        }
        assert!(!parse(b"users: [hunter2").unwrap_err().contains("hunter2"));
    }
}
