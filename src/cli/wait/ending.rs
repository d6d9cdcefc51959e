//! Says how a wait has ended: for a person with each failure once and what to do next, and for a script as one result.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;

use super::progress::one_line;
use crate::{
    admin::{
        tree::State,
        wait::verdict::{Report, Standing, Verdict},
    },
    base,
    bump::model::outcome::Outcome,
    cli::{Failure, output},
};

/// An error names at most this many dependents, and gives at most this many pieces of advice.
const MAX_LISTED: usize = 50;
const MAX_REMEDIES: usize = 5;

pub struct Ending {
    /// The latest report.
    pub report: Report,
    pub verdict: Verdict,
    pub timeout: Duration,
    /// Why there has been no report since then.
    pub reading: Option<String>,
}

#[derive(Serialize)]
struct Summary<'a> {
    result: &'static str,
    items: Vec<Item<'a>>,
    notes: &'a BTreeSet<String>,
}

#[derive(Serialize)]
struct Item<'a> {
    subject: &'a str,
    #[serde(flatten)]
    dependent: Option<Identity<'a>>,
    result: &'static str,
    detail: String,
    rollout: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<&'a base::failure::Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Identity<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    rule: &'a str,
}

impl Ending {
    pub fn has_passed(&self) -> bool {
        self.verdict <= Verdict::Unobserved
    }

    pub fn print_data(&self, notes: &BTreeSet<String>, format: output::Format) -> Result<(), Failure> {
        let items = self.report.standings.iter().map(item).collect();
        output::data(&Summary { result: self.verdict.result(), items, notes }, format)
    }

    /// The last line of a wait that has passed.
    pub fn success(&self) -> String {
        let [passed, unobserved] = [Verdict::Passed, Verdict::Unobserved].map(|it| self.report.with(it).count());
        let are = |count: usize| if count == 1 { "1 dependent is".into() } else { format!("{count} dependents are") };
        let unseen = format!(
            "{} unobserved: the change was handed over, but nothing shows that it has arrived",
            are(unobserved)
        );
        match (passed, unobserved) {
            (0, 0) => "No dependents found, so there is nothing to wait for.\n".into(),
            (_, 0) => format!("{} up to date.\n", are(passed)),
            (0, _) => format!("{unseen}.\n"),
            _ => format!("{} up to date. {unseen}.\n", are(passed)),
        }
    }

    /// The error of a wait that has not passed.
    pub fn error(&self) -> Failure {
        let reading = self.reading.as_ref().map(|why| format!(", while {why}")).unwrap_or_default();
        let (headline, least) = match self.verdict {
            Verdict::Failed => ("the wait has failed".into(), Verdict::Failed),
            Verdict::Unknown => ("cannot tell whether the present content has arrived".into(), Verdict::Unknown),
            _ => (format!("timed out after {:?}{reading}", self.timeout), Verdict::Unknown),
        };
        let standings = || self.report.standings.iter().filter(|standing| standing.verdict >= least);
        let line =
            |it: &Standing| format!("\n  {}", one_line(&format!("{}: {}", it.observation.name, it.last_words())));
        let mut lines: Vec<_> = standings().take(MAX_LISTED).map(line).collect();
        let more = standings().skip(MAX_LISTED).count();
        lines.extend((more > 0).then(|| format!("\n  and {more} more")));

        let mut given = BTreeSet::new();
        // The advice for a halt also covers the dependent that has been rolled back for it.
        let is_halted = standings().any(|it| it.observation.subject.is_none() && it.observation.remedy.is_some());
        let advised = standings().filter(|it| !(is_halted && it.observation.outcome == Some(Outcome::RolledBack)));
        let remedies = advised.filter_map(|it| it.observation.remedy.as_ref()).filter(|it| given.insert(*it));
        lines.extend(remedies.take(MAX_REMEDIES).map(|remedy| format!("\nNext: {}", one_line(remedy))));
        Failure::new(format!("{headline}{}{}", if lines.is_empty() { "" } else { ":" }, lines.concat()))
    }
}

fn item(standing: &Standing) -> Item<'_> {
    let observation = &standing.observation;
    Item {
        subject: &observation.name,
        dependent: observation.subject.as_ref().map(|(object, rule)| Identity {
            api_version: &object.kind.api_version,
            kind: &object.kind.name,
            namespace: &object.namespace,
            name: &object.name,
            rule,
        }),
        // Another dependent's failure can end the wait long before the timeout.
        result: if standing.verdict == Verdict::Waiting { "waiting" } else { standing.verdict.result() },
        detail: standing.last_words(),
        rollout: observation.outcome.map(State::Rollout),
        failure: standing.failure(),
        remedy: observation.remedy.as_deref().filter(|_| standing.verdict > Verdict::Unobserved),
    }
}
