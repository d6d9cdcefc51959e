//! Reads the annotations of Wave. Its lists of extra sources count only on a workload that has opted in.

use super::{Coverage, OptIns, items};
use crate::{
    base::{
        object::{Object, SourceKind},
        well_known::{WAVE_EXTRA_CONFIGMAPS, WAVE_EXTRA_SECRETS, WAVE_OPT_IN},
    },
    bump::model::{annotation::exact_flag, problem::Problem},
};

const EXTRAS: [(SourceKind, &str); 2] =
    [(SourceKind::ConfigMap, WAVE_EXTRA_CONFIGMAPS), (SourceKind::Secret, WAVE_EXTRA_SECRETS)];

pub fn read<'a>(opt_ins: &mut OptIns<'a>, object: &'a Object) {
    let annotations = object.annotations();
    if !exact_flag(annotations, WAVE_OPT_IN, &mut opt_ins.problems) {
        for (_, key) in
            EXTRAS.iter().filter(|(_, key)| annotations.get(key).is_some() && annotations.get(WAVE_OPT_IN).is_none())
        {
            opt_ins.problems.push(Problem::invalid(format!("{key} is ignored without {WAVE_OPT_IN}: \"true\"")));
        }
        return;
    }
    opt_ins.follow_used(|usage| Some(usage.coverage_in_wave()));
    for (kind, key) in EXTRAS {
        for item in items(annotations, key) {
            match item.split_once('/') {
                None => opt_ins.follow_named(key, kind, item, Coverage::WHOLE),
                Some((namespace, name)) if namespace == object.namespace() => {
                    opt_ins.follow_named(key, kind, name, Coverage::WHOLE);
                }
                Some(_) => opt_ins.reject(key, item, "is in another namespace, which only a rule can name"),
            }
        }
    }
}
