//! How a bumper is to be started: its config, flags, identity and route to the API server.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::api::{Api, kubeconfig, write_json};
use super::proxy::Proxy;
use super::rights::Account;
use super::{Bumper, MODEL, Namespace, With, command_of, scratch_dir, todays_binary};

/// The rule that tests start from: `models` follows `spec.configMaps` of each Model, and bumps without a wait.
pub fn rule() -> Value {
    json!({
        "name": "models",
        "kinds": [MODEL.reference()],
        "sources": [{"kind": "ConfigMap", "names": "$.spec.configMaps[*]"}],
        "quiet": "0s",
    })
}

#[derive(Clone)]
pub struct Setup {
    /// Faults that are injected here meet bumper's very first requests.
    pub proxy: Proxy,
    pub(super) account: Account,
    /// Null if there is no config file.
    pub(super) config: Value,
    binary: PathBuf,
    text: Option<String>,
    flags: Vec<String>,
    env: Vec<(&'static str, &'static str)>,
    withheld: Option<&'static str>,
    direct: bool,
}

impl Setup {
    pub(super) fn new(ns: &Namespace) -> Self {
        let account = Account::create(ns);
        let upstream = Api::connect(ns.plane.kubeconfig(&account.token, &ns.name)).expect("a client");
        Self {
            proxy: Proxy::start(upstream),
            account,
            config: json!({"namespaces": [ns.name], "rules": [rule()]}),
            binary: todays_binary().to_owned(),
            text: None,
            flags: Vec::new(),
            env: vec![("BUMPER_LOG_FORMAT", "json")],
            withheld: None,
            direct: false,
        }
    }

    /// The same again, with a proxy of its own, so that each replica can meet its own faults.
    pub fn replica(&self) -> Self {
        let ns = &self.account.ns;
        let upstream = Api::connect(ns.plane.kubeconfig(&self.account.token, &ns.name)).expect("a client");
        Self { proxy: Proxy::start(upstream), ..self.clone() }
    }

    /// Merges `patch` into the config.
    pub fn config(mut self, patch: Value) -> Self {
        self.config = self.config.with(patch);
        self
    }

    /// Merges `patch` into the first rule.
    pub fn rule(mut self, patch: Value) -> Self {
        self.config["rules"][0] = self.config["rules"][0].take().with(patch);
        self
    }

    /// Replaces the rules with a preset that bumps without a wait.
    pub fn preset(self, preset: &str) -> Self {
        self.config(json!({"rules": [{"preset": preset, "quiet": "0s"}]}))
    }

    /// Runs without a config file, and so in all namespaces. That takes a private plane.
    pub fn without_config(self) -> Self {
        self.config(Value::Null)
    }

    /// Saves the config as exactly `text`, which must mean the same: rights and sentinels still follow the config.
    pub fn spelled(self, text: &str) -> Self {
        Self { text: Some(text.to_owned()), ..self }
    }

    /// Runs another build of bumper, which also says what rights to grant.
    pub fn binary(self, binary: &Path) -> Self {
        Self { binary: binary.to_owned(), ..self }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.env.push((name, value));
        self
    }

    /// Denies bumper this verb on everything, until [`Bumper::grant_all_rights`].
    pub fn withholding(self, verb: &'static str) -> Self {
        Self { withheld: Some(verb), ..self }
    }

    /// Connects to the API server itself, over TLS, and not to the proxy.
    pub fn direct(self) -> Self {
        Self { direct: true, ..self }
    }

    /// Starts bumper, and waits until it is ready and has done what it found to do.
    #[track_caller]
    pub fn start(self) -> Bumper {
        let bumper = self.spawn();
        bumper.wait_until_ready();
        bumper.wait_for_adoptions();
        bumper
    }

    /// Starts bumper, and waits for nothing.
    pub fn spawn(self) -> Bumper {
        self.grant_rights();
        self.spawn_as_granted()
    }

    /// The first half of [`Self::spawn`], for a test that takes the API server away before bumper starts.
    pub fn grant_rights(&self) {
        self.account.grant_for(&self.binary, &self.config, self.withheld);
    }

    /// The second half of [`Self::spawn`].
    pub fn spawn_as_granted(self) -> Bumper {
        let (dir, ns) = (scratch_dir(), &self.account.ns);
        let kubeconfig = if self.direct {
            ns.plane.kubeconfig(&self.account.token, &ns.name)
        } else {
            kubeconfig(ns.plane.cluster_behind(&self.proxy), json!({}), &ns.name)
        };
        write_json(&dir.join("kubeconfig"), &kubeconfig);

        let mut args = vec!["run", "--kubeconfig", "kubeconfig"];
        if let Some(text) = self.text.clone().or_else(|| self.config.is_object().then(|| self.config.to_string())) {
            std::fs::write(dir.join("config.yaml"), text).expect("a config file");
            args.extend(["--config", "config.yaml"]);
        }
        args.extend(self.flags.iter().map(String::as_str));
        Bumper::new(command_of(&self.binary, &args, &self.env, &dir), self)
    }
}
