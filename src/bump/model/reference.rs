//! One thing that a dependent asks for: a name, a pattern, or all that a selector matches.

use std::{collections::BTreeSet, sync::Arc};

use regex::bytes::Regex;

use super::source::{MuteAnnotations, Source};
use crate::{
    base::{
        digest::Digest,
        object::{Name, SourceKind},
        selector::Selector,
    },
    rule::Content,
};

pub const MAX_SOURCES: usize = 500;

#[derive(Clone, Debug)]
pub enum NameMatch {
    Name(Name),
    /// The pattern as it was written, and compiled to match whole names.
    Pattern(Name, Regex),
    All,
}

/// Which of a source's annotations, beside `bumper.dev/ignore`, keep its changes from bumping.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MuteRules {
    pub reloader_ignore: bool,
    pub reloader_match: bool,
}

/// The names that a pattern leaves out, shared among a dependent's patterns.
pub type Exclusions = Option<Arc<BTreeSet<Name>>>;

#[derive(Clone, Debug)]
pub struct Reference {
    /// Its key in the record. It fingerprints all that shapes the digest, so a reference that
    /// asks for something else is a new one, and is adopted.
    pub id: Name,
    /// `None` for a Secret while Secrets are not followed.
    pub watch: Option<usize>,
    pub kind: SourceKind,
    pub namespace: Name,
    pub name_match: NameMatch,
    pub except: Exclusions,
    /// Sorted, as [`Source::digest`] wants them. `None` is the whole source.
    pub keys: Option<Box<[Digest]>>,
    /// Whether pods cannot start without it.
    pub required: bool,
    pub mute_rules: MuteRules,
}

/// A reference as it is read from a dependent, before it is tied to a watch.
pub struct UnboundReference {
    pub kind: SourceKind,
    pub selector: Selector,
    /// `None` is the dependent's own.
    pub namespace: Option<Name>,
    pub name_match: NameMatch,
    pub except: Exclusions,
    pub keys: Option<BTreeSet<String>>,
    pub required: bool,
    pub mute_rules: MuteRules,
}

impl UnboundReference {
    /// The whole of a source in the dependent's namespace.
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

    pub fn into_reference(self, content: Content, dependent_namespace: &Name, watch: Option<usize>) -> Reference {
        let namespace = self.namespace.unwrap_or_else(|| dependent_namespace.clone());
        let content = match content {
            Content::Data => "data",
            Content::All => "all",
        };
        let selector = self.selector.to_string();
        let keys = self.keys.iter().flatten().map(String::as_str);
        // A reference has keys or exceptions, never both.
        let narrowing = keys.chain(self.except.as_deref().into_iter().flatten().map(|name| &**name));
        let fingerprint = Digest::of([content, &selector].into_iter().chain(narrowing)).short();
        let keys = self.keys.map(|keys| keys.iter().map(|key| Source::key(key)).collect::<BTreeSet<_>>());
        Reference {
            id: format!("{}#{fingerprint}", label(self.kind, &namespace, &self.name_match.text(), dependent_namespace))
                .into(),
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

/// `configmap/app`, or `configmap/platform/app` as seen from another namespace.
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

    /// Whether it is written as just this name.
    pub fn is_written_as(&self, name: &str) -> bool {
        matches!(self, Self::Name(text) | Self::Pattern(text, _) if **text == *name)
    }

    pub fn text(&self) -> String {
        match self {
            Self::Name(name) => name.to_string(),
            Self::Pattern(pattern, _) => format!("~{pattern}"),
            Self::All => "*".into(),
        }
    }
}

impl Reference {
    pub fn covers(&self, name: &str) -> bool {
        match &self.name_match {
            NameMatch::Name(own) => **own == *name,
            NameMatch::Pattern(_, regex) => {
                regex.is_match(name.as_bytes()) && self.except.as_ref().is_none_or(|it| !it.contains(name))
            }
            NameMatch::All => true,
        }
    }

    /// How to call one of its sources, for a dependent in the namespace `home`.
    pub fn label(&self, name: &str, dependent_namespace: &str) -> String {
        label(self.kind, &self.namespace, name, dependent_namespace)
    }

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
        let pattern =
            UnboundReference::new(SourceKind::ConfigMap, NameMatch::Pattern("a.*".into(), Regex::new("a.*").unwrap()));
        assert_eq!(id(named(), Content::Data), "configmap/app#SqnZWC0n");
        assert_eq!(id(keyed, Content::Data), "configmap/app#ujhay_CH");
        assert_eq!(id(selected, Content::All), "secret/far/*#IqkwKSr1");
        assert_eq!(id(pattern, Content::Data), "configmap/~a.*#SqnZWC0n");
    }
}
