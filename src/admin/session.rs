//! The cluster that a command looks at, and the config under which it does.

use super::{commands::Commands, install::ConfigSource};
use crate::{config::Config, k8s::ApiClient};

/// What a command needs to inspect a cluster: a client, and the config of the bumper that runs there.
pub struct Session {
    pub client: ApiClient,
    pub config: Config,
    pub config_source: ConfigSource,
    /// This is `None` if the user may not look it up, or if several bumpers are installed.
    pub controller_namespace: Option<String>,
    pub commands: Commands,
}

impl Session {
    /// Whether the user may not read the installed config, so that `config` is only a guess at it.
    pub fn is_assumed(&self) -> bool {
        matches!(self.config_source, ConfigSource::Hidden)
    }
}
