//! Words the state of each dependent that a wait is about, and adds the copies and the halts that stand in its way.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    Notes,
    subjects::{Named, Subjects},
    verdict::{Doubt, DoubtEnds, Observation},
};
use crate::{
    admin::{
        commands::Operand,
        inspect::{
            abbreviate, failure,
            lag::{self, Lag},
            left_out, rollouts,
        },
        session::Session,
        view::{
            ClusterView,
            dependent::DependentView,
            rollouts::{Halt, LastChange, source_of},
            state::{Delivery, DependentState},
            versions::{Compared, Comparison},
        },
    },
    bump::{
        engine::{
            decide::{Finding, SourceState},
            index::DependentStatus,
        },
        model::{
            config_rollout::Phase,
            delivery::{DeliveredChange, Verdict},
            health::Readiness,
            hold::{Hold, StagedHold},
            outcome::Outcome,
            reference::Narrowing,
        },
    },
};

pub struct Observer<'a> {
    pub session: &'a Session,
    pub subjects: &'a Subjects,
    pub view: &'a ClusterView,
    pub notes: &'a mut Notes,
    /// The halts that concern the dependents, by their names.
    pub halts: BTreeMap<String, Observation>,
}

/// What the staged rollouts of its sources mean for one dependent.
#[derive(Default)]
struct Staged {
    /// The progress of a rollout that it has yet to be bumped in.
    progress: Option<String>,
    /// The source of one such rollout that awaits approval, and how to give that.
    approval: Option<(String, String)>,
    /// Whether it is in a step that has yet to pass the checks.
    is_checking: bool,
}

impl Observer<'_> {
    /// The result means nothing unless the view is complete. The error is a message for the user.
    pub fn observe(mut self) -> Result<Vec<Observation>, String> {
        let (view, named) = (self.view, &self.subjects.named);
        let uncovered = self.subjects.namespaces.iter().flatten().filter(|it| view.coverage.covers(it) == Ok(false));
        self.notes.caveats.extend(uncovered.map(|namespace| left_out::namespace_note(&self.session.config, namespace)));
        let forbidden = view.read_dependents();
        if !view.is_complete() {
            return Ok(Vec::new());
        }

        let is_meant = |it: &DependentView<'_>| named.is_empty() || named.iter().any(|name| name.stands_for(*it));
        let chosen: Vec<_> = view.dependents().filter(|it| it.is_followed()).filter(is_meant).collect();
        let mut unlisted = None;
        if !forbidden.is_empty() {
            let refusal = format!("you may not list {}", abbreviate(forbidden.iter().map(|it| it.query.to_string())));
            if chosen.is_empty() {
                return Err(refusal);
            }
            let doubts = vec![Doubt { why: refusal, instance: 0, ends: DoubtEnds::Never }];
            let remedy = Some("name the dependents that you mean, or get the right to list them".into());
            let may_have_more = named.is_empty() || named.iter().any(|name| matches!(name, Named::Source { .. }));
            unlisted = may_have_more.then(|| Observation {
                name: "other dependents".into(),
                doubts,
                remedy,
                ..Observation::default()
            });
        }

        let states: Vec<_> = chosen.iter().copied().map(DependentState::of).collect();
        if !view.is_complete() {
            return Ok(Vec::new());
        }
        let mut observations: Vec<_> = states.iter().map(|state| self.observe_one(state)).collect();
        let unmatched = named.iter().filter(|name| !chosen.iter().any(|it| name.stands_for(*it)));
        observations.extend(unmatched.map(|name| self.not_followed(name)));
        observations.sort_by(|a, b| a.name.cmp(&b.name));
        // A halt comes first, as only so many failures are listed.
        Ok(self.halts.into_values().chain(observations).chain(unlisted).collect())
    }

    fn observe_one(&mut self, state: &DependentState<'_>) -> Observation {
        let (dependent, status) = (state.dependent, state.dependent.status);
        let mut observation = Observation {
            name: self.name_under_rule(dependent),
            subject: Some((status.object_ref(), status.rule().name.clone())),
            quiet: status.dependent().quiet,
            missing: status.missing_requirement(Instant::now()),
            outcome: dependent.outcome(),
            ..Observation::default()
        };
        if let Delivery::Skipped(problem) = &state.delivery {
            observation.dead_end = Some(format!("not followed ({})", problem.note));
            return observation;
        }
        if let Err(unread) = dependent.read_pods()
            && self.view.is_complete()
        {
            self.notes.caveats.insert(format!("This goes by the statuses alone, as {unread}."));
        }
        self.note_left_out_sources(state);
        let Staged { progress: rollout, approval, is_checking } = self.follow_rollouts(state);
        if state.delivery == Delivery::Held(Hold::StagedElsewhere(StagedHold::Halt)) {
            // The controller may have yet to note that the source has been corrected.
            let why = "its rollout is halted in another namespace".to_owned();
            let doubts = vec![Doubt { why: why.clone(), instance: status.record().basis.0, ends: DoubtEnds::InTime }];
            let remedy = Some("ask the owner of the copy's origin to correct, revert or resume its change".into());
            return Observation { doubts, dead_end: Some(format!("halted ({why})")), remedy, ..observation };
        }
        // A release that has failed, or cannot proceed, stands for the bump that it has made needless.
        let has_stopped = matches!(observation.outcome, Some(Outcome::Failed(_) | Outcome::Unobserved(_)));
        if !(has_stopped && state.is_owed_only_carried_change()) {
            let rollout = rollout.filter(|_| state.delivery != Delivery::Held(Hold::RolledBack));
            observation.owed = owed(state).or(rollout.map(|it| format!("held (it may be waiting for {it})")));
            observation.doubts = state.by_version.values().flatten().filter_map(doubt).collect();
        }
        if let Some((source, remedy)) = approval.filter(|_| observation.owed.is_some()) {
            let owed = Some(format!("held (the rollout of {source} awaits approval)"));
            return Observation { owed, remedy: Some(remedy), ..observation };
        }
        if is_checking && observation.outcome == Some(Outcome::Done) {
            observation.owed.get_or_insert("soaking (its step has yet to pass the checks)".into());
        }
        if status.is_retried() && (dependent.is_certain() || has_begun_again(status)) {
            observation.owed.get_or_insert("rolling (a new pod template may mend its failure)".into());
        }
        if let Err(unread) = dependent.read_mounts() {
            let why = format!("a CSI volume may have been rotated, and {unread}");
            observation.doubts.push(Doubt { why, instance: 0, ends: DoubtEnds::Never });
        }
        if let Some(why) = dependent.classes().find_map(|class| state.rotations.why_unknown(class)) {
            observation.owed.get_or_insert(format!("unknown (a CSI volume may have been rotated, and {why})"));
        }
        for lag in lag::lags(dependent) {
            match lag {
                Lag::Behind(why) => _ = observation.owed.get_or_insert(format!("pending ({why})")),
                Lag::Stuck(why) => observation.dead_end = Some(format!("stuck ({why})")),
                Lag::Unknown(why) => observation.doubts.push(Doubt { why, instance: 0, ends: DoubtEnds::InTime }),
            }
        }
        if dependent.record().is_none() && !dependent.is_certain() {
            observation
                .doubts
                .insert(0, Doubt { why: "it has no record".into(), instance: 0, ends: DoubtEnds::WithRecord });
        }
        if observation.owed.is_none() || state.is_owed_only_carried_change() {
            observation.obstacle = status.obstacle().cloned();
        }
        if observation.owed.is_none()
            && matches!(observation.outcome, None | Some(Outcome::Done | Outcome::Unobserved(_)))
        {
            observation.outage = status.outage(Instant::now()).filter(|outage| outage.is_total);
        }
        Observation { remedy: Some(self.remedy(dependent, &observation)), ..observation }
    }

    fn remedy(&self, dependent: DependentView<'_>, observation: &Observation) -> String {
        let (commands, key) = (&self.session.commands, dependent.status.key);
        let Observation { obstacle, outage, doubts, dead_end, owed, .. } = observation;
        let is_unknowable = owed.is_none() && doubts.iter().any(|doubt| doubt.ends == DoubtEnds::Never);
        match obstacle.as_ref().or(outage.as_ref().map(|it| &it.cause)).filter(|_| dead_end.is_none()) {
            Some(cause) => failure::remedy(commands, dependent, cause).into_advice(),
            None if is_unknowable => "pass --config, as someone who may list the dependent's sources".into(),
            None => {
                let operand = Operand { kind: dependent.kind(), namespace: &key.namespace, name: &key.name };
                format!("run `{}`", commands.bumper("explain", operand))
            }
        }
    }

    fn note_left_out_sources(&mut self, state: &DependentState<'_>) {
        let narrowed = state.findings.iter().filter(|it| it.reference.narrowing == Some(Narrowing::Selector));
        let unseen = narrowed.filter(|it| it.current.is_none() && it.state == SourceState::Unchanged).map(source_of);
        for source in unseen.filter(|source| self.subjects.names(source)) {
            let (source, rule) = (rollouts::label(&source, self.home()), &state.dependent.status.rule().name);
            let note = format!("The rule {rule} bumps nothing for {source}, which its `sourceSelector` leaves out.");
            self.notes.caveats.insert(note);
        }
    }

    /// Notes each halt that concerns the dependent.
    fn follow_rollouts(&mut self, state: &DependentState<'_>) -> Staged {
        let DependentView { view, status, .. } = state.dependent;
        let places = state.dependent.record().and_then(|it| it.last.as_ref()).map_or(&[][..], |last| &last.places);
        let mut staged = Staged::default();
        let may_be_checked = !places.is_empty() || status.record().carried.is_some();
        for finding in state.findings.iter().chain(&state.approximate) {
            let (source, is_owed) = (source_of(finding), differs(finding) || finding.state == SourceState::Withheld);
            // A Secret that cannot be compared may be owed.
            let (is_unknown, is_named) = (finding.state == SourceState::Unknown, self.subjects.names(&source));
            if !(is_owed
                || is_unknown
                || is_named
                || (may_be_checked && (!status.rule().checks().is_empty() || !state.dependent.is_certain())))
            {
                continue;
            }
            let last = match view.last_change(status.rule(), &source) {
                Ok(Some(last)) if last.status.phase != Phase::Complete => last,
                Err(unread) if view.is_complete() && (status.dependent().needs_clearance || !places.is_empty()) => {
                    self.notes.hints.insert(format!("A halt may show only as a timeout, as {unread}."));
                    continue;
                }
                _ => continue,
            };
            let waits = is_owed || (is_unknown && places.iter().all(|place| place.change != last.status.change_id()));
            if waits {
                let (source, steps) = (rollouts::label(last.source, self.home()), rollouts::progress(last.status));
                staged.progress = Some(format!("the rollout of {source}: {steps}"));
                if last.status.phase == Phase::AwaitingApproval && !last.is_outdated {
                    staged.approval = Some((source, rollouts::how_to_approve(&self.session.commands, last.source)));
                }
            }
            let place = places.iter().find(|place| place.change == last.status.change_id());
            let is_in_step = place.map_or(status.record().carried.is_some(), |place| place.step == last.status.step);
            let is_checking = last.status.is_checking && is_in_step && !last.is_outdated;
            staged.is_checking |= is_checking;
            if waits || is_named || is_checking {
                self.note_halt(status, &last);
            }
        }
        staged
    }

    fn note_halt(&mut self, status: DependentStatus<'_>, last: &LastChange<'_>) {
        let source = rollouts::label(last.source, self.home());
        let doubts = match last.halt {
            None => return,
            Some(Halt::Stands) => Vec::new(),
            Some(Halt::MayStand(version)) => {
                let why = format!("its rollout is halted, but you cannot tell whether {source} has been corrected");
                vec![Doubt { why, instance: version.0, ends: DoubtEnds::InTime }]
            }
        };
        let remedy = Some(rollouts::how_to_end_halt(&self.session.commands, last.source, last.status, self.home()));
        let dead_end = Some(format!("halted ({})", rollouts::progress(last.status)));
        let (name, quiet) = (format!("{source} (rule {})", status.rule().name), status.dependent().quiet);
        self.halts
            .insert(name.clone(), Observation { name, doubts, quiet, dead_end, remedy, ..Observation::default() });
    }

    fn not_followed(&self, named: &Named) -> Observation {
        let why = match named {
            Named::Dependent(_) => "no rule follows it, or the selector leaves it out",
            Named::Source { .. } => "no dependent follows it, or the selector leaves them out",
        };
        let (advice, doubts) = if self.session.is_assumed() {
            // Under a rule with `auto: true`, nothing shows that a new workload is followed until it has its record.
            let doubt =
                Doubt { why: "no record shows that it is followed".into(), instance: 0, ends: DoubtEnds::InTime };
            ("if the dependent is no Deployment, StatefulSet or DaemonSet, pass --config", vec![doubt])
        } else {
            ("`bumper explain` says why", Vec::new())
        };
        let dead_end = Some(format!("not followed ({why}; {advice})"));
        Observation { name: named.object().label(self.home()), dead_end, doubts, ..Observation::default() }
    }

    /// The rule is named only where several cover the dependent.
    fn name_under_rule(&self, dependent: DependentView<'_>) -> String {
        let (name, rules) =
            (dependent.status.object_ref().label(self.home()), self.view.watch_plan.config.rules.iter());
        match rules.filter(|rule| rule.kinds.iter().any(|kind| kind.is_same_as(dependent.kind()))).count() {
            0 | 1 => name,
            _ => format!("{name} (rule {})", dependent.status.rule().name),
        }
    }

    /// The namespace that goes without saying. It is empty where the wait spans several.
    fn home(&self) -> &str {
        self.subjects
            .namespaces
            .as_ref()
            .filter(|all| all.len() == 1)
            .and_then(|all| all.first())
            .map_or("", |only| only)
    }
}

/// Whether a failed workload shows a new attempt. Under a guessed rule, the digest of its template may differ without one.
fn has_begun_again(status: DependentStatus<'_>) -> bool {
    let Some(Verdict::Failed(failed)) = status.record().delivery().and_then(DeliveredChange::verdict) else {
        return false;
    };
    let health = &status.dependent().health;
    (!health.is_current() && health.readiness != Readiness::Failed)
        || status.pods().all().iter().any(|pod| !pod.is_live() || pod.created > failed.time)
}

/// Says why the controller has yet to write to the dependent, if it has.
fn owed(state: &DependentState<'_>) -> Option<String> {
    let status = state.dependent.status;
    let changed = state.findings.iter().filter(|finding| differs(finding));
    let changed = changed.map(|it| it.reference.label(&it.name, &status.key.namespace));
    let sources = abbreviate(changed.chain(state.rotations.labels()).collect::<BTreeSet<_>>());
    Some(match state.delivery {
        Delivery::InRelease => "pending (a release carries the change, and has yet to replace the old pods)".into(),
        Delivery::Held(Hold::RolledBack) => return None,
        Delivery::Held(hold) => format!("held ({}; a bump is owed for {sources})", hold.reason(status.rule())),
        Delivery::Pending | Delivery::Unverified => format!("pending (a bump is owed for {sources})"),
        // The controller may have seen a change before the adoption, and then bumps right after it.
        Delivery::NotAdopted if state.dependent.is_certain() => {
            "not adopted (the controller has yet to write its record)".into()
        }
        _ => return None,
    })
}

/// Returns a doubt if the source may have changed.
fn doubt(Compared { subject, comparison, unproven }: &Compared<'_>) -> Option<Doubt> {
    let instance = (*unproven)?.0;
    let (why, ends) = match comparison {
        Comparison::Unread(unread) => (unread.to_string(), DoubtEnds::Never),
        Comparison::UnknownMatches => (format!("only the config says which sources match {subject}"), DoubtEnds::Never),
        _ => (format!("{subject} has been written to, and you cannot compare its content"), DoubtEnds::WithRecord),
    };
    Some(Doubt { why, instance, ends })
}

/// A source that differs from the record is never taken as delivered, even if our view may be the older one.
fn differs(finding: &Finding<'_>) -> bool {
    finding.state.is_owed() || finding.state == SourceState::Unverified
}
