//! Writes to standard output and standard error.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::Failure;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

/// Writes to standard output. It is not an error if the reader closes the pipe early, as `head` does.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Like [`print`], for text that may come from the cluster.
pub fn print_untrusted(text: &str) -> Result<(), Failure> {
    print(&strip_control_characters(text))
}

/// Writes a line for the user to standard error, so that it stays out of piped output.
pub fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", strip_control_characters(text));
}

pub fn data(value: &impl Serialize, format: Format) -> Result<(), Failure> {
    print_untrusted(&match format {
        Format::Json => serde_json::to_string_pretty(value)? + "\n",
        Format::Yaml => serde_saphyr::to_string(value)?,
    })
}

/// Replaces control characters with spaces, so that text from the cluster cannot control the terminal. JSON needs
/// this too, because it escapes only some of them.
fn strip_control_characters(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// Prints objects in a form that `kubectl apply -f -` accepts.
pub fn manifests(objects: &[Value], format: Format) -> Result<(), Failure> {
    match format {
        Format::Json => data(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), format),
        Format::Yaml => objects.iter().try_for_each(|object| print("---\n").and_then(|()| data(object, format))),
    }
}
