//! The labels and annotations that a config gives a meaning of its own.

use std::collections::BTreeSet;

use crate::{base::selector::Selector, config::Config, rule::Names};

/// Returns the keys that a config mentions, as in a counter, a selector, a condition or a patch. Its author has given
/// them a meaning, so they are no near misses wherever they are.
pub fn configured_keys<'a>(config: &Config, source_selectors: impl Iterator<Item = &'a Selector>) -> BTreeSet<String> {
    let mut texts: Vec<_> = source_selectors.map(ToString::to_string).collect();
    for rule in &config.rules {
        texts.push(rule.selector.to_string());
        texts.extend(rule.counter_keys().map(ToString::to_string));
        texts.extend(rule.conditions.iter().chain(&rule.hold_while).map(ToString::to_string));
        texts.extend(rule.patch.iter().map(ToString::to_string));
        texts.extend(rule.sources.iter().filter_map(|source| match &source.names {
            Names::At(path) => Some(path.to_string()),
            Names::Fixed(_) | Names::All => None,
        }));
    }
    let is_separator = |letter: char| !letter.is_ascii_alphanumeric() && !"-_./".contains(letter);
    texts.iter().flat_map(|text| text.split(is_separator)).filter(|word| word.contains('/')).map(Into::into).collect()
}
