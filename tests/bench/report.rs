//! Results beside their targets, as a Markdown table and as the panels of a chart.

use crate::chart::{Bar, Panel};

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// Multiples of the floor's time.
    Floors,
    Mib,
    Growth,
    Count,
    Seconds,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Floors | Self::Growth => format!("{value:.2} ×"),
            Self::Mib => format!("{value:.1} MiB"),
            Self::Seconds => time(value),
            Self::Count if value.fract() == 0.0 => value.to_string(),
            Self::Count => format!("{value:.4}"),
        }
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Floors => " × the floor",
            Self::Mib => " MiB",
            Self::Growth => " ×",
            Self::Count => "",
            Self::Seconds => " s",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    Under(f64),
    Exactly(f64),
}

pub struct Row {
    name: String,
    unit: Unit,
    target: Target,
    value: f64,
    detail: String,
}

impl Row {
    pub fn new(name: impl Into<String>, unit: Unit, target: Target, value: f64) -> Self {
        Self { name: name.into(), unit, target, value, detail: String::new() }
    }

    pub fn detail(self, detail: String) -> Self {
        Self { detail, ..self }
    }

    pub fn line(&self) -> String {
        let (words, limit, passes) = match self.target {
            Target::AtMost(limit) => ("At most ", limit, self.value <= limit),
            Target::Under(limit) => ("Under ", limit, self.value < limit),
            Target::Exactly(limit) => ("", limit, (self.value - limit).abs() < f64::EPSILON),
        };
        let (Self { name, unit, detail, .. }, result) = (self, if passes { "pass" } else { "**miss**" });
        format!("| {name} | {words}{limit}{} | {} | {result} | {detail} |", unit.suffix(), unit.show(self.value))
    }

    fn bar(&self) -> Bar {
        let (Target::AtMost(limit) | Target::Under(limit) | Target::Exactly(limit)) = self.target;
        let text = format!("{} (target {limit})", self.unit.show(self.value));
        Bar { label: self.name.clone(), value: self.value, text, target: Some(limit), stands_out: self.value > limit }
    }
}

pub fn table(rows: &[Row]) -> String {
    let head = "| Scenario | Target | Measured | Result | Detail |\n|---|---|---|---|---|\n".to_owned();
    rows.iter().fold(head, |table, row| table + &row.line() + "\n")
}

pub fn panels(rows: &[Row]) -> Vec<Panel> {
    let titles = [
        (Unit::Floors, "Time, as a multiple of a bare client's"),
        (Unit::Mib, "Memory"),
        (Unit::Growth, "Growth with the cluster"),
        (Unit::Seconds, "Delays under load, in seconds"),
    ];
    let panel = |(unit, title): (Unit, &str)| Panel {
        title: title.to_owned(),
        bars: rows.iter().filter(|row| row.unit == unit).map(Row::bar).collect(),
    };
    titles.into_iter().map(panel).filter(|panel| !panel.bars.is_empty()).collect()
}

pub fn machine() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("Measured on {cores} cores ({}), shared with the control plane.", model.unwrap_or(std::env::consts::ARCH))
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

pub fn range(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::INFINITY, 0.0), |(low, high), value| (low.min(*value), high.max(*value)))
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..0.1 => format!("{:.2} ms", seconds * 1000.0),
        ..100.0 => format!("{seconds:.2} s"),
        _ => format!("{seconds:.0} s"),
    }
}

pub fn grouped(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}
