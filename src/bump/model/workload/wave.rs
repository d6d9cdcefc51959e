//! Wave's annotations.

use super::{Wants, items};
use crate::base::object::{Object, SourceKind};

pub const OPT_IN: &str = "wave.pusher.com/update-on-config-change";
const EXTRAS: [(SourceKind, &str); 2] = [
    (SourceKind::ConfigMap, "wave.pusher.com/extra-configmaps"),
    (SourceKind::Secret, "wave.pusher.com/extra-secrets"),
];

pub fn read<'a>(wants: &mut Wants<'a>, object: &'a Object) {
    if !object.annotations().is_true(OPT_IN) {
        return;
    }
    wants.follow_used(|usage| Some(usage.want_as_wave()));
    for (kind, key) in EXTRAS {
        for item in items(object.annotations(), key) {
            match item.split_once('/') {
                None => wants.follow_named(key, kind, item),
                Some((namespace, name)) if namespace == object.namespace() => wants.follow_named(key, kind, name),
                Some(_) => wants.reject(key, item, "is in another namespace, which only a rule can name"),
            }
        }
    }
}
