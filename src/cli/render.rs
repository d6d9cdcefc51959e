//! Renders tables and trees as text for a person to read.

use std::{fmt::Write, io::IsTerminal};

use clap::builder::styling::{AnsiColor, Style};

use super::{
    Failure,
    output::{self, Format},
};
use crate::{
    admin::tree::{Node, State},
    base::{names::clip, object::spell},
};

/// Collects the text to print. Control characters are removed from everything that is added, so text from the
/// cluster cannot control the terminal.
pub struct TextOutput {
    text: String,
    colour: bool,
    /// The namespace that the user has asked about, if there is one.
    pub home: String,
}

/// A piece of text, and the style to print it in.
pub struct Cell(String, Style);

impl Cell {
    pub fn alarming(text: &str) -> Self {
        Self(clip(text, 2048), AnsiColor::Red.on_default())
    }

    fn width(&self) -> usize {
        self.0.chars().count()
    }
}

/// The spaces between two columns.
const GAP: usize = 3;

fn column_widths(rows: &[Vec<Cell>]) -> Vec<usize> {
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(Cell::width).max().unwrap_or_default();
    (0..rows.first().map_or(0, Vec::len)).map(widest).collect()
}

pub fn table_width(rows: &[Vec<Cell>]) -> usize {
    column_widths(rows).iter().map(|width| width + GAP).sum::<usize>().saturating_sub(GAP)
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self(clip(&text, 2048), Style::new())
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<State> for Cell {
    fn from(state: State) -> Self {
        let colour = match (state.is_good(), state.is_bad()) {
            (true, _) => AnsiColor::Green,
            (_, true) => AnsiColor::Red,
            _ => AnsiColor::Yellow,
        };
        Self(state.word().into(), colour.on_default())
    }
}

impl TextOutput {
    pub fn new() -> Self {
        let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { text: String::new(), colour: std::io::stdout().is_terminal() && !unwanted, home: String::new() }
    }

    pub fn print(&self) -> Result<(), Failure> {
        output::print(&self.text)
    }

    fn put(&mut self, cell: impl Into<Cell>) -> &mut Self {
        let Cell(text, style) = cell.into();
        let style = if self.colour { style } else { Style::new() };
        _ = write!(self.text, "{style}{text}{style:#}");
        self
    }

    /// Adds a table with aligned columns. The first row is the header.
    pub fn table(&mut self, rows: Vec<Vec<Cell>>) -> &mut Self {
        let widths = column_widths(&rows);
        for row in rows {
            let mut gap = 0;
            for (cell, widest) in row.into_iter().zip(&widths) {
                self.put(" ".repeat(gap));
                gap = widest - cell.width() + GAP;
                self.put(cell);
            }
            self.text.push('\n');
        }
        self
    }

    pub fn tree(&mut self, node: &Node) -> &mut Self {
        self.branch(node, "", "");
        self
    }

    /// A subject can end in `Kind/NAMESPACE/NAME`, which is for scripts. A person gets the name that kubectl has.
    fn respell(&self, subject: &str) -> String {
        let (words, last) = subject.split_at(subject.rfind(' ').map_or(0, |space| space + 1));
        match last.split('/').collect::<Vec<_>>()[..] {
            [kind, namespace, name] => format!("{words}{}", spell(kind, namespace, name, &self.home)),
            [kind, name] => format!("{words}{}", spell(kind, "", name, &self.home)),
            _ => subject.into(),
        }
    }

    /// Adds a node and its children. `lead` is the prefix of the node's own line, and `indent` is the prefix of the
    /// lines below it.
    fn branch(&mut self, node: &Node, lead: &str, indent: &str) {
        let subject = self.respell(&node.subject);
        self.put(lead).put(subject);
        match (node.state, &node.detail) {
            (Some(state), Some(detail)) => self.put(": ").put(state).put(" (").put(&**detail).put(")"),
            (Some(state), None) => self.put(": ").put(state),
            (None, Some(detail)) => self.put(": ").put(&**detail),
            (None, None) => self,
        };
        self.text.push('\n');
        let hint = node.remedy.as_deref().filter(|_| node.remedy != node.fix).map(Cell::from);
        // A command is never cut short, as it is meant to be pasted.
        let fix = node.fix.as_ref().map(|command| Cell(clip(command, usize::MAX), Style::new()));
        for (label, text) in [("hint: ", hint), ("fix: ", fix)] {
            let Some(text) = text else { continue };
            self.put(indent).put(if node.children.is_empty() { "   " } else { "│  " });
            self.put(Cell(label.into(), Style::new().bold())).put(text).text.push('\n');
        }
        for (position, child) in node.children.iter().enumerate() {
            let (joint, rail) =
                if position + 1 == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.branch(child, &format!("{indent}{joint}"), &format!("{indent}{rail}"));
        }
    }
}

/// Prints `data` as JSON or YAML if a format is given. Otherwise it prints the text that `draw` produces.
pub fn print_data_or_text(
    format: Option<Format>,
    data: &impl serde::Serialize,
    draw: impl FnOnce(&mut TextOutput),
) -> Result<(), Failure> {
    if let Some(format) = format {
        return output::data(data, format);
    }
    let mut text = TextOutput::new();
    draw(&mut text);
    text.print()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(colour: bool) -> TextOutput {
        TextOutput { text: String::new(), colour, home: "shop".into() }
    }

    #[test]
    fn columns_line_up_and_colour_takes_no_room() {
        let rows = || vec![vec!["STATE".into(), "B".into()], vec![State::Ok.into(), "é\x1b[2J\n".into()]];
        assert_eq!(text(false).table(rows()).text, "STATE   B\nok      é [2J \n");
        assert_eq!(text(true).table(rows()).text, "STATE   B\n\x1b[32mok\x1b[0m      é [2J \n");
    }

    #[test]
    fn an_object_is_spelt_as_kubectl_does_and_has_its_namespace_only_away_from_home() {
        let subjects = ["origin of Secret/vault/db", "Mirror/db", "rule web"].map(Node::new);
        let tree = Node::new("Secret/shop/db").with(subjects);
        assert_eq!(
            text(false).tree(&tree).text,
            "secret/db\n├─ origin of secret/vault/db\n├─ mirror/db\n└─ rule web\n"
        );
    }

    #[test]
    fn a_long_fix_is_printed_whole() {
        let command = ["kubectl patch configmap/app"; 200].join(" && ");
        assert_eq!(text(false).tree(&Node::new("a").fix(command.clone())).text, format!("a\n   fix: {command}\n"));
    }

    #[test]
    fn a_tree_hangs_each_remedy_below_its_node() {
        let leaf = Node::new("c").is(State::Missing).detail("why").fix("do".into());
        let tree = Node::new("a").with([Node::new("b").with([leaf]), Node::new("d").detail("note").remedy("ask")]);
        assert_eq!(
            text(false).tree(&tree).text,
            "a\n├─ b\n│  └─ c: missing (why)\n│        fix: do\n└─ d: note\n      hint: ask\n"
        );
    }
}
