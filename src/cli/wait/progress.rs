//! Shows the progress of a wait: as one live line on a terminal, and elsewhere as a line for each step.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::IsTerminal,
};

use crate::{
    admin::wait::{
        Progress,
        verdict::{Report, Standing, Verdict},
    },
    base::names::clip,
    cli::{Failure, output},
};

/// An error names at most this many dependents.
const MAX_LISTED: usize = 50;

const CLEAR_LINE: &str = "\r\x1b[K";
/// A line that wrapped could not be cleared, so wrapping is off while the live line is written.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

#[derive(Default)]
pub struct Display {
    is_terminal: bool,
    live_line: String,
    /// What was last printed of each dependent.
    steps: BTreeMap<String, String>,
    notes: BTreeSet<String>,
    /// The dependents that the latest report waits for, as a list.
    waiting: String,
    /// Why there has been no report since then.
    reading: Option<String>,
}

impl Display {
    pub fn new() -> Self {
        Self { is_terminal: std::io::stdout().is_terminal(), ..Self::default() }
    }

    /// Writes a note to standard error, unless it has been written before.
    pub fn note(&mut self, note: &str) -> Result<(), Failure> {
        if !self.notes.contains(note) {
            self.notes.insert(note.into());
            self.clear()?;
            output::note(&one_line(note));
        }
        Ok(())
    }

    pub fn show(&mut self, progress: &Progress) -> Result<(), Failure> {
        let report = match progress {
            Progress::Judged(report) => report,
            Progress::Reading(why) | Progress::Interrupted(why) => {
                self.reading = Some(one_line(why));
                let is_interrupted = matches!(progress, Progress::Interrupted(_));
                return if is_interrupted { self.note(&format!("The wait goes on, but {why}.")) } else { Ok(()) };
            }
        };
        (self.waiting, self.reading) = (list(report, Verdict::Waiting), None);
        if self.is_terminal {
            return self.show_live_line(report);
        }
        for standing in &report.standings {
            if self.steps.insert(standing.name.clone(), standing.text.clone()).as_ref() != Some(&standing.text) {
                output::print(&format!("{}\n", line(standing)))?;
            }
        }
        Ok(())
    }

    fn show_live_line(&mut self, report: &Report) -> Result<(), Failure> {
        let (passed, total) = (report.with(Verdict::Passed).count(), report.standings.len());
        let first = report.with(Verdict::Waiting).next().map(|standing| format!("; {}", line(standing)));
        let live_line = format!("{passed} of {total} up to date{}", first.unwrap_or_default());
        if live_line != self.live_line {
            output::print(&format!("{CLEAR_LINE}{WRAP_OFF}{live_line}{WRAP_ON}"))?;
            self.live_line = live_line;
        }
        Ok(())
    }

    /// Removes the live line, so that something else can be printed.
    pub fn clear(&mut self) -> Result<(), Failure> {
        if std::mem::take(&mut self.live_line).is_empty() { Ok(()) } else { output::print(CLEAR_LINE) }
    }

    /// Says what the wait was still waiting for. It continues a sentence.
    pub fn unfinished(&self) -> String {
        let reading = self.reading.as_ref().map(|why| format!(", while {why}")).unwrap_or_default();
        let colon = if self.waiting.is_empty() { "" } else { ":" };
        format!("{reading}{colon}{}", self.waiting)
    }
}

/// Returns an indented line for each dependent with this verdict. Each begins with a line break.
pub fn list(report: &Report, verdict: Verdict) -> String {
    let mut lines: Vec<_> = report.with(verdict).take(MAX_LISTED).map(line).collect();
    let more = report.with(verdict).skip(MAX_LISTED).count();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines.iter().flat_map(|line| ["\n  ", line]).collect()
}

fn line(standing: &Standing) -> String {
    one_line(&format!("{}: {}", standing.name, standing.text))
}

/// Keeps text from the cluster from controlling the terminal, or from passing for a line of its own.
fn one_line(text: &str) -> String {
    clip(text, 2048)
}
