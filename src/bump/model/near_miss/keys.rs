//! Every key that users may write, and where each belongs.

use crate::{
    base::{names::is_ours, well_known},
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
    key(Bumper, well_known::AUTO, Home::WorkloadOrTemplate),
    key(Bumper, well_known::CONFIGMAPS, Home::WorkloadOrTemplate),
    key(Bumper, well_known::SECRETS, Home::WorkloadOrTemplate),
    key(Bumper, well_known::EXCLUDE, Home::WorkloadOrTemplate),
    key(Bumper, well_known::PAUSE, Home::DependentOrSource),
    key(Bumper, well_known::QUIET, Home::Dependent),
    key(Bumper, well_known::WINDOW, Home::Dependent),
    key(Bumper, well_known::DEADLINE, Home::Dependent),
    key(Bumper, well_known::RESTARTS, Home::Dependent),
    key(Bumper, well_known::ORDER, Home::StagedDependent),
    key(Bumper, well_known::PIN, Home::StagedDependent),
    key(Bumper, well_known::STEPS, Home::Source),
    key(Bumper, well_known::SOAK, Home::Source),
    key(Bumper, well_known::IGNORE, Home::Source),
    key(Bumper, well_known::ALLOWED_NAMESPACES, Home::Source),
    key(Bumper, well_known::NO_COPY, Home::SourceOrItsLabels),
    key(Reloader, well_known::RELOADER_AUTO, Home::WorkloadOrTemplate),
    key(Reloader, well_known::RELOADER_SEARCH, Home::WorkloadOrTemplate),
    key(Reloader, well_known::RELOADER_CONFIGMAP_AUTO, Home::WorkloadOrTemplate),
    key(Reloader, well_known::RELOADER_CONFIGMAP_RELOAD, Home::WorkloadOrTemplate),
    key(Reloader, well_known::RELOADER_SECRET_AUTO, Home::WorkloadOrTemplate),
    key(Reloader, well_known::RELOADER_SECRET_RELOAD, Home::WorkloadOrTemplate),
    key(Reloader, well_known::RELOADER_EXCLUDE_CONFIGMAPS, Home::Workload),
    key(Reloader, well_known::RELOADER_EXCLUDE_SECRETS, Home::Workload),
    key(Reloader, well_known::RELOADER_EXCLUDE_PROVIDER_CLASSES, Home::Workload),
    key(Reloader, well_known::RELOADER_PAUSE_PERIOD, Home::Workload),
    key(Reloader, well_known::RELOADER_IGNORE, Home::Source),
    key(Reloader, well_known::RELOADER_MATCH, Home::Source),
    key(Reloader, well_known::RELOADER_ROLLOUT_STRATEGY, Home::Unsupported),
    key(Reloader, well_known::RELOADER_PROVIDER_CLASS_AUTO, Home::WorkloadOrTemplate),
    key(Reloader, well_known::RELOADER_PROVIDER_CLASS_RELOAD, Home::WorkloadOrTemplate),
    key(Wave, well_known::WAVE_OPT_IN, Home::Workload),
    key(Wave, well_known::WAVE_EXTRA_CONFIGMAPS, Home::Workload),
    key(Wave, well_known::WAVE_EXTRA_SECRETS, Home::Workload),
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

/// Whether it is a record, the default counter, the pins or one of the marks of copying. Operators pass such keys on to other
/// objects, so they can be anywhere.
pub fn is_written_by_a_controller(key: &str) -> bool {
    key.starts_with(RECORD_PREFIX)
        || matches!(key, well_known::RELEASED | well_known::PINS)
        || matches!(
            key,
            well_known::DEFAULT_COUNTER | well_known::MARK | well_known::OWNER_LABEL | well_known::PROPAGATION_LABEL
        )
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
