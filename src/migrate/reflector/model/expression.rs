//! One entry of Reflector's lists of namespaces, which is a regular expression in the syntax of .NET.

use regex_automata::{
    Anchored, Input,
    dfa::{Automaton, StartKind, dense},
    nfa::thompson::{self, WhichCaptures},
    util::syntax,
};

use super::lookahead::Lookahead;

const MAX_BYTES: usize = 512;
/// The most memory that each stage of compiling may take. This bounds the time too.
const MAX_COMPILED_BYTES: usize = 256 << 10;

type Dfa = Box<dense::DFA<Vec<u32>>>;

pub struct Expression {
    name: Dfa,
    /// What the negative lookaheads refuse at the start of a name.
    unless: Option<Dfa>,
}

impl Expression {
    /// Returns `None` if the expression is invalid or too large, or if .NET might read it differently.
    pub fn compile(text: &str) -> Option<Self> {
        Some(match Lookahead::parse(text) {
            Some(Lookahead { unless, rest }) => Self { name: compile(rest)?, unless: Some(compile(&unless)?) },
            None => Self { name: compile(text)?, unless: None },
        })
    }

    /// Reflector takes the first match, and asks whether that is the whole name. So `app|app-dev` does not match
    /// `app-dev`, although it would if it were anchored at both ends.
    pub fn matches(&self, namespace: &str) -> bool {
        let input = Input::new(namespace).anchored(Anchored::Yes);
        matches!(self.name.try_search_fwd(&input), Ok(Some(end)) if end.offset() == namespace.len())
            && self.unless.as_ref().is_none_or(|unless| matches!(unless.try_search_fwd(&input), Ok(None)))
    }
}

fn compile(text: &str) -> Option<Dfa> {
    if text.len() > MAX_BYTES || !means_the_same_in_dotnet(text) {
        return None;
    }
    let limit = Some(MAX_COMPILED_BYTES);
    let nfa = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None).nfa_size_limit(limit);
    let dfa = dense::Config::new().start_kind(StartKind::Anchored);
    let compiled = dense::Builder::new()
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .thompson(nfa)
        .configure(dfa.determinize_size_limit(limit).dfa_size_limit(limit))
        .build(text);
    compiled.ok().map(Box::new)
}

/// Whether the text keeps to the syntax that both engines read alike. They differ in their flags and escapes, in
/// operations on classes, in stacked quantifiers, and in how they repeat a group that matches nothing.
fn means_the_same_in_dotnet(text: &str) -> bool {
    const DIFFERENT: [&str; 8] = ["(?", "[]", "[^]", "--", ")*", ")+", "){", "???"];
    let plain = text.replace("(?:", "(").replace(r"\d", "0").replace(r"\w", "0").replace(r"\-", "0");
    let is_known = |c: char| c.is_ascii_alphanumeric() || "-_.*+?|()[]{}^$".contains(c);
    let has_nested_class = plain.split(']').any(|part| part.matches('[').count() > 1);
    let has_stacked_quantifiers = plain
        .as_bytes()
        .windows(2)
        .any(|pair| matches!(pair, [b'*' | b'+' | b'?' | b'}' | b'^' | b'$', b'*' | b'+' | b'{']))
        || ["*??", "+??", "}??"].iter().any(|stack| plain.contains(stack));
    plain.chars().all(is_known)
        && !has_nested_class
        && !has_stacked_quantifiers
        && !DIFFERENT.iter().any(|part| plain.contains(part))
}
