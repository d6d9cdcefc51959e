//! A Kubernetes object of any kind, as JSON.
//!
//! The accessors treat a field that is missing, or has the wrong type, as empty. One malformed object must not stop
//! a list or a watch.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::well_known;

/// The name under which bumper's writes appear in an object's `managedFields`.
pub const FIELD_MANAGER: &str = "bumper";

/// A namespace or an object's name. The namespace of a cluster-scoped object is empty.
pub type Name = Arc<str>;

/// Declares a type for one kind of text that the API server makes up, so that it cannot pass for a name.
macro_rules! opaque_text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Arc<str>);

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                self
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self)
            }
        }
    };
}

opaque_text! {
    /// Tells an object from every other, also from an earlier one of the same name.
    Uid
}

opaque_text! {
    /// A `resourceVersion` exactly as the API server sent it, which a write sends back as its precondition.
    ResourceVersion
}

/// A `resourceVersion` as a number, so that two can be ordered. A version that is not a number becomes 0, which says
/// nothing about order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u64);

impl Version {
    pub fn parse(text: &str) -> Self {
        Self(text.parse().unwrap_or(0))
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Object(pub Value);

impl Object {
    /// Decodes an object from JSON. If it is nested too deeply to decode, only its name, namespace, uid and version
    /// are kept.
    pub fn decode(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Shallow {
            metadata: Identity,
        }
        #[derive(Default, Deserialize, Serialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Identity {
            name: String,
            namespace: String,
            uid: String,
            resource_version: String,
        }

        if let Ok(value) = serde_json::from_slice(json) {
            return Some(Self(value));
        }
        let Shallow { metadata } = serde_json::from_slice(json).ok()?;
        let object = Self(json!({ "metadata": metadata }));
        tracing::warn!(?object, "ignoring the content of an object that is nested too deeply");
        Some(object)
    }

    fn meta(&self, field: &str) -> &str {
        self.0["metadata"][field].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.meta("name")
    }

    pub fn namespace(&self) -> &str {
        self.meta("namespace")
    }

    pub fn uid(&self) -> &str {
        self.meta("uid")
    }

    pub fn resource_version(&self) -> &str {
        self.meta("resourceVersion")
    }

    pub fn version(&self) -> Version {
        Version::parse(self.resource_version())
    }

    pub fn generation(&self) -> i64 {
        self.0["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        !self.meta("deletionTimestamp").is_empty()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        elements(&self.0["metadata"]["finalizers"]).filter_map(Value::as_str)
    }

    pub fn labels(&self) -> Strings<'_> {
        Strings(&self.0["metadata"]["labels"])
    }

    pub fn annotations(&self) -> Strings<'_> {
        Strings(&self.0["metadata"]["annotations"])
    }

    /// The entries of `managedFields` that belong to one field manager.
    pub fn fields_managed_by(&self, manager: &str) -> impl Iterator<Item = &Value> {
        elements(&self.0["metadata"]["managedFields"]).filter(move |entry| entry["manager"] == manager)
    }

    /// Whether it has `bumper.dev/pause`. Whoever wrote a value that cannot be read wanted no restart, so that pauses too.
    pub fn is_paused(&self) -> bool {
        let (annotations, key) = (self.annotations(), well_known::PAUSE);
        annotations.get(key).is_some() && annotations.flag(key) != Some(false)
    }
}

/// Shows only the namespace and the name, so that `{:?}` cannot leak the content of a Secret.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace(), self.name())
    }
}

/// What a watch reports.
///
/// A list arrives as `Listing`, a `Listed` for each object, and `Synced`. It reports no deletions: an object that
/// was not listed by the time of `Synced` no longer exists.
#[derive(Clone, Debug)]
pub enum Update {
    /// A list is about to be requested. If an earlier list did not finish, its objects prove nothing.
    Listing,
    /// The list contains this object.
    Listed(Object),
    /// The list is complete, and shows the cluster at this version.
    Synced(Version),
    /// The object was created or changed.
    Applied(Object),
    /// The object was deleted, or no longer matches the selector.
    Deleted(Object),
    /// A request failed, and will be retried.
    Failed,
}

/// A JSON value read as a map of strings, such as labels or `data`.
#[derive(Clone, Copy)]
pub struct Strings<'a>(pub &'a Value);

impl<'a> Strings<'a> {
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0[key].as_str()
    }

    pub fn is_true(self, key: &str) -> bool {
        self.get(key) == Some("true")
    }

    /// Reads "true" or "false", in any letter case. Any other value gives `None`, as a missing one does.
    pub fn flag(self, key: &str) -> Option<bool> {
        self.get(key)?.trim().to_ascii_lowercase().parse().ok()
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let entries = self.0.as_object().into_iter().flatten();
        entries.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }
}

/// Returns the elements of a JSON array. Any other value has no elements.
pub fn elements(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A kind, and the name under which the API serves it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
    pub plural: String,
}

impl Kind {
    pub fn new(api_version: &str, name: &str, plural: &str) -> Self {
        Self { api_version: api_version.into(), name: name.into(), plural: plural.into() }
    }

    /// Guesses the plural by adding an `s`. The guess serves until discovery gives the real plural.
    pub fn guess(api_version: &str, name: &str) -> Self {
        Self::new(api_version, name, &format!("{}s", name.to_lowercase()))
    }

    pub fn namespace() -> Self {
        Self::new("v1", "Namespace", "namespaces")
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether the two are the same kind, even if their API versions differ.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.group() == other.group() && self.name == other.name
    }

    /// Returns the name of the resource as kubectl spells it, such as `configmaps` or `deployments.apps`.
    pub fn resource(&self) -> String {
        match self.group() {
            "" => self.plural.clone(),
            group => format!("{}.{group}", self.plural),
        }
    }
}

/// The kinds that hold configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

impl SourceKind {
    pub const ALL: [Self; 2] = [Self::ConfigMap, Self::Secret];

    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }

    pub fn lowercase(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
        }
    }

    pub fn kind(self) -> Kind {
        Kind::guess("v1", self.name())
    }

    /// Returns the field selector for lists and watches. It leaves out Helm's release Secrets, which are large and
    /// many.
    pub fn field_selector(self) -> &'static str {
        match self {
            Self::ConfigMap => "",
            Self::Secret => "type!=helm.sh/release.v1",
        }
    }
}

/// The identity of one object, enough to attach an Event to it.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectRef {
    pub kind: Kind,
    pub namespace: Name,
    pub name: Name,
    pub uid: Uid,
}

impl ObjectRef {
    /// See [`spell`].
    pub fn label(&self, home: &str) -> String {
        spell(&self.kind.name, &self.namespace, &self.name, home)
    }

    pub fn of(kind: Kind, object: &Object) -> Self {
        Self { kind, namespace: object.namespace().into(), name: object.name().into(), uid: object.uid().into() }
    }
}

/// Lists objects for a message that will be read in `namespace`. Those elsewhere belong to other tenants, and are only
/// counted.
pub fn list_for_namespace(namespace: &str, objects: &[ObjectRef]) -> String {
    const MAX_NAMED: usize = 5;
    let (own, foreign): (Vec<_>, Vec<_>) = objects.iter().partition(|object| *object.namespace == *namespace);
    let mut parts: Vec<_> = own.iter().take(MAX_NAMED).map(|it| it.label(namespace)).collect();
    if own.len() > MAX_NAMED {
        parts.push(format!("{} more", own.len() - MAX_NAMED));
    }
    match foreign.len() {
        0 => {}
        1 => parts.push("1 dependent in another namespace".into()),
        count => parts.push(format!("{count} dependents in other namespaces")),
    }
    parts.join(", ")
}

/// Names an object for a person, as kubectl does. Its namespace stands in the middle, unless that is the reader's `home`.
pub fn spell(kind: &str, namespace: &str, name: &str, home: &str) -> String {
    let kind = kind.to_lowercase();
    if namespace.is_empty() || namespace == home {
        format!("{kind}/{name}")
    } else {
        format!("{kind}/{namespace}/{name}")
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{}/{}", self.kind.name, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind.name, self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_too_deep_to_decode_keeps_its_identity() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let json = format!(r#"{{"metadata":{{"name":"a","resourceVersion":"7"}},"spec":{deep}}}"#);
        let object = Object::decode(json.as_bytes()).unwrap();
        assert_eq!((object.name(), object.version()), ("a", Version(7)));
    }

    #[test]
    fn accessors_tolerate_any_shape() {
        for value in [json!(null), json!([1]), json!({"metadata": {"name": 1, "labels": [2]}})] {
            let object = Object(value);
            assert_eq!((object.name(), object.labels().iter().count()), ("", 0));
        }
    }
}
