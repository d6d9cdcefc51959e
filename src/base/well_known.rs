//! The keys of the annotations and labels on which several modules must agree.

// Users set these annotations.
pub const AUTO: &str = "bumper.dev/auto";
pub const CONFIGMAPS: &str = "bumper.dev/configmaps";
pub const SECRETS: &str = "bumper.dev/secrets";
pub const EXCLUDE: &str = "bumper.dev/exclude";
pub const PAUSE: &str = "bumper.dev/pause";
pub const QUIET: &str = "bumper.dev/quiet";
pub const WINDOW: &str = "bumper.dev/window";
pub const ORDER: &str = "bumper.dev/order";
pub const DEADLINE: &str = "bumper.dev/deadline";
pub const RESTARTS: &str = "bumper.dev/restarts";
pub const PIN: &str = "bumper.dev/pin";
pub const STEPS: &str = "bumper.dev/steps";
pub const SOAK: &str = "bumper.dev/soak";
pub const IGNORE: &str = "bumper.dev/ignore";
pub const ALLOWED_NAMESPACES: &str = "bumper.dev/allowed-namespaces";
pub const NO_COPY: &str = "bumper.dev/no-copy";

/// The annotation that a rule increments, unless it names another.
pub const DEFAULT_COUNTER: &str = "bumper.dev/counter";

/// The annotation of a pod template that says which revision of each ConfigMap its pods read.
pub const PINS: &str = "bumper.dev/pins";
/// The label of a revision. Its value is the revision's suffix.
pub const REVISION: &str = "bumper.dev/revision";
/// The annotation by which a revision names its source.
pub const REVISION_OF: &str = "bumper.dev/revision-of";

/// The annotation by which a copy names its owner and its source.
pub const MARK: &str = "bumper.dev/copy";
/// The annotation that takes the place of the mark when a copy is released.
pub const RELEASED: &str = "bumper.dev/released";
/// The label that lets a selector find an owner's copies.
pub const OWNER_LABEL: &str = "bumper.dev/owner-uid";
/// A source with the value `original` consents to being propagated. A copy is kept in sync only while it has the value
/// `copy`.
pub const PROPAGATION_LABEL: &str = "bumper.dev/propagation";

/// `kubectl apply` keeps the whole manifest in this annotation.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub const RELOADER_AUTO: &str = "reloader.stakater.com/auto";
pub const RELOADER_SEARCH: &str = "reloader.stakater.com/search";
pub const RELOADER_MATCH: &str = "reloader.stakater.com/match";
pub const RELOADER_IGNORE: &str = "reloader.stakater.com/ignore";
pub const RELOADER_ROLLOUT_STRATEGY: &str = "reloader.stakater.com/rollout-strategy";
pub const RELOADER_CONFIGMAP_AUTO: &str = "configmap.reloader.stakater.com/auto";
pub const RELOADER_CONFIGMAP_RELOAD: &str = "configmap.reloader.stakater.com/reload";
pub const RELOADER_SECRET_AUTO: &str = "secret.reloader.stakater.com/auto";
pub const RELOADER_SECRET_RELOAD: &str = "secret.reloader.stakater.com/reload";
pub const RELOADER_PROVIDER_CLASS_AUTO: &str = "secretproviderclass.reloader.stakater.com/auto";
pub const RELOADER_PROVIDER_CLASS_RELOAD: &str = "secretproviderclass.reloader.stakater.com/reload";
pub const RELOADER_EXCLUDE_CONFIGMAPS: &str = "configmaps.exclude.reloader.stakater.com/reload";
pub const RELOADER_EXCLUDE_SECRETS: &str = "secrets.exclude.reloader.stakater.com/reload";
pub const RELOADER_EXCLUDE_PROVIDER_CLASSES: &str = "secretproviderclasses.exclude.reloader.stakater.com/reload";
pub const RELOADER_PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub const RELOADER_PAUSED_AT: &str = "deployment.reloader.stakater.com/paused-at";

pub const WAVE_OPT_IN: &str = "wave.pusher.com/update-on-config-change";
pub const WAVE_EXTRA_CONFIGMAPS: &str = "wave.pusher.com/extra-configmaps";
pub const WAVE_EXTRA_SECRETS: &str = "wave.pusher.com/extra-secrets";
