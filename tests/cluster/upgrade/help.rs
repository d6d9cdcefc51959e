//! What a version's `--help` says of its commands and their arguments.

use regex::Regex;

use super::Version;

/// A flag or a positional argument.
pub struct Argument {
    /// As in `--output`. A positional argument has none.
    pub long: Option<String>,
    pub short: Option<String>,
    pub takes_value: bool,
    pub variable: Option<String>,
    /// Only a default that is a value, and not one that is described in words.
    pub default: Option<String>,
    pub possible_values: Vec<String>,
}

impl Version {
    pub fn commands(&self) -> Vec<String> {
        let help = self.run(&["--help"]).expect(0).stdout;
        let names = Regex::new(r"(?m)^  ([a-z][-a-z]*) ").unwrap();
        names.captures_iter(&help).map(|found| found[1].to_owned()).filter(|name| name != "help").collect()
    }

    /// The arguments of a command, or with an empty `command`, those of `bumper` itself.
    pub fn arguments(&self, command: &[&str]) -> Vec<Argument> {
        let help = self.run(&[command, &["--help"]].concat()).expect(0).stdout;
        let entry_start = Regex::new(r"(?m)^ {2,6}[-<\[]").unwrap();
        let starts: Vec<_> = entry_start.find_iter(&help).map(|found| found.start()).chain([help.len()]).collect();
        starts.windows(2).map(|range| Argument::parse(&help[range[0]..range[1]])).collect()
    }
}

impl Argument {
    fn parse(entry: &str) -> Self {
        let unwrapped = entry.split_whitespace().collect::<Vec<_>>().join(" ");
        let find = |pattern| Regex::new(pattern).unwrap().captures(&unwrapped).map(|found| found[1].to_owned());
        let possible_values = find(r"\[possible values: ([^\]]+)\]").unwrap_or_default();
        let described_values = Regex::new(r"(?m)^ +- (\w+): ").unwrap();
        let described_values = described_values.captures_iter(entry).map(|found| found[1].to_owned());
        Self {
            long: find(r"^(?:-\w, )?(--[-\w]+)"),
            short: find(r"^(-\w),"),
            takes_value: find(r"^(?:-\w, )?(?:--[-\w]+)?[ \[=]*(<)").is_some(),
            variable: find(r"\[env: (\w+)="),
            default: find(r"\[default: ([^\s\]]+)\]"),
            possible_values: possible_values
                .split_terminator(", ")
                .map(str::to_owned)
                .chain(described_values)
                .collect(),
        }
    }
}
