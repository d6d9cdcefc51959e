//! The namespaces that a source's annotations name, and how much of that a Mirror can say.

use std::collections::BTreeSet;

use super::{expression::Expression, inventory::Item, lookahead::Lookahead, pattern::as_pattern};
use crate::{
    base::{
        names::clip,
        namespace_pattern::NamespacePattern,
        selector::{Selector, Test},
    },
    copy::model::cached::CachedObject,
};

/// The most entries of one list that are read, and the most of them that are compiled.
const MAX_ENTRIES: usize = 2000;
const MAX_EXPRESSIONS: usize = 32;
/// A Mirror's selector may have this many requirements, each with this many values.
const MAX_REQUIREMENTS: usize = 64;
const MAX_VALUES: usize = 256;

/// The namespaces that match any of the patterns, any of the expressions, or the selector, and are not excluded.
#[derive(Default)]
pub struct NamespaceSet {
    patterns: BTreeSet<NamespacePattern>,
    expressions: Vec<Expression>,
    selector: Option<Selector>,
    pub excluded: BTreeSet<NamespacePattern>,
    /// Whether a part of the annotations could not be read, so that Reflector may match more.
    pub is_partial: bool,
}

/// Where a Mirror's copies go.
pub enum Destination {
    Patterns(BTreeSet<NamespacePattern>),
    Selector(Selector),
}

impl NamespaceSet {
    /// Reads the list in the annotation `key`, and the selector in `key-selector`. What cannot be read matches
    /// nothing, and gets a note.
    pub fn read(source: &Item, key: &str, notes: &mut Vec<String>) -> Self {
        let (list, selector) = (source.annotation(key), source.annotation(&format!("{key}-selector")));
        let mut set = Self::default();
        if list.is_empty() && selector.is_empty() {
            set.patterns.extend("*".parse());
            return set;
        }
        let entries: Vec<_> = list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect();
        // Another entry or the selector could let in what a lookahead keeps out, whereas an exclusion always wins.
        if let ([only], "") = (&entries[..], selector)
            && let Some((pattern, excluded)) = Lookahead::parse(only).and_then(|lookahead| lookahead.as_patterns())
        {
            return Self { patterns: [pattern].into(), excluded, ..set };
        }
        for (index, entry) in entries.into_iter().enumerate() {
            // An invalid entry makes Reflector fail before it looks at the later ones, or at the selector.
            if index >= MAX_ENTRIES || set.add(entry).is_none() {
                notes.push(format!(
                    "In {key}, `{}` is invalid, or is beyond what bumper can evaluate as Reflector does. That entry, \
                     the later ones and the selector are left out.",
                    clip(entry, 80)
                ));
                return Self { is_partial: true, ..set };
            }
        }
        if !selector.is_empty() {
            set.selector = parse_selector(selector);
            if set.selector.is_none() {
                set.is_partial = true;
                notes.push(format!("{key}-selector is left out, as bumper cannot read `{}`.", clip(selector, 80)));
            }
        }
        set
    }

    fn add(&mut self, entry: &str) -> Option<()> {
        match as_pattern(entry) {
            Some(pattern) => _ = self.patterns.insert(pattern),
            None if self.expressions.len() < MAX_EXPRESSIONS => self.expressions.push(Expression::compile(entry)?),
            None => return None,
        }
        Some(())
    }

    pub fn contains(&self, namespace: &CachedObject) -> bool {
        let name = &*namespace.id.name;
        if self.excluded.iter().any(|pattern| pattern.matches(name)) {
            return false;
        }
        self.patterns.iter().any(|pattern| pattern.matches(name))
            || self.expressions.iter().any(|expression| expression.matches(name))
            || self.selector.as_ref().is_some_and(|selector| selector.matches(|key| namespace.label(key)))
    }

    /// Whether every namespace that the pattern can ever match is in this set. The pattern's own `*` is taken as a
    /// letter here, which only a `*` of this set matches.
    fn covers(&self, pattern: &NamespacePattern) -> bool {
        let text = pattern.to_string();
        self.patterns.iter().any(|own| own.matches(&text))
            || pattern.name().is_some_and(|name| self.expressions.iter().any(|own| own.matches(name)))
    }

    fn is_everything(&self) -> bool {
        self.patterns.iter().any(|pattern| pattern.to_string() == "*")
    }

    fn is_only_patterns(&self) -> bool {
        self.expressions.is_empty() && self.selector.is_none()
    }

    /// Returns the selector that says the same as this whole set, if there is one.
    fn as_selector(&self) -> Option<Selector> {
        if self.is_everything() {
            return Some(Selector::default());
        }
        self.selector.clone().filter(|_| self.patterns.is_empty() && self.expressions.is_empty())
    }

    /// Returns a destination that is within both sets for ever, and whether it is all that they will ever share.
    /// The exclusions of both sets still have to be taken from it.
    pub fn intersect(&self, other: &Self) -> (Destination, bool) {
        if let Some(both) = self.as_selector().zip(other.as_selector()).and_then(|(a, b)| conjunction(a, &b)) {
            return (Destination::Selector(both), true);
        }
        let sides = [(self, other), (other, self)];
        let shared = sides.iter().flat_map(|(a, b)| a.patterns.iter().filter(|pattern| b.covers(pattern)));
        let is_exact = sides.iter().any(|(a, b)| {
            let is_decided =
                |pattern: &NamespacePattern| b.covers(pattern) || (pattern.name().is_some() && b.selector.is_none());
            a.is_only_patterns() && a.patterns.iter().all(is_decided)
        });
        (Destination::Patterns(shared.cloned().collect()), is_exact)
    }
}

/// Reflector drops an empty value from `in (a,)` and refuses `notin ()`, whereas bumper would match more with both.
fn parse_selector(text: &str) -> Option<Selector> {
    let selector: Selector = text.parse().ok()?;
    let has_empty_value = selector.requirements().any(|(_, test)| values(test).is_some_and(|it| it.contains("")));
    (!(has_empty_value && text.contains('('))).then_some(selector)
}

pub fn values(test: &Test) -> Option<&BTreeSet<String>> {
    match test {
        Test::In(values) | Test::NotIn(values) => Some(values),
        Test::Exists | Test::Absent => None,
    }
}

/// Returns the selector that requires both, unless it is too large for a Mirror.
fn conjunction(mut both: Selector, other: &Selector) -> Option<Selector> {
    for (key, test) in other.requirements() {
        both.require(key, test.clone()).ok()?;
    }
    let fits = both.requirements().count() <= MAX_REQUIREMENTS
        && both.requirements().filter_map(|(_, test)| values(test)).all(|values| values.len() <= MAX_VALUES);
    fits.then_some(both)
}
