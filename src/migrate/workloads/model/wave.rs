//! What Wave does with a workload.

use serde_json::Value;

use super::{
    following::{Cause, Followed, Keys, Old, OldSources, Tool},
    workload::Workload,
};
use crate::{
    base::{copy_link::SourceKey, names::is_dns_subdomain, object::SourceKind, well_known},
    bump::model::{
        source::Source,
        workload::template::{self, Mechanism},
    },
    rule::Dialect,
};

const EXTRAS: [(SourceKind, &str); 2] =
    [(SourceKind::ConfigMap, well_known::WAVE_EXTRA_CONFIGMAPS), (SourceKind::Secret, well_known::WAVE_EXTRA_SECRETS)];

/// Adds the sources that Wave follows to those that Reloader does.
pub fn add_followed(workload: Workload<'_>, old: &mut OldSources) {
    let annotations = workload.object.annotations();
    if !workload.kind.is_in_apps() || !annotations.is_true(Dialect::Wave.opt_in()) {
        return;
    }
    let mut follow = |source, followed: Followed| {
        let first = || Old { tool: Tool::Wave, cause: Cause::Annotation, followed: followed.clone() };
        old.entry(source).or_insert_with(first).followed.widen(&followed);
    };

    // Wave does not look at the variables of init containers.
    let mut template = workload.template().clone();
    if let Some(init_containers) = template.pointer_mut("/spec/initContainers") {
        *init_containers = Value::Null;
    }
    let usages = template::usages(&template);
    // While a required source is missing, Wave leaves the workload as it is.
    let is_optional = |kind, name| usages.iter().all(|it| it.optional || (it.kind, it.name) != (kind, name));
    for usage in &usages {
        let keys = usage.keys.as_ref().filter(|_| usage.mechanism != Mechanism::Volume);
        let keys = keys.map_or(Keys::All, |keys| Keys::Only(keys.iter().map(|key| Source::key(key)).collect()));
        let followed =
            Followed { keys, on_create: true, on_delete: usage.optional && is_optional(usage.kind, usage.name) };
        follow(workload.source(usage.kind, usage.name), followed);
    }

    for (kind, key) in EXTRAS {
        // Wave does not trim the items, so one that follows a space names nothing.
        for item in annotations.get(key).unwrap_or_default().split(',') {
            let (namespace, name) = item.split_once('/').unwrap_or((workload.object.namespace(), item));
            if is_dns_subdomain(namespace) && is_dns_subdomain(name) {
                let followed = Followed { keys: Keys::All, on_create: true, on_delete: is_optional(kind, name) };
                follow(SourceKey { kind, namespace: namespace.into(), name: name.into() }, followed);
            }
        }
    }
}
