//! The cache of the pods. The controller fills it only for the namespaces in which some workload has a change open.

use std::collections::BTreeMap;

use super::{mounts::Mounts, store::Phase};
use crate::{
    base::object::{Name, Object, Update},
    bump::model::{
        dependent::{Dependent, DependentKey},
        pod::Pod,
        pod_spec::Ownership,
        watch_plan::WatchPlan,
    },
};

/// If a namespace has more pods than this, none of them counts, and the statuses decide alone.
pub const MAX_PODS: usize = 50_000;
/// Kubernetes begins the name of a pod with at most this much of its owner's.
const NAME_PREFIX_BYTES: usize = 58;

#[derive(Default)]
pub struct Pods {
    /// How far the list of each namespace has come. The empty name stands for a list of the whole cluster.
    lists: BTreeMap<Name, List>,
    namespaces: BTreeMap<Name, Namespace>,
    /// A command keeps whatever pods it is given, also where no change is open, and asks for no watch.
    pub is_for_command: bool,
    requests: Vec<PodWatch>,
    pub mounts: Mounts,
}

#[derive(Default)]
struct List {
    phase: Phase,
    /// Counts the attempts, so that the end of one can drop the pods that only an earlier one has shown.
    attempt: u32,
    is_whole: bool,
}

#[derive(Default)]
struct Namespace {
    /// Each pod, with the attempt in which it was last seen.
    pods: BTreeMap<Name, (Box<Pod>, u32)>,
    is_too_large: bool,
    /// The workloads that must hear of each change of their pods.
    readers: BTreeMap<DependentKey, Ownership>,
}

/// Asks for the watch of one namespace's pods to be started or stopped.
#[derive(Debug, PartialEq)]
pub enum PodWatch {
    Start(Name),
    Stop(Name),
}

/// What is known of one workload's pods.
pub enum PodsOf<'a> {
    /// They have yet to be listed.
    Loading,
    /// Its kind has none, or they cannot be read.
    Unseen,
    /// This is empty if it has none at present, but also if they cannot be told from others.
    Seen(Vec<&'a Pod>),
}

impl<'a> PodsOf<'a> {
    pub fn is_loading(&self) -> bool {
        matches!(self, Self::Loading)
    }

    pub fn all(&self) -> &[&'a Pod] {
        if let Self::Seen(pods) = self { pods } else { &[] }
    }

    pub fn live(&self) -> impl Iterator<Item = &'a Pod> + Clone {
        self.all().iter().copied().filter(|pod| pod.is_live())
    }

    /// The live pods that read a source itself. `can_be_pinned` says whether a pod with pins reads a revision of it.
    pub fn reading_source(&self, can_be_pinned: bool) -> impl Iterator<Item = &'a Pod> + Clone {
        self.live().filter(move |pod| !can_be_pinned || pod.revisions().is_none())
    }
}

impl Pods {
    /// Finds the pods that a workload controls. Others often have the same labels, so a selector is only the second choice.
    pub fn of(&self, key: &DependentKey, dependent: &Dependent) -> PodsOf<'_> {
        let Some(ownership) = dependent.pods.as_ref().map(|spec| &spec.ownership) else { return PodsOf::Unseen };
        let list = self.lists.get(&key.namespace).or(self.lists.get(""));
        let namespace = match (list.map_or(Phase::Loading, |list| list.phase), self.namespaces.get(&key.namespace)) {
            (Phase::Loading, _) => return PodsOf::Loading,
            (Phase::Synced, Some(namespace)) if !namespace.is_too_large => namespace,
            _ => return PodsOf::Unseen,
        };
        let mut prefix = format!("{}-", key.name);
        prefix.truncate(prefix.floor_char_boundary(NAME_PREFIX_BYTES));
        let named = namespace.pods.range(Name::from(&*prefix)..).take_while(|(name, _)| name.starts_with(&prefix));
        let mut pods: Vec<_> = named.map(|(_, (pod, _))| &**pod).filter(|pod| ownership.controls(pod)).collect();
        if pods.is_empty() && !ownership.is_built_in() {
            pods.extend(namespace.pods.values().map(|(pod, _)| &**pod).filter(|pod| ownership.selects(pod)));
        }
        PodsOf::Seen(pods)
    }

    /// Says whether a workload needs its pods, which it does if `ownership` is given. Returns whether any in its namespace does.
    pub fn set_reader(&mut self, key: &DependentKey, ownership: Option<&Ownership>) -> bool {
        let Some(ownership) = ownership else {
            return self.namespaces.get_mut(&key.namespace).is_some_and(|namespace| {
                namespace.readers.remove(key);
                !namespace.readers.is_empty()
            });
        };
        if !self.is_for_command && !self.lists.contains_key(&key.namespace) {
            self.lists.insert(key.namespace.clone(), List::default());
            self.requests.push(PodWatch::Start(key.namespace.clone()));
        }
        self.namespaces.entry(key.namespace.clone()).or_default().readers.insert(key.clone(), ownership.clone());
        true
    }

    /// The workloads that read a pod.
    pub fn readers_of(&self, namespace: &str, pod: &str) -> Vec<DependentKey> {
        let found = self.namespaces.get(namespace).and_then(|namespace| Some((namespace, &namespace.pods.get(pod)?.0)));
        let Some((namespace, pod)) = found else { return Vec::new() };
        let readers = namespace.readers.iter().filter(|(_, reader)| reader.controls(pod) || reader.selects(pod));
        readers.map(|(key, _)| key.clone()).collect()
    }

    /// Whether the controller watches the pods of this namespace.
    pub fn is_watched(&self, namespace: &str) -> bool {
        !self.is_for_command && self.lists.contains_key(namespace)
    }

    pub fn count_watches(&self) -> usize {
        self.lists.len()
    }

    pub fn stop_watching(&mut self, namespace: &Name) {
        self.lists.remove(namespace);
        self.namespaces.remove(namespace);
        self.requests.push(PodWatch::Stop(namespace.clone()));
    }

    pub fn take_requests(&mut self) -> Vec<PodWatch> {
        std::mem::take(&mut self.requests)
    }

    /// Takes in an update from the watch of a namespace, or with the empty name of all. Returns the readers that it concerns.
    pub fn update(&mut self, watch_plan: &WatchPlan, scope: &Name, update: &Update) -> Vec<DependentKey> {
        if self.is_for_command {
            self.lists.entry(scope.clone()).or_default();
        }
        let Some(list) = self.lists.get_mut(scope) else { return Vec::new() };
        let attempt = list.attempt;
        match update {
            Update::Listing => (list.attempt, list.is_whole) = (attempt.wrapping_add(1), false),
            Update::Listed(object) => _ = self.put(object, Pod::read(watch_plan, object), attempt),
            Update::Applied(object) => return self.put(object, Pod::read(watch_plan, object), attempt),
            Update::Deleted(object) => return self.put(object, None, attempt),
            Update::Synced(_) => {
                list.is_whole = true;
                for namespace in self.within(scope) {
                    namespace.pods.retain(|_, (_, seen)| *seen == attempt);
                }
                return self.resume(scope);
            }
            Update::Failed => {
                list.phase = Phase::Failing;
                return self.readers_within(scope);
            }
        }
        Vec::new()
    }

    /// Notes that a watch runs, and returns the readers to whom that is news. After some failures it goes on without a list.
    pub fn resume(&mut self, scope: &Name) -> Vec<DependentKey> {
        let Some(list) = self.lists.get_mut(scope).filter(|list| list.is_whole) else { return Vec::new() };
        list.phase = Phase::Synced;
        self.readers_within(scope)
    }

    fn put(&mut self, object: &Object, mut pod: Option<Pod>, attempt: u32) -> Vec<DependentKey> {
        let namespace = self.namespaces.entry(object.namespace().into()).or_default();
        let old = namespace.pods.remove(object.name()).map(|(old, _)| old);
        if let Some((old, new)) = old.as_ref().zip(pod.as_mut())
            && (old.created, &old.starts) == (new.created, &new.starts)
        {
            new.version = old.version;
        }
        let concerns = |reader: &Ownership| {
            old.as_deref().into_iter().chain(&pod).any(|pod| reader.controls(pod) || reader.selects(pod))
        };
        let readers = namespace.readers.iter().filter(|_| old.as_deref() != pod.as_ref());
        let concerned = readers.filter(|(_, reader)| concerns(reader)).map(|(key, _)| key.clone()).collect();
        namespace.is_too_large |= namespace.pods.len() >= MAX_PODS;
        if let Some(pod) = pod.filter(|_| !namespace.is_too_large) {
            namespace.pods.insert(pod.name.clone(), (Box::new(pod), attempt));
        }
        concerned
    }

    fn within(&mut self, scope: &Name) -> impl Iterator<Item = &mut Namespace> {
        let from_first = self.namespaces.range_mut(scope.clone()..);
        from_first.take_while(move |(name, _)| scope.is_empty() || *name == scope).map(|(_, namespace)| namespace)
    }

    fn readers_within(&mut self, scope: &Name) -> Vec<DependentKey> {
        self.within(scope).flat_map(|namespace| namespace.readers.keys().cloned()).collect()
    }
}
