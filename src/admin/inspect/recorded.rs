//! Compares a record with its sources by their versions, where digests cannot be compared.
//!
//! The same version proves that a source is unchanged. Another version proves nothing, because a write that leaves the
//! content alone does not reach the record.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    mute::muted,
    scopes,
    tree::{Node, State, cannot},
};
use crate::{
    base::{
        names::{is_dns_label, is_dns_subdomain},
        object::{Name, Object, SourceKind, Strings, Version},
        selector::Selector,
    },
    bump::{
        engine::decide::{Finding, SourceState},
        model::{
            record::Entry,
            reference::{Narrowing, Reference},
            source::MuteAnnotations,
        },
    },
    k8s::{ApiClient, Query},
};

/// One entry of a record, with the sources that it is about.
pub struct Recorded {
    pub kind: SourceKind,
    pub namespace: Name,
    /// The version of each source, or `None` for one that was absent.
    pub versions: BTreeMap<Name, Option<Version>>,
    /// The entry's id without its fingerprint, such as `secret/db`.
    label: String,
    /// What stands before the name of a source in a message, such as `secret/`.
    prefix: String,
    /// Whether the entry is about one source by its name, and not about those that a pattern or a selector matches.
    is_by_name: bool,
}

impl Recorded {
    /// Reads the entry under an id such as `secret/db#Zk3xQ0aB`. Returns `None` if bumper cannot have written it.
    pub fn read(id: &str, entry: &Entry, dependent_namespace: &str) -> Option<Self> {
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
}

/// Whether the index has settled by its digest how a source stands to the entry. The index takes in a difference that
/// needs no bump, and `trusts_excuses` says whether the controller is known to do the same.
pub fn is_compared(finding: &Finding<'_>, entry: &Entry, trusts_excuses: bool) -> bool {
    match finding.state {
        SourceState::Unknown => false,
        SourceState::Changed | SourceState::InRelease | SourceState::Unverified => true,
        SourceState::Unchanged | SourceState::RecordOnly(_) => {
            let recorded = entry.get(finding.reference.name().is_none().then_some(&finding.name));
            trusts_excuses || finding.current.is_none_or(|it| Some(it.digest) == recorded.map(|it| it.digest))
        }
    }
}

/// How the rule follows the sources of an entry.
pub struct Following<'a> {
    pub reference: &'a Reference,
    /// The selector of the reference's watch.
    pub selector: &'a Selector,
    pub bumps_on_delete: bool,
}

/// What a list of metadata shows of a source.
struct Metadata {
    version: Version,
    labels: Value,
    mute_annotations: MuteAnnotations,
}

impl Metadata {
    fn of(source: &Object) -> Self {
        Self {
            version: source.version(),
            labels: source.labels().0.clone(),
            mute_annotations: MuteAnnotations::of(source),
        }
    }
}

/// The sources by their namespaces and their names.
type Listed = BTreeMap<Name, BTreeMap<Name, Metadata>>;

/// The sources' present versions. For each list, it holds the result or the reason why there is none.
#[derive(Default)]
pub struct Versions(BTreeMap<(SourceKind, Option<Name>), Result<Listed, String>>);

impl Versions {
    /// Lists the metadata of the sources in the namespaces that these entries name.
    pub async fn read(client: &ApiClient, entries: &[Recorded]) -> Self {
        let mut versions = Self::default();
        for kind in SourceKind::ALL {
            let own = entries.iter().filter(|entry| entry.kind == kind);
            for scope in scopes::covering(own.map(|entry| entry.namespace.clone())) {
                let (query, mut listed) = (Query::sources(kind, scope.clone()).metadata(), Listed::new());
                let add = |source: Object| {
                    listed
                        .entry(source.namespace().into())
                        .or_default()
                        .insert(source.name().into(), Metadata::of(&source));
                };
                let result = client.list(&query, add).await.map_err(|error| cannot(&format!("list {query}"), &error));
                versions.0.insert((kind, scope), result.map(|_| listed));
            }
        }
        versions
    }

    /// Returns a node for each source of the entry. `following` is `None` if the assumed rule lacks the entry's
    /// reference. Nothing then shows which new sources match a pattern or a selector.
    pub fn compare(&self, mut entry: Recorded, following: Option<&Following<'_>>) -> Vec<Node> {
        let reference = following.map(|it| it.reference);
        let listed =
            self.0.get(&(entry.kind, Some(entry.namespace.clone()))).or_else(|| self.0.get(&(entry.kind, None)));
        let mut present = BTreeMap::new();
        match listed {
            Some(Ok(listed)) => {
                for (name, source) in listed.get(&entry.namespace).into_iter().flatten() {
                    if following.is_none_or(|it| it.selector.matches(|key| Strings(&source.labels).get(key))) {
                        present.insert(name, source);
                    }
                }
            }
            Some(Err(why)) => return vec![Node::new(entry.label).unknown(why)],
            None => return vec![Node::new(entry.label).unknown("it was not read")],
        }
        for name in present.keys().filter(|name| reference.is_some_and(|reference| reference.covers(name))) {
            entry.versions.entry(Name::clone(name)).or_default();
        }
        let is_narrowed = reference.is_some_and(|reference| reference.narrowing == Some(Narrowing::Selector));
        let nodes = entry.versions.iter().filter_map(|(name, recorded)| {
            let node = Node::new(format!("{}{name}", entry.prefix));
            if let (Some(reference), Some(source)) = (reference, present.get(name))
                && reference.mutes(source.mute_annotations)
            {
                return Some(muted(node, reference, source.mute_annotations));
            }
            Some(match (*recorded, present.get(name).map(|source| source.version)) {
                (_, None) if entry.is_by_name && is_narrowed => node
                    .is(State::NotFollowed)
                    .detail("it does not exist, or the rule's `sourceSelector` leaves it out"),
                (_, None) if entry.is_by_name => node.is(State::Missing),
                (Some(_), None) if following.is_some_and(|it| it.bumps_on_delete) => {
                    node.unknown("it no longer exists or matches, so a bump may be owed")
                }
                (_, None) => return None,
                (recorded, current) if recorded == current => {
                    node.is(State::UpToDate).detail("it has the version that the record names")
                }
                (None, Some(_)) => node.unknown(
                    "the record has it as absent, so it is new and a bump may be owed, or a selector leaves it out",
                ),
                (Some(_), Some(_)) => node.unknown(
                    "it has been written to since it was recorded, and you cannot compare its content, so a bump may \
                     be owed",
                ),
            })
        });
        let mut nodes: Vec<_> = nodes.collect();
        let whole = Node::new(&entry.label);
        if following.is_none() && !entry.is_by_name {
            nodes.push(whole.unknown("only the config says which sources match, so a bump may be owed for a new one"));
        } else if nodes.is_empty() {
            nodes.push(whole.is(State::UpToDate).detail("it matches nothing"));
        }
        nodes
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_same_version_is_up_to_date_and_a_list_that_failed_hides_only_its_own_sources() {
        let db = Metadata::of(&Object(json!({"metadata": {"resourceVersion": "7"}})));
        let listed = [("shop".into(), [("db".into(), db)].into())].into();
        let versions = Versions(
            [((SourceKind::Secret, Some("shop".into())), Ok(listed)), ((SourceKind::Secret, None), Err("no".into()))]
                .into(),
        );
        let state = |id: &str, version: Option<u64>| {
            let entry = json!({"since": 1, "seen": version.map(|it| format!("AAAAAAAAAAAAAAAA@{it}"))});
            let recorded = Recorded::read(id, &serde_json::from_value(entry).unwrap(), "shop").unwrap();
            versions.compare(recorded, None)[0].state.unwrap()
        };
        assert_eq!(state("secret/db#a", Some(7)), State::UpToDate);
        assert_eq!([Some(6), None].map(|version| state("secret/db#a", version)), [State::Unknown; 2]);
        assert_eq!(state("secret/gone#a", Some(7)), State::Missing);
        assert_eq!(state("secret/vault/db#a", Some(7)), State::Unknown);
        assert_eq!(state("secret/*#a", None), State::Unknown, "a new source may match its selector");
    }
}
