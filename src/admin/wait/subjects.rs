//! Which dependents a wait is about.

use std::collections::BTreeSet;

use crate::{
    admin::{inspect::source, session::Session, view::dependent::DependentView},
    base::{
        copy_link::SourceKey,
        object::{Kind, Name, Object, ObjectRef, SourceKind},
    },
    copy::model::cached::NamespacedName,
};

/// Beyond this many namespaces, one watch of the whole cluster is cheaper than one for each.
const MAX_SEPARATE_NAMESPACES: usize = 20;

pub struct Subjects {
    /// The objects that the user named. If there are none, every dependent in `namespaces` is meant.
    pub named: Vec<Named>,
    /// Where the dependents can be. `None` means anywhere.
    pub namespaces: Option<BTreeSet<Name>>,
    /// Says which copies could not be followed.
    pub notes: BTreeSet<String>,
}

pub enum Named {
    Dependent(ObjectRef),
    Source {
        source: ObjectRef,
        kind: SourceKind,
        /// The source itself, and its direct and indirect copies.
        places: BTreeSet<NamespacedName>,
    },
}

impl Subjects {
    /// `namespace` is the one that the user chose, or `None` for all.
    pub async fn find(session: &Session, namespace: Option<&str>, objects: Vec<(Kind, Object)>) -> Self {
        let mut namespaces: BTreeSet<Name> = namespace.map(Name::from).into_iter().collect();
        let (mut named, mut notes, mut is_anywhere) = (Vec::new(), BTreeSet::new(), namespace.is_none());
        for (kind, object) in objects {
            let source_kind = SourceKind::ALL.into_iter().find(|source| source.kind() == kind);
            let reference = ObjectRef::of(kind, &object);
            let Some(kind) = source_kind else {
                is_anywhere |= object.namespace().is_empty();
                named.push(Named::Dependent(reference));
                continue;
            };
            let (places, unknowns) = source::places(session, kind, &object).await;
            notes.extend(
                unknowns
                    .iter()
                    .map(|why| format!("Copies of {} may be left out: {why}.", reference.label(object.namespace()))),
            );
            let own_namespaces = places.iter().map(|place| place.namespace.clone()).collect();
            is_anywhere |= source::has_cross_namespace_references(&session.config, kind, &own_namespaces);
            namespaces.extend(own_namespaces);
            named.push(Named::Source { source: reference, kind, places });
        }
        is_anywhere |= namespaces.len() > MAX_SEPARATE_NAMESPACES;
        Self { named, namespaces: (!is_anywhere).then_some(namespaces), notes }
    }

    /// Whether the user has named this source, or one of which it is a copy.
    pub fn names(&self, source: &SourceKey) -> bool {
        let id = NamespacedName::new(&source.namespace, &source.name);
        self.named.iter().any(|named| match named {
            Named::Source { kind, places, .. } => *kind == source.kind && places.contains(&id),
            Named::Dependent(_) => false,
        })
    }

    /// Whether an object of this kind can be among the subjects.
    pub fn may_include(&self, kind: &Kind) -> bool {
        self.named.is_empty()
            || self.named.iter().any(|named| match named {
                Named::Dependent(dependent) => dependent.kind.is_same_as(kind),
                Named::Source { .. } => true,
            })
    }
}

impl Named {
    pub fn object(&self) -> &ObjectRef {
        match self {
            Self::Dependent(object) | Self::Source { source: object, .. } => object,
        }
    }

    pub fn stands_for(&self, dependent: DependentView<'_>) -> bool {
        let (kind, key) = (dependent.kind(), dependent.status.key);
        match self {
            Self::Dependent(it) => it.kind.is_same_as(kind) && it.namespace == key.namespace && it.name == key.name,
            Self::Source { kind, places, .. } => {
                dependent.references().filter(|it| it.watch.is_some()).any(|reference| {
                    let first = NamespacedName::new(&reference.namespace, "");
                    let mut nearby = places.range(first..).take_while(|place| place.namespace == reference.namespace);
                    reference.kind == *kind && nearby.any(|place| reference.covers(&place.name))
                })
            }
        }
    }
}
