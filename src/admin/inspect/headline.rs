//! Sums up the tree of `explain` in its first line.

use crate::admin::tree::{Node, State};

/// Gives the root what is wrong below it, or else what is so. A root that says something itself stays as it is.
pub fn add(root: Node, is_source: bool) -> Node {
    let mut parts = Vec::new();
    let own: Vec<_> = root.children.iter().filter_map(|child| child.state).collect();
    let all = states_below(&root);
    parts.extend(all.iter().filter(|state| state.is_bad()).map(|state| describe(*state)));
    if parts.is_empty() && is_source {
        let count = |wanted| Some(all.iter().filter(|state| **state == wanted).count()).filter(|count| *count > 0);
        parts.extend(count(State::WouldBump).map(|count| format!("an edit would bump {count}")));
        parts.extend(own.iter().filter(|it| matches!(it, State::Staged(_)) && !it.is_good()).map(|it| describe(*it)));
        parts.extend(count(State::Held).map(|count| format!("{count} held")));
    } else if parts.is_empty() {
        let telling = own.iter().filter(|state| !matches!(state, State::Running | State::NotFound | State::Warning));
        // One rule that follows an object is enough, and what cannot be read says the least.
        let first =
            telling.min_by_key(|state| (**state == State::Unknown, **state == State::NotFollowed, state.is_good()));
        parts.extend(first.map(|state| describe(*state)));
    }
    parts.sort();
    parts.dedup();
    if root.state.is_some() || root.detail.is_some() || parts.is_empty() { root } else { root.detail(parts.join(", ")) }
}

fn states_below(node: &Node) -> Vec<State> {
    node.children.iter().flat_map(|child| child.state.into_iter().chain(states_below(child))).collect()
}

fn describe(state: State) -> String {
    match state {
        State::NotRunning => "no controller runs".into(),
        State::Missing | State::MissingSource => "something that it needs is missing".into(),
        State::Staged(_) => format!("its rollout is {}", state.word()),
        _ => state.word().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{State::*, *};
    use crate::bump::model::{config_rollout::Phase, outcome::Outcome};

    fn headline(is_source: bool, states: &[State]) -> String {
        let root = Node::new("root").with(states.iter().map(|state| Node::new("child").is(*state)));
        add(root, is_source).detail.unwrap_or_default()
    }

    #[test]
    fn what_is_wrong_hides_the_rest() {
        assert_eq!(headline(false, &[NotFollowed, UpToDate, Warning, Running]), "up to date");
        assert_eq!(headline(false, &[Held, Rollout(Outcome::RolledBack)]), "rolled back");
        assert_eq!(
            headline(true, &[WouldBump, WouldBump, Held, Staged(Phase::Complete)]),
            "1 held, an edit would bump 2"
        );
        assert_eq!(headline(true, &[WouldBump, Staged(Phase::Halted)]), "its rollout is halted");
    }
}
