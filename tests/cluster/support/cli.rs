//! The commands that a person runs: `status`, `explain`, `wait`, `check` and `forget`.
//!
//! ```ignore
//! let cli = ns.cli();                           // or bumper.cli(), for the config of a running bumper
//! let table = cli.run("status").expect(0).stdout;
//! let items = cli.json("status")["items"].take();
//! ```

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::api::{Api, kubeconfig, write_json};
use super::plane::binary;
use super::proxy::Proxy;
pub use super::rights::Account;
use super::{Bumper, CONFIGMAP, Namespace, Object, Process, With, rule, scratch_dir, todays_binary};

/// A user at a shell, whose context is a namespace. That is also where the controller is looked for.
#[derive(Clone)]
pub struct Cli {
    pub proxy: Proxy,
    ns: Namespace,
    binary: PathBuf,
    /// Null if neither `--config` nor `--controller-namespace` is given.
    config: Value,
}

impl Namespace {
    /// The administrator, with the config of [`Self::bumper`].
    pub fn cli(&self) -> Cli {
        let config = json!({"namespaces": [self.name], "rules": [rule()]});
        Cli {
            proxy: Proxy::start(self.plane.admin.clone()),
            ns: self.clone(),
            binary: todays_binary().to_owned(),
            config,
        }
    }

    /// Saves a config as an install does. Every command on the plane finds it, so that must be a private one.
    pub fn install_config(&self, text: &str) -> Object {
        let labels = json!({"app.kubernetes.io/name": "bumper", "app.kubernetes.io/component": "config"});
        let fields = json!({"metadata": {"labels": labels}, "data": {"config.yaml": text}});
        self.create(CONFIGMAP.object("bumper").with(fields))
    }
}

impl Bumper {
    /// The administrator, with this bumper's config.
    pub fn cli(&self) -> Cli {
        Cli { config: self.setup.config.clone(), ..self.setup.account.ns.cli() }
    }
}

impl Cli {
    /// Merges `patch` into the config.
    pub fn config(&self, patch: Value) -> Self {
        Self { config: self.config.clone().with(patch), ..self.clone() }
    }

    /// Merges `patch` into the first rule.
    pub fn rule(&self, patch: Value) -> Self {
        let mut cli = self.clone();
        cli.config["rules"][0] = cli.config["rules"][0].take().with(patch);
        cli
    }

    /// Leaves it to the command to find the install. That takes a private plane.
    pub fn without_config(&self) -> Self {
        self.config(Value::Null)
    }

    /// Runs another build of bumper.
    pub fn binary(&self, binary: &Path) -> Self {
        Self { binary: binary.to_owned(), ..self.clone() }
    }

    pub fn text_of_config(&self) -> String {
        self.config.to_string()
    }

    pub fn as_user(&self, account: &Account) -> Self {
        let upstream = Api::connect(self.ns.plane.kubeconfig(&account.token, &self.ns.name)).expect("a client");
        Self { proxy: Proxy::start(upstream), ..self.clone() }
    }

    /// Gives `account` what the config needs, apart from the verb `withheld`.
    pub fn grant(&self, account: &Account, withheld: Option<&str>) {
        account.grant(&self.config, withheld);
    }

    /// Runs `bumper` with these arguments.
    #[track_caller]
    pub fn run(&self, args: &str) -> Outcome {
        self.shell(&format!("bumper {args}"))
    }

    /// What a successful command prints with `-o json`.
    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{args} -o json")).expect(0).stdout).expect("JSON")
    }

    /// Runs a script, whose last command is given the flags for the config. `bumper`, `kubectl-bumper` and
    /// `kubectl` are on its PATH. `KUBECONFIG` names the file `kubeconfig`, whose second context, `other`, has the
    /// namespace `default`.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Outcome {
        Outcome::of(&self.spawn_shell(script))
    }

    /// Starts `bumper` with these arguments. It needs the proxy of `self`, so keep that until it has ended.
    pub fn spawn(&self, args: &str) -> Process {
        self.spawn_shell(&format!("exec bumper {args}"))
    }

    fn spawn_shell(&self, script: &str) -> Process {
        let dir = scratch_dir();
        let server = self.ns.plane.cluster_behind(&self.proxy);
        let mut kubeconfig = kubeconfig(server, json!({}), &self.ns.name);
        let other = json!({"name": "other", "context": {"namespace": "default"}});
        kubeconfig["contexts"] = json!([kubeconfig["contexts"][0], kubeconfig["contexts"][0].clone().with(other)]);
        write_json(&dir.join("kubeconfig"), &kubeconfig);

        let bumper = &self.binary;
        for (name, target) in [("bumper", bumper), ("kubectl-bumper", bumper), ("kubectl", &binary("kubectl"))] {
            symlink(target, dir.join(name)).expect("a link");
        }
        let mut script = script.to_owned();
        if self.config.is_object() {
            write_json(&dir.join("config.yaml"), &self.config);
            script = format!("{script} --config config.yaml --controller-namespace {}", self.ns.name);
        }
        let env = [("KUBECONFIG", "kubeconfig"), ("PATH", &format!("{}:/usr/bin:/bin", dir.display()))];
        Process::spawn(Path::new("/bin/sh"), &["-c", &script], &env, &dir)
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn of(process: &Process) -> Self {
        Self { code: process.exit_code(), stdout: process.stdout(), stderr: process.stderr() }
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.both());
        self
    }

    pub fn both(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// Each item of `status`, as in `web: up to date`, sorted.
pub fn states(status: &Value) -> Vec<String> {
    let line = |item: &Value| Some(format!("{}: {}", item["name"].as_str()?, item["state"].as_str()?));
    let mut lines: Vec<_> = status["items"].as_array().expect("items").iter().filter_map(line).collect();
    lines.sort();
    lines
}
