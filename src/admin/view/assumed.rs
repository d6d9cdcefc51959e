//! Stands in for a config that the user may not read.
//!
//! The assumed rules read every dialect of annotations, so they may follow more than the real ones do. The records then
//! say which of those sources count.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::{
    admin::session::Session,
    admin::tree::cannot,
    base::{
        object::{FIELD_MANAGER, Name, Object},
        well_known,
    },
    bump::model::{
        pattern::Patterns,
        record::{Record, StoredRecord},
        reference::{NameMatch, Reference},
        watch_plan::Target,
        workload::OptIns,
    },
    config::Config,
    k8s::{ApiClient, Query},
    rule::{Dialect, RECORD_PREFIX, RuleId, Workload, path::Fields},
};

/// Anyone who edits a workload can add records and managed fields to it, so their numbers must be bounded.
const MAX_RULES: usize = 16;
const MAX_COUNTERS: usize = 8;

/// The controller leaves its record on a workload that opts out, so a record alone does not prove that it is followed.
pub const MAY_HAVE_OPTED_OUT: &str =
    "no annotation opts in, so the record is left over from an earlier opt-in, unless the rule has `auto: true`";

/// The rules that are assumed, by their names.
#[derive(PartialEq)]
pub struct Assumption(BTreeMap<String, AssumedRule>);

#[derive(Default, PartialEq)]
struct AssumedRule {
    counter: Counter,
    auto: bool,
}

/// A place among a pod template's metadata.
#[derive(Clone, PartialEq)]
struct Counter {
    field: &'static str,
    key: String,
}

impl Default for Counter {
    fn default() -> Self {
        Self { field: "annotations", key: well_known::DEFAULT_COUNTER.into() }
    }
}

impl Default for Assumption {
    fn default() -> Self {
        Self([("workloads".into(), AssumedRule::default())].into())
    }
}

impl Session {
    /// If the user may not read the config, replaces it with a guess from the records in these namespaces, or with `None`
    /// in all. `with_default_rule` adds the rule that applies by default, as an install may well have that.
    pub async fn guess_config(
        &mut self,
        namespaces: Option<&BTreeSet<Name>>,
        with_default_rule: bool,
    ) -> Result<Option<Assumption>, String> {
        if !self.is_assumed() {
            return Ok(None);
        }
        let assumption = Assumption::learn(&self.client, namespaces).await?;
        let preset = Some("kubedirector").filter(|name| with_default_rule && !assumption.0.contains_key(*name));
        self.config = assumption.config_with(preset)?;
        Ok(Some(assumption))
    }
}

impl Assumption {
    /// Learns the rules from the records of the workloads in these namespaces, or with `None` in all.
    async fn learn(client: &ApiClient, namespaces: Option<&BTreeSet<Name>>) -> Result<Self, String> {
        let preset = Config { namespaces: namespaces.cloned(), ..Self::default().config()? };
        let mut rules = BTreeMap::new();
        for kind in preset.rules.iter().flat_map(|rule| &rule.kinds) {
            for scope in preset.scopes() {
                let query = Query::new(kind.clone(), scope);
                match client.list(&query, |object| learn_from(&object, &mut rules)).await {
                    // The watch meets the same refusal, and reports it.
                    Err(error) if !error.is_forbidden() => return Err(cannot(&format!("list {query}"), &error)),
                    _ => {}
                }
            }
        }
        match rules.len() {
            0 => Ok(Self::default()),
            1..=MAX_RULES => Ok(Self(rules.into_iter().map(|(name, (rule, _))| (name, rule)).collect())),
            _ => Err(format!("the workloads have records of more than {MAX_RULES} rules; pass --config")),
        }
    }

    pub fn rule_names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Returns a config with the `workloads` preset for each rule.
    pub fn config(&self) -> Result<Config, String> {
        self.config_with(None)
    }

    fn config_with(&self, preset: Option<&str>) -> Result<Config, String> {
        let dialects = Dialect::ALL.map(Dialect::name);
        // The real deadline is not known, so only the controller can say that it has passed.
        let health = json!({"deadline": "8760h"});
        let rules = self.0.iter().map(|(name, AssumedRule { counter: Counter { field, key }, auto })| {
            let counter = json!({"in": format!("$.spec.template.metadata.{field}"), "key": key});
            json!({"preset": "workloads", "name": name, "annotations": dialects, "auto": auto, "counter": counter, "health": health})
        });
        let file = json!({
            "secrets": true,
            "csi": true,
            "copies": {"propagations": true, "secretPropagations": true, "mirrors": ["ConfigMap", "Secret"]},
            "rules": rules.chain(preset.map(|preset| json!({"preset": preset}))).collect::<Vec<_>>(),
        });
        Config::parse(file.to_string().as_bytes()).map_err(|error| error.in_file("the assumed config"))
    }
}

/// Adds the rules of a workload's records. Each rule has the counter of its latest bump, and the time of that bump.
fn learn_from(object: &Object, rules: &mut BTreeMap<String, (AssumedRule, Option<Timestamp>)>) {
    for (name, stored) in records(object) {
        let config = |counter: &Counter| {
            Assumption([(name.clone(), AssumedRule { counter: counter.clone(), auto: true })].into()).config().ok()
        };
        if !rules.contains_key(&name) && (rules.len() > MAX_RULES || config(&Counter::default()).is_none()) {
            continue;
        }
        let Some(record) = stored.record() else { continue };
        let (AssumedRule { counter, auto }, latest) = rules.entry(name.clone()).or_default();
        *auto = *auto || shows_auto(object, record);
        let bumped = record.delivery().map(|change| change.at);
        // The record has a digest of the counter's place.
        let has_counter_of = |rule| record.delivery().and_then(|change| change.rollout_under(&rule)).is_some();
        let fits =
            |counter: &Counter| config(counter).and_then(|it| it.rules.first().cloned()).is_some_and(has_counter_of);
        if bumped > *latest
            && let Some(found) = possible_counters(object).find(fits)
        {
            (*counter, *latest) = (found, bumped);
        }
    }
}

/// Whether the record lists a source that the pod template uses, but that no annotation asks for.
fn shows_auto(object: &Object, record: &Record) -> bool {
    let followed = |auto| -> BTreeSet<_> {
        let references = OptIns::read(&any_workload(auto), object, true, &mut Patterns::default()).take_references();
        let labels = references.into_iter().filter_map(|reference| match reference.name_match {
            NameMatch::Name(name) => Some(format!("{}/{name}", reference.kind.lowercase())),
            NameMatch::Pattern(_) | NameMatch::All => None,
        });
        labels.collect()
    };
    let unasked = &followed(true) - &followed(false);
    record.refs.keys().filter_map(|id| label(id)).any(|label| unasked.contains(label))
}

fn any_workload(auto: bool) -> Workload {
    let template = ["spec", "template"].into_iter().fold(Fields::root(), |path, field| path.join(field));
    Workload { template, dialects: Dialect::ALL.into(), auto }
}

/// Yields the usual places for a counter, and then each entry of the pod template that bumper has written.
fn possible_counters(object: &Object) -> impl Iterator<Item = Counter> {
    let written = object.fields_managed_by(FIELD_MANAGER).flat_map(|entry| {
        let metadata = &entry["fieldsV1"]["f:spec"]["f:template"]["f:metadata"];
        ["annotations", "labels"].into_iter().flat_map(move |field| {
            let keys = metadata[format!("f:{field}")].as_object().into_iter().flat_map(|entries| entries.keys());
            keys.filter_map(move |key| Some(Counter { field, key: key.strip_prefix("f:")?.into() }))
        })
    });
    [Counter::default(), Counter { field: "labels", ..Counter::default() }]
        .into_iter()
        .chain(written.take(MAX_COUNTERS))
}

/// What a workload shows of the real rules.
pub struct Evidence {
    /// Its records by the rule's name. Unlike those in the index, they are not trimmed to the assumed references.
    pub records: BTreeMap<String, StoredRecord>,
    pub has_opted_in: bool,
}

impl Evidence {
    pub fn of(object: &Object) -> Self {
        let has_opted_in = OptIns::read(&any_workload(false), object, true, &mut Patterns::default()).has_opted_in();
        Self { records: records(object), has_opted_in }
    }

    pub fn record(&self, rule: &str) -> Option<&Record> {
        Some(self.records.get(rule)?.record()?)
    }

    /// Whether it has opted in, and so is about to get its first record. That is assumed under the first rule only.
    pub fn is_new_under(&self, target: Target) -> bool {
        self.has_opted_in && self.records.is_empty() && target.rule == RuleId::default()
    }
}

pub fn has_entry(record: &Record, reference: &Reference) -> bool {
    record.refs.contains_key(&reference.id)
}

/// Whether the record has an entry for the reference's sources, under whatever settings.
pub fn is_in(record: &Record, reference: &Reference) -> bool {
    record.refs.keys().any(|id| label(id) == label(&reference.id))
}

/// Returns the id of a reference without its fingerprint, such as `configmap/app`.
fn label(id: &str) -> Option<&str> {
    Some(id.rsplit_once('#')?.0)
}

fn records(object: &Object) -> BTreeMap<String, StoredRecord> {
    let records = object.annotations().iter().filter_map(|(key, text)| {
        let (rule_name, stored) = (key.strip_prefix(RECORD_PREFIX)?, StoredRecord::read(Some(text), object.uid()));
        stored.record().is_some_and(|record| !record.is_empty()).then(|| (rule_name.to_owned(), stored))
    });
    records.take(MAX_RULES + 1).collect()
}
