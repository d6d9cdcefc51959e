//! Durations as Go and kubectl write them: `500ms`, `1m30s`.

use std::{str::FromStr, time::Duration};

use super::names::clip;

/// The longest duration that is accepted. It is far too short to overflow a clock that it is added to.
const MAX: Duration = Duration::from_hours(24 * 365);

/// A duration in a config, which is read with [`parse`].
#[derive(Clone, Copy, Debug)]
pub struct DurationSpec(pub Duration);

impl FromStr for DurationSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).map(Self)
    }
}

/// Reads a duration between zero and a year. The error is a message for the user.
pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    parse_in_range(text).ok_or_else(|| {
        format!("`{}` is not a duration from 0s to a year, like `500ms`, `2s` or `1m30s`", clip(text, 40))
    })
}

fn parse_in_range(text: &str) -> Option<Duration> {
    // kube's parser reads "" as zero, and does not check its arithmetic for overflow, so neither case may reach it.
    let has_number = text.contains(|c: char| c.is_ascii_digit());
    let numbers_are_short = text.split(|c: char| !c.is_ascii_digit()).all(|digits| digits.len() <= 9);
    if text.len() > 32 || !has_number || !numbers_are_short {
        return None;
    }
    let signed: kube::core::Duration = text.parse().ok()?;
    let duration = Duration::from(signed);
    (!signed.is_negative() && duration <= MAX).then_some(duration)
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
