//! Kubernetes' rules for names, and safe quoting of text that others wrote.

/// Whether `text` has 1 to `max` bytes that all pass `edge`, except that those in the middle may also be in `inner`.
fn is_word(text: &str, max: usize, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= max
        && bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_lower_word(text: &str, max: usize) -> bool {
    is_word(text, max, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

/// Whether `text` is valid as the name of a namespace or a rule.
pub fn is_dns_label(text: &str) -> bool {
    is_lower_word(text, 63)
}

/// Whether `text` is valid as the name of a ConfigMap or Secret.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_lower_word(part, 253))
}

/// Whether it can be a key in the data of a ConfigMap or a Secret.
pub fn is_data_key(text: &str) -> bool {
    (1..=253).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, 63, u8::is_ascii_alphanumeric, b"-_.")
}

/// Whether `text` is valid as the key of a label or an annotation.
pub fn is_key(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return false,
        None => text,
    };
    !name.is_empty() && is_label_value(name)
}

/// Whether a label or annotation is under `bumper.dev` or one of its subdomains.
pub fn is_ours(key: &str) -> bool {
    key.split_once('/').is_some_and(|(prefix, _)| prefix == "bumper.dev" || prefix.ends_with(".bumper.dev"))
}

/// Makes untrusted text safe to quote in a message: cuts it to at most `max` bytes, and replaces line breaks and
/// other control characters with spaces.
pub fn clip(text: &str, max: usize) -> String {
    let end = if text.len() > max { text.floor_char_boundary(max.saturating_sub(3)) } else { text.len() };
    let mut clipped = text[..end].replace(char::is_control, " ");
    if end < text.len() {
        clipped.push_str("...");
    }
    clipped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_the_rules_of_kubernetes() {
        for key in ["a", "example.com/cmType", "a_b.c-d"] {
            assert!(is_key(key), "{key}");
        }
        for key in ["", "/a", "a/", "A.com/a", "a/b/c", "-a", "a b", &"a".repeat(64)] {
            assert!(!is_key(key), "{key}");
        }
    }

    #[test]
    fn clipping_respects_characters_and_the_bound() {
        assert_eq!(clip("ééééé", 8), "éé...");
        assert_eq!(clip("a\x1b[2J\n", 8), "a [2J ");
    }
}
