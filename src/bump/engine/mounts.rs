//! The cache of what the secrets-store CSI driver has mounted.

use std::collections::BTreeMap;

use super::store::Phase;
use crate::{
    base::object::{Name, Object, Update},
    bump::model::mount::Mount,
};

#[derive(Default)]
pub struct Mounts {
    /// The phase of each watch, and the number of its latest list. The empty name stands for the whole cluster.
    lists: BTreeMap<Name, (Phase, u32)>,
    /// By the namespace and the name of its object, each with the list in or after which it was last seen.
    objects: BTreeMap<(Name, Name), (Mount, u32)>,
    /// The name of the object for a namespace, a pod and a class.
    names: BTreeMap<[Name; 3], Name>,
}

impl Mounts {
    pub fn phase(&self, namespace: &str) -> Phase {
        self.lists.get(namespace).or(self.lists.get("")).map_or(Phase::Loading, |(phase, _)| *phase)
    }

    pub fn get(&self, namespace: &str, pod: &Name, class: &Name) -> Option<&Mount> {
        let namespace = Name::from(namespace);
        let name = self.names.get(&[namespace.clone(), pod.clone(), class.clone()])?;
        self.objects.get(&(namespace, name.clone())).map(|(mount, _)| mount)
    }

    /// Takes in an update from one watch. Returns the name of the pod whose mount it has changed, if it is of one object.
    pub fn update(&mut self, scope: &Name, update: &Update) -> Option<Name> {
        let (phase, list) = self.lists.entry(scope.clone()).or_default();
        match update {
            Update::Listing => *list = list.wrapping_add(1),
            Update::Failed if *phase == Phase::Loading => *phase = Phase::Failing,
            Update::Failed => {}
            Update::Synced(_) => {
                *phase = Phase::Synced;
                let is_gone = |namespace: &Name, seen: &u32| (scope.is_empty() || namespace == scope) && seen != list;
                self.objects.retain(|(namespace, _), (_, seen)| !is_gone(namespace, seen));
                self.names
                    .retain(|[namespace, ..], name| self.objects.contains_key(&(namespace.clone(), name.clone())));
            }
            Update::Listed(object) | Update::Applied(object) => {
                let list = *list;
                return self.put(object, Mount::read(object), list);
            }
            Update::Deleted(object) => return self.put(object, None, 0),
        }
        None
    }

    fn put(&mut self, object: &Object, mount: Option<Mount>, list: u32) -> Option<Name> {
        let (namespace, name) = (Name::from(object.namespace()), Name::from(object.name()));
        let key = |mount: &Mount| [namespace.clone(), mount.pod.clone(), mount.class.clone()];
        let old = self.objects.remove(&(namespace.clone(), name.clone())).map(|(old, _)| old);
        if let Some(old) = &old {
            self.names.remove(&key(old));
        }
        let Some(mut mount) = mount else { return old.map(|old| old.pod) };
        if let Some(old) = old.filter(|old| old.content == mount.content) {
            mount.changed = old.changed;
        }
        let pod = mount.pod.clone();
        self.names.insert(key(&mount), name.clone());
        self.objects.insert((namespace, name), (mount, list));
        Some(pod)
    }
}
