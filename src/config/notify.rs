//! The config's `notify`, which says who is told of what.

use std::{collections::BTreeSet, path::PathBuf};

use serde::Deserialize;

use crate::base::{namespace_pattern::NamespacePattern, news::Topic};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Destination {
    pub url_file: PathBuf,
    pub format: Format,
    events: Option<BTreeSet<Topic>>,
    namespaces: Option<Vec<NamespacePattern>>,
    pub signing_key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Slack,
    Teams,
    CloudEvents,
}

impl Destination {
    pub fn wants(&self, topic: Topic) -> bool {
        let is_default = !matches!(topic, Topic::Bumped | Topic::Completed);
        self.events.as_ref().map_or(is_default, |events| events.contains(&topic))
    }

    /// Whether a message may name objects of this namespace. No pattern covers a cluster-scoped object.
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(namespace)))
    }

    /// No error quotes a value, as it may be the secret itself instead of the name of its file.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.url_file.as_os_str().is_empty() || self.url_file.to_string_lossy().contains("://") {
            return Err(
                "`urlFile` must name a file that holds the URL; the URL is a secret, so keep it out of the config",
            );
        }
        if self.signing_key_file.as_ref().is_some_and(|file| file.to_string_lossy().starts_with("whsec_")) {
            return Err("`signingKeyFile` must name a file that holds the key; keep the key out of the config");
        }
        if self.events.as_ref().is_some_and(BTreeSet::is_empty) || self.namespaces.as_ref().is_some_and(Vec::is_empty) {
            return Err(
                "with an empty `events` or `namespaces`, nothing would be sent; leave the field out for its default",
            );
        }
        if self.wants(Topic::Recovered) && !self.wants(Topic::Failed) && !self.wants(Topic::Halted) {
            return Err("`recovered` goes only to who has heard of the failure; add `failed` or `halted` to `events`");
        }
        Ok(())
    }
}
