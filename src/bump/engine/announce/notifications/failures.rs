//! Remembers which dependents have failed, in order to say when their failure is over.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::{
    base::{copy_link::SourceKey, object::ObjectRef},
    bump::model::dependent::DependentKey,
};

/// A failure is over once its dependents have been healthy for this long, as a pod that keeps crashing can be ready for
/// a moment. It is no shorter than the gathering of a message, so that a recovery never comes before its failure.
const HEALTHY_FOR: Duration = super::GATHER_LIMIT;

/// The failures that are not over, by their source and the position of the destination that is told of them.
#[derive(Default)]
pub struct OpenFailures(BTreeMap<(SourceKey, usize), OpenFailure>);

/// It lasts through later changes of the source, until none of the dependents fails any longer.
#[derive(Default)]
struct OpenFailure {
    dependents: BTreeSet<DependentKey>,
    healthy_since: Option<Instant>,
}

/// What has become of a dependent that has failed.
pub enum Fate {
    Failing,
    Healthy(ObjectRef),
    /// It has been deleted, or bumper no longer follows it.
    Gone,
}

/// A failure that is over.
pub struct Recovery {
    pub source: SourceKey,
    pub destination: usize,
    pub healthy: Vec<ObjectRef>,
}

impl OpenFailures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, source: &SourceKey, destination: usize, dependent: &DependentKey) {
        let failure = self.0.entry((source.clone(), destination)).or_default();
        failure.dependents.insert(dependent.clone());
        failure.healthy_since = None;
    }

    /// Looks at every dependent that has failed, and takes out the failures that are over.
    pub fn take_recoveries(&mut self, fate_of: impl Fn(&DependentKey) -> Fate, now: Instant) -> Vec<Recovery> {
        let mut recoveries = Vec::new();
        self.0.retain(|(source, destination), failure| {
            let Some(healthy) = failure.review(&fate_of, now) else { return true };
            recoveries.push(Recovery { source: source.clone(), destination: *destination, healthy });
            false
        });
        recoveries
    }
}

impl OpenFailure {
    /// If the failure is over, this returns the dependents that are healthy again.
    fn review(&mut self, fate_of: impl Fn(&DependentKey) -> Fate, now: Instant) -> Option<Vec<ObjectRef>> {
        // The key is the uid, so that an object counts once even if several rules cover it.
        let (mut healthy, mut gone, mut is_failing) = (BTreeMap::new(), BTreeSet::new(), false);
        for key in &self.dependents {
            match fate_of(key) {
                Fate::Failing => is_failing = true,
                Fate::Healthy(dependent) => _ = healthy.insert(dependent.uid.clone(), dependent),
                Fate::Gone => _ = gone.insert(key.clone()),
            }
        }
        if is_failing {
            // Otherwise a tenant could grow the set without end. At other times one that is gone may be created again.
            self.dependents.retain(|key| !gone.contains(key));
            self.healthy_since = None;
            return None;
        }
        (now >= *self.healthy_since.get_or_insert(now) + HEALTHY_FOR).then(|| healthy.into_values().collect())
    }
}
