//! kustomize's `commonAnnotations` and many charts put a workload's annotations on its sources too. They do nothing
//! there, but they are no mistake, as the workload has them where they count.

use super::keys::Key;
use crate::{
    base::{digest::Digest, object::Object},
    rule::Dialect,
};

/// An annotation that only dependents read.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Annotation {
    /// It opts in, in any dialect.
    OptIn,
    /// It has this digest of its key and value.
    Other(Digest),
}

impl Annotation {
    fn read(key: &str, value: &str) -> Option<Self> {
        Key::named(key).filter(|key| key.is_for_dependents())?;
        let opts_in = Dialect::ALL.iter().any(|it| it.opt_in() == key) && value.eq_ignore_ascii_case("true");
        Some(if opts_in { Self::OptIn } else { Self::Other(Digest::of([key, value])) })
    }
}

/// One of a dependent's annotations, as it was found on a source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Misplaced(Annotation);

impl Misplaced {
    pub(super) fn read(key: &str, value: &str) -> Option<Self> {
        Annotation::read(key, value).map(Self)
    }
}

/// The annotations that a dependent has. Opt-ins are left out, so that most dependents pay no memory for this.
#[derive(Clone, Debug, Default)]
pub struct OwnAnnotations(Box<[Annotation]>);

impl OwnAnnotations {
    pub fn of(dependent: &Object) -> Self {
        let annotations = dependent.annotations().iter().filter_map(|(key, value)| Annotation::read(key, value));
        Self(annotations.filter(|it| *it != Annotation::OptIn).collect())
    }

    /// Whether the dependent has what is misplaced on one of its sources. It needs no opt-in, as it follows that source.
    pub fn has(&self, Misplaced(annotation): Misplaced) -> bool {
        annotation == Annotation::OptIn || self.0.contains(&annotation)
    }
}
