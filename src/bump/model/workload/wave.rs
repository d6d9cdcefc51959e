//! Reads the annotations of Wave. Its lists of extra sources count only on a workload that has opted in.

use super::{OptIns, items};
use crate::base::object::{Object, SourceKind};

pub const OPT_IN: &str = "wave.pusher.com/update-on-config-change";
const EXTRAS: [(SourceKind, &str); 2] = [
    (SourceKind::ConfigMap, "wave.pusher.com/extra-configmaps"),
    (SourceKind::Secret, "wave.pusher.com/extra-secrets"),
];

pub fn read<'a>(opt_ins: &mut OptIns<'a>, object: &'a Object) {
    if !object.annotations().is_true(OPT_IN) {
        return;
    }
    opt_ins.follow_used(|usage| Some(usage.coverage_in_wave()));
    for (kind, key) in EXTRAS {
        for item in items(object.annotations(), key) {
            match item.split_once('/') {
                None => opt_ins.follow_named(key, kind, item),
                Some((namespace, name)) if namespace == object.namespace() => opt_ins.follow_named(key, kind, name),
                Some(_) => opt_ins.reject(key, item, "is in another namespace, which only a rule can name"),
            }
        }
    }
}
