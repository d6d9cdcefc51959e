//! Reads from the view what each dependent is owed, and what cannot be told.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    copies::{self, Lag},
    staged,
    subjects::{Named, Subjects},
    verdict::{Doubt, MARGIN, Observation},
    view::Reader,
};
use crate::{
    admin::inspect::{
        abbreviate,
        assumed::{Evidence, has_entry, is_in},
        commands::Commands,
        recorded::{Recorded, is_compared},
        rollouts,
    },
    base::{
        copy_link::SourceKey,
        object::{Name, ObjectRef},
    },
    bump::{
        engine::{
            decide::{Assessment, Decision, Finding, SourceState},
            gate::Gate,
            index::DependentStatus,
        },
        model::{
            config_rollout::{ConfigRolloutStatus, Phase},
            record::Record,
            reference::{Narrowing, Reference},
            watch_plan::WatchId,
        },
    },
    copy::model::cached::NamespacedName,
};

pub struct Observer<'a> {
    pub subjects: &'a Subjects,
    pub commands: &'a Commands,
    pub maybe_uncovered: &'a BTreeSet<Name>,
    pub reader: Reader<'a>,
    pub notes: &'a mut BTreeSet<String>,
    /// The halts that concern the dependents, by their names.
    pub halts: BTreeMap<String, Observation>,
    pub now: Instant,
}

/// A dependent that the controller follows, or is about to.
struct Followed<'a> {
    status: DependentStatus<'a>,
    record: Option<&'a Record>,
    /// Whether the controller is known to see the dependent as the index does. If not, only its record counts.
    is_certain: bool,
    references: Vec<&'a Reference>,
}

impl<'a> Observer<'a> {
    /// The result means nothing if the reader has met a feed that is not ready. The error is a message for the user.
    pub fn observe(&mut self) -> Result<Vec<Observation>, String> {
        let view = self.reader.view;
        // Sources are listed after their dependents, so that they are never older than the records.
        let lists = view.queries.iter().filter(|(watch, _)| !matches!(watch, WatchId::Sources(_)));
        let forbidden: Vec<_> = lists.filter(|(_, query)| self.reader.read(query).is_none()).collect();
        if !self.reader.unready.is_empty() {
            return Ok(Vec::new());
        }
        let refusal = format!("you may not list {}", abbreviate(forbidden.iter().map(|(_, query)| query.to_string())));

        let mut unmatched: Vec<_> = self.subjects.named.iter().collect();
        let mut chosen = Vec::new();
        for followed in view.engine.index().statuses().filter_map(|status| self.followed(status)).collect::<Vec<_>>() {
            let key = followed.status.key;
            let is_meant =
                |named: &Named| named.stands_for(view.watch_plan.kind(key.target), key, &followed.references);
            if self.subjects.named.is_empty() || self.subjects.named.iter().any(is_meant) {
                unmatched.retain(|named| !is_meant(named));
                chosen.push(followed);
            }
        }
        if !forbidden.is_empty() {
            if chosen.is_empty() {
                return Err(refusal);
            }
            self.notes.insert(format!("Some dependents may be left out: {refusal}."));
        }

        let mut observations: Vec<_> = chosen.iter().map(|followed| self.observe_one(followed)).collect();
        observations.extend(unmatched.into_iter().map(|named| self.not_followed(named)));
        observations.sort_by(|a, b| a.name.cmp(&b.name));
        // A halt comes first, as only so many failures are listed.
        Ok(std::mem::take(&mut self.halts).into_values().chain(observations).collect())
    }

    fn followed(&mut self, status: DependentStatus<'a>) -> Option<Followed<'a>> {
        let (view, key, dependent) = (self.reader.view, status.key, status.dependent());
        let mut record = dependent.record.record().map(|record| &**record);
        if view.is_assumed {
            let evidence = self.evidence(status)?;
            record = evidence.record(&view.watch_plan.rule(key.target).name);
            if record.is_none() && !evidence.is_new_under(key.target) {
                return None;
            }
        } else if !dependent.is_followed() {
            return None;
        }
        let is_certain = !view.is_assumed && !self.maybe_uncovered.contains(&key.namespace);
        let counts = |reference: &&Reference| {
            reference.watch.is_some() && (is_certain || record.is_none_or(|record| is_in(record, reference)))
        };
        Some(Followed { status, record, is_certain, references: dependent.references.iter().filter(counts).collect() })
    }

    fn evidence(&mut self, status: DependentStatus<'a>) -> Option<&'a Evidence> {
        let (view, key) = (self.reader.view, status.key);
        let watch = view.watch_plan.dependent_watch(key.target, &key.namespace)?;
        let feed = self.reader.read(view.query(WatchId::Dependents(watch))?)?;
        feed.workloads.get(&NamespacedName::new(&key.namespace, &key.name))
    }

    fn observe_one(&mut self, followed: &Followed<'a>) -> Observation {
        let Followed { status, record, is_certain, .. } = *followed;
        let view = self.reader.view;
        let mut observation = Observation {
            name: self.name_under_rule(status),
            quiet: status.dependent().quiet,
            outcome: status.outcome(self.now),
            ..Observation::default()
        };
        // Even a reference that does not count must be loaded, or the index would not decide.
        for watch in status.dependent().references.iter().filter_map(|reference| reference.watch) {
            view.query(WatchId::Sources(watch)).and_then(|query| self.reader.read(query));
        }
        if !self.reader.unready.is_empty() {
            return observation;
        }

        let assessment = status.assess(self.now);
        if let Decision::Skip(problem) = &assessment.decision {
            observation.not_followed = Some(format!("not followed ({})", problem.note));
            return observation;
        }
        for finding in assessment.findings.iter().filter(|it| it.reference.narrowing == Some(Narrowing::Selector)) {
            let source = rollouts::source_of(finding);
            if finding.current.is_none() && finding.state == SourceState::Unchanged && self.is_named(&source) {
                let (source, rule) = (rollouts::label(&source), &view.watch_plan.rule(status.key.target).name);
                self.notes.insert(format!(
                    "The rule {rule} bumps nothing for {source}, which its `sourceSelector` leaves out."
                ));
            }
        }
        let staged = self.staged(followed, &assessment);
        observation.owed = self.owed(followed, &assessment, staged.as_deref());
        match record {
            Some(record) => observation.doubts = self.doubts(followed, record, &assessment),
            None if !is_certain => observation.doubts.push(Doubt { why: "it has no record".into(), instance: 0 }),
            None => {}
        }
        for lag in self.lags(followed) {
            match lag {
                Lag::Behind(why) => _ = observation.owed.get_or_insert(format!("pending ({why})")),
                Lag::Unknown(why) => observation.doubts.push(Doubt { why, instance: 0 }),
            }
        }
        if self.reader.unready.is_empty() {
            let margin = MARGIN.as_secs();
            self.notes.extend(observation.doubts.iter().filter(|_| record.is_some()).map(|Doubt { why, .. }| {
                format!("Waiting for `quiet` and {margin}s more, and then judging by the records and outcomes: {why}.")
            }));
        }
        observation
    }

    /// Notes each halt that concerns the dependent. Returns the progress of a rollout that it has yet to be bumped in.
    fn staged(&mut self, followed: &Followed<'_>, assessment: &Assessment<'_>) -> Option<String> {
        let (view, dependent) = (self.reader.view, followed.status.dependent());
        if !dependent.is_staged && !view.is_assumed {
            return None;
        }
        let rule = &view.watch_plan.rule(followed.status.key.target).name;
        let places = followed.record.and_then(|record| record.last.as_ref()).map_or(&[][..], |last| &last.places);
        let has_change = |status: &ConfigRolloutStatus| places.iter().any(|place| place.change == status.change_id());
        let mut progress = None;
        for finding in &assessment.findings {
            let (source, is_owed) = (rollouts::source_of(finding), differs(finding));
            // A Secret that cannot be compared may be owed.
            let (is_unknown, is_named) = (finding.state == SourceState::Unknown, self.is_named(&source));
            if !(is_owed || is_unknown || is_named) {
                continue;
            }
            let rollout = staged::rollout(&mut self.reader, self.subjects.namespaces.is_none(), rule, source);
            if let Err(query) = &rollout
                && self.reader.unready.is_empty()
                && (dependent.is_staged || !places.is_empty())
            {
                self.notes.insert(format!("A halt may show only as a timeout, as you may not list {query}."));
            }
            let Ok(Some(rollout)) = rollout else { continue };
            let Some(status) = rollout.status.as_ref().filter(|status| status.phase != Phase::Complete) else {
                continue;
            };
            let waits = is_owed || (is_unknown && !has_change(status));
            if waits {
                progress = Some(format!(
                    "the rollout of {}: {}",
                    rollouts::label(&rollout.source),
                    rollouts::progress(status)
                ));
            }
            if waits || is_named {
                let halt = staged::halt(&mut self.reader, rollout, dependent.quiet, self.commands);
                self.halts.extend(halt.map(|halt| (halt.name.clone(), halt)));
            }
        }
        progress
    }

    /// Whether the user has named this source, or one of which it is a copy.
    fn is_named(&self, source: &SourceKey) -> bool {
        let id = NamespacedName::new(&source.namespace, &source.name);
        let is_it = |named: &Named| matches!(named, Named::Source { kind, places, .. } if *kind == source.kind && places.contains(&id));
        self.subjects.named.iter().any(is_it)
    }

    /// Says why the controller has yet to write to the dependent, if it has. `staged` is what [`Self::staged`] returned.
    fn owed(&self, followed: &Followed<'_>, assessment: &Assessment<'_>, staged: Option<&str>) -> Option<String> {
        let Followed { status, record, is_certain, .. } = *followed;
        let counts = |it: &&Finding<'_>| is_certain || record.is_some_and(|record| has_entry(record, it.reference));
        let findings = assessment.findings.iter().filter(|it| differs(it)).filter(counts);
        let sources: BTreeSet<_> = findings.map(|it| it.reference.label(&it.name, &status.key.namespace)).collect();
        // The record tells of a release even where the source that it carries cannot be compared.
        if record.is_some_and(|record| record.release.is_some()) {
            return Some("pending (a release carries the change, and has yet to replace the old pods)".into());
        }
        if !sources.is_empty() {
            let sources = abbreviate(sources);
            return Some(match status.gate(self.now) {
                Gate::Held(hold) => {
                    let reason = hold.reason(self.reader.view.watch_plan.rule(status.key.target));
                    format!("held ({reason}; a bump is owed for {sources})")
                }
                _ => format!("pending (a bump is owed for {sources})"),
            });
        }
        if let Some(rollout) = staged {
            return Some(format!("held (it may be waiting for {rollout})"));
        }
        // The controller may have seen a change before the adoption, and then bumps right after it.
        let lacks_entry = |reference: &&Reference| record.is_none_or(|record| !has_entry(record, reference));
        (is_certain && followed.references.iter().any(lacks_entry))
            .then(|| "not adopted (the controller has yet to write its record)".into())
    }

    /// Compares by their versions the sources of each entry that the index could not compare by their digests.
    fn doubts(&mut self, followed: &Followed<'_>, record: &Record, assessment: &Assessment<'_>) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        for (id, entry) in record.refs.iter() {
            let reference = followed.references.iter().copied().find(|reference| reference.id == *id);
            let trusts_excuses = followed.is_certain && assessment.baseline.key == record.key;
            let mut findings = assessment.findings.iter().filter(|finding| finding.reference.id == *id);
            if reference.is_none() || !findings.all(|finding| is_compared(finding, entry, trusts_excuses)) {
                let recorded = Recorded::read(id, entry, &followed.status.key.namespace);
                doubts.extend(recorded.into_iter().flat_map(|recorded| recorded.doubts(&mut self.reader, reference)));
            }
        }
        doubts
    }

    /// Returns what stands between the copies among the dependent's sources and their origins.
    fn lags(&mut self, followed: &Followed<'_>) -> Vec<Lag> {
        let mut lags = Vec::new();
        for reference in &followed.references {
            let query = reference.watch.and_then(|watch| self.reader.view.query(WatchId::Sources(watch)));
            let Some(feed) = query.and_then(|query| self.reader.read(query)) else { continue };
            let first = NamespacedName::new(&reference.namespace, reference.name().unwrap_or_default());
            let candidates = feed.sources.range(first..).take_while(|(id, _)| {
                id.namespace == reference.namespace && reference.name().is_none_or(|name| *name == *id.name)
            });
            for (_, source) in candidates.filter(|(id, _)| reference.covers(&id.name)) {
                lags.extend(copies::lag(&mut self.reader, reference.kind, source));
            }
        }
        lags
    }

    fn not_followed(&self, named: &Named) -> Observation {
        let why = match named {
            Named::Dependent(_) => "no rule follows it, or the selector leaves it out",
            Named::Source { .. } => "no dependent follows it, or the selector leaves them out",
        };
        let advice = if self.reader.view.is_assumed {
            "if the dependent is no Deployment, StatefulSet or DaemonSet, pass --config"
        } else {
            "`bumper explain` says why"
        };
        let not_followed = Some(format!("not followed ({why}; {advice})"));
        let mut observation = Observation { name: self.name(named.object()), not_followed, ..Observation::default() };
        if self.reader.view.is_assumed {
            // Under a rule with `auto: true`, nothing shows that a new workload is followed until it has its record.
            observation.doubts.push(Doubt { why: "no record shows that it is followed".into(), instance: 0 });
        }
        observation
    }

    /// The rule is named only where several cover the dependent.
    fn name_under_rule(&self, status: DependentStatus<'_>) -> String {
        let (watch_plan, object) = (&self.reader.view.watch_plan, status.object_ref());
        let rules = watch_plan.config.rules.iter();
        match rules.filter(|rule| rule.kinds.iter().any(|kind| kind.is_same_as(&object.kind))).count() {
            0 | 1 => self.name(&object),
            _ => format!("{} (rule {})", self.name(&object), watch_plan.rule(status.key.target).name),
        }
    }

    /// The namespace is named only where the wait spans several.
    fn name(&self, object: &ObjectRef) -> String {
        let kind = object.kind.name.to_lowercase();
        if object.namespace.is_empty() || self.subjects.namespaces.as_ref().is_some_and(|all| all.len() == 1) {
            format!("{kind}/{}", object.name)
        } else {
            format!("{kind}/{}/{}", object.namespace, object.name)
        }
    }
}

/// A source that differs from the record is never taken as delivered, even if our view may be the older one.
fn differs(finding: &Finding<'_>) -> bool {
    finding.state.is_owed() || finding.state == SourceState::Unverified
}
