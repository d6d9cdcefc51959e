//! Follows the pod templates that others give a dependent, as a release of a new image does.
//!
//! The pods of a new template start with the sources as they are then, so a release carries every earlier change. But
//! it does so only once it has replaced the old pods. If it is undone first, those pods stay, with the old content.
//! They also stay if the new template is only spelled differently, which a rule's `health.changed` shows by not moving.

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
    /// The status that the present template has to move on from, if this process saw that template arrive.
    status_before: Option<StatusBefore>,
}

#[derive(Clone, Copy, Debug)]
struct StatusBefore {
    /// The digest of the field that the rule's `health.changed` names.
    changed: Option<Digest>,
    /// What [`Releases::since`] was before the first template that arrived while the field had this value.
    since: Version,
}

impl Releases {
    /// Begins with the first view of a dependent.
    pub fn new(dependent: &Dependent) -> Self {
        let mut releases = Self::default();
        if dependent.health.may_run_earlier_template() {
            releases.unfinished = Some(Box::new(EarlierTemplates { has_unknown: true, ..EarlierTemplates::default() }));
        }
        releases.observe(dependent);
        releases
    }

    /// Notes that the dependent went from the template `old` to `new`, at the version `since` or later.
    /// `changed` is from the health that it had with `old`.
    pub fn begin(&mut self, old: Digest, new: Digest, since: Version, changed: Option<Digest>) {
        let earlier = self.unfinished.get_or_insert_default();
        if earlier.status_before.is_none_or(|before| before.changed != changed) {
            earlier.status_before = Some(StatusBefore { changed, since: self.since });
        }
        let undone_to = earlier.known.iter().position(|(digest, _)| *digest == new);
        let since = match undone_to {
            Some(position) => earlier.known.remove(position).1,
            None if earlier.has_unknown => Version(0),
            None => since,
        };
        let old_since = std::mem::replace(&mut self.since, since);
        if earlier.known.len() < MAX_EARLIER {
            earlier.known.push((old, old_since));
        } else {
            earlier.has_unknown = true;
        }
    }

    /// Takes in what a view of the dependent says of its present template, in its record and in its status.
    pub fn observe(&mut self, dependent: &Dependent) {
        let noted = dependent.record.record().and_then(|record| record.release.as_deref());
        let is_present = |noted: &&Release| dependent.template.is_some_and(|it| it.digest == noted.template);
        if let Some(noted) = noted.filter(is_present).filter(|noted| noted.since > self.since) {
            self.since = noted.since;
            let earlier = self.unfinished.get_or_insert_default();
            earlier.has_unknown = true;
            earlier.status_before = None;
        }
        let health = &dependent.health;
        if health.runs_only_present_template() || health.unobserved == Some(Unobserved::NoHealthRule) {
            let finished = self.unfinished.take();
            // Under a rule with `health.changed`, only a move of that field proves that the pods were replaced.
            match finished.filter(|_| health.must_change).map(|earlier| earlier.status_before) {
                Some(Some(before)) if before.changed == health.changed => self.since = self.since.min(before.since),
                Some(None) => self.since = Version(0),
                _ => {}
            }
        }
    }

    /// Whether the present template has yet to replace the old pods. Where that cannot be seen, it is taken to have.
    pub fn is_unfinished(&self, dependent: &Dependent) -> bool {
        self.unfinished.is_some() && dependent.health.unobserved.is_none()
    }

    /// Describes the present release for the record.
    pub fn note(&self, dependent: &Dependent) -> Option<Box<Release>> {
        Some(Box::new(Release { template: dependent.template?.digest, since: self.since }))
    }
}
