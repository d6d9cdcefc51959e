//! A dependent is an object that is bumped when its sources change. This module reduces one to what a rule needs to
//! know.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    annotation::flag,
    delivery::{PodRollout, Verdict, counter_digest},
    health::{Health, Unobserved},
    hold::Hold,
    near_miss::{self, OwnAnnotations},
    pattern::{Pattern, Patterns},
    pinning::Pinning,
    pod_spec::PodSpec,
    problem::{MAX_PROBLEMS, Problem},
    record::StoredRecord,
    reference::{Fingerprints, MAX_SOURCES, NameMatch, Narrowing, Reference, UnboundReference},
    room::NoRoom,
    trim::{Followed, trim},
    undo::UndoneBy,
    watch_plan::{Target, WatchPlan},
    workload::{OptIns, template::Revision},
    write_times::{Moment, Second},
};
use crate::{
    base::{
        duration, flux,
        names::{clip, is_dns_subdomain},
        object::{Name, Object, ResourceVersion, SourceKind, Uid, Version},
        pins::Pins,
        well_known::{DEADLINE, ORDER, PAUSE, QUIET, RESTARTS, WINDOW},
        window::Windows,
    },
    rule::{
        Names, Rule, SourceRule, Workload,
        health::Patience,
        path::{Fields, Path},
    },
};

/// Identifies a dependent under one rule. An object that two rules apply to has two keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DependentKey {
    pub target: Target,
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Dependent {
    pub uid: Uid,
    pub resource_version: ResourceVersion,
    pub created: Second,
    pub counter: i64,
    /// The values of the rule's further counters, in their order.
    pub further_counters: Box<[i64]>,
    pub record: StoredRecord,
    /// The sources that it follows, sorted by the reference's id.
    pub references: Vec<Reference>,
    /// Its pod template, if the rule has a `podTemplate` and the object has one there.
    pub template: Option<Revision>,
    /// This is set if its pods can be read.
    pub pods: Option<Box<PodSpec>>,
    pub pinning: Option<Box<Pinning>>,
    pub health: Health,
    /// This is set if annotations replace the rule's.
    pub own_patience: Option<Box<Patience>>,
    /// This means something only while the counter is lower than its record says.
    pub undone_by: UndoneBy,
    pub hold: Option<Hold>,
    /// The rule's `window`, unless an annotation replaces it.
    pub windows: Option<Arc<Windows>>,
    pub has_own_windows: bool,
    /// Whether its bumps wait for a clearance, as they do if its rule has `rollout`.
    pub needs_clearance: bool,
    /// Whether it meets the rule's `rollout.first`.
    pub goes_first: bool,
    /// Its `bumper.dev/order`. In a staged rollout, those with a lower one go first.
    pub order: u32,
    /// The rule's `quiet`, unless an annotation overrides it.
    pub quiet: Duration,
    /// The rule's `maxWait`, unless an annotation overrides it.
    pub max_wait: Duration,
    pub problems: Vec<Problem>,
    pub annotations: OwnAnnotations,
    /// If Flux manages it, this is the flag that a kubectl command needs.
    pub flux_flag: Option<&'static str>,
    /// Its patterns, including the invalid ones. The namespace keeps a pattern for as long as a dependent holds it.
    pub patterns: Box<[Arc<Pattern>]>,
    /// This is set if its namespace has no room for it. Its references and its record are then not kept.
    pub no_room: Option<NoRoom>,
    /// Whether there is room for it now, so that what was not kept must be read again.
    pub must_be_read: bool,
}

/// Why a rule does not apply to an object of its kind.
#[derive(Debug, PartialEq)]
pub enum NotApplicable {
    /// The object is being deleted.
    Deleting,
    /// The rule's `namespaces` leave the object out.
    Namespace,
    /// The object's labels do not match the rule's `selector`.
    Selector,
    /// The object fails the condition at this index in the rule's `where`.
    Where(usize),
}

impl DependentKey {
    pub fn of(target: Target, object: &Object) -> Self {
        Self { target, namespace: object.namespace().into(), name: object.name().into() }
    }
}

impl Dependent {
    /// Reads an object as the rule in `key` sees it. Bad input is no error, and is listed in `problems`.
    pub fn new(watch_plan: &WatchPlan, key: &DependentKey, object: &Object) -> Result<Self, NotApplicable> {
        Self::read(watch_plan, key, object, &mut Patterns::default(), &[])
    }

    /// Like [`Self::new`], but shares the patterns of its namespace, and the strings of its `earlier` references.
    pub fn read(
        watch_plan: &WatchPlan,
        key: &DependentKey,
        object: &Object,
        patterns: &mut Patterns,
        earlier: &[Reference],
    ) -> Result<Self, NotApplicable> {
        let rule = watch_plan.rule(key.target);
        if object.is_deleting() {
            return Err(NotApplicable::Deleting);
        }
        if !rule.covers(object.namespace()) {
            return Err(NotApplicable::Namespace);
        }
        // The watch applies the selector too, but a GET does not.
        if !rule.selector.matches(|key| object.labels().get(key)) {
            return Err(NotApplicable::Selector);
        }
        if let Some(unmet) = rule.conditions.iter().position(|condition| !condition.holds(&object.0)) {
            return Err(NotApplicable::Where(unmet));
        }

        let mut dependent = Self {
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
            created: Second::of_creation(object),
            counter: counter(&rule.counter, object),
            further_counters: further_counters(rule, object),
            record: StoredRecord::Nothing,
            references: Vec::new(),
            template: Revision::of(object, rule),
            pods: PodSpec::of(rule, watch_plan.kind(key.target), object).map(Box::new),
            pinning: None,
            own_patience: None,
            health: Health::read(rule.health_check(watch_plan.kind(key.target)), object),
            undone_by: UndoneBy::default(),
            hold: rule.hold_while.iter().position(|condition| condition.holds(&object.0)).map(Hold::While),
            windows: rule.windows.clone(),
            has_own_windows: false,
            needs_clearance: rule.rollout.is_some(),
            goes_first: rule.rollout.as_ref().is_some_and(|rollout| rollout.puts_first(&object.0)),
            order: 0,
            quiet: rule.quiet,
            max_wait: rule.max_wait,
            problems: Vec::new(),
            annotations: OwnAnnotations::of(object),
            flux_flag: flux::kubectl_flag(object),
            patterns: Box::default(),
            no_room: None,
            must_be_read: false,
        };
        let mut unbound = Vec::new();
        for source in &rule.sources {
            dependent.read_listed(source, object, &mut unbound);
        }
        if let Some(choice) = &rule.choice {
            let (listed, without_template) = (unbound.len(), Workload::without_template());
            let workload = rule.workload.as_ref().unwrap_or(&without_template);
            let mut opt_ins = OptIns::read(workload, object, watch_plan.config.secrets, patterns);
            if let Some(pods) = &mut dependent.pods {
                pods.classes =
                    std::mem::take(&mut opt_ins.classes).finish(watch_plan.config.csi, &mut opt_ins.problems);
            }
            let refused = opt_ins.requests.iter().filter_map(|(kind, key)| choice.check_request(key, *kind));
            dependent.problems.extend(refused);
            dependent.read_workload(rule, workload, opt_ins, &mut unbound);
            choice.narrow(unbound.get_mut(listed..).unwrap_or_default());
        }
        if !unbound.is_empty() || !dependent.classes().is_empty() {
            dependent.read_delays(object);
            dependent.read_patience(rule, object);
        }
        dependent.pinning = Pinning::of(watch_plan, key.target, object, &mut dependent.problems).map(Box::new);
        dependent.bind(watch_plan, key, unbound);
        dependent.share_strings(earlier);
        dependent.record = dependent.read_record(rule, object);
        if dependent.record.record().is_some_and(|record| dependent.counter < record.count) {
            dependent.undone_by = UndoneBy::of(rule, object);
        }
        if dependent.record == StoredRecord::Corrupt && !dependent.asks_for_nothing() {
            dependent.problems.push(Problem::invalid(format!("{} is corrupt, and is written anew", rule.record_key)));
        }
        dependent.problems.extend(near_miss::on_dependent(watch_plan, key.target, object));
        dependent.problems.dedup();
        dependent.problems.truncate(MAX_PROBLEMS);
        dependent.problems.shrink_to_fit();
        if let Some(no_room) = dependent.no_room {
            dependent.refuse(no_room);
        }
        Ok(dependent)
    }

    /// Reads the record from a view of this dependent, and drops whatever its references do not cover.
    pub fn read_record(&self, rule: &Rule, object: &Object) -> StoredRecord {
        let untrusted = StoredRecord::read(object.annotations().get(&rule.record_key), &self.uid);
        let (uid, references, classes) = (&self.uid, &self.references, self.classes());
        trim(untrusted, &Followed { uid, references, classes, is_releasing: self.may_run_earlier_template() })
    }

    /// Lets go of all that its namespace has no room for. Its patterns stay, so that they are not compiled again.
    pub fn refuse(&mut self, no_room: NoRoom) {
        self.no_room = Some(no_room);
        self.must_be_read = false;
        self.references = Vec::new();
        (self.windows, self.pods, self.pinning) = (None, None, None);
        self.record = StoredRecord::Nothing;
        self.problems = vec![no_room.problem()];
    }

    /// Whether a limit has cut its references short. Its record is then known only in part.
    pub fn is_incomplete(&self) -> bool {
        self.no_room.is_some() || self.references.len() > MAX_SOURCES
    }

    pub fn reference(&self, id: &str) -> Option<&Reference> {
        self.references.get(self.references.binary_search_by(|reference| (*reference.id).cmp(id)).ok()?)
    }

    pub fn may_run_earlier_template(&self) -> bool {
        self.template.is_some() && self.health.may_run_earlier_template()
    }

    /// Whether it still has the pod template that delivers a change, apart from the counter.
    pub fn has_template_of(&self, rollout: &PodRollout) -> bool {
        rollout.template == self.template.map(|template| template.digest)
    }

    /// Notes what it is like just before a bump. `since` and `short` become the fields of those names.
    pub fn before_rollout(&self, rule: &Rule, since: Moment, short: u32) -> PodRollout {
        let health = &self.health;
        PodRollout {
            counter: counter_digest(rule),
            template: self.template.map(|template| template.digest),
            generation: health.generation,
            changed: health.changed,
            was: health.readiness,
            short: health.replicas.as_ref().and(Some(short)),
            since: self.pods.as_ref().and(Some(since)),
            content: None,
            revisions: Box::default(),
            verdict: (health.unobserved == Some(Unobserved::NoReplicas)).then_some(Verdict::Rolling),
        }
    }

    /// The pins of its pod template, if it has any.
    pub fn pins(&self) -> Option<&Pins> {
        Some(&self.pinning.as_ref()?.pins).filter(|pins| !pins.is_empty())
    }

    /// The value of each of its rule's counters.
    pub fn counters(&self) -> impl Iterator<Item = i64> {
        std::iter::once(self.counter).chain(self.further_counters.iter().copied())
    }

    pub fn patience(&self, rule: &Rule) -> Patience {
        self.own_patience.as_deref().copied().unwrap_or(rule.health.patience())
    }

    pub fn version(&self) -> Version {
        Version::parse(&self.resource_version)
    }

    /// The SecretProviderClasses whose rotations it follows, sorted.
    pub fn classes(&self) -> &[Name] {
        self.pods.as_ref().map_or(&[], |pods| &pods.classes)
    }

    pub fn asks_for_nothing(&self) -> bool {
        self.references.is_empty() && self.classes().is_empty()
    }

    /// Whether anything that it asks for is watched.
    pub fn is_followed(&self) -> bool {
        self.references.iter().any(|reference| reference.watch.is_some()) || !self.classes().is_empty()
    }

    /// The command that restarts its pods, for a message. Flux would take a plain one back, and so restart them twice.
    pub fn restart_command(&self) -> String {
        [&["kubectl rollout restart"], self.flux_flag.as_slice()].concat().join(" ")
    }

    /// Whether it has no references, no record, no problems and no pins. That is true of most objects, and they need no
    /// tracking.
    pub fn is_irrelevant(&self) -> bool {
        self.asks_for_nothing()
            && self.record == StoredRecord::Nothing
            && self.problems.is_empty()
            && self.pins().is_none()
    }

    /// Adds the references that one item of the rule's `sources` gives.
    fn read_listed(&mut self, source: &SourceRule, object: &Object, unbound: &mut Vec<UnboundReference>) {
        let name_matches = match &source.names {
            Names::Fixed(name) => vec![NameMatch::Name(name.clone())],
            Names::All => vec![NameMatch::All],
            Names::At(path) => {
                let names = self.read_names(path, source.kind, object);
                names.into_iter().map(|name| NameMatch::Name(name.into())).collect()
            }
        };
        unbound.extend(name_matches.into_iter().map(|name_match| UnboundReference {
            selector: source.selector.clone(),
            namespace: source.namespace.clone(),
            keys: source.keys.clone(),
            has_listed_keys: source.keys.is_some(),
            ..UnboundReference::new(source.kind, name_match)
        }));
    }

    /// Reads the names of sources at `path`. Nulls and empty strings are skipped, and other invalid names are reported.
    fn read_names<'a>(&mut self, path: &Path, kind: SourceKind, object: &'a Object) -> BTreeSet<&'a str> {
        // A path that ends at a list stands for the list's elements.
        let values = path.select(&object.0).flat_map(|value| match value {
            Value::Array(elements) => elements.as_slice(),
            single => std::slice::from_ref(single),
        });
        let mut names = BTreeSet::new();
        let mut any_invalid = false;
        for value in values {
            if names.len() > MAX_SOURCES {
                break;
            }
            match value {
                Value::String(name) if is_dns_subdomain(name) => _ = names.insert(name.as_str()),
                other => any_invalid |= !other.is_null() && other != "",
            }
        }
        if any_invalid {
            let note =
                format!("{path} holds something that is not the name of a {}, which is not followed", kind.name());
            self.problems.push(Problem::invalid(note));
        }
        names
    }

    /// Adds the references that a workload's annotations ask for.
    fn read_workload(
        &mut self,
        rule: &Rule,
        workload: &Workload,
        mut opt_ins: OptIns<'_>,
        unbound: &mut Vec<UnboundReference>,
    ) {
        self.patterns = std::mem::take(&mut opt_ins.compiled).into();
        self.no_room = opt_ins.lacks_room.then_some(NoRoom::ForPatterns);
        if rule.workload.is_some() && self.template.is_none() && (opt_ins.has_opted_in() || !unbound.is_empty()) {
            let note = format!("it is not followed, as it has no pod template at {}", workload.template);
            self.problems.push(Problem::invalid(note));
            unbound.clear();
            return;
        }
        unbound.extend(opt_ins.take_references());
        self.problems.append(&mut opt_ins.problems);
        if let Some(period) = opt_ins.period {
            (self.quiet, self.max_wait) = (period, period);
        }
    }

    /// Reads the annotations that delay bumps.
    fn read_delays(&mut self, object: &Object) {
        let annotations = object.annotations();
        flag(annotations, PAUSE, &mut self.problems);
        if object.is_paused() {
            self.hold = Some(Hold::Paused);
        }
        match annotations.get(QUIET).map(duration::parse) {
            Some(Ok(quiet)) => self.quiet = quiet,
            Some(Err(why)) => self.problems.push(Problem::invalid(format!("bumper.dev/quiet is ignored: {why}"))),
            None => {}
        }
        match annotations.get(WINDOW).map(str::parse) {
            Some(Ok(windows)) => (self.windows, self.has_own_windows) = (Some(Arc::new(windows)), true),
            Some(Err(why)) => {
                self.hold.get_or_insert(Hold::UnreadableWindow);
                self.problems
                    .push(Problem::invalid(format!("its bumps are held until bumper.dev/window is mended: {why}")));
            }
            None => {}
        }
        if let Some(text) = annotations.get(ORDER).filter(|_| self.needs_clearance) {
            // Whoever sets an order wants the dependent to go late, so one that cannot be read must not put it first.
            self.order = text.trim().parse().unwrap_or_else(|_| {
                let note =
                    format!("it goes last, as bumper.dev/order must be a number from 0 up, not `{}`", clip(text, 40));
                self.problems.push(Problem::invalid(note));
                u32::MAX
            });
        }
    }

    /// Reads the annotations that say when a change has failed.
    fn read_patience(&mut self, rule: &Rule, object: &Object) {
        let mut patience = rule.health.patience();
        let mut ignore = |key: &str, text: &str, valid: &str| {
            self.problems
                .push(Problem::invalid(format!("{key} is ignored: it must be {valid}, not `{}`", clip(text, 40))));
        };
        if let Some(text) = object.annotations().get(DEADLINE) {
            match duration::parse(text) {
                Ok(deadline) if !deadline.is_zero() => patience.deadline = deadline,
                _ => ignore(DEADLINE, text, "a duration above 0s, like `30m`"),
            }
        }
        if let Some(text) = object.annotations().get(RESTARTS) {
            match text.trim().parse() {
                Ok(restarts) => patience.restarts = restarts,
                Err(_) => ignore(RESTARTS, text, "a number from 1 up"),
            }
        }
        self.own_patience = (patience != rule.health.patience()).then(|| Box::new(patience));
    }

    /// Binds each reference to the watch that delivers its sources.
    fn bind(&mut self, watch_plan: &WatchPlan, key: &DependentKey, unbound: Vec<UnboundReference>) {
        let mut fingerprints = Fingerprints::new(watch_plan.rule(key.target).content);
        for reference in unbound {
            let namespace = reference.namespace.as_ref().unwrap_or(&key.namespace);
            if namespace.is_empty() {
                self.problems
                    .push(Problem::invalid("it has no namespace, so its rule must give each source a `namespace`"));
                continue;
            }
            let watch = watch_plan.source_watch(reference.kind, &reference.selector, namespace);
            // Another rule may watch a kind that this one leaves out.
            let watch = watch.filter(|_| reference.narrowing != Some(Narrowing::Kinds));
            let mut reference = reference.into_reference(&mut fingerprints, &key.namespace, watch);
            if let Some(previous) = self.references.last() {
                reference.share_settings(previous);
            }
            self.references.push(reference);
        }
        self.references.sort_by(|a, b| a.id.cmp(&b.id));
        self.references.dedup_by(|a, b| a.id == b.id);
        // One reference more than the limit is kept, so that `decide` can see that the limit was exceeded.
        self.references.truncate(MAX_SOURCES + 1);
        self.references.shrink_to_fit();
    }

    /// Takes each id from the earlier reference that has it, since the record in memory shares that one.
    fn share_strings(&mut self, earlier: &[Reference]) {
        for reference in &mut self.references {
            if let Ok(at) = earlier.binary_search_by(|it| it.id.cmp(&reference.id)) {
                reference.id = earlier[at].id.clone();
            }
        }
    }
}

/// Reads a counter. One that is missing, or is not a number, counts as 0.
pub fn counter(path: &Fields, object: &Object) -> i64 {
    path.get(&object.0).as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub fn further_counters(rule: &Rule, object: &Object) -> Box<[i64]> {
    rule.further_counters.iter().map(|path| counter(path, object)).collect()
}
