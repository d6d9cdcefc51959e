//! Says what to do about a failure.

use std::{collections::BTreeSet, time::Instant};

use super::{abbreviate, rollouts};
use crate::{
    admin::{
        commands::{Commands, Operand},
        tree::Remedy,
        view::{dependent::DependentView, rollouts::source_of},
    },
    base::failure::{Failure, FailureReason},
    bump::model::{outcome::Outcome, pod},
};

/// bumper never passes on a log, so where that has the answer, the advice is the command that prints it.
pub fn remedy(commands: &Commands, dependent: DependentView<'_>, failure: &Failure) -> Remedy {
    let (key, pod_kind, record) = (dependent.status.key, pod::kind(), dependent.status.record());
    let workload = Operand { kind: dependent.kind(), namespace: &key.namespace, name: &key.name };
    if let Some(rolled_back) = record.rolled_back.as_ref().filter(|_| dependent.outcome() == Some(Outcome::RolledBack))
    {
        let assessment = dependent.status.assess(Instant::now());
        let withheld = assessment.findings.iter().filter(|it| rolled_back.sources.contains_key(&it.key()));
        let sources: BTreeSet<_> = withheld.map(source_of).collect();
        if let Some(source) = sources.first() {
            let history = rollouts::command(commands, "history --diff", source);
            return Remedy::Hint(format!("correct or revert what `{history}` shows"));
        }
    }
    let subject = failure.pod.as_ref().map_or(workload, |name| Operand { kind: &pod_kind, name, ..workload });
    let describe = commands.kubectl("describe", subject, &[]);
    let logs = |flag: Option<&str>| {
        let container = failure.container.iter().flat_map(|name| ["-c", name]);
        commands.kubectl("logs", subject, &container.chain(flag).collect::<Vec<_>>())
    };
    let open_change = record.delivery().filter(|_| dependent.outcome() != Some(Outcome::Done));
    let correct = open_change.map_or_else(String::new, |change| {
        let release = if record.carried.is_some() || dependent.status.has_later_template() {
            ", or the pod template"
        } else {
            ""
        };
        format!(", and then correct or revert {}{release}", abbreviate(change.suspects()))
    });
    Remedy::Hint(match failure.reason {
        FailureReason::StuckPod => return Remedy::Fix(commands.kubectl("delete", subject, &[])),
        FailureReason::Crashing => format!("read the log with `{}`{correct}", logs(Some("--previous"))),
        FailureReason::NotReady => format!("read the log with `{}`{correct}", logs(None)),
        FailureReason::MissingConfig => "restore that key or source, or make the pod template do without it".into(),
        reason if reason.blames_change() => format!("find the cause with `{describe}`{correct}"),
        _ => format!("the change is not to blame, and goes on once this is mended; see `{describe}`"),
    })
}
