//! Takes apart an entry that begins with negative lookaheads, which is how Reflector's users write "all but these".

use std::collections::BTreeSet;

use super::pattern::as_pattern;
use crate::base::namespace_pattern::NamespacePattern;

const MAX_BYTES: usize = 2048;
const MAX_ALTERNATIVES: usize = 256;

/// The entry matches a name if `rest` does, and `unless` does not match at the start of the name.
pub struct Lookahead<'a> {
    pub unless: String,
    pub rest: &'a str,
}

impl<'a> Lookahead<'a> {
    /// Reads `(?!a)(?!b)rest`, and `((?!a).)*`, which refuses `a` anywhere in the name.
    pub fn parse(entry: &'a str) -> Option<Self> {
        if entry.len() > MAX_BYTES {
            return None;
        }
        let mut rest = entry.strip_prefix('^').unwrap_or(entry);
        if let Some(inside) = ["((?!", "(?:(?!"].into_iter().find_map(|start| rest.strip_prefix(start)) {
            let (unless, after) = split_outside_groups(inside, ')')?;
            return [".)*", ".)*$"].contains(&after).then(|| Self { unless: format!(".*(?:{unless})"), rest: ".*" });
        }
        let mut lookaheads = Vec::new();
        while let Some(inside) = rest.strip_prefix("(?!") {
            let (unless, after) = split_outside_groups(inside, ')')?;
            lookaheads.push(unless);
            rest = after;
        }
        // A lookahead applies only to the first of several alternatives.
        let applies_to_all = !lookaheads.is_empty() && split_outside_groups(rest, '|').is_none();
        applies_to_all.then(|| Self { unless: lookaheads.join("|"), rest })
    }

    /// Returns the pattern that the entry matches and the patterns that it excludes, if those say exactly the same.
    pub fn as_patterns(&self) -> Option<(NamespacePattern, BTreeSet<NamespacePattern>)> {
        let excluded = alternatives(&self.unless.replace(r"\-", "-"))?.into_iter().map(|text| {
            let is_whole_name = text.ends_with('$') || text.ends_with(".*");
            as_pattern(&if is_whole_name { text } else { text + ".*" })
        });
        Some((as_pattern(self.rest)?, excluded.collect::<Option<_>>()?))
    }
}

/// Splits the text at the first `separator` that is not inside parentheses.
fn split_outside_groups(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    for (index, character) in text.char_indices() {
        match character {
            _ if character == separator && depth == 0 => return Some((&text[..index], &text[index + 1..])),
            '(' => depth += 1,
            ')' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

/// Multiplies out the groups, so that `a(b|c)|d` becomes `ab`, `ac` and `d`.
fn alternatives(text: &str) -> Option<Vec<String>> {
    // A `*` that repeats a group must not end up behind the group's last character.
    if text.starts_with('*') {
        return None;
    }
    let all = if let Some((first, others)) = split_outside_groups(text, '|') {
        [alternatives(first)?, alternatives(others)?].concat()
    } else if let Some((before, inside)) = text.split_once('(') {
        let (group, after) = split_outside_groups(inside.strip_prefix("?:").unwrap_or(inside), ')')?;
        let (middles, ends) = (alternatives(group)?, alternatives(after)?);
        let joined = middles.iter().flat_map(|middle| ends.iter().map(move |end| format!("{before}{middle}{end}")));
        joined.take(MAX_ALTERNATIVES + 1).collect()
    } else {
        vec![text.to_owned()]
    };
    (all.len() <= MAX_ALTERNATIVES).then_some(all)
}
