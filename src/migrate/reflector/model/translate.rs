//! Decides which Mirrors keep the copies that Reflector keeps.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    inventory::{Inventory, Item},
    manifest::{Section, Shape, automatic_mirror, hand_made_mirror, propagation},
    namespaces::{Destination, NamespaceSet},
};
use crate::{
    base::{
        names::{clip, is_key},
        namespace_pattern::NamespacePattern,
        object::SourceKind,
        well_known::ALLOWED_NAMESPACES,
    },
    copy::model::cached::{CachedObject, NamespacedName, PROPAGATION_LABEL},
    copy::model::policy::consents,
};

/// What keeps the copies of Secrets that teams have made by hand.
#[derive(Clone, Copy, PartialEq)]
pub enum HandMade {
    Mirrors,
    SecretPropagations,
}

/// Returns a section for each source that has Mirrors or notes, and for each copy whose source does not exist.
pub fn translate(inventory: &Inventory, controller_namespace: Option<&str>, hand_made: HandMade) -> Vec<Section> {
    let mut copies_by_source = BTreeMap::<_, Vec<_>>::new();
    let mut orphans = Vec::new();
    for copy in inventory.items.values() {
        match copy.claimed_source().map(|id| (copy.kind, id)).filter(|key| inventory.items.contains_key(key)) {
            Some(source) => copies_by_source.entry(source).or_default().push(copy),
            None if copy.is_reflection() && copy.object.mark.is_none() => {
                let claim = clip(copy.annotation("reflects"), 120);
                let note = format!("It is left out, as it reflects `{claim}`, which does not exist.");
                orphans.push(Section { title: copy.title(), notes: vec![note], ..Section::default() });
            }
            None => {}
        }
    }
    let sections = inventory.items.iter().map(|(key, source)| {
        let copies = copies_by_source.remove(key).unwrap_or_default();
        Translation { inventory, controller_namespace, hand_made, source }.section(&copies)
    });
    let is_empty = |it: &Section| it.notes.is_empty() && it.mirrors.is_empty() && it.propagations.is_empty();
    sections.filter(|section| !is_empty(section)).chain(orphans).collect()
}

/// The translation of one source.
struct Translation<'a> {
    inventory: &'a Inventory,
    controller_namespace: Option<&'a str>,
    hand_made: HandMade,
    source: &'a Item,
}

impl Translation<'_> {
    fn section(&self, copies: &[&Item]) -> Section {
        let source = self.source;
        let mut section = Section { title: source.title(), ..Section::default() };
        let is_allowed = source.is_true("reflection-allowed");
        // Reflector makes no automatic copies of a copy.
        let is_automatic = is_allowed && source.is_true("reflection-auto-enabled") && !source.is_reflection();
        if !is_automatic && copies.is_empty() {
            if is_allowed {
                section.notes.push("It allows hand-made copies but has none, so it gets no Mirror.".into());
            }
            return section;
        }
        if let Some(reason) = self.refusal().filter(|_| is_allowed) {
            section.notes.push(format!("It is left out with all of its copies, as {reason}."));
            return section;
        }

        let allowed = if is_allowed {
            NamespaceSet::read(source, "reflection-allowed-namespaces", &mut section.notes)
        } else {
            NamespaceSet::default()
        };
        let automatic =
            is_automatic.then(|| NamespaceSet::read(source, "reflection-auto-namespaces", &mut section.notes));
        let reached = automatic.as_ref().map(|it| self.add_automatic(&allowed, it, &mut section)).unwrap_or_default();

        let (mut hand_made, mut pulling) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for &copy in copies {
            let (id, title) = (&copy.object.id, copy.title());
            if id.name != source.object.id.name || !reached.contains(&*id.namespace) {
                if let Some(reason) = self.objection_to_hand_made(copy, &allowed, automatic.as_ref()) {
                    // A copy that has been taken over already has its Mirror.
                    if copy.object.mark.is_none() {
                        section.notes.push(format!("{title} is left out, as {reason}."));
                    }
                    continue;
                }
                if self.suits_propagation(copy) {
                    section.notes.extend(note_on_metadata(copy, &Shape::of(copy)));
                    section.propagations.push(propagation(source, copy));
                    pulling.insert(&*id.namespace);
                } else {
                    let shape = Shape::of_hand_made(source, copy);
                    section.notes.extend(note_on_metadata(copy, &shape));
                    hand_made.entry(shape).or_default().push(copy);
                }
            }
            if copy.object.data != source.object.data && copy.object.mark.is_none() {
                section.notes.push(format!("{title} has other data than its source, so it will be a Collision."));
            }
        }
        section.mirrors.extend(hand_made.iter().map(|(shape, copies)| hand_made_mirror(source, shape, copies)));
        section.notes.extend(self.note_on_consent(pulling));
        section
    }

    /// A SecretPropagation cannot change a Secret's type, nor take a copy from a Mirror.
    fn suits_propagation(&self, copy: &Item) -> bool {
        self.hand_made == HandMade::SecretPropagations
            && copy.kind == SourceKind::Secret
            && copy.object.r#type == self.source.object.r#type
            && copy.object.mark.is_none()
    }

    /// Says how the source's team shares it with these namespaces, unless it has. Only that team should write to it.
    fn note_on_consent(&self, mut namespaces: BTreeSet<&str>) -> Option<String> {
        let source = &self.source.object;
        namespaces.retain(|namespace| !consents(SourceKind::Secret, source, namespace));
        (!namespaces.is_empty()).then(|| {
            format!(
                "Its team must give it the label {PROPAGATION_LABEL}=original, and put {} into its annotation \
                 {ALLOWED_NAMESPACES}.",
                list(namespaces)
            )
        })
    }

    /// Says why no Mirror would copy the source.
    fn refusal(&self) -> Option<&'static str> {
        let object = &self.source.object;
        let r#type = object.r#type.as_deref().unwrap_or_default();
        if self.is_closed(&object.id.namespace) {
            Some("no Secret is copied out of bumper's namespace")
        } else if object.no_copy {
            Some("it has bumper.dev/no-copy")
        } else if r#type == "kubernetes.io/service-account-token" || r#type.starts_with("helm.sh") {
            Some("Secrets of its type are never copied")
        } else if &*object.id.name == "kube-root-ca.crt" {
            Some("every namespace has an object of this name already")
        } else {
            None
        }
    }

    /// Whether bumper refuses to copy the source's kind into and out of this namespace.
    fn is_closed(&self, namespace: &str) -> bool {
        self.source.kind == SourceKind::Secret && self.controller_namespace == Some(namespace)
    }

    /// Adds the Mirror for the automatic copies, and returns the namespaces that it reaches today.
    fn add_automatic(&self, allowed: &NamespaceSet, automatic: &NamespaceSet, section: &mut Section) -> BTreeSet<&str> {
        let (source, notes) = (self.source, &mut section.notes);
        let is_wanted = |namespace: &&CachedObject| {
            namespace.id.name != source.object.id.namespace
                && !self.is_closed(&namespace.id.name)
                && allowed.contains(namespace)
                && automatic.contains(namespace)
        };
        let wanted = self.inventory.namespaces.values().filter(is_wanted).map(|namespace| &*namespace.id.name);
        let has_own_mirror = |copy: &Item| {
            self.is_plain_copy(copy)
                && Shape::of_hand_made(source, copy).only_in.is_some()
                && self.objection_to_hand_made(copy, allowed, None).is_none()
        };
        let (served, wanted): (Vec<_>, Vec<_>) =
            wanted.partition(|it| self.namesake_in(it).is_some_and(has_own_mirror));
        // With `takeOver`, a Mirror could seize an object that is not a copy, so it must not reach such a namespace.
        let (reached, occupied): (BTreeSet<_>, BTreeSet<_>) = wanted
            .into_iter()
            .partition(|namespace| self.namesake_in(namespace).is_none_or(|it| self.is_plain_copy(it)));
        if !occupied.is_empty() {
            let names = list(occupied.iter().copied());
            notes.push(format!("The automatic copies leave out {names}, where a different object has this name."));
        }
        let empty: Vec<_> = reached.iter().copied().filter(|it| self.namesake_in(it).is_none()).collect();
        if !empty.is_empty() {
            notes.push(format!("The Mirror will create copies in {}, where Reflector has none.", list(empty)));
        }

        let (mut destination, is_exact) = allowed.intersect(automatic);
        if let Destination::Patterns(patterns) = &mut destination {
            self.complete(patterns, &reached, notes);
        }
        if matches!(&destination, Destination::Patterns(patterns) if patterns.is_empty()) {
            notes.push("No namespace is known to get an automatic copy today, so there is no Mirror for those.".into());
            return reached;
        }
        if !is_exact {
            notes.push(
                "A Mirror cannot say exactly what the annotations say, so it lists namespaces that match today. Add \
                 later ones yourself."
                    .into(),
            );
        }
        let mut excluded = &allowed.excluded | &automatic.excluded;
        excluded.extend(occupied.iter().chain(&served).flat_map(|name| name.parse()));
        section.mirrors.push(automatic_mirror(source, &destination, &excluded));
        reached
    }

    /// Keeps the `*` patterns, and puts the names of the reached namespaces that they miss in place of the other names.
    fn complete(&self, patterns: &mut BTreeSet<NamespacePattern>, reached: &BTreeSet<&str>, notes: &mut Vec<String>) {
        // A Mirror that names a missing namespace would never be Ready.
        let names = patterns.iter().filter_map(NamespacePattern::name);
        let missing: Vec<_> = names.filter(|name| !self.inventory.namespaces.contains_key(*name)).collect();
        if !missing.is_empty() {
            notes.push(format!("These namespaces do not exist, and are left out: {}.", list(missing)));
        }
        patterns.retain(|pattern| pattern.name().is_none());
        let missed = reached.iter().filter(|name| !patterns.iter().any(|pattern| pattern.matches(name)));
        let missed: Vec<NamespacePattern> = missed.flat_map(|name| name.parse()).collect();
        patterns.extend(missed);
    }

    fn namesake_in(&self, namespace: &str) -> Option<&Item> {
        let id = NamespacedName { namespace: namespace.into(), name: self.source.object.id.name.clone() };
        self.inventory.get(self.source.kind, id)
    }

    /// Whether the object is a copy of the source that the Mirror for automatic copies can take over in place.
    fn is_plain_copy(&self, item: &Item) -> bool {
        item.claimed_source().as_ref() == Some(&self.source.object.id)
            && Shape::of(item) == Shape::of(self.source)
            && !has_controller(item)
    }

    /// Says why a copy that is not among the automatic ones gets no Mirror either.
    fn objection_to_hand_made(
        &self,
        copy: &Item,
        allowed: &NamespaceSet,
        automatic: Option<&NamespaceSet>,
    ) -> Option<&'static str> {
        let CachedObject { id, r#type, .. } = &copy.object;
        if *id == self.source.object.id {
            Some("it reflects itself")
        } else if self.is_closed(&id.namespace) {
            Some("no Secret is copied into bumper's namespace")
        } else if !self.inventory.namespaces.get(&id.namespace).is_some_and(|it| allowed.contains(it)) {
            Some(if allowed.is_partial {
                "bumper cannot tell whether the source allows its namespace"
            } else {
                "its namespace is not among those that the source allows"
            })
        } else if has_controller(copy) {
            Some("a controller owns it")
        } else if copy.is_true("auto-reflects") {
            Some(if automatic.is_some_and(|set| set.is_partial) {
                "bumper cannot tell whether the source asks for this automatic copy"
            } else {
                "it is an automatic copy, but not one that the source asks for"
            })
        } else if r#type.as_deref().is_some_and(|name| !is_key(name) || name.ends_with("/service-account-token")) {
            Some("a Mirror cannot give a copy its type")
        } else {
            None
        }
    }
}

/// Names the labels and annotations of a hand-made copy that its owner does not carry.
fn note_on_metadata(copy: &Item, shape: &Shape) -> Option<String> {
    let keys = match shape.only_in {
        Some(_) => list(copy.own.unfit.iter().map(String::as_str)),
        None => list(copy.own.keys()),
    };
    (!keys.is_empty()).then(|| {
        let (title, keys) = (copy.title(), clip(&keys, 1000));
        format!("{title} keeps these labels and annotations, but lacks them if bumper has to create it again: {keys}.")
    })
}

fn has_controller(item: &Item) -> bool {
    item.object.owner_references.iter().any(|reference| reference["controller"] == true)
}

fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().collect::<Vec<_>>().join(", ")
}
