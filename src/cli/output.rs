//! Writing to standard output and standard error.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::Failure;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

/// A reader that has had enough, like `head`, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// A remark for the user, on standard error, so that it stays out of a pipe.
pub fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", strip_control_characters(text));
}

pub fn data(value: &impl Serialize, format: Format) -> Result<(), Failure> {
    print(&strip_control_characters(&match format {
        Format::Json => serde_json::to_string_pretty(value)? + "\n",
        Format::Yaml => serde_saphyr::to_string(value)?,
    }))
}

/// JSON escapes only some of the control characters that a terminal obeys.
fn strip_control_characters(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// In the form that `kubectl apply -f -` takes.
pub fn manifests(objects: &[Value], format: Format) -> Result<(), Failure> {
    match format {
        Format::Json => data(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), format),
        Format::Yaml => objects.iter().try_for_each(|object| print("---\n").and_then(|()| data(object, format))),
    }
}
