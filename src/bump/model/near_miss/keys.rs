//! Every key that users may write, and where each belongs.

use crate::{
    base::names::is_ours,
    rule::{
        Dialect::{self, Bumper, Reloader, Wave},
        RECORD_PREFIX,
    },
};

pub struct Key {
    pub name: &'static str,
    pub dialect: Dialect,
    pub home: Home,
}

/// Whose annotations a key belongs in.
#[derive(Clone, Copy)]
pub enum Home {
    Dependent,
    /// A dependent whose rule has `rollout`.
    StagedDependent,
    DependentOrSource,
    /// A dependent whose rule reads the opt-in annotations of the key's dialect.
    Workload,
    WorkloadOrTemplate,
    Source,
    SourceOrItsLabels,
    Unsupported,
}

const fn key(dialect: Dialect, name: &'static str, home: Home) -> Key {
    Key { name, dialect, home }
}

pub const KEYS: &[Key] = &[
    key(Bumper, "bumper.dev/auto", Home::WorkloadOrTemplate),
    key(Bumper, "bumper.dev/configmaps", Home::WorkloadOrTemplate),
    key(Bumper, "bumper.dev/secrets", Home::WorkloadOrTemplate),
    key(Bumper, "bumper.dev/exclude", Home::WorkloadOrTemplate),
    key(Bumper, "bumper.dev/pause", Home::DependentOrSource),
    key(Bumper, "bumper.dev/quiet", Home::Dependent),
    key(Bumper, "bumper.dev/window", Home::Dependent),
    key(Bumper, "bumper.dev/order", Home::StagedDependent),
    key(Bumper, "bumper.dev/ignore", Home::Source),
    key(Bumper, "bumper.dev/allowed-namespaces", Home::Source),
    key(Bumper, "bumper.dev/no-copy", Home::SourceOrItsLabels),
    key(Reloader, "reloader.stakater.com/auto", Home::WorkloadOrTemplate),
    key(Reloader, "reloader.stakater.com/search", Home::WorkloadOrTemplate),
    key(Reloader, "configmap.reloader.stakater.com/auto", Home::WorkloadOrTemplate),
    key(Reloader, "configmap.reloader.stakater.com/reload", Home::WorkloadOrTemplate),
    key(Reloader, "secret.reloader.stakater.com/auto", Home::WorkloadOrTemplate),
    key(Reloader, "secret.reloader.stakater.com/reload", Home::WorkloadOrTemplate),
    key(Reloader, "configmaps.exclude.reloader.stakater.com/reload", Home::Workload),
    key(Reloader, "secrets.exclude.reloader.stakater.com/reload", Home::Workload),
    key(Reloader, "secretproviderclasses.exclude.reloader.stakater.com/reload", Home::Workload),
    key(Reloader, "deployment.reloader.stakater.com/pause-period", Home::Workload),
    key(Reloader, "reloader.stakater.com/ignore", Home::Source),
    key(Reloader, "reloader.stakater.com/match", Home::Source),
    key(Reloader, "reloader.stakater.com/rollout-strategy", Home::Unsupported),
    key(Reloader, "secretproviderclass.reloader.stakater.com/auto", Home::Unsupported),
    key(Reloader, "secretproviderclass.reloader.stakater.com/reload", Home::Unsupported),
    key(Wave, "wave.pusher.com/update-on-config-change", Home::Workload),
    key(Wave, "wave.pusher.com/extra-configmaps", Home::Workload),
    key(Wave, "wave.pusher.com/extra-secrets", Home::Workload),
];

impl Key {
    pub fn named(name: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.name == name)
    }

    /// Whether only a dependent reads it, and never a source.
    pub fn is_for_dependents(&self) -> bool {
        matches!(self.home, Home::Dependent | Home::StagedDependent | Home::Workload | Home::WorkloadOrTemplate)
    }

    /// The part after the slash.
    pub fn short_name(&self) -> &'static str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

/// Whether it is a record, the default counter or one of the marks of copying. Operators pass such keys on to other
/// objects, so they can be anywhere.
pub fn is_written_by_a_controller(key: &str) -> bool {
    key.starts_with(RECORD_PREFIX)
        || key == "bumper.dev/released"
        || matches!(key, "bumper.dev/counter" | "bumper.dev/copy" | "bumper.dev/owner-uid" | "bumper.dev/propagation")
}

/// Returns the known key that an unknown one is probably a misspelling of.
pub fn probably_meant(unknown: &str) -> Option<&'static Key> {
    const MAX_TYPOS: usize = 2;
    let unknown = unknown.to_ascii_lowercase();
    let (domain, name) = unknown.split_once('/')?;
    let typos = |key: &Key| {
        let has_similar_length = key.name.len().abs_diff(unknown.len()) <= MAX_TYPOS;
        has_similar_length.then(|| strsim::osa_distance(key.name, &unknown)).filter(|typos| *typos <= MAX_TYPOS)
    };
    let closest = KEYS.iter().filter_map(|key| Some((typos(key)?, key))).min_by_key(|(typos, _)| *typos);
    // These find `bumper.dev/auto-reload` and `bumper.io/auto`.
    let resembles = |key: &&Key| {
        let has_longer_name = is_ours(&unknown) && name.contains(key.short_name());
        let has_other_domain = domain.split('.').next() == Some("bumper") && name == key.short_name();
        key.dialect == Bumper && (has_longer_name || has_other_domain)
    };
    closest.map(|(_, key)| key).or_else(|| KEYS.iter().find(resembles))
}
