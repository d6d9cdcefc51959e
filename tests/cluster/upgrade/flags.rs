//! The release's commands, flags, environment variables and defaults.

use super::help::Argument;
use super::{Version, assert_no_breaks};

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn every_flag_is_accepted_and_keeps_its_variable_and_default() {
    let (release, today) = (Version::last_release(), Version::today());
    let names = release.commands();
    assert!(names.contains(&"run".into()), "the help was misread: {names:?}");
    let commands = names.iter().map(|name| vec![name.as_str()]).chain([Vec::new()]);

    let (mut breaks, mut variables) = (Vec::new(), 0);
    for command in commands {
        let todays_arguments = today.arguments(&command);
        for argument in release.arguments(&command) {
            for spelling in spellings(&argument) {
                // With `--help` at its end, a command line is parsed but not carried out.
                let line = [&command[..], &[&spelling, "--help"]].concat();
                release.run(&line).expect(0);
                let outcome = today.run(&line);
                if outcome.code != Some(0) {
                    breaks.push(format!("`bumper {}` is refused: {}", line.join(" "), outcome.stderr));
                }
            }

            let todays = todays_arguments.iter().find(|it| it.long == argument.long);
            for (what, before, now) in [
                ("variable", &argument.variable, todays.and_then(|it| it.variable.as_ref())),
                ("default", &argument.default, todays.and_then(|it| it.default.as_ref())),
            ] {
                if let Some(before) = before.as_ref().filter(|before| now != Some(before)) {
                    let flag = argument.long.as_deref().unwrap_or_default();
                    breaks.push(format!("the {what} of `{} {flag}` was {before}, and is {now:?}", command.join(" ")));
                }
            }
            variables += usize::from(argument.variable.is_some());
        }
    }
    assert!(variables > 0, "the help was misread: it names no variable");
    assert_no_breaks(&breaks);
}

/// The ways to give an argument: by each of its names, with each value that the help shows.
fn spellings(argument: &Argument) -> Vec<String> {
    let names = argument.long.iter().chain(&argument.short);
    if !argument.takes_value {
        return names.cloned().collect();
    }
    let mut values = argument.possible_values.clone();
    if values.is_empty() {
        values.push(argument.default.clone().unwrap_or("sample".into()));
    }
    if argument.long.is_none() {
        return values;
    }
    let is_switch = values == ["true", "false"];
    let with_values = names.clone().flat_map(|name| values.iter().map(move |value| format!("{name}={value}")));
    with_values.chain(names.filter(|_| is_switch).cloned()).collect()
}
