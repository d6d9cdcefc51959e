//! A reference says which sources a dependent follows: one by name, those whose names match a pattern, or all that a
//! selector matches.

use std::{collections::BTreeSet, ops::Deref, sync::Arc};

use super::{
    pattern::Pattern,
    record::{Entry, ListedKeys, MAX_LISTED_KEYS, Record},
    source::{MuteAnnotations, Source},
    watch_plan::SourceWatchId,
};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::Digest,
        object::{Name, SourceKind},
        selector::Selector,
    },
    rule::Content,
};

/// The most sources that one dependent may follow under one rule.
pub const MAX_SOURCES: usize = 500;

/// How a reference picks sources by their names.
#[derive(Clone, Debug)]
pub enum NameMatch {
    Name(Name),
    Pattern(Arc<Pattern>),
    All,
}

/// Which of Reloader's annotations on a source this reference obeys. `bumper.dev/ignore` is always obeyed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MuteRules {
    /// A source that has Reloader's `ignore` annotation causes no bump.
    pub reloader_ignore: bool,
    /// A source causes a bump only if it has Reloader's `match` annotation.
    pub reloader_match: bool,
}

/// A field of the rule that narrows the sources which a dependent chooses for itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Narrowing {
    /// `sourceKinds` leaves this kind out, so the reference has no watch.
    Kinds,
    /// `sourceSelector` applies, so a source that seems absent may only lack the labels.
    Selector,
}

/// The names that a pattern must not match. All of a dependent's patterns for one kind share one set.
pub type Exclusions = Option<Arc<BTreeSet<Name>>>;

/// The text that follows the `#` in the id of a reference.
type Fingerprint = [u8; 8];

#[derive(Clone, Debug)]
pub struct Reference {
    /// The reference's key in the record, such as `configmap/app#SqnZWC0n`.
    ///
    /// The part after `#` is a digest of every setting that affects what is recorded. Editing such a setting
    /// therefore makes a new reference, which is recorded without a bump.
    pub id: Name,
    pattern: Option<Arc<Pattern>>,
    settings: Arc<Settings>,
}

/// All that a reference says apart from the names of its sources. Most references of a dependent say the same here,
/// and sharing it saves much of the index's memory. Its fields read as the reference's own.
#[derive(Debug, PartialEq)]
pub struct Settings {
    /// What would follow the `#` under the settings in [`Reference::other_settings`].
    comparable_fingerprints: [Fingerprint; 3],
    /// The index of its watch in the watch plan. It is `None` if the config does not follow this kind of source.
    pub watch: Option<SourceWatchId>,
    pub kind: SourceKind,
    pub namespace: Name,
    pub except: Exclusions,
    /// The keys that it follows, hashed and sorted for [`Source::digest`]. `None` means the whole source.
    pub keys: Option<Box<[Digest]>>,
    /// The keys that reach the pods, if `subPath` mounts make those fewer than `keys`. Only their changes cause a bump.
    /// They are kept apart from `keys`, because existing records have ids and digests that were made from those.
    pub mounted_keys: Option<Box<[Digest]>>,
    /// Whether a user has listed those keys. Otherwise they change only with the pod template.
    pub has_listed_keys: bool,
    /// Whether the pod template uses the source without `optional`, so that pods cannot start if it is missing.
    pub required: bool,
    pub mute_rules: MuteRules,
    pub narrowing: Option<Narrowing>,
    /// The annotation that lists it, if nothing else vouches for its name. A missing source may then be a typo.
    pub listed_in: Option<&'static str>,
}

/// A reference as it is read from a dependent, before it is tied to a watch.
pub struct UnboundReference {
    pub kind: SourceKind,
    pub selector: Selector,
    /// The namespace of the sources. `None` means the dependent's own namespace.
    pub namespace: Option<Name>,
    pub name_match: NameMatch,
    pub except: Exclusions,
    pub keys: Option<BTreeSet<String>>,
    pub mounted_keys: Option<BTreeSet<String>>,
    pub has_listed_keys: bool,
    pub required: bool,
    pub mute_rules: MuteRules,
    pub narrowing: Option<Narrowing>,
    pub listed_in: Option<&'static str>,
}

impl UnboundReference {
    /// Makes a reference to whole sources in the dependent's own namespace.
    pub fn new(kind: SourceKind, name_match: NameMatch) -> Self {
        Self {
            kind,
            selector: Selector::default(),
            namespace: None,
            name_match,
            except: None,
            keys: None,
            mounted_keys: None,
            has_listed_keys: false,
            required: false,
            mute_rules: MuteRules::default(),
            narrowing: None,
            listed_in: None,
        }
    }

    /// Binds the reference to a watch, and computes its id. Records store the id, so its form must never change.
    pub fn into_reference(
        self,
        fingerprints: &mut Fingerprints,
        dependent_namespace: &Name,
        watch: Option<SourceWatchId>,
    ) -> Reference {
        let (fingerprint, comparable_fingerprints) = fingerprints.of(&self);
        let namespace = self.namespace.unwrap_or_else(|| dependent_namespace.clone());
        let label = label(self.kind, &namespace, &self.name_match.text(), dependent_namespace);
        let settings = Settings {
            comparable_fingerprints,
            watch,
            kind: self.kind,
            namespace,
            except: self.except,
            mounted_keys: self
                .mounted_keys
                .as_ref()
                .filter(|mounted| Some(*mounted) != self.keys.as_ref())
                .map(Source::keys),
            keys: self.keys.as_ref().map(Source::keys),
            has_listed_keys: self.has_listed_keys,
            required: self.required,
            mute_rules: self.mute_rules,
            narrowing: self.narrowing,
            listed_in: self.listed_in,
        };
        let pattern = match self.name_match {
            NameMatch::Pattern(pattern) => Some(pattern),
            NameMatch::Name(_) | NameMatch::All => None,
        };
        Reference { id: format!("{label}#{fingerprint}").into(), pattern, settings: Arc::new(settings) }
    }

    fn fingerprint(&self, content: Content, keys: Option<&BTreeSet<String>>) -> String {
        let content = match content {
            Content::Data => "data",
            Content::All => "all",
        };
        let selector = self.selector.to_string();
        let keys = keys.into_iter().flatten().map(String::as_str);
        // A reference has keys or exclusions but never both, so they can share one place in the digest.
        let excluded = self.except.as_deref().into_iter().flatten().map(|name| &**name);
        Digest::of([content, &selector].into_iter().chain(keys).chain(excluded)).short()
    }
}

/// Computes the fingerprints of one dependent's references. Its patterns share their exclusions, which can be many, so
/// the latest result is used again where it fits.
pub struct Fingerprints {
    content: Content,
    latest: Option<(Fingerprinted, (String, [Fingerprint; 3]))>,
}

/// The selector, the keys and the exclusions of a reference.
type Fingerprinted = (Selector, Option<BTreeSet<String>>, Exclusions);

impl Fingerprints {
    pub fn new(content: Content) -> Self {
        Self { content, latest: None }
    }

    /// Returns the reference's own fingerprint, and those that it would have under [`other_settings`].
    fn of(&mut self, reference: &UnboundReference) -> (String, [Fingerprint; 3]) {
        let input = (reference.selector.clone(), reference.keys.clone(), reference.except.clone());
        self.latest.take_if(|(latest, _)| *latest != input);
        let (_, result) = self.latest.get_or_insert_with(|| {
            let keys = reference.keys.as_ref();
            let comparable = other_settings(self.content, keys)
                .map(|(content, keys)| reference.fingerprint(content, keys).as_bytes().try_into().unwrap_or_default());
            (input, (reference.fingerprint(self.content, keys), comparable))
        });
        result.clone()
    }
}

/// The other kind of `content` with the same keys, and both kinds with the whole source.
fn other_settings<K: Copy>(content: Content, keys: Option<K>) -> [(Content, Option<K>); 3] {
    let other_content = if content == Content::Data { Content::All } else { Content::Data };
    [(other_content, keys), (other_content, None), (content, None)]
}

/// Names a source as `configmap/app`, or as `configmap/platform/app` if it is not in the dependent's namespace.
fn label(kind: SourceKind, namespace: &str, name: &str, dependent_namespace: &str) -> String {
    if namespace == dependent_namespace {
        format!("{}/{name}", kind.lowercase())
    } else {
        format!("{}/{namespace}/{name}", kind.lowercase())
    }
}

impl NameMatch {
    /// Returns the form that ids and messages use: `name`, `~pattern` or `*`.
    fn text(&self) -> String {
        match self {
            Self::Name(name) => name.to_string(),
            Self::Pattern(pattern) => format!("~{}", pattern.text),
            Self::All => "*".into(),
        }
    }
}

impl Deref for Reference {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl Reference {
    /// Names one of its sources.
    pub fn source_key(&self, name: &Name) -> SourceKey {
        SourceKey { kind: self.kind, namespace: self.namespace.clone(), name: name.clone() }
    }

    /// The name of its source. A pattern or a selector has none.
    pub fn name(&self) -> Option<&str> {
        // The id holds the name, so it is not kept a second time.
        let (label, _) = self.id.rsplit_once('#').filter(|_| self.pattern.is_none())?;
        label.rsplit('/').next().filter(|name| *name != "*")
    }

    /// Returns the form that ids and messages use: `name`, `~pattern` or `*`.
    pub fn name_text(&self) -> String {
        match &self.pattern {
            Some(pattern) => NameMatch::Pattern(pattern.clone()).text(),
            None => self.name().unwrap_or("*").into(),
        }
    }

    /// Whether it is written as exactly this name. A pattern can be too, since a name with a dot is read as a
    /// pattern.
    pub fn is_written_as(&self, name: &str) -> bool {
        self.name() == Some(name) || self.pattern.as_ref().is_some_and(|pattern| *pattern.text == *name)
    }

    /// Shares the other reference's settings, if they are equal to its own.
    pub fn share_settings(&mut self, other: &Self) {
        if self.settings == other.settings {
            self.settings = other.settings.clone();
        }
    }

    /// The settings, apart from its own, under which an earlier digest of its sources can still be checked.
    pub fn other_settings(&self, content: Content) -> [(Content, Option<&[Digest]>); 3] {
        other_settings(content, self.keys.as_deref())
    }

    /// Returns its entry in a record. If there is none, it inherits the entry that it had before a release, under one
    /// of [`Self::other_settings`], or with another list of keys. A change that was still owed then is not lost.
    pub fn entry_in<'r>(&self, record: &'r Record) -> Option<&'r Entry> {
        record.refs.get(&self.id).or(record.earlier.get(&self.id)).or_else(|| {
            let (label, _) = self.id.rsplit_once('#')?;
            let mut fingerprints = self.comparable_fingerprints.iter().flat_map(|bytes| str::from_utf8(bytes));
            fingerprints.find_map(|fingerprint| record.refs.get(&format!("{label}#{fingerprint}"))).or_else(|| {
                let mut with_keys = record
                    .refs
                    .iter()
                    .filter(|(_, it)| it.keys.as_ref().is_some_and(|keys| keys.of == self.whole_fingerprint()));
                Some(with_keys.find(|(id, _)| id.rsplit_once('#').is_some_and(|(other, _)| other == label))?.1)
            })
        })
    }

    /// The list of keys that its entry keeps.
    pub fn listed_keys(&self) -> Option<Box<ListedKeys>> {
        let keys = self.keys.as_ref().filter(|keys| self.has_listed_keys && keys.len() <= MAX_LISTED_KEYS)?;
        Some(Box::new(ListedKeys { names: keys.clone(), of: self.whole_fingerprint().into() }))
    }

    /// What would follow the `#` if it covered all keys.
    fn whole_fingerprint(&self) -> &str {
        let [.., whole] = &self.comparable_fingerprints;
        str::from_utf8(whole).unwrap_or_default()
    }

    /// Whether a source of this name belongs to the reference.
    pub fn covers(&self, name: &str) -> bool {
        match &self.pattern {
            Some(pattern) => pattern.matches(name) && self.except.as_ref().is_none_or(|it| !it.contains(name)),
            None => self.name().is_none_or(|own| own == name),
        }
    }

    /// Names one of its sources for a record or a message, such as `configmap/app`.
    pub fn label(&self, name: &str, dependent_namespace: &str) -> String {
        label(self.kind, &self.namespace, name, dependent_namespace)
    }

    /// Whether a source with these annotations may change without causing a bump.
    pub fn mutes(&self, mute_annotations: MuteAnnotations) -> bool {
        mute_annotations.ignore
            || (self.mute_rules.reloader_ignore && mute_annotations.reloader_ignore)
            || (self.mute_rules.reloader_match && !mute_annotations.reloader_match)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_frozen() {
        let id = |reference: UnboundReference, content| {
            reference.into_reference(&mut Fingerprints::new(content), &"home".into(), None).id.to_string()
        };
        let named = || UnboundReference::new(SourceKind::ConfigMap, NameMatch::Name("app".into()));
        let keyed = UnboundReference { keys: Some(["b".into(), "a".into()].into()), ..named() };
        let selected = UnboundReference {
            selector: "b,a=1".parse().unwrap(),
            namespace: Some("far".into()),
            ..UnboundReference::new(SourceKind::Secret, NameMatch::All)
        };
        let pattern = UnboundReference::new(SourceKind::ConfigMap, NameMatch::Pattern(Pattern::new("a.*").into()));
        assert_eq!(id(named(), Content::Data), "configmap/app#SqnZWC0n");
        assert_eq!(id(keyed, Content::Data), "configmap/app#ujhay_CH");
        assert_eq!(id(selected, Content::All), "secret/far/*#IqkwKSr1");
        assert_eq!(id(pattern, Content::Data), "configmap/~a.*#SqnZWC0n");
    }
}
