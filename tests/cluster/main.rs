//! Black-box tests: the real binary against a real API server. `make test` runs them.
//!
//! Each file covers one behaviour. [`support`] explains the test bed.

#![expect(clippy::needless_pass_by_value, reason = "a call reads better with `json!(..)` than with a reference to it")]

mod adoption;
mod changes;
mod chaos;
mod cli_check;
mod cli_explain;
mod cli_forget;
mod cli_habits;
mod cli_status;
mod config_files;
mod copy_costs;
mod counter;
mod dry_run;
mod events;
mod examples;
mod hands_off;
mod holds;
mod http;
mod kubedirector;
mod metrics_docs;
mod mirrors;
mod missing_sources;
mod odd_objects;
mod outages;
mod propagations;
mod remote_faults;
mod remote_k3k;
mod remote_liqo;
mod remote_secrets;
mod replicas;
mod restarts;
mod retries;
mod rivals;
mod rule_language;
mod rules;
mod secrets;
mod support;
mod timing;
mod watches;
mod with_helm;
mod with_helm_upgrades;
mod with_prometheus;
mod workloads;
mod workloads_bad_input;
mod workloads_of_peers;
mod workloads_up_to_date;
mod workloads_with_controllers;
mod writes;
