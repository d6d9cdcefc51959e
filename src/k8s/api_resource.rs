//! A kind as discovery describes it.

use crate::base::object::Kind;

/// One row of `kubectl api-resources`.
#[derive(Clone, Debug)]
pub struct ApiResource {
    pub kind: Kind,
    pub namespaced: bool,
    pub(super) short_names: Vec<String>,
}

impl ApiResource {
    /// Returns whether kubectl would understand `typed` as this kind. Examples are `cm`, `Deployment` and
    /// `deployments.v1.apps`.
    pub fn is_called(&self, typed: &str) -> bool {
        let (kind, typed) = (&self.kind, typed.to_lowercase());
        let (name, group) = typed.split_once('.').unwrap_or((&typed, ""));
        let version = kind.api_version.rsplit('/').next().unwrap_or_default();
        let mut known_names = [&kind.name, &kind.plural].into_iter().chain(&self.short_names);
        let name_matches = known_names.any(|known| known.eq_ignore_ascii_case(name));
        let group_matches = ["", kind.group(), &format!("{version}.{}", kind.group())].contains(&group);
        name_matches && group_matches
    }
}

/// Whether the server has a kind in the version that was asked for.
#[derive(Clone, Debug)]
pub enum Availability {
    Served(ApiResource),
    OtherVersions(OtherVersions),
    NotInstalled,
}

/// The kind is installed, but is served only in other versions, as it may be after its operator's upgrade.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{} is not served in {}, but only in {}", wanted.name, wanted.api_version, served.join(" and "))]
pub struct OtherVersions {
    pub(super) wanted: Kind,
    pub(super) served: Vec<String>,
}

impl OtherVersions {
    pub const REMEDY: &str = "change its `apiVersion` in the config to one that is served";
}
