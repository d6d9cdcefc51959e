//! Follows the pod templates that others give a dependent, as a release of a new image does.
//!
//! The pods of a new template start with the sources as they are then, so a release carries every earlier change. But
//! it does so only by replacing the old pods. If it is undone first, those pods stay, with the old content.
//!
//! Timestamps cannot order an edit and the pods of one apply, which come within a second. Versions can.

use crate::{
    base::{digest::Digest, object::Version},
    bump::model::{dependent::Dependent, health::Unobserved, record::Release},
};

/// How many earlier templates are remembered while no release finishes.
const MAX_EARLIER: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Releases {
    /// No pod of the present template is older than this version of the dependent.
    pub since: Version,
    /// This is set until the present template has replaced the pods of all earlier ones.
    unfinished: Option<Box<EarlierTemplates>>,
}

/// The templates whose pods may still run.
#[derive(Clone, Debug, Default)]
struct EarlierTemplates {
    /// The digest of each, and the version of the dependent that none of its pods is older than.
    known: Vec<(Digest, Version)>,
    /// Whether there may be more. Any new template may then be one of them.
    has_unknown: bool,
    /// The version from which the dependent has had its present template, also if that is an earlier one again.
    replaced_at: Version,
}

impl Releases {
    /// Begins with the first view of a dependent.
    pub fn new(dependent: &Dependent) -> Self {
        let mut releases = Self::default();
        if dependent.may_run_earlier_template() {
            releases.unfinished = Some(Box::new(EarlierTemplates { has_unknown: true, ..EarlierTemplates::default() }));
        }
        releases.observe(dependent);
        releases
    }

    /// Notes that the dependent went from the template `old` to `new`, at the version `at` or later.
    pub fn begin(&mut self, old: Digest, new: Digest, at: Version) {
        let earlier = self.unfinished.get_or_insert_default();
        earlier.replaced_at = at;
        let undone_to = earlier.known.iter().position(|(digest, _)| *digest == new);
        let since = match undone_to {
            Some(position) => earlier.known.remove(position).1,
            None if earlier.has_unknown => Version(0),
            None => at,
        };
        let old_since = std::mem::replace(&mut self.since, since);
        if earlier.known.len() < MAX_EARLIER {
            earlier.known.push((old, old_since));
        } else {
            earlier.has_unknown = true;
        }
    }

    /// Notes that a read has skipped some versions of the dependent, in which it may have had any template.
    pub fn skip(&mut self) {
        if let Some(earlier) = &mut self.unfinished {
            earlier.has_unknown = true;
        }
    }

    /// Takes in what a view of the dependent says of its present template, in its record and in its status.
    pub fn observe(&mut self, dependent: &Dependent) {
        let noted = dependent.record.record().and_then(|record| record.release.as_deref());
        let is_present = |noted: &&Release| dependent.template.is_some_and(|it| it.digest == noted.template);
        if let Some(noted) = noted.filter(is_present).filter(|noted| noted.since > self.since) {
            self.since = noted.since;
            self.unfinished.get_or_insert_default().has_unknown = true;
        }
        let health = &dependent.health;
        let has_finished = health.is_current() && !health.may_run_earlier_template();
        if has_finished || health.unobserved == Some(Unobserved::NoHealthRule) {
            self.unfinished = None;
        }
    }

    /// Whether the status has yet to show that the present template has replaced the old pods.
    pub fn is_unfinished(&self) -> bool {
        self.unfinished.is_some()
    }

    /// The version at which the unfinished rollout began, if this process saw that. It may be that of an undo.
    pub fn unfinished_since(&self) -> Option<Version> {
        self.unfinished.as_ref().map(|earlier| earlier.replaced_at)
    }

    /// Describes the present release for the record.
    pub fn note(&self, dependent: &Dependent) -> Option<Box<Release>> {
        Some(Box::new(Release { template: dependent.template?.digest, since: self.since }))
    }
}
