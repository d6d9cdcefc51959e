//! Words what `status`, `explain` and `check` find, with the user's own permissions.
//!
//! Nothing here changes the cluster. Whatever cannot be read is reported as unknown.

mod admission;
mod bare_annotations;
pub mod checks;
pub mod controller;
pub mod copies;
pub mod dependent;
pub mod events;
pub mod failure;
pub mod headline;
pub mod held;
pub mod lag;
pub mod left_out;
mod mute;
mod no_rule;
pub mod owner;
pub mod pause;
mod pin_policy;
mod queries;
pub mod recorded;
mod reference;
mod rights;
pub mod rollouts;
mod rule_view;
mod schema;
pub mod source;
mod steps;

use k8s_openapi::jiff::Timestamp;

/// Formats the time since `then` like kubectl's AGE column, for example `90s` or `3h`.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    match (now.as_second() - then.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Joins the first five items with commas, and says how many more there are.
pub fn abbreviate<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(5).map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_use_the_largest_unit_that_fits_twice_and_are_never_negative() {
        let ago = |seconds| age(Timestamp::UNIX_EPOCH, Timestamp::from_second(seconds).unwrap());
        assert_eq!([-5, 119, 120, 7_200, 172_800].map(ago), ["0s", "119s", "2m", "2h", "2d"]);
    }
}
