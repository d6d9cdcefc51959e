//! The config's `prometheus`, which answers the checks of staged rollouts.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Prometheus {
    /// What stands before `/api/v1/query`.
    pub url: String,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

impl Prometheus {
    /// No error quotes a value, as it may be a secret.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let address = ["https://", "http://"].iter().find_map(|scheme| self.url.strip_prefix(scheme));
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._~:/[]%".contains(it);
        if !address.is_some_and(|it| !it.is_empty() && !it.starts_with(['/', ':']) && it.chars().all(is_plain)) {
            return Err("`url` must be like https://prometheus.example.com, without a user, a password or a query");
        }
        let is_name =
            |name: &String| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
        let is_value = |value: &String| value.chars().all(|it| it == ' ' || it.is_ascii_graphic());
        if !self.headers.iter().all(|(name, value)| is_name(name) && is_value(value)) {
            return Err("`headers` takes names like X-Scope-OrgID, each with one line of ASCII");
        }
        if self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
            return Err("keep `Authorization` out of the config, and name a file with the token in `tokenFile`");
        }
        Ok(())
    }
}
