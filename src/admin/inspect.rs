//! Looking at a cluster from outside the controller, with a user's own rights.
//!
//! Nothing here changes anything. States come from the controller's own index and `decide`, fed
//! by lists instead of watches. What cannot be read is unknown, and is never guessed.

pub mod checks;
pub mod controller;
pub mod dependent;
pub mod install;
mod reference;
mod rights;
mod schema;
pub mod snapshot;
pub mod source;
pub mod tree;

use k8s_openapi::jiff::Timestamp;

use self::install::ConfigSource;
use crate::{config::Config, k8s::ApiClient};

/// A cluster, and the bumper that serves it.
pub struct Session {
    pub client: ApiClient,
    pub config: Config,
    pub config_source: ConfigSource,
    /// The controller's namespace. `None` where the user may not find that out.
    pub controller_namespace: Option<String>,
}

/// How long ago, in the manner of kubectl.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    match (now.as_second() - then.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The first few items, and how many are left out.
fn abbreviate<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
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
