//! Says whether a workload needs a bump, where the digests alone cannot: a workload has a change when all of its pods
//! have it, whoever replaced them. Timestamps have whole seconds, so when unsure, this asks for a bump.

use std::sync::Arc;

use super::{Facts, Finding, SourceState, compare::Comparison};
use crate::{
    base::digest::Digest,
    bump::{
        engine::{clock::whole_seconds, finding::NoBumpReason},
        model::{
            delivery::{DeliveredChange, MAX_CAUSES, PodRollout, Verdict},
            health::{Readiness, Unobserved},
            pod::{Pod, Started},
            record::Record,
            write_times::Moment,
        },
    },
};

impl Comparison<'_, '_> {
    /// The state of a source that differs from the record.
    pub(super) fn state_of_change(&self, finding: &Finding<'_>) -> SourceState {
        let Facts { rule, dependent, history, pods, .. } = self.facts;
        let is_new = |pod: &Pod| pod.created > finding.changed.time;
        let has_begun = pods.all().iter().any(|pod| pod.created >= finding.changed_from.time);
        let has_old_pod = pods.live().any(|pod| pod.started(finding.changed_from) == Started::Before);
        // The status of a built-in kind counts the old pods. That of any other can be healthy with all of them.
        let counts_pods = dependent.health.replicas.is_some();
        let is_in_release = rule.bumps_template() && self.changed_before(&finding.name, history.releases.since);
        let left_at = history.departures.left_before_bump(&finding.id(), finding.content());
        let has_all_pods = || dependent.health.readiness == Readiness::Ready && dependent.health.is_current();

        SourceState::RecordOnly(if is_in_release && history.releases.is_unfinished() && (counts_pods || has_begun) {
            return SourceState::InRelease;
        } else if is_in_release && counts_pods && !has_old_pod && !pods.is_loading() {
            NoBumpReason::ChangedBeforeRelease
        } else if pods.is_loading() && (is_in_release || left_at.is_some()) {
            return SourceState::AwaitsPods;
        } else if pods.live().next().is_none() {
            return SourceState::Changed;
        } else if pods.live().all(is_new) {
            NoBumpReason::PodsWereReplaced
        } else if left_at.is_some_and(|at| {
            has_all_pods() && !pods.live().any(|pod| pod.has_started_between(at, finding.changed.time))
        }) {
            NoBumpReason::NoPodHadTheChange
        } else {
            return SourceState::Changed;
        })
    }

    /// The state of a source that holds what the record says, if a pod may have started while it did not.
    pub(super) fn state_of_revert(&self, finding: &Finding<'_>) -> Option<SourceState> {
        let Facts { dependent, history, pods, .. } = self.facts;
        dependent.pods.as_ref()?;
        let left_at = history.departures.left_recorded(&finding.id(), &history.baseline)?;
        if pods.is_loading() {
            return Some(SourceState::AwaitsPods);
        }
        pods.reading_source(finding.pin.is_some())
            .find(|pod| pod.has_started_between(left_at, finding.changed.time))?;
        // A rollback takes the template back along with the content, and so removes that pod by itself.
        let is_being_replaced = dependent.health.replicas.is_some()
            && history.releases.unfinished_since().is_some_and(|since| self.changed_before(&finding.name, since));
        Some(if is_being_replaced { SourceState::InRelease } else { SourceState::Changed })
    }
}

/// Notes a change that reaches the pods without a bump, so that it has an outcome too.
pub(super) fn note_carried(facts: &Facts<'_>, findings: &[Finding<'_>], baseline: &mut Arc<Record>) {
    let Facts { rule, dependent, history, .. } = facts;
    // If the sources go back before the release has delivered their change, nothing is left of that to judge.
    let is_as_recorded = |it: &Finding<'_>| {
        it.state != SourceState::Unknown && (it.content() == it.recorded || it.state == SourceState::Unchanged)
    };
    if baseline.release.is_some() && baseline.carried.is_some() && findings.iter().all(is_as_recorded) {
        Arc::make_mut(baseline).carried = None;
    }
    let carried: Vec<_> = findings.iter().filter(|it| it.is_carried() || comes_with_its_reference(facts, it)).collect();
    // For a source that was listed, `changed` may be as late as the list, and would make the release's own pods look old.
    let since = carried.iter().map(|finding| Moment { time: finding.changed_from.time, ..finding.changed }).max();
    let Some(since) = since.filter(|_| dependent.health.unobserved != Some(Unobserved::NoHealthRule)) else { return };
    let content = Some(digest_of_contents(carried.iter().copied()));
    if baseline
        .carried
        .as_ref()
        .and_then(|known| known.rollout_under(rule))
        .is_some_and(|known| known.content == content)
    {
        return;
    }

    let all_are = |reason| carried.iter().all(|finding| finding.state == SourceState::RecordOnly(reason));
    let short = if all_are(NoBumpReason::PodsWaitedForIt) { 0 } else { history.missing_pods(dependent) };
    let before = dependent.before_rollout(rule, since, short);
    let has_no_rollout = carried.iter().any(|it| it.state == SourceState::RecordOnly(NoBumpReason::PodsWereReplaced));
    let is_complete_without_pods = dependent.health.is_current()
        && dependent.health.replicas.as_ref().is_some_and(|it| it.is_complete && it.available < it.wanted);
    let verdict = if all_are(NoBumpReason::NoPodHadTheChange) {
        Some(Verdict::Done)
    } else if has_no_rollout || is_complete_without_pods {
        // The status may be calling an earlier rollout complete, or one that had no replicas.
        Some(Verdict::Rolling)
    } else {
        before.verdict.clone()
    };
    // The template is there already, so a status for the present generation counts, and need not move.
    let revisions = carried.iter().filter_map(|finding| finding.pinned_to()).collect();
    let rollout = PodRollout { generation: before.generation.saturating_sub(1), content, revisions, verdict, ..before };
    let rollout = if dependent.health.must_change() { PodRollout { changed: None, ..rollout } } else { rollout };
    let by: Box<[_]> = Finding::labels(carried, facts.namespace).into_iter().take(MAX_CAUSES).collect();
    let after = baseline.delivery().map(|earlier| earlier.suspects_beside(&by)).unwrap_or_default();
    Arc::make_mut(baseline).carried = Some(Box::new(DeliveredChange {
        at: whole_seconds(facts.now),
        by,
        after,
        rollout: Some(Box::new(rollout)),
        places: Box::default(),
        way_back: None,
    }));
}

/// Whether a release has just made the workload use a source, or keys of it, that were written for that release.
fn comes_with_its_reference(facts: &Facts<'_>, finding: &Finding<'_>) -> bool {
    let (Facts { rule, dependent, history, .. }, record) = (facts, &facts.history.baseline);
    let last_change = record.delivery().and_then(|change| change.rollout.as_ref()?.since);
    history.releases.is_unfinished()
        && dependent.health.replicas.is_some()
        && !record.refs.is_empty()
        && !record.refs.contains_key(&finding.reference.id)
        && !finding.state.is_owed()
        && finding.content().is_some()
        && Some(finding.changed) > last_change
        && finding.changed.time.plus(dependent.patience(rule).deadline) > facts.now.into()
}

/// Identifies a change that comes without a bump.
pub fn digest_of_contents<'f, 'a: 'f>(findings: impl Iterator<Item = &'f Finding<'a>>) -> Digest {
    Digest::of(findings.map(|it| format!("{}={}", it.name, it.content().map(|it| it.to_string()).unwrap_or_default())))
}
