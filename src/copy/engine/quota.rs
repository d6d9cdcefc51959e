//! Limits the propagations of one namespace, and the copies that they may ask for.

use std::collections::BTreeMap;

use crate::{base::object::Name, copy::model::owner::Seniority};

/// How many copies the propagations of one namespace may ask for together.
pub const MAX_COPIES: usize = 2000;
/// How many propagations of one namespace are reconciled.
pub const MAX_PROPAGATIONS: usize = 1000;

/// Pairs each owner with whether it is among the [`MAX_PROPAGATIONS`] oldest of its namespace.
pub fn within_limit<T>(owners: &mut BTreeMap<Seniority, T>) -> impl Iterator<Item = (&mut T, bool)> {
    let (mut namespace, mut rank) = (Name::default(), 0);
    owners.iter_mut().map(move |(seniority, owner)| {
        if seniority.namespace != namespace {
            (namespace, rank) = (seniority.namespace.clone(), 0);
        }
        rank += 1;
        (owner, rank <= MAX_PROPAGATIONS)
    })
}

/// The quota of one namespace. Propagations are admitted from the oldest on, each if all its copies still fit.
///
/// `W` is whatever wakes a propagation.
pub struct Quota<W>(BTreeMap<Seniority, Request<W>>);

struct Request<W> {
    copies: usize,
    is_admitted: bool,
    waker: W,
}

impl<W> Default for Quota<W> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<W: Clone> Quota<W> {
    /// Records how many copies a propagation asks for, and returns the propagations whose admission has changed.
    pub fn ask(&mut self, owner: &Seniority, copies: usize, waker: &W) -> Vec<W> {
        if self.0.get(owner).is_some_and(|request| request.copies == copies) {
            return Vec::new();
        }
        self.0.insert(owner.clone(), Request { copies, is_admitted: true, waker: waker.clone() });
        self.admit()
    }

    /// Frees a propagation's share, and returns the propagations whose admission has changed.
    pub fn withdraw(&mut self, owner: &Seniority) -> Vec<W> {
        if self.0.remove(owner).is_some() { self.admit() } else { Vec::new() }
    }

    pub fn refuses(&self, owner: &Seniority) -> bool {
        self.0.get(owner).is_some_and(|request| !request.is_admitted)
    }

    fn admit(&mut self) -> Vec<W> {
        let (mut room, mut changed) = (MAX_COPIES, Vec::new());
        for request in self.0.values_mut() {
            let fits = request.copies <= room;
            if fits {
                room -= request.copies;
            }
            if std::mem::replace(&mut request.is_admitted, fits) != fits {
                changed.push(request.waker.clone());
            }
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::object::Object;

    #[test]
    fn only_the_thousand_oldest_propagations_of_each_namespace_are_within_the_limit() {
        let owner = |namespace: &str, name: &str, year: &str| {
            let metadata = json!({"namespace": namespace, "name": name, "creationTimestamp": year});
            (Seniority::of(&Object(json!({"metadata": metadata}))), format!("{namespace}/{name}"))
        };
        let past_limit = |owners: &mut BTreeMap<Seniority, String>| -> Vec<String> {
            within_limit(owners).filter(|(_, is_within)| !is_within).map(|(name, _)| name.clone()).collect()
        };
        let mut owners: BTreeMap<_, _> = (0..1000).map(|n| owner("full", &format!("old-{n}"), "2020")).collect();
        owners.extend([owner("early", "other", "2019"), owner("late", "other", "2023")]);
        assert_eq!(past_limit(&mut owners), [""; 0]);

        owners.extend([owner("full", "b", "2021"), owner("full", "a", "2022")]);
        assert_eq!(past_limit(&mut owners), ["full/b", "full/a"]);

        owners.remove(&owner("full", "old-7", "2020").0);
        assert_eq!(past_limit(&mut owners), ["full/a"]);
    }

    #[test]
    fn the_youngest_gives_way_and_returns_when_there_is_room() {
        let owner = |name, year| Seniority::of(&Object(json!({"metadata": {"name": name, "creationTimestamp": year}})));
        let (old, young, small) = (owner("z", "2020"), owner("a", "2021"), owner("b", "2022"));
        let mut quota = Quota::default();
        assert_eq!(quota.ask(&young, MAX_COPIES - 1, &"young"), [""; 0]);
        assert_eq!(quota.ask(&small, 1, &"small"), [""; 0]);
        assert_eq!(quota.ask(&old, 2, &"old"), ["young"]);
        assert_eq!([&old, &young, &small].map(|owner| quota.refuses(owner)), [false, true, false]);
        assert_eq!(quota.withdraw(&old), ["young"]);
        assert!(!quota.refuses(&young));
    }
}
