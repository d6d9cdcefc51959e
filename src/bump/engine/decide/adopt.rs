//! Makes the record's entry for a new reference. The entry says what the sources held when the dependent began to refer
//! to them. Usually that is what they hold now, and the dependent is adopted without a bump.
//!
//! But bumper may learn of the reference late, because its watch lagged or because it was not running. If a source has
//! changed in between, the entry gets the earlier content, so that the change is delivered like any other.

use std::collections::BTreeSet;

use super::compare::Comparison;
use crate::{
    base::object::{Name, Version},
    bump::{
        engine::{
            finding::member,
            store::{CachedSource, EarlierState},
        },
        model::{
            record::{Entry, VersionedDigest},
            write_times::Second,
        },
    },
};

impl Comparison<'_, '_> {
    pub(super) fn adopt(&self, names: &BTreeSet<Name>) -> Entry {
        let (history, version) = (self.facts.history, self.facts.dependent.version());
        let creation = history.unwatched_creation.filter(|it| !it.is_adopted && !history.is_handling_watch_event);
        // The version at which the dependent was created is not known, and its present one could hide a change.
        let mut entry = Entry { since: if creation.is_some() { Version(0) } else { version }, ..Entry::default() };
        entry.keys = self.reference.listed_keys();
        for name in names {
            let Some(cached) = self.cached(name) else { continue };
            let pin = self.pin(name).and_then(|pin| pin.named.zip(pin.present));
            let first_content = if let Some((named, present)) = pin {
                // Its pods have what the pin names, whenever the source has changed.
                if named == present { self.current_digest(name) } else { Some(unknown_content(cached)) }
            } else if history.is_handling_watch_event {
                self.content_at(name, cached, version)
            } else if creation.is_some_and(|creation| self.changed_after_creation(cached, creation.created)) {
                Some(unknown_content(cached))
            } else {
                self.current_digest(name)
            };
            entry.set(member(self.reference, name), first_content);
        }
        entry
    }

    /// Whether a source last changed before the dependent began to refer to it. That change can reach the cache after the
    /// adoption, if the watch of the sources is the one that lags.
    pub(super) fn changed_before_reference(&self, name: &str, entry: &Entry) -> bool {
        let creation = self.facts.history.unwatched_creation.filter(|_| entry.since == Version(0));
        match creation.zip(self.cached(name)) {
            Some((creation, cached)) => {
                self.changed_before(name, creation.first_version)
                    && !self.changed_after_creation(cached, creation.created)
            }
            None => self.changed_before(name, entry.since),
        }
    }

    /// What a source held when the dependent got this version. The watch of the sources can be ahead of that.
    fn content_at(&self, name: &str, cached: &CachedSource, version: Version) -> Option<VersionedDigest> {
        if !self.has_ordered_versions() || version == Version(0) || cached.changed_version <= version {
            return self.current_digest(name);
        }
        match cached.state_at(version) {
            EarlierState::Content(source) => self.digest(name, source, version_before(cached)),
            EarlierState::Unknown if cached.current.is_some() => Some(unknown_content(cached)),
            EarlierState::Unknown | EarlierState::Absent => None,
        }
    }

    /// Whether a source has changed since the dependent was created, as far as the metadata of the two shows.
    fn changed_after_creation(&self, cached: &CachedSource, created: Second) -> bool {
        let Some(source) = &cached.current else { return false };
        let times = source.write_times;
        let last_change = times.of_content(self.facts.rule.content);
        let pods_waited_for_it = self.reference.required && times.created > created && last_change == times.created;
        if pods_waited_for_it {
            return false;
        }
        // The times cannot order two writes in one second, and do not show the removal of a key. Versions can.
        let was_written_later = self.has_ordered_versions() && cached.changed_version > self.facts.dependent.version();
        let only_metadata_was_written = times.any >= created && last_change < created;
        last_change > created || (was_written_later && !only_metadata_was_written)
    }
}

fn unknown_content(cached: &CachedSource) -> VersionedDigest {
    VersionedDigest::unknown(version_before(cached))
}

/// Any version before the source's last change will do for its earlier content. It makes that change count as later.
fn version_before(cached: &CachedSource) -> Version {
    Version(cached.changed_version.0.saturating_sub(1))
}
