//! A reference says which sources a dependent follows: one by name, those whose names match a pattern, or all that a
//! selector matches.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    pattern::Pattern,
    source::{MuteAnnotations, Source},
};
use crate::{
    base::{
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

/// The names that a pattern must not match. All of a dependent's patterns for one kind share one set.
pub type Exclusions = Option<Arc<BTreeSet<Name>>>;

#[derive(Clone, Debug)]
pub struct Reference {
    /// The reference's key in the record, such as `configmap/app#SqnZWC0n`.
    ///
    /// The part after `#` is a digest of every setting that affects what is recorded. Editing such a setting
    /// therefore makes a new reference, which is recorded without a bump.
    pub id: Name,
    /// The index of its watch in the watch plan. It is `None` for a Secret if the config does not follow Secrets.
    pub watch: Option<usize>,
    pub kind: SourceKind,
    pub namespace: Name,
    pub name_match: NameMatch,
    pub except: Exclusions,
    /// The keys that it follows, hashed and sorted for [`Source::digest`]. `None` means the whole source.
    pub keys: Option<Box<[Digest]>>,
    /// Whether the pod template uses the source without `optional`, so that pods cannot start if it is missing.
    pub required: bool,
    pub mute_rules: MuteRules,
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
    pub required: bool,
    pub mute_rules: MuteRules,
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
            required: false,
            mute_rules: MuteRules::default(),
        }
    }

    /// Binds the reference to a watch, and computes its id. Records store the id, so its form must never change.
    pub fn into_reference(self, content: Content, dependent_namespace: &Name, watch: Option<usize>) -> Reference {
        let namespace = self.namespace.unwrap_or_else(|| dependent_namespace.clone());
        let content = match content {
            Content::Data => "data",
            Content::All => "all",
        };
        let selector = self.selector.to_string();
        let keys = self.keys.iter().flatten().map(String::as_str);
        // A reference has keys or exclusions but never both, so they can share one place in the digest.
        let excluded = self.except.as_deref().into_iter().flatten().map(|name| &**name);
        let settings = Digest::of([content, &selector].into_iter().chain(keys).chain(excluded));
        let label = label(self.kind, &namespace, &self.name_match.text(), dependent_namespace);
        let keys = self.keys.map(|keys| keys.iter().map(|key| Source::key(key)).collect::<BTreeSet<_>>());
        Reference {
            id: format!("{label}#{}", settings.short()).into(),
            watch,
            kind: self.kind,
            namespace,
            name_match: self.name_match,
            except: self.except,
            keys: keys.map(|keys| keys.into_iter().collect()),
            required: self.required,
            mute_rules: self.mute_rules,
        }
    }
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
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Name(name) => Some(name),
            Self::Pattern(..) | Self::All => None,
        }
    }

    /// Whether it is written as exactly this name. A pattern can be too, since a name with a dot is read as a
    /// pattern.
    pub fn is_written_as(&self, name: &str) -> bool {
        match self {
            Self::Name(own) => **own == *name,
            Self::Pattern(pattern) => *pattern.text == *name,
            Self::All => false,
        }
    }

    /// Returns the form that ids and messages use: `name`, `~pattern` or `*`.
    pub fn text(&self) -> String {
        match self {
            Self::Name(name) => name.to_string(),
            Self::Pattern(pattern) => format!("~{}", pattern.text),
            Self::All => "*".into(),
        }
    }
}

impl Reference {
    /// Whether a source of this name belongs to the reference.
    pub fn covers(&self, name: &str) -> bool {
        match &self.name_match {
            NameMatch::Name(own) => **own == *name,
            NameMatch::Pattern(pattern) => {
                pattern.matches(name) && self.except.as_ref().is_none_or(|it| !it.contains(name))
            }
            NameMatch::All => true,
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
            reference.into_reference(content, &"home".into(), None).id.to_string()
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
