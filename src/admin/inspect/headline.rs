//! Sums up the tree of `explain` in its first line.

use std::collections::BTreeSet;

use super::dependent::{COPYING, PODS};
use crate::{
    admin::tree::{Node, State},
    bump::model::outcome::Outcome,
};

/// Begins the root's detail with the bad states in its tree. If there are none, it gives the object's state, or for a
/// source what an edit would do.
pub fn add(mut root: Node, is_source: bool) -> Node {
    let all = states_below(&root);
    let wrong = all.iter().filter(|state| state.is_bad() && **state != State::NotRunning);
    let mut parts: Vec<_> = wrong.map(|state| describe(*state)).collect::<BTreeSet<_>>().into_iter().collect();
    if parts.is_empty() && root.state.is_none() {
        parts = if is_source { of_source(&root, &all) } else { of_other(&root, &all) };
    }
    parts.extend(all.contains(&State::NotRunning).then(|| "no controller holds the Lease".into()));
    let headline = (!parts.is_empty()).then(|| parts.join(", "));
    let earlier = root.detail.take();
    headline.into_iter().chain(earlier).fold(root, Node::detail)
}

fn of_source(root: &Node, all: &[State]) -> Vec<String> {
    let count = |wanted| all.iter().filter(|state| **state == wanted).count();
    let open = all.iter().filter(|state| matches!(state, State::Staged(_)) && !state.is_good());
    let edit = match (count(State::WouldBump), count(State::Held)) {
        (0, 0) if root.detail.is_some() || all.contains(&State::Unknown) => None,
        (0, 0) => Some("an edit would bump nothing".into()),
        (bumped, 0) => Some(format!("an edit would bump {bumped}")),
        (0, _) => Some("an edit would be held".into()),
        (bumped, _) => Some(format!("an edit would bump {bumped}, and be held for others")),
    };
    open.map(|state| describe(*state)).chain(edit).collect()
}

fn of_other(root: &Node, all: &[State]) -> Vec<String> {
    let own = root.children.iter().filter_map(|child| child.state);
    let telling = own.filter(|it| !matches!(it, State::Running | State::NotRunning | State::NotFound | State::Warning));
    // One rule that follows an object is enough, and what cannot be read says the least.
    let first = telling.min_by_key(|state| (*state == State::Unknown, *state == State::NotFollowed, state.is_good()));
    let rolling = Some(State::Rollout(Outcome::Rolling)).filter(|rolling| all.contains(rolling));
    let below = root.children.iter().flat_map(|child| &child.children);
    let caveats = [(PODS, "but a pod is not available"), (COPYING, "but a copy that it uses is behind")];
    let caveats = caveats.into_iter().filter(|(subject, _)| below.clone().any(|node| node.subject == *subject));
    first.into_iter().chain(rolling).map(describe).chain(caveats.map(|(_, words)| words.into())).collect()
}

fn states_below(node: &Node) -> Vec<State> {
    node.children.iter().flat_map(|child| child.state.into_iter().chain(states_below(child))).collect()
}

fn describe(state: State) -> String {
    match state {
        State::Missing | State::MissingSource => "something that it needs is missing".into(),
        State::Staged(_) => format!("its rollout is {}", state.word()),
        _ => state.word().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{State::*, *};
    use crate::bump::model::config_rollout::Phase;

    fn headline(is_source: bool, states: &[State]) -> String {
        let root = Node::new("root").with(states.iter().map(|state| Node::new("child").is(*state)));
        add(root, is_source).detail.unwrap_or_default()
    }

    #[test]
    fn what_is_wrong_hides_the_rest() {
        assert_eq!(headline(false, &[NotFollowed, UpToDate, Warning, Running]), "up to date");
        assert_eq!(headline(false, &[Pending, NotRunning]), "pending, no controller holds the Lease");
        assert_eq!(headline(true, &[Ignored, Running]), "an edit would bump nothing");
        assert_eq!(headline(false, &[Held, Rollout(Outcome::RolledBack)]), "rolled back");
        assert_eq!(
            headline(true, &[WouldBump, WouldBump, Held, Staged(Phase::Complete)]),
            "an edit would bump 2, and be held for others"
        );
        assert_eq!(headline(true, &[WouldBump, Staged(Phase::Halted)]), "its rollout is halted");
    }
}
