//! Durations as Go and kubectl write them: `500ms`, `1m30s`.

use std::{str::FromStr, time::Duration};

use super::names::clip;

/// Far beyond any use, and far below where adding it to a clock could overflow.
const MAX: Duration = Duration::from_hours(24 * 365);

#[derive(Clone, Copy, Debug)]
pub struct DurationSpec(pub Duration);

impl FromStr for DurationSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).map(Self)
    }
}

pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    // kube's parser takes "" for zero, and its arithmetic is not checked for long numbers.
    let plausible = text.len() <= 32
        && text.contains(|c: char| c.is_ascii_digit())
        && text.split(|c: char| !c.is_ascii_digit()).all(|digits| digits.len() <= 9);
    let parsed = plausible.then(|| text.parse::<kube::core::Duration>().ok()).flatten();
    (parsed.filter(|parsed| !parsed.is_negative()).map(Duration::from)).filter(|duration| *duration <= MAX).ok_or_else(
        || format!("`{}` is not a duration from 0s to a year, like `500ms`, `2s` or `1m30s`", clip(text, 40)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_are_read() {
        for (text, millis) in [("0", 0), ("0s", 0), ("500ms", 500), (" 1m30s ", 90_000), ("1.5h", 5_400_000)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn empty_negative_unitless_and_huge_durations_are_refused() {
        for text in ["", "s", "-1s", "5", "1d", "9000h", "99999999999999999999h", "1 s"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
