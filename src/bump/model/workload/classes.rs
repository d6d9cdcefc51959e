//! Which of a workload's secrets-store CSI volumes it follows. Each is known by its SecretProviderClass.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    base::{
        names::is_dns_subdomain,
        object::{Name, elements},
    },
    bump::model::{
        mount::{self, MAX_CLASSES},
        problem::Problem,
    },
};

#[derive(Default)]
pub struct Classes<'a> {
    used: BTreeSet<&'a str>,
    /// Each comes with an annotation that asks for it, or with `None` if only the rule's `auto` does.
    followed: BTreeMap<&'a str, Option<&'static str>>,
    pub(super) excluded_for_reloader: BTreeSet<&'a str>,
    has_opted_out: bool,
}

impl<'a> Classes<'a> {
    pub(super) fn used_by(template: &'a Value) -> Self {
        let volumes = elements(&template["spec"]["volumes"]).map(|volume| &volume["csi"]);
        let of_driver = volumes.filter(|csi| csi["driver"] == "secrets-store.csi.k8s.io");
        let names = of_driver.filter_map(|csi| csi["volumeAttributes"]["secretProviderClass"].as_str());
        Self { used: names.filter(|name| is_dns_subdomain(name)).collect(), ..Self::default() }
    }

    /// Follows those in use that `matches` accepts. Returns whether there is any.
    pub(super) fn follow(&mut self, annotation: &'static str, matches: impl Fn(&str) -> bool) -> bool {
        let matching: Vec<_> = self.used.iter().copied().filter(|name| matches(name)).collect();
        let wanted = matching.iter().filter(|name| !self.excluded_for_reloader.contains(*name));
        self.followed.extend(wanted.map(|name| (*name, Some(annotation))));
        !matching.is_empty()
    }

    pub(super) fn follow_for_rule(&mut self, is_for_reloader: bool) {
        let is_excluded = |name: &str| is_for_reloader && self.excluded_for_reloader.contains(name);
        for name in self.used.iter().filter(|name| !self.has_opted_out && !is_excluded(name)) {
            self.followed.entry(name).or_default();
        }
    }

    pub(super) fn opt_out(&mut self) {
        self.has_opted_out = true;
    }

    /// Leaves out `secretproviderclass/NAME`, whoever asks for it. Returns whether the item names a class in use.
    pub(super) fn exclude(&mut self, item: &str) -> bool {
        let name = self.used.iter().copied().find(|name| mount::label(name).eq_ignore_ascii_case(item));
        name.inspect(|name| _ = (self.used.remove(name), self.followed.remove(name))).is_some()
    }

    pub(super) fn is_asked_for(&self) -> bool {
        !self.followed.is_empty()
    }

    /// Returns the classes to follow, sorted. `is_on` says whether the config has `csi: true`.
    pub fn finish(self, is_on: bool, problems: &mut Vec<Problem>) -> Box<[Name]> {
        if !is_on {
            let asked = self.followed.iter().find_map(|(name, annotation)| Some((name, (*annotation)?)));
            problems.extend(asked.map(|(name, annotation)| {
                Problem::invalid(format!(
                    "{annotation}: the CSI volume of {} is not followed without `csi: true` in bumper's config; to end \
                     this Warning, list it in bumper.dev/exclude",
                    mount::label(name)
                ))
            }));
            return Box::default();
        }
        if self.followed.len() > MAX_CLASSES {
            problems.push(Problem::limit(format!("SecretProviderClasses past the limit of {MAX_CLASSES} are ignored")));
        }
        self.followed.into_keys().take(MAX_CLASSES).map(Name::from).collect()
    }
}
