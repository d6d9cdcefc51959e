//! What a workload's pod template and its pods say of pins.

use std::collections::BTreeMap;

use super::{
    annotation::flag,
    problem::Problem,
    watch_plan::{Target, WatchPlan},
    workload::template::usages,
};
use crate::base::{
    object::{Name, Object, SourceKind, Strings, Uid},
    pins::{Pins, Suffix},
    well_known::PIN,
};

/// A workload has this if its rule has `rollout.pin`, or if its pod template still has pins.
#[derive(Clone, Debug)]
pub struct Pinning {
    pub pins: Pins,
    /// The ConfigMaps that its pod template names, sorted, each with whether it is optional. This is empty unless it is to
    /// be pinned.
    pub pinnable: Box<[(Name, bool)]>,
}

/// What the annotation `bumper.dev/pins` has come to in a pod.
#[derive(Debug, PartialEq)]
pub enum PodPins {
    Pinned {
        uid: Uid,
        suffixes: Box<[Suffix]>,
    },
    /// The pod names a source that the annotation pins, so the admission policy has not acted on it.
    Missed,
}

impl Pinning {
    /// If several rules apply to a workload, the first of them with `pin` looks after its pins, and no other does.
    pub fn of(watch_plan: &WatchPlan, target: Target, object: &Object, problems: &mut Vec<Problem>) -> Option<Self> {
        let rule = watch_plan.rule(target);
        let template = Some(rule.workload.as_ref()?.template.get(&object.0)).filter(|it| it.is_object())?;
        let pins = Pins::read(Strings(&template["metadata"]["annotations"]));
        if pins.is_empty() && !rule.pins() {
            return None;
        }
        let pins_it = |other: &Target| watch_plan.rule(*other).pins() && watch_plan.rule(*other).selects(object);
        if watch_plan.targets_of_same_kind(target).find(pins_it).is_some_and(|first| first != target) {
            return None;
        }
        let is_wanted = rule.pins() && flag(object.annotations(), PIN, problems) != Some(false);
        let used = usages(template).into_iter().filter(|usage| is_wanted && usage.kind == SourceKind::ConfigMap);
        let mut pinnable = BTreeMap::new();
        for usage in used {
            *pinnable.entry(Name::from(usage.name)).or_insert(true) &= usage.optional;
        }
        Some(Self { pins, pinnable: pinnable.into_iter().collect() })
    }

    pub fn may_pin(&self, source: &str) -> bool {
        self.find(source).is_some()
    }

    pub fn is_optional(&self, source: &str) -> bool {
        self.find(source).is_some_and(|(_, is_optional)| *is_optional)
    }

    fn find(&self, source: &str) -> Option<&(Name, bool)> {
        self.pinnable.get(self.pinnable.binary_search_by(|(name, _)| (**name).cmp(source)).ok()?)
    }
}

impl PodPins {
    /// Returns `None` for a pod without pins.
    pub fn of(pod: &Object) -> Option<Self> {
        let pins = Pins::read(pod.annotations());
        let suffixes: Box<[_]> = pins.iter().map(|(_, suffix)| suffix).collect();
        let reads_source =
            || usages(&pod.0).iter().any(|usage| usage.kind == SourceKind::ConfigMap && pins.get(usage.name).is_some());
        (!suffixes.is_empty())
            .then(|| if reads_source() { Self::Missed } else { Self::Pinned { uid: pod.uid().into(), suffixes } })
    }
}
