//! What the observer writes down, and all that the judge gets to see.

use std::time::Instant;

use crate::support::kubelet::Pod;
use crate::support::pins::PINS;
use crate::support::{Kind, POD, Value, json};

/// The label by which the Mirrors select their sources.
pub const SHARED: &str = "example.com/shared";

/// The annotation that the test puts on a source before it deletes it, so that the history tells who did.
pub const DOOMED: &str = "example.com/doomed";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cluster {
    /// Where bumper and all dependents are.
    Home,
    Edge,
}

#[derive(Clone, PartialEq)]
pub struct Id {
    pub cluster: Cluster,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn new(cluster: Cluster, kind: Kind, namespace: &str, name: &str) -> Self {
        Self { cluster, kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(cluster: Cluster, kind: Kind, object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self::new(cluster, kind, text("namespace"), text("name"))
    }

    /// Objects that bear on each other have names that are equal up to the first hyphen.
    pub fn group(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(&self.namespace), self.name)
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {} {}/{}", self.cluster, self.kind.name, self.namespace, self.name)
    }
}

/// One state of one object. bumper's record and its marks on copies are not part of it.
#[derive(Clone)]
pub struct Version {
    pub id: Id,
    /// The resourceVersion, which orders all writes to one cluster.
    pub revision: u64,
    /// When the observer saw it.
    pub at: Instant,
    pub deleted: bool,
    /// That of a pod is what its containers have read.
    pub data: Value,
    pub counter: i64,
    /// Only a staged dependent's is kept.
    pub status: Value,
    /// The revisions that a pod's pins name.
    pub revisions: Vec<String>,
    pub shared: bool,
    pub doomed: bool,
}

impl Version {
    pub fn new(id: Id, object: &Value, deleted: bool) -> Self {
        let holder = object.pointer("/spec/template").unwrap_or(object);
        let counter = holder["metadata"]["annotations"][id.kind.counter_key()].as_str();
        Self {
            revision: revision(object),
            at: Instant::now(),
            deleted,
            data: if id.kind == POD { json!(Pod::new(object.clone()).read) } else { object["data"].clone() },
            counter: counter.map_or(0, |text| text.parse().unwrap_or(-1)),
            status: Some(&object["status"]).filter(|it| it["counter"].is_number()).cloned().unwrap_or_default(),
            revisions: (object["metadata"]["annotations"][PINS].as_str().into_iter().flat_map(|pins| pins.split(',')))
                .map(|pin| pin.trim_start_matches("configmap/").replace('=', "-"))
                .collect(),
            shared: object["metadata"]["labels"][SHARED].is_string(),
            doomed: object["metadata"]["annotations"][DOOMED].is_string(),
            id,
        }
    }
}

pub fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).expect("a resourceVersion")
}

/// A source, and the one key of it that is used, if not all are.
pub type Reference = (Id, Option<&'static str>);

/// Who is who in one group.
#[derive(Clone, Default)]
pub struct Cast {
    /// The objects that the test writes to.
    pub sources: Vec<Id>,
    pub dependents: Vec<(Id, Vec<Reference>)>,
    /// Each is a copy of the first source.
    pub copies: Vec<Id>,
    /// Objects among the copies that belong to someone else.
    pub foreign: Vec<Id>,
}
