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
    /// Whether standard output is kept for the result alone.
    is_silent: bool,
    pub latest: Report,
    /// Why there has been no report since the latest.
    pub reading: Option<String>,
}

impl Display {
    pub fn new(is_silent: bool) -> Self {
        Self { is_silent, is_terminal: std::io::stdout().is_terminal(), ..Self::default() }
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

    pub fn show(&mut self, progress: Progress) -> Result<(), Failure> {
        match progress {
            Progress::Reading(why) => self.reading = Some(one_line(&why)),
            Progress::Interrupted(why) => {
                self.reading = Some(one_line(&why));
                self.note(&format!("The wait goes on, but {why}."))?;
            }
            Progress::Judged(report) => {
                match (self.is_silent, self.is_terminal) {
                    (true, _) => {}
                    (_, true) => self.show_live_line(&report)?,
                    (_, false) => self.show_steps(&report)?,
                }
                (self.latest, self.reading) = (report, None);
            }
        }
        Ok(())
    }

    /// A report with a failure is left to the error with which the wait ends.
    fn show_steps(&mut self, report: &Report) -> Result<(), Failure> {
        if report.verdict() == Verdict::Failed {
            return Ok(());
        }
        for standing in &report.standings {
            let (name, text) = (&standing.observation.name, &standing.text);
            if self.steps.insert(name.clone(), text.clone()).as_ref() != Some(text) {
                output::print(&format!("{}\n", line(standing)))?;
            }
        }
        Ok(())
    }

    fn show_live_line(&mut self, report: &Report) -> Result<(), Failure> {
        let (passed, total) = (report.with(Verdict::Passed).count(), report.standings.len());
        let first =
            report.standings.iter().find(|it| !it.verdict.ends_wait()).map(|standing| format!("; {}", line(standing)));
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
}

fn line(standing: &Standing) -> String {
    one_line(&format!("{}: {}", standing.observation.name, standing.text))
}

/// Keeps text from the cluster from controlling the terminal, or from passing for a line of its own.
pub fn one_line(text: &str) -> String {
    clip(text, 2048)
}
