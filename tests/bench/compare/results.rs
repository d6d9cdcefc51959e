//! What a comparison found, as a Markdown table and as the panels of a chart.

use crate::chart::{Bar, Panel};
use crate::meter::Requests;
use crate::report::{Unit, grouped, time};

pub struct Roll {
    pub rolled: usize,
    pub seconds: f64,
    pub requests: Requests,
}

/// Of one controller. `None` is a step that was not reached.
#[derive(Default)]
pub struct Results {
    name: String,
    deployments: usize,
    changed_while_down: usize,
    pub on_install: Option<usize>,
    pub on_restart: Option<usize>,
    pub missed: Option<usize>,
    pub rolls: Vec<Roll>,
    pub peak: f64,
    pub crowded_peak: Option<f64>,
    /// The limit, in seconds, if a step ran into it.
    pub cut_off: Option<u64>,
}

impl Results {
    pub fn new(name: &str, deployments: usize, changed_while_down: usize) -> Self {
        Self { name: name.to_owned(), deployments, changed_while_down, ..Self::default() }
    }

    /// The one with the median time, or the slower of the middle two.
    fn roll(&self) -> Option<&Roll> {
        let mut rolls: Vec<_> = self.rolls.iter().collect();
        rolls.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        rolls.get(rolls.len() / 2).copied()
    }

    fn duration(&self, roll: &Roll) -> String {
        if roll.rolled == self.deployments {
            time(roll.seconds)
        } else {
            format!("{} of {} in {}", roll.rolled, self.deployments, time(roll.seconds))
        }
    }

    /// With times and memory also as multiples of those of `base`.
    pub fn line(&self, base: Option<&Self>) -> String {
        let times = |value: f64, base: Option<f64>| base.map(|base| format!(" ({:.1} ×)", value / base));
        let memory = |peak, base| Unit::Mib.show(peak) + &times(peak, base).unwrap_or_default();
        let roll = self.roll();
        let cells = [
            Some(self.name.clone() + &self.cut_off.map(|limit| format!(" (cut off at {limit} s)")).unwrap_or_default()),
            roll.map(|roll| {
                let base = base.and_then(Self::roll).filter(|_| roll.rolled == self.deployments);
                self.duration(roll) + &times(roll.seconds, base.map(|base| base.seconds)).unwrap_or_default()
            }),
            Some(self.rolls.len().to_string()),
            roll.map(|Roll { requests, .. }| {
                [requests.writes, requests.reads, requests.events].map(grouped).join(" / ")
            }),
            Some(memory(self.peak, base.map(|base| base.peak))),
            self.crowded_peak.map(|peak| memory(peak, base.and_then(|base| base.crowded_peak))),
            self.missed.map(|missed| format!("{missed} of {}", self.changed_while_down)),
            self.on_install.map(grouped),
            self.on_restart.map(grouped),
        ];
        format!("| {} |", cells.map(|cell| cell.unwrap_or_else(|| "not reached".into())).join(" | "))
    }
}

pub fn table(all: &[Results]) -> String {
    let head = format!(
        "| Controller | Time to roll {} | Runs | Writes / reads / Events | Peak memory | Among large ConfigMaps \
         | Missed while down | Rollouts on install | Rollouts on restart |\n|{}\n",
        all[0].deployments,
        "---|".repeat(9),
    );
    let lines = all.iter().enumerate().map(|(index, results)| results.line(all.first().filter(|_| index > 0)));
    lines.fold(head, |table, line| table + &line + "\n")
}

pub fn panels(all: &[Results]) -> Vec<Panel> {
    let panel = |title: &str, measure: &dyn Fn(&Results) -> Option<(f64, String)>| {
        let bar = |results: &Results| {
            let ((value, text), label) = (measure(results)?, results.name.clone());
            Some(Bar { stands_out: !label.starts_with("bumper"), label, value, text, target: None })
        };
        Panel { title: title.to_owned(), bars: all.iter().filter_map(bar).collect() }
    };
    let memory = |peak| (peak, Unit::Mib.show(peak));
    vec![
        panel(&format!("Time to roll {} Deployments", all[0].deployments), &|results| {
            results.roll().map(|roll| (roll.seconds, results.duration(roll)))
        }),
        panel("Peak memory", &|results| Some(memory(results.peak))),
        panel("Peak memory among large ConfigMaps", &|results| results.crowded_peak.map(memory)),
    ]
}
