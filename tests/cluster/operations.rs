//! Installing and observing the controller: the chart, dry runs, Events, HTTP routes, metrics, alerts and notifications.

mod dry_run;
mod events;
mod http;
mod metrics_docs;
mod notifications;
mod packages;
mod with_helm;
mod with_helm_upgrades;
pub mod with_prometheus;
