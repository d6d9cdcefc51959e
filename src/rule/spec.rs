//! A rule as users write it. A preset has the same form, and supplies the fields that the user's rule leaves out.

use std::{collections::BTreeSet, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Content, Dialect, Names, OnDelete, Rule, SourceChoice, SourceRule, Workload,
    condition::Condition,
    health::HealthRule,
    path::{Fields, Path},
    rollout::{RolloutRule, WindowSpec},
    validated::{ApiVersion, CounterKey, DataKey, KindName, Namespace, Plural, RuleName, SourceName},
};
use crate::base::{
    duration::DurationSpec,
    namespace_pattern::NamespacePattern,
    object::{Kind, SourceKind},
    selector::Selector,
    well_known,
};

const MAX_FURTHER_COUNTERS: usize = 7;
const MAX_CHECKS: usize = 10;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RuleSpec {
    preset: Option<Preset>,
    name: Option<RuleName>,
    kinds: Option<Vec<KindSpec>>,
    namespaces: Option<Vec<NamespacePattern>>,
    selector: Option<Selector>,
    r#where: Option<Vec<Condition>>,
    sources: Option<Vec<SourceSpec>>,
    pod_template: Option<Fields>,
    annotations: Option<BTreeSet<Dialect>>,
    auto: Option<bool>,
    source_kinds: Option<BTreeSet<SourceKind>>,
    source_selector: Option<Selector>,
    counter: Option<CounterSpec>,
    patch: Option<Map<String, Value>>,
    hold_while: Option<Vec<Condition>>,
    content: Option<Content>,
    on_delete: Option<OnDelete>,
    quiet: Option<DurationSpec>,
    max_wait: Option<DurationSpec>,
    per_minute: Option<u32>,
    health: Option<HealthRule>,
    rollout: Option<RolloutRule>,
    window: Option<WindowSpec>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Preset {
    Kubedirector,
    Workloads,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KindSpec {
    api_version: ApiVersion,
    kind: KindName,
    plural: Option<Plural>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceSpec {
    kind: SourceKind,
    selector: Option<Selector>,
    namespace: Option<Namespace>,
    name: Option<SourceName>,
    names: Option<Path>,
    keys: Option<Vec<DataKey>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct CounterSpec {
    key: Option<CounterKey>,
    also: Option<Vec<CounterKey>>,
    r#in: Option<Fields>,
}

impl Preset {
    fn spec(self) -> Result<RuleSpec, String> {
        let text = match self {
            Self::Kubedirector => include_str!("presets/kubedirector.yaml"),
            Self::Workloads => include_str!("presets/workloads.yaml"),
        };
        serde_saphyr::from_str(text).map_err(|error| error.to_string())
    }
}

fn ensure(holds: bool, why: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why()) }
}

impl RuleSpec {
    /// Returns the rule that applies when a config has no `rules`.
    pub fn fallback() -> Self {
        Self { preset: Some(Preset::Kubedirector), ..Self::default() }
    }

    /// Fills in the preset and the defaults, and checks the result. `secrets` says whether the config lets bumper
    /// read Secrets.
    pub fn build(self, secrets: bool) -> Result<Rule, String> {
        // Without `secrets: true`, a preset's Secrets are just not followed. Only a source that the user wrote is an
        // error.
        let lists_secrets = self.sources.iter().flatten().any(|source| source.kind == SourceKind::Secret);
        ensure(secrets || !lists_secrets, || "a source of kind Secret needs `secrets: true` at the top".into())?;

        let holds_back = self.rollout.is_some() || self.window.is_some();
        ensure(!(holds_back && matches!(self.preset, Some(Preset::Kubedirector))), || {
            "the `kubedirector` preset takes no `rollout` or `window`: KubeDirector picks every change up by itself \
             within 30s, so nothing can hold one back"
                .into()
        })?;

        let preset = self.preset.map(Preset::spec).transpose()?.unwrap_or_default();
        let name = self.name.or(preset.name).ok_or("a rule needs a `name` or a `preset`")?.0;
        let kinds = self.kinds.or(preset.kinds).unwrap_or_default();
        let sources = self.sources.or(preset.sources).unwrap_or_default();
        let template = self.pod_template.or(preset.pod_template);
        let in_rule = |why: String| format!("rule `{name}` {why}");
        let has_choice = template.is_some() || self.annotations.is_some();
        let workload = build_workload(template, self.annotations, self.auto).map_err(in_rule)?;
        let choice = build_choice(has_choice, self.source_kinds, self.source_selector, secrets).map_err(in_rule)?;
        let counter_parent = workload.as_ref().map_or_else(Fields::root, |workload| workload.template.clone());
        let (counter, further_counters) = self.counter.or(preset.counter).unwrap_or_default().build(&counter_parent);
        let has_health = self.health.is_some();
        let rule = Rule {
            workload,
            choice,
            record_key: format!("{}{name}", super::RECORD_PREFIX),
            name,
            kinds: kinds.into_iter().map(Kind::from).collect(),
            namespaces: self.namespaces,
            selector: self.selector.or(preset.selector).unwrap_or_default(),
            conditions: self.r#where.or(preset.r#where).unwrap_or_default(),
            sources: sources.into_iter().map(SourceSpec::build).collect::<Result<_, _>>()?,
            counter,
            further_counters,
            patch: self.patch.or(preset.patch).map(Value::Object),
            hold_while: self.hold_while.or(preset.hold_while).unwrap_or_default(),
            content: self.content.or(preset.content).unwrap_or_default(),
            on_delete: self.on_delete.or(preset.on_delete).unwrap_or_default(),
            quiet: self.quiet.or(preset.quiet).map_or(Duration::from_secs(2), |spec| spec.0),
            max_wait: self.max_wait.or(preset.max_wait).map_or(Duration::from_secs(30), |spec| spec.0),
            per_minute: self.per_minute.or(preset.per_minute).unwrap_or(0),
            health: self.health.unwrap_or_default(),
            rollout: self.rollout,
            windows: self.window.map(|spec| spec.0),
        };
        let checked = check(&rule).and_then(|()| if has_health { rule.check_health() } else { Ok(()) });
        checked.map_err(|why| format!("rule `{}` {why}", rule.name))?;
        Ok(rule)
    }
}

/// An error continues a sentence that begins with the rule's name.
fn build_workload(
    template: Option<Fields>,
    dialects: Option<BTreeSet<Dialect>>,
    auto: Option<bool>,
) -> Result<Option<Workload>, String> {
    let dialects = dialects.unwrap_or([Dialect::Bumper].into());
    let Some(template) = template else {
        ensure(auto.is_none(), || "has `auto`, which needs a `podTemplate`".into())?;
        ensure(dialects == [Dialect::Bumper].into(), || {
            "has no `podTemplate`, so its `annotations` can only be `[bumper]`".into()
        })?;
        return Ok(None);
    };
    Ok(Some(Workload { template, dialects, auto: auto.unwrap_or(false) }))
}

/// An error continues a sentence that begins with the rule's name.
fn build_choice(
    has_choice: bool,
    kinds: Option<BTreeSet<SourceKind>>,
    selector: Option<Selector>,
    secrets: bool,
) -> Result<Option<SourceChoice>, String> {
    ensure(has_choice || (kinds.is_none() && selector.is_none()), || {
        "has `sourceKinds` or `sourceSelector`, which need a `podTemplate` or `annotations`; an item of `sources` \
         has its own `kind` and `selector`"
            .into()
    })?;
    if let Some(kinds) = &kinds {
        ensure(!kinds.is_empty(), || "has an empty `sourceKinds`; list ConfigMap or Secret, or leave it out".into())?;
        ensure(secrets || !kinds.contains(&SourceKind::Secret), || {
            "has Secret in `sourceKinds`, which needs `secrets: true` at the top".into()
        })?;
    }
    let kinds = kinds.unwrap_or(SourceKind::ALL.into());
    Ok(has_choice.then(|| SourceChoice { kinds, selector: selector.unwrap_or_default() }))
}

/// Checks what no single field can show. An error continues a sentence that begins with the rule's name.
fn check(rule: &Rule) -> Result<(), String> {
    ensure(!rule.kinds.is_empty(), || "needs `kinds`".into())?;
    ensure(rule.namespaces.as_ref().is_none_or(|listed| !listed.is_empty()), || {
        "has an empty `namespaces`; list some, or leave it out".into()
    })?;
    ensure(!rule.sources.is_empty() || rule.choice.is_some(), || {
        "needs `sources`, a `podTemplate` or `annotations: [bumper]`".into()
    })?;
    for (at, kind) in rule.kinds.iter().enumerate() {
        let twice = rule.kinds[..at].iter().any(|other| other.is_same_as(kind));
        ensure(!twice, || format!("lists the kind {} twice", kind.name))?;
        let is_source = kind.api_version == "v1" && SourceKind::ALL.iter().any(|source| source.name() == kind.name);
        ensure(!is_source, || {
            format!("lists {}, which cannot be a dependent: bumping never writes to a source", kind.name)
        })?;
        ensure(rule.rollout.is_none() || rule.health_check(kind).is_some(), || {
            format!("has `rollout`, which needs a `health` that says when a {} is healthy", kind.name)
        })?;
    }
    ensure(!rule.pins() || rule.counter_in_pods().is_some(), || {
        "has `rollout.pin`, which needs a `podTemplate` that holds the counter".into()
    })?;
    let patches_template = rule.workload.iter().zip(&rule.patch).any(|(it, patch)| !it.template.get(patch).is_null());
    ensure(!(rule.pins() && patches_template), || {
        "has `rollout.pin` and a `patch` of the pod template, which a rollback could not take back".into()
    })?;
    let check_names: BTreeSet<_> = rule.checks().iter().map(|check| &check.name).collect();
    ensure(check_names.len() == rule.checks().len() && check_names.len() <= MAX_CHECKS, || {
        format!("may have up to {MAX_CHECKS} `checks`, each with a name of its own")
    })?;
    ensure(rule.further_counters.len() <= MAX_FURTHER_COUNTERS, || {
        format!("has more than {MAX_FURTHER_COUNTERS} counters in `counter.also`")
    })?;
    let mut keys = BTreeSet::new();
    for key in rule.counter_keys() {
        ensure(keys.insert(key), || format!("has the counter `{key}` twice"))?;
    }
    if let Some(patch) = &rule.patch {
        ensure(patch.get("status").is_none(), || "has a `patch` of `status`, which bumper never writes".into())?;
        let is_allowed = patch.get("metadata").is_none_or(sets_only_labels_and_annotations);
        ensure(is_allowed, || "has a `patch` of `metadata` beyond single labels and annotations".into())?;
    }
    Ok(())
}

/// The value of each must be a map, because a null in its place would delete all labels or all annotations.
fn sets_only_labels_and_annotations(metadata: &Value) -> bool {
    let Some(fields) = metadata.as_object() else { return false };
    fields.iter().all(|(field, value)| matches!(&**field, "labels" | "annotations") && value.is_object())
}

impl From<KindSpec> for Kind {
    fn from(KindSpec { api_version, kind, plural }: KindSpec) -> Self {
        let guess = Self::guess(&api_version.0, &kind.0);
        Self { plural: plural.map_or(guess.plural, |plural| plural.0), ..guess }
    }
}

impl SourceSpec {
    fn build(self) -> Result<SourceRule, String> {
        let names = match (self.name, self.names) {
            (Some(_), Some(_)) => return Err("a source takes `name` or `names`, not both".into()),
            (Some(name), None) => Names::Fixed(name.0.into()),
            (None, Some(path)) => Names::At(path),
            (None, None) => Names::All,
        };
        let selector = self.selector.unwrap_or_default();
        let keys = self.keys.map(|keys| keys.into_iter().map(|key| key.0).collect::<BTreeSet<_>>());
        ensure(keys.as_ref().is_none_or(|keys| !keys.is_empty()), || {
            "a source has an empty `keys`; list some, or leave it out".into()
        })?;
        Ok(SourceRule { kind: self.kind, selector, namespace: self.namespace.map(|it| it.0.into()), names, keys })
    }
}

impl CounterSpec {
    /// Returns the full paths of the counter and of those in `also`. Unless `in` says otherwise, they are among the
    /// annotations below `parent`.
    fn build(self, parent: &Fields) -> (Fields, Vec<Fields>) {
        let map = self.r#in.unwrap_or_else(|| parent.annotations());
        let key = self.key.as_ref().map_or(well_known::DEFAULT_COUNTER, |key| &key.0);
        (map.join(key), self.also.iter().flatten().map(|key| map.join(&key.0)).collect())
    }
}
