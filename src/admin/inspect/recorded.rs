//! Words what the versions in a record show of its sources.

use super::mute::muted;
use crate::admin::{
    tree::Node,
    view::versions::{Compared, Comparison},
};

/// Returns a node for each source that is worth a word.
pub fn explain<'a, 'v: 'a>(sources: impl IntoIterator<Item = &'a Compared<'v>>) -> Vec<Node> {
    sources.into_iter().filter_map(explain_one).collect()
}

fn explain_one(source: &Compared<'_>) -> Option<Node> {
    let node = Node::new(&source.subject).is(source.state()?);
    Some(match &source.comparison {
        Comparison::Same => node.detail("it has the version that the record names"),
        Comparison::Written => node.detail(
            "it has been written to since it was recorded, and you cannot compare its content, so a bump may be owed",
        ),
        Comparison::New => {
            node.detail("the record has it as absent, so it is new and a bump may be owed, or a selector leaves it out")
        }
        Comparison::Missing | Comparison::Departed => node,
        Comparison::LeftOut => node.detail("it does not exist, or the rule's `sourceSelector` leaves it out"),
        Comparison::Deleted => node.detail("it no longer exists or matches, so a bump may be owed"),
        Comparison::Muted(reference, annotations) => muted(node, reference, *annotations),
        Comparison::MatchesNothing => node.detail("it matches nothing"),
        Comparison::UnknownMatches => {
            node.detail("only the config says which sources match, so a bump may be owed for a new one")
        }
        Comparison::Unread(unread) => node.detail(unread.to_string()),
    })
}
