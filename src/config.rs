//! The config file, in YAML or JSON. It is read once, at the start. An error in it is reported with its line and its
//! cause.

mod error;
pub mod helm;
pub mod notify;
pub mod prometheus;

use std::collections::{BTreeMap, BTreeSet};

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_saphyr::Spanned;

pub use self::error::Error;
use self::{notify::Destination, prometheus::Prometheus};
use crate::{
    base::{
        namespace_pattern::NamespacePattern,
        object::{Kind, Name, SourceKind},
        selector::Selector,
        table::Table,
    },
    rule::{
        Rule, RuleId,
        spec::{KindSpec, RuleSpec},
        validated::{ClusterName, Namespace},
    },
};

pub const MAX_BYTES: usize = 1 << 20;

/// A valid config, with its defaults filled in.
#[derive(Clone, Debug)]
pub struct Config {
    /// Whether rules may follow Secrets.
    pub secrets: bool,
    /// Whether workloads may follow the rotations of their secrets-store CSI volumes.
    pub csi: bool,
    /// The namespaces in which dependents are watched. `None` means all of them.
    pub namespaces: Option<BTreeSet<Name>>,
    pub namespace_selector: Option<Selector>,
    /// The namespaces whose dependents are left alone. Like `namespaces`, this has no bearing on copying.
    pub exclude_namespaces: Vec<NamespacePattern>,
    /// Whether `resourceVersion`s of different kinds can be compared.
    pub ordered_versions: bool,
    pub rules: Table<RuleId, Rule>,
    pub copies: Copies,
    pub notify: Vec<Destination>,
    pub prometheus: Option<Prometheus>,
    /// What notifications call this cluster.
    pub cluster_name: Option<String>,
}

/// What bumper may copy. By default it copies nothing.
#[derive(Clone, Debug, Default)]
pub struct Copies {
    /// Whether bumper acts on ConfigMapPropagations.
    pub propagations: bool,
    pub secret_propagations: bool,
    /// The kinds that Mirrors may copy.
    pub mirrors: BTreeSet<SourceKind>,
    /// The kinds that Mirrors name in `to.owner`. bumper needs the right to read them.
    pub owners: Vec<Kind>,
}

impl Copies {
    /// Returns the kinds that can be copied, by a Mirror or by a propagation.
    pub fn kinds(&self) -> impl Iterator<Item = SourceKind> {
        SourceKind::ALL.into_iter().filter(|kind| {
            let is_propagated = match kind {
                SourceKind::ConfigMap => self.propagations,
                SourceKind::Secret => self.secret_propagations,
            };
            is_propagated || self.mirrors.contains(kind)
        })
    }
}

/// The config as users write it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct File {
    secrets: Option<bool>,
    csi: Option<bool>,
    namespaces: Option<Vec<Spanned<Namespace>>>,
    namespace_selector: Option<Selector>,
    exclude_namespaces: Option<Vec<Spanned<NamespacePattern>>>,
    ordered_versions: Option<bool>,
    rules: Option<Vec<Spanned<RuleSpec>>>,
    copies: Option<CopiesSpec>,
    notify: Option<Vec<Spanned<Destination>>>,
    prometheus: Option<Spanned<Prometheus>>,
    cluster_name: Option<ClusterName>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CopiesSpec {
    propagations: Option<bool>,
    secret_propagations: Option<bool>,
    mirrors: Option<BTreeSet<SourceKind>>,
    owners: Option<Vec<KindSpec>>,
}

impl Config {
    /// Reads and checks a config. An empty file gives the default config.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        only_document::<File>(&decode(bytes)?)?.build()
    }

    /// Whether rules may follow sources of this kind.
    pub fn follows(&self, kind: SourceKind) -> bool {
        kind == SourceKind::ConfigMap || self.secrets
    }

    /// Returns the item of `excludeNamespaces` that matches this namespace, if any does.
    pub fn exclusion_of(&self, namespace: &str) -> Option<&NamespacePattern> {
        self.exclude_namespaces.iter().find(|pattern| pattern.matches(namespace))
    }

    /// Returns the namespaces in which dependents are watched. A single `None` stands for the whole cluster.
    pub fn scopes(&self) -> Vec<Option<Name>> {
        self.namespaces.as_ref().map_or(vec![None], |names| names.iter().cloned().map(Some).collect())
    }
}

/// A config's fields, without their values. A field that is null has `None`.
type Fields = BTreeMap<String, Option<IgnoredAny>>;

/// Whether this config gives no field a value, and so stands for the default config.
pub fn is_empty(bytes: &[u8]) -> bool {
    decode(bytes).and_then(|text| only_document::<Fields>(&text)).is_ok_and(|it| it.values().all(Option::is_none))
}

/// Returns strict limits for the YAML parser. Under its default limits, a kilobyte of aliases can expand to hundreds
/// of megabytes.
pub fn yaml_limits() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: 100_000,
            max_recorded_anchor_events: 20_000,
            max_total_scalar_bytes: 4 * MAX_BYTES,
        },
    }
}

/// Parses a file that has at most one YAML document.
fn only_document<T: DeserializeOwned + Default>(text: &str) -> Result<T, Error> {
    let documents: Vec<Option<T>> = serde_saphyr::from_str_multiple_with_options(text, yaml_limits())?;
    let mut documents = documents.into_iter().flatten();
    let document = documents.next().unwrap_or_default();
    if documents.next().is_some() {
        return Err(Error::new("the config has several YAML documents; put all rules in one"));
    }
    Ok(document)
}

/// Decodes UTF-8, or the UTF-16 that PowerShell's `>` writes.
fn decode(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::new("the config is larger than the limit of 1 MiB"));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| Error::new("the config is not valid UTF-16; save it as UTF-8"))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(str::to_owned).map_err(|error| {
            let line = rest[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            Error::new(format!("line {line} is not valid UTF-8; save the config as UTF-8"))
        }),
    }
}

impl File {
    fn build(self) -> Result<Config, Error> {
        let secrets = self.secrets.unwrap_or(false);
        let namespace_selector = self.namespace_selector.filter(|selector| !selector.is_empty());

        let mut namespaces = BTreeSet::new();
        for Spanned { value, referenced: at, .. } in self.namespaces.unwrap_or_default() {
            if namespace_selector.is_some() {
                return Err(Error::at(at, "give `namespaces` or `namespaceSelector`, not both"));
            }
            namespaces.insert(value.0.into());
        }

        let excluded = self.exclude_namespaces.unwrap_or_default();
        if let Some(first) = excluded.first().filter(|_| !namespaces.is_empty()) {
            let why = "give `namespaces` or `excludeNamespaces`, not both: whatever is not listed is left alone anyway";
            return Err(Error::at(first.referenced, why));
        }

        let mut rules: Vec<Rule> = Vec::new();
        if self.rules.is_none() {
            rules.push(RuleSpec::fallback().build(secrets).map_err(Error::new)?);
        }
        for Spanned { value, referenced: at, .. } in self.rules.unwrap_or_default() {
            let rule = value.build(secrets).map_err(|why| Error::at(at, why))?;
            if rules.iter().any(|other| other.name == rule.name) {
                return Err(Error::at(at, format!("two rules are named `{}`; give each its own `name`", rule.name)));
            }
            if !rule.checks().is_empty() && self.prometheus.is_none() {
                return Err(Error::at(
                    at,
                    format!("rule `{}` has `checks`, which need `prometheus` at the top", rule.name),
                ));
            }
            rules.push(rule);
        }

        let mut notify = Vec::new();
        for Spanned { value: destination, referenced: at, .. } in self.notify.unwrap_or_default() {
            destination.check().map_err(|why| Error::at(at, why))?;
            notify.push(destination);
        }

        if let Some(Spanned { value, referenced: at, .. }) = &self.prometheus {
            value.check().map_err(|why| Error::at(*at, why))?;
        }

        let CopiesSpec { propagations, secret_propagations, mirrors, owners } = self.copies.unwrap_or_default();
        let owners = owners.into_iter().flatten().map(Kind::from).collect();
        Ok(Config {
            copies: Copies {
                propagations: propagations.unwrap_or(false),
                secret_propagations: secret_propagations.unwrap_or(false),
                mirrors: mirrors.unwrap_or_default(),
                owners,
            },
            secrets,
            csi: self.csi.unwrap_or(false),
            namespaces: (!namespaces.is_empty()).then_some(namespaces),
            namespace_selector,
            exclude_namespaces: excluded.into_iter().map(|pattern| pattern.value).collect(),
            ordered_versions: self.ordered_versions.unwrap_or(true),
            rules: rules.into_iter().collect(),
            notify,
            prometheus: self.prometheus.map(|it| it.value),
            cluster_name: self.cluster_name.map(|name| name.0),
        })
    }
}

#[cfg(test)]
mod tests;
