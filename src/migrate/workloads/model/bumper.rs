//! What bumper would do with a workload, as the controller's own model reads it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    NamespaceView,
    difference::{Difference, Reason},
    following::{Followed, Keys, Tool},
    sources::Sources,
    workload::{Workload, WorkloadKind},
};
use crate::{
    base::{copy_link::SourceKey, names::is_dns_subdomain, object::Object},
    bump::model::{
        dependent::{Dependent, DependentKey, NotApplicable},
        mount,
        reference::Reference,
        source::MuteAnnotations,
        watch_plan::{Target, WatchPlan},
    },
    rule::{Dialect, OnDelete, Rule},
};

pub struct Bumper<'a> {
    pub workload: Workload<'a>,
    watch_plan: &'a WatchPlan,
    covers_namespace: bool,
    /// Holds each rule that lists the workload's kind, and what that rule makes of the workload.
    readings: Vec<(&'a Rule, Result<Dependent, NotApplicable>)>,
}

impl<'a> Bumper<'a> {
    pub fn new(workload: Workload<'a>, watch_plan: &'a WatchPlan, namespace: NamespaceView<'_>) -> Self {
        let config = &watch_plan.config;
        let covers_namespace = config.namespaces.as_ref().is_none_or(|listed| listed.contains(namespace.name))
            && config.exclusion_of(namespace.name).is_none()
            && config.namespace_selector.as_ref().is_none_or(|selector| namespace.matches(selector));
        let kind = workload.kind.kind();
        let readings = config.rules.with_ids().filter(|_| covers_namespace).filter_map(|(position, rule)| {
            let target = Target { rule: position, kind: rule.kinds.iter().position(|it| it.is_same_as(&kind))? };
            Some((rule, Dependent::new(watch_plan, &DependentKey::of(target, workload.object), workload.object)))
        });
        Self { workload, watch_plan, covers_namespace, readings: readings.collect() }
    }

    /// Returns the workload as each rule that applies to it sees it.
    pub fn dependents(&self) -> impl Iterator<Item = (&'a Rule, &Dependent)> {
        self.readings.iter().filter_map(|(rule, reading)| Some((*rule, reading.as_ref().ok()?)))
    }

    pub fn follows_any(&self) -> bool {
        self.dependents().any(|(_, dependent)| dependent.is_followed())
    }

    /// The SecretProviderClasses whose rotations it follows.
    pub fn classes(&self) -> BTreeSet<String> {
        self.dependents().flat_map(|(_, dependent)| dependent.classes()).map(|class| mount::label(class)).collect()
    }

    pub fn follows_csi(&self) -> bool {
        self.watch_plan.config.csi
    }

    /// Whether a rule that applies to the workload reads this family of annotations.
    pub fn reads(&self, dialect: Dialect) -> bool {
        self.dependents().any(|(rule, _)| rule.workload.as_ref().is_some_and(|it| it.dialects.contains(&dialect)))
    }

    /// Returns the sources that would cause a bump, among those that exist or that the workload names.
    pub fn followed(&self, sources: &Sources) -> BTreeMap<SourceKey, Followed> {
        let mut all = BTreeMap::<_, Followed>::new();
        // A dependent that is over a limit is never bumped.
        for (rule, dependent) in self.dependents().filter(|(_, dependent)| !dependent.is_incomplete()) {
            for reference in &dependent.references {
                let keys = reference.mounted_keys.as_ref().or(reference.keys.as_ref());
                let followed = Followed {
                    keys: keys.map_or(Keys::All, |keys| Keys::Only(keys.iter().copied().collect())),
                    on_create: !reference.required,
                    on_delete: rule.on_delete == OnDelete::Bump,
                };
                for key in candidates(reference, sources) {
                    if reference.covers(&key.name) && self.causes_bumps(reference, sources.get(&key)) {
                        all.entry(key).or_insert_with(|| followed.clone()).widen(&followed);
                    }
                }
            }
        }
        all
    }

    /// A source that does not exist is taken to have no annotations, and the labels that the rule selects.
    fn causes_bumps(&self, reference: &Reference, source: Option<&Object>) -> bool {
        let Some(watch) = reference.watch.map(|watch| &self.watch_plan.sources[watch]) else { return false };
        source.is_none_or(|source| watch.selector.matches(|key| source.labels().get(key)))
            && !reference.mutes(MuteAnnotations::of(source.unwrap_or(&Object::default())))
    }

    /// Says why no rule applies to the workload, if none does.
    pub fn why_not_applicable(&self) -> Option<Difference> {
        if self.dependents().next().is_some() {
            return None;
        }
        if !self.covers_namespace {
            let remedy = "change `namespaces`, `namespaceSelector` or `excludeNamespaces` to cover it";
            return Some(
                Difference::new(Reason::NamespaceNotCovered, "the config leaves its namespace out").remedy(remedy),
            );
        }
        let kind = self.workload.kind;
        let Some((rule, reading)) = self.readings.first() else {
            let remedy = match kind {
                WorkloadKind::Rollout => "add the rules of manifests/examples/reloader-argo-rollouts.yaml",
                WorkloadKind::DeploymentConfig => "add the rule of manifests/examples/deployment-config.yaml",
                _ => "add a rule with `preset: workloads`",
            };
            return Some(Difference::new(Reason::NoRule, format!("no rule lists the kind {kind:?}")).remedy(remedy));
        };
        let field = match reading {
            Err(NotApplicable::Namespace) => "namespaces",
            Err(NotApplicable::Selector) => "selector",
            _ => "where",
        };
        Some(Difference::new(Reason::NotSelected, format!("the `{field}` of the rule {} leaves it out", rule.name)))
    }

    /// Says why bumper does not read the annotations that the workload has for this tool, if it does not.
    pub fn why_not_read(&self, tool: Tool) -> Option<Difference> {
        self.why_not_applicable().or_else(|| {
            let (rule, _) = self.dependents().next().filter(|_| !self.reads(tool.dialect()))?;
            let detail = format!("the rule {} does not read {tool}'s annotations", rule.name);
            let remedy = format!("add `{}` to the rule's `annotations`", tool.dialect().name());
            Some(Difference::new(Reason::AnnotationsOff, detail).remedy(remedy))
        })
    }
}

/// Returns the source that the reference is written as, and for a pattern or a selector, all that it could cover.
fn candidates(reference: &Reference, sources: &Sources) -> Vec<SourceKey> {
    let (kind, namespace) = (reference.kind, &reference.namespace);
    // A name with a dot is read as a pattern.
    let text = reference.name_text();
    let written = Some(text.trim_start_matches('~')).filter(|name| is_dns_subdomain(name));
    let mut keys =
        Vec::from_iter(written.map(|name| SourceKey { kind, namespace: namespace.clone(), name: name.into() }));
    if reference.name().is_none() {
        keys.extend(sources.in_namespace(kind, namespace).map(|(key, _)| key.clone()));
    }
    keys
}
