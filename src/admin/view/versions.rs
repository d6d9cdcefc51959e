//! Compares a record with its sources by their versions, where digests cannot be compared.
//!
//! The same version proves that a source is unchanged. Another version proves nothing, because a write that leaves the
//! content alone does not reach the record.

use std::collections::BTreeMap;

use super::{ClusterView, dependent::DependentView, feed::Unread};
use crate::{
    admin::tree::State,
    base::{
        names::{is_dns_label, is_dns_subdomain},
        object::{Name, SourceKind, Version},
    },
    bump::{
        engine::decide::{Finding, SourceState},
        model::{
            record::{Entry, Record},
            reference::{Narrowing, Reference},
            source::MuteAnnotations,
        },
    },
    copy::model::cached::NamespacedName,
    k8s::Query,
    rule::OnDelete,
};

/// What the versions show of one source, or of a whole entry.
pub struct Compared<'a> {
    /// Names it as the record does, such as `secret/db`.
    pub subject: String,
    pub comparison: Comparison<'a>,
    /// This is set if a bump may be owed for it. It is the source's present version, or 0 if it has none.
    pub unproven: Option<Version>,
}

pub enum Comparison<'a> {
    Same,
    Written,
    /// The record has it as absent.
    New,
    Missing,
    /// It is missing, or the rule's `sourceSelector` leaves it out.
    LeftOut,
    /// It no longer matches a pattern or a selector, under a rule with `onDelete: bump`.
    Deleted,
    /// The same, under a rule that is not known to bump for that.
    Departed,
    Muted(&'a Reference, MuteAnnotations),
    MatchesNothing,
    /// Only the config says which sources the entry is about.
    UnknownMatches,
    Unread(Unread),
}

impl Compared<'_> {
    /// Returns `None` for a source that is not worth a word.
    pub fn state(&self) -> Option<State> {
        Some(match self.comparison {
            Comparison::Same | Comparison::MatchesNothing => State::UpToDate,
            Comparison::Missing => State::Missing,
            Comparison::LeftOut => State::NotFollowed,
            Comparison::Muted(..) => State::Ignored,
            Comparison::Departed => return None,
            Comparison::Written
            | Comparison::New
            | Comparison::Deleted
            | Comparison::UnknownMatches
            | Comparison::Unread(_) => State::Unknown,
        })
    }
}

/// Compares each entry of the dependent's record that these findings do not settle. The keys are the entries' ids.
pub(super) fn of_uncompared<'a>(
    dependent: DependentView<'a>,
    findings: &[Finding<'_>],
) -> BTreeMap<Name, Vec<Compared<'a>>> {
    let DependentView { view, status, .. } = dependent;
    let on_delete = dependent.is_certain().then_some(status.rule().on_delete);
    let entries = dependent.record().into_iter().flat_map(|record| record.refs.iter());
    let compared = entries.filter_map(|(id, entry)| {
        let reference = status.dependent().reference(id);
        let mut own = findings.iter().filter(|finding| finding.reference.id == *id);
        if reference.is_some() && own.all(|finding| is_settled(finding, entry, dependent.is_certain())) {
            return None;
        }
        Some((id.clone(), Recorded::read(id, entry, &status.key.namespace)?.compare(view, reference, on_delete)))
    });
    compared.collect()
}

/// Compares all entries of a record whose rule is not known.
pub fn of_record<'a>(view: &'a ClusterView, record: &Record, namespace: &str) -> Vec<Compared<'a>> {
    let entries = record.refs.iter().filter_map(|(id, entry)| Recorded::read(id, entry, namespace));
    entries.flat_map(|entry| entry.compare(view, None, None)).collect()
}

/// Whether the engine has settled by its digest how a source stands to the entry. It passes over a difference that needs
/// no bump, and `is_certain` says whether the controller is known to do the same.
fn is_settled(finding: &Finding<'_>, entry: &Entry, is_certain: bool) -> bool {
    match finding.state {
        SourceState::Unknown => false,
        SourceState::Changed
        | SourceState::Withheld
        | SourceState::InRelease
        | SourceState::Unverified
        | SourceState::AwaitsPods => true,
        SourceState::Unchanged | SourceState::RecordOnly(_) => {
            let recorded = entry.get(finding.reference.name().is_none().then_some(&finding.name));
            is_certain || finding.current.is_none_or(|it| Some(it.digest) == recorded.map(|it| it.digest))
        }
    }
}

/// One entry of a record, with the sources that it is about.
struct Recorded {
    kind: SourceKind,
    namespace: Name,
    /// The version of each source, or `None` for one that was absent.
    versions: BTreeMap<Name, Option<Version>>,
    /// The entry's id without its fingerprint, such as `secret/db`.
    label: String,
    /// What stands before the name of a source in a message, such as `secret/`.
    prefix: String,
    /// Whether the entry is about one source by its name, and not about those that a pattern or a selector matches.
    is_by_name: bool,
}

impl Recorded {
    /// Reads the entry under an id such as `secret/db#Zk3xQ0aB`. Returns `None` if bumper cannot have written it.
    fn read(id: &str, entry: &Entry, dependent_namespace: &str) -> Option<Self> {
        let (label, _) = id.rsplit_once('#')?;
        let (kind, rest) = label.split_once('/')?;
        let kind = SourceKind::ALL.into_iter().find(|own| own.lowercase() == kind)?;
        let foreign = rest.split_once('/').filter(|(namespace, _)| is_dns_label(namespace));
        let (namespace, name) = foreign.unwrap_or((dependent_namespace, rest));
        let members = entry.members.iter().map(|(name, seen)| (name.clone(), Some(seen.at)));
        let is_by_name = is_dns_subdomain(name);
        let named = is_by_name.then(|| (name.into(), entry.seen.map(|seen| seen.at)));
        Some(Self {
            kind,
            namespace: namespace.into(),
            versions: members.chain(named).collect(),
            label: label.into(),
            prefix: label.strip_suffix(name)?.into(),
            is_by_name,
        })
    }

    /// `reference` is the entry's, which shows the new sources that match it. It and `on_delete` are `None` if only the
    /// real config has them.
    fn compare<'a>(
        mut self,
        view: &'a ClusterView,
        reference: Option<&'a Reference>,
        on_delete: Option<OnDelete>,
    ) -> Vec<Compared<'a>> {
        let whole = |comparison, unproven| Compared { subject: self.label.clone(), comparison, unproven };
        let feed = reference.and_then(|reference| view.read_sources(reference)).unwrap_or_else(|| {
            let metadata = || Query::sources(self.kind, view.scope_of(&self.namespace)).metadata();
            view.read(&view.planned_query(self.kind, &self.namespace).unwrap_or_else(metadata))
        });
        let feed = match feed {
            Ok(feed) => feed,
            Err(unread) => return vec![whole(Comparison::Unread(unread), Some(Version(0)))],
        };
        if let Some(reference) = reference.filter(|_| !self.is_by_name) {
            for (name, _) in feed.sources_in(&self.namespace).filter(|(name, _)| reference.covers(name)) {
                self.versions.entry(name.clone()).or_default();
            }
        }

        let is_narrowed = reference.is_some_and(|reference| reference.narrowing == Some(Narrowing::Selector));
        let compare = |(name, &recorded): (&Name, &Option<Version>)| {
            let source = feed.sources.get(&NamespacedName::new(&self.namespace, name));
            let current = source.map(|source| source.object.version());
            let muted = reference.zip(source.map(|it| it.content.mute_annotations)).filter(|(it, by)| it.mutes(*by));
            let comparison = match (muted, recorded, current) {
                (Some((reference, by)), ..) => Comparison::Muted(reference, by),
                (.., None) if self.is_by_name && is_narrowed => Comparison::LeftOut,
                (.., None) if self.is_by_name => Comparison::Missing,
                (.., None) if on_delete == Some(OnDelete::Bump) => Comparison::Deleted,
                (.., None) => Comparison::Departed,
                (_, None, Some(_)) => Comparison::New,
                _ if recorded == current => Comparison::Same,
                _ => Comparison::Written,
            };
            // Only the real rule says whether Reloader's annotations count.
            let is_muted = muted.is_some_and(|(_, by)| by.ignore || view.evidence.is_none());
            let is_ignored = is_muted || (current.is_none() && on_delete == Some(OnDelete::Ignore));
            let unproven = (recorded != current && !is_ignored).then(|| current.unwrap_or_default());
            Compared { subject: format!("{}{name}", self.prefix), comparison, unproven }
        };
        let mut sources: Vec<_> = self.versions.iter().map(compare).collect();
        if reference.is_none() && !self.is_by_name {
            sources.push(whole(Comparison::UnknownMatches, Some(Version(0))));
        } else if sources.iter().all(|source| source.state().is_none()) {
            sources.push(whole(Comparison::MatchesNothing, None));
        }
        sources
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        admin::view::feed::{Cause, FeedState},
        base::object::{Object, Update},
        config::Config,
    };

    #[test]
    fn only_the_same_version_is_up_to_date_and_a_list_that_failed_hides_only_its_own_sources() {
        let mut view = ClusterView::new(Config::parse(b"namespaces: [shop]").unwrap(), false);
        let [shop, vault] = ["shop", "vault"].map(|it| Query::sources(SourceKind::Secret, Some(it.into())).metadata());
        let db = Object(json!({"metadata": {"namespace": "shop", "name": "db", "resourceVersion": "7"}}));
        view.update(&shop, &Update::Listed(db));
        view.update(&shop, &Update::Synced(Version(7)));
        view.feeds.entry(vault).or_default().state = FeedState::Unreadable(Cause::Forbidden);
        let state = |id: &str, version: Option<u64>| {
            let entry = json!({"since": 1, "seen": version.map(|it| format!("AAAAAAAAAAAAAAAA@{it}"))});
            let recorded = Recorded::read(id, &serde_json::from_value(entry).unwrap(), "shop").unwrap();
            recorded.compare(&view, None, None)[0].state().unwrap()
        };
        assert_eq!(state("secret/db#a", Some(7)), State::UpToDate);
        assert_eq!([Some(6), None].map(|version| state("secret/db#a", version)), [State::Unknown; 2]);
        assert_eq!(state("secret/gone#a", Some(7)), State::Missing);
        assert_eq!(state("secret/vault/db#a", Some(7)), State::Unknown);
        assert_eq!(state("secret/*#a", None), State::Unknown, "a new source may match its selector");
    }
}
