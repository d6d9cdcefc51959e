//! What Reloader 1.4.21 does with a workload.
//!
//! This is written apart from bumper's reading of the same annotations, because the report is there to find where the
//! two disagree.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    NamespaceView,
    bumper::Bumper,
    difference::{Difference, Reason},
    following::{Cause, Followed, Keys, Old, OldSources, Tool},
    reloader_flags::ReloaderFlags,
    sources::Sources,
    workload::{Workload, WorkloadKind},
};
use crate::{
    base::{
        duration,
        names::{clip, is_dns_subdomain},
        object::{Object, SourceKind, Strings, elements},
        well_known::{
            RELOADER_AUTO, RELOADER_IGNORE, RELOADER_MATCH, RELOADER_PAUSE_PERIOD, RELOADER_ROLLOUT_STRATEGY,
            RELOADER_SEARCH,
        },
    },
    bump::model::{
        mount,
        pattern::{MAX_PATTERN_BYTES, Pattern, Patterns},
        workload::template,
    },
    rule::Dialect,
};

pub struct Reloader<'a> {
    workload: Workload<'a>,
    flags: &'a ReloaderFlags,
    /// What the annotations ask for each kind of source that Reloader watches.
    requests: Vec<(SourceKind, Request<'a>)>,
    /// What they ask for the SecretProviderClasses of secrets-store CSI volumes.
    csi: Option<Request<'a>>,
}

/// What a workload's annotations ask for one kind of source.
struct Request<'a> {
    items: Vec<Item<'a>>,
    excluded: BTreeSet<&'a str>,
    /// Whether it follows the used sources that have the `match` annotation.
    searches: bool,
    /// This is set if it follows all the sources that it uses.
    auto: Option<Cause>,
}

/// One item of a `reload` annotation.
struct Item<'a> {
    text: &'a str,
    /// Matches as Reloader does. It is `None` if that takes more than bumper's limits on patterns allow.
    pattern: Option<Arc<Pattern>>,
    /// Says how bumper reads the item, if that differs.
    in_bumper: Option<String>,
}

impl<'a> Reloader<'a> {
    /// Returns `None` if Reloader's flags make it leave the workload alone.
    pub fn new(workload: Workload<'a>, flags: &'a ReloaderFlags, namespace: NamespaceView<'_>) -> Option<Self> {
        if !flags.restarts(workload.kind, namespace) {
            return None;
        }
        let mut patterns = Patterns::default();
        let mut request = |singular, plural| Request::read(workload, flags, singular, plural, &mut patterns);
        let kinds = [(SourceKind::ConfigMap, "configmaps"), (SourceKind::Secret, "secrets")];
        let watched = kinds.into_iter().filter(|(kind, _)| flags.watches(*kind));
        let requests = watched.map(|(kind, plural)| (kind, request(kind.lowercase(), plural))).collect();
        let csi = flags.csi.then(|| request("secretproviderclass", "secretproviderclasses"));
        Some(Self { workload, flags, requests, csi })
    }

    fn patterns(&self) -> impl Iterator<Item = &Item<'a>> {
        self.requests.iter().flat_map(|(_, request)| &request.items).filter(|item| !is_dns_subdomain(item.text))
    }

    pub fn has_patterns(&self) -> bool {
        self.patterns().next().is_some()
    }

    /// Returns the sources that it follows, among those that exist or that the workload names.
    pub fn followed(&self, sources: &Sources) -> OldSources {
        let (flags, namespace) = (self.flags, self.workload.object.namespace());
        let followed =
            Followed { keys: Keys::All, on_create: flags.reload_on_create, on_delete: flags.reload_on_delete };
        let template = without_unmounted_volumes(self.workload.template());
        let usages = template::usages(&template);
        let mut old = OldSources::new();
        for (kind, request) in &self.requests {
            let used: BTreeSet<_> = usages.iter().filter(|it| it.kind == *kind).map(|it| it.name).collect();
            let mut names = used.clone();
            names.extend(request.items.iter().map(|item| item.text).filter(|text| is_dns_subdomain(text)));
            if !request.items.is_empty() {
                names.extend(sources.in_namespace(*kind, namespace).map(|(key, _)| &*key.name));
            }
            for name in names {
                let key = self.workload.source(*kind, name);
                let source = sources.get(&key);
                let has = |usual| source.is_some_and(|it| it.annotations().is_true(flags.key(usual)));
                let is_selected = |source: &Object| flags.source_selector.matches(|key| source.labels().get(key));
                if source.is_none_or(is_selected)
                    && !has(RELOADER_IGNORE)
                    && let Some(cause) = request.cause(name, used.contains(name), has(RELOADER_MATCH))
                {
                    old.insert(key, Old { tool: Tool::Reloader, cause, followed: followed.clone() });
                }
            }
        }
        old
    }

    /// Returns the differences that do not show in the sources that exist today, each with the source that it concerns.
    pub fn differences(&self, bumper: &Bumper<'_>, follows_any: bool) -> Vec<(Option<String>, Difference)> {
        let lost = &self.csi_volumes() - &bumper.classes();
        let mut differences: Vec<_> = lost.into_iter().map(|class| (Some(class), csi_difference(bumper))).collect();
        let items = self.requests.iter().flat_map(|(_, request)| &request.items);
        let mut general: Vec<_> = items.filter_map(|item| item.in_bumper.as_deref()).map(pattern_difference).collect();
        if self.has_patterns() {
            general.extend(bumper.why_not_read(Tool::Reloader));
            if bumper.reads(Dialect::Reloader) && !self.flags.reload_on_create {
                let detail = "bumper restarts it when a source that matches one of its patterns is created, and Reloader \
                              does not";
                general.push(Difference::new(Reason::SourceCreated, detail));
            }
        }
        if follows_any {
            general.extend(self.pause_period(bumper));
            general.extend(self.rollout_strategy(bumper));
        }
        differences.extend(general.into_iter().map(|difference| (None, difference)));
        differences
    }

    /// Names the SecretProviderClasses whose rotation restarts the workload.
    pub fn csi_volumes(&self) -> BTreeSet<String> {
        let Some(request) = &self.csi else { return BTreeSet::new() };
        let volumes = elements(&self.workload.template()["spec"]["volumes"]);
        let used = volumes.filter_map(|volume| volume["csi"]["volumeAttributes"]["secretProviderClass"].as_str());
        // The classes are not read, so each is taken to have the `match` annotation.
        let followed = used.filter(|name| request.cause(name, true, true).is_some());
        followed.map(|name| mount::label(&clip(name, 253))).collect()
    }

    fn pause_period(&self, bumper: &Bumper<'_>) -> Option<Difference> {
        let annotations = self.workload.object.annotations();
        let is_deployment = self.workload.kind == WorkloadKind::Deployment;
        let old_period = annotations.get(self.flags.key(RELOADER_PAUSE_PERIOD)).filter(|_| is_deployment);
        let new_period = annotations.get(RELOADER_PAUSE_PERIOD).filter(|it| duration::parse(it).is_ok());
        let detail = match (old_period, new_period.filter(|_| bumper.reads(Dialect::Reloader))) {
            (None, None) => return None,
            (Some(_), Some(_)) => {
                "Reloader pauses the Deployment for its pause-period, which also holds a new image back; bumper only \
                 delays its own bump"
            }
            (Some(_), None) => "Reloader pauses the Deployment for its pause-period, which bumper does not read here",
            (None, Some(_)) => "bumper delays its bumps by its pause-period, which Reloader ignores here",
        };
        bumper.follows_any().then(|| Difference::new(Reason::PausePeriod, detail))
    }

    fn rollout_strategy(&self, bumper: &Bumper<'_>) -> Option<Difference> {
        if self.workload.kind != WorkloadKind::Rollout {
            return None;
        }
        let strategy = self.workload.object.annotations().get(RELOADER_ROLLOUT_STRATEGY);
        let changes_template = strategy != Some("restart");
        let (rule, _) = bumper.dependents().find(|(rule, _)| rule.bumps_template() != changes_template)?;
        let effect = |changes_template| {
            if changes_template { "starts a new revision" } else { "restarts the pods without a new revision" }
        };
        let detail =
            format!("Reloader {}, and the rule {} {}", effect(changes_template), rule.name, effect(!changes_template));
        let remedy = "use the two rules of manifests/examples/reloader-argo-rollouts.yaml";
        Some(Difference::new(Reason::RolloutStrategy, detail).remedy(remedy))
    }
}

impl<'a> Request<'a> {
    /// `singular` and `plural` name the kind of source, as the keys of the annotations do.
    fn read(
        workload: Workload<'a>,
        flags: &ReloaderFlags,
        singular: &str,
        plural: &str,
        patterns: &mut Patterns,
    ) -> Self {
        let own = workload.object.annotations();
        let keys = [
            &format!("{singular}.reloader.stakater.com/reload"),
            &format!("{singular}.reloader.stakater.com/auto"),
            RELOADER_AUTO,
            RELOADER_SEARCH,
        ];
        let values = |annotations: Strings<'a>| keys.map(|usual| annotations.get(flags.key(usual)));
        let has_own = values(own).iter().any(Option::is_some);
        let [reload, auto_for_kind, auto, search] =
            values(if has_own { own } else { workload.template_annotations() }).map(Option::unwrap_or_default);
        let is_true = |text| matches!(text, "1" | "t" | "T" | "TRUE" | "true" | "True");
        let is_auto_by_flag = flags.auto_reload_all && auto.is_empty() && auto_for_kind.is_empty();
        let excluded = own.get(&format!("{plural}.exclude.reloader.stakater.com/reload")).unwrap_or_default();
        Self {
            items: split(reload).map(|text| Item::new(text, patterns)).collect(),
            excluded: split(excluded).collect(),
            searches: search == "true",
            auto: if is_true(auto) || is_true(auto_for_kind) {
                Some(Cause::Annotation)
            } else {
                is_auto_by_flag.then_some(Cause::AutoReloadAll)
            },
        }
    }

    /// Says why Reloader follows the source with this name, if it does.
    fn cause(&self, name: &str, is_used: bool, has_match: bool) -> Option<Cause> {
        if self.excluded.contains(name) {
            return None;
        }
        match self.items.iter().find(|item| item.pattern.as_ref().is_some_and(|pattern| pattern.matches(name))) {
            Some(item) => Some(item.in_bumper.clone().map_or(Cause::Annotation, Cause::Pattern)),
            None if !is_used => None,
            None if self.searches && has_match => Some(Cause::Annotation),
            None => self.auto.clone(),
        }
    }
}

impl<'a> Item<'a> {
    fn new(text: &'a str, patterns: &mut Patterns) -> Self {
        if is_dns_subdomain(text) {
            return Self { text, pattern: patterns.get_or_compile(text), in_bumper: None };
        }
        let mut compile = |expression: &str| {
            let is_short = text.len() <= MAX_PATTERN_BYTES;
            is_short.then(|| patterns.get_or_compile(expression)).flatten().filter(|it| it.invalid().is_none())
        };
        // Reloader adds the anchors without a group, and then searches the name.
        let pattern = compile(&format!(".*(?:^{text}$).*"));
        let shown = clip(text, 80);
        let in_bumper = if compile(text).is_none() {
            Some(format!("bumper ignores the pattern `{shown}`, which is invalid or too large"))
        } else {
            has_ungrouped_alternative(text).then(|| {
                format!("Reloader lets an alternative of `{shown}` match part of a name, and bumper only a whole name")
            })
        };
        Self { text, pattern, in_bumper }
    }
}

pub fn pattern_difference(in_bumper: &str) -> Difference {
    let remedy = "list the names with commas between them, and write `.*` for any text; both read that alike";
    Difference::new(Reason::Pattern, in_bumper).remedy(remedy)
}

fn csi_difference(bumper: &Bumper<'_>) -> Difference {
    let detail = "Reloader restarts it when the secrets-store CSI driver rotates a secret, and bumper does not";
    let difference = Difference::new(Reason::CsiVolume, detail);
    if !bumper.follows_csi() {
        return difference.remedy("set `csi: true` in the config");
    }
    let remedy = "name the class in secretproviderclass.reloader.stakater.com/reload";
    bumper.why_not_read(Tool::Reloader).unwrap_or_else(|| difference.remedy(remedy))
}

fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Whether a regular expression has a `|` outside every group and class.
fn has_ungrouped_alternative(text: &str) -> bool {
    let (mut depth, mut in_class) = (0_usize, false);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '[' | ']' => in_class = character == '[',
            _ if in_class => {}
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            '|' if depth == 0 => return true,
            _ => {}
        }
    }
    false
}

/// Reloader counts a volume as used only if a container mounts it.
fn without_unmounted_volumes(template: &Value) -> Value {
    let containers = ["containers", "initContainers"].into_iter().flat_map(|field| elements(&template["spec"][field]));
    let mounts = containers.flat_map(|container| elements(&container["volumeMounts"]));
    let mounted: BTreeSet<_> = mounts.map(|mount| mount["name"].as_str()).collect();
    let mut template = template.clone();
    if let Some(volumes) = template.pointer_mut("/spec/volumes").and_then(Value::as_array_mut) {
        volumes.retain(|volume| mounted.contains(&volume["name"].as_str()));
    }
    template
}
