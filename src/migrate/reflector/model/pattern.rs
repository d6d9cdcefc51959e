//! Translates a regular expression into a pattern of bumper's, where one means the same.

use crate::base::namespace_pattern::NamespacePattern;

/// Returns the name or `*` pattern that matches exactly the same namespaces as the expression, if there is one.
pub fn as_pattern(expression: &str) -> Option<NamespacePattern> {
    let bare = expression.strip_prefix('^').unwrap_or(expression);
    let bare = bare.strip_suffix('$').unwrap_or(bare);
    // No name is empty.
    let bare = if bare == ".+" { ".*" } else { bare };
    let literals: Vec<_> = bare.split(".*").collect();
    // A `*` that follows anything but a dot repeats that character, so `team-*` does not match `team-a`.
    if literals.iter().any(|literal| literal.contains('*')) { None } else { literals.join("*").parse().ok() }
}
