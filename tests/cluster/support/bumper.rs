//! A running bumper, seen from outside: its log, its HTTP routes, and its effects.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::OnceLock;

use serde_json::Value;

use super::proxy::Proxy;
use super::setup::Setup;
use super::{Filter, Kind, Object, PATIENCE, Process, Signal, unique, wait_for, wait_until, workload};

/// The binary that Cargo has built for these tests.
pub fn todays_binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_bumper"))
}

/// Runs the binary in `dir`. Unless `args` say otherwise, it listens on a port of the kernel's choice.
pub fn command(args: &[&str], env: &[(&str, &str)], dir: &Path) -> Process {
    command_of(todays_binary(), args, env, dir)
}

/// Like [`command`], for any build of bumper.
pub fn command_of(binary: &Path, args: &[&str], env: &[(&str, &str)], dir: &Path) -> Process {
    let env = [&[("BUMPER_LISTEN", "127.0.0.1:0")], env].concat();
    Process::spawn(binary, args, &env, dir)
}

/// `bumper run`. It is killed when this is dropped.
pub struct Bumper {
    pub process: Process,
    pub proxy: Proxy,
    pub(super) setup: Setup,
    address: OnceLock<SocketAddr>,
}

impl Bumper {
    pub(super) fn new(process: Process, setup: Setup) -> Self {
        Self { process, proxy: setup.proxy.clone(), setup, address: OnceLock::new() }
    }

    /// Sends SIGTERM and expects exit code 0. The result starts it again, with an empty list of requests.
    #[track_caller]
    pub fn stop(self) -> Setup {
        self.end(Signal::TERM, Some(0))
    }

    /// Like [`Self::stop`], but with SIGKILL.
    #[track_caller]
    pub fn kill(self) -> Setup {
        self.end(Signal::KILL, None)
    }

    #[track_caller]
    fn end(self, signal: Signal, code: Option<i32>) -> Setup {
        self.process.signal(signal);
        assert_eq!(self.process.exit_code(), code);
        self.proxy.forget();
        self.setup.clone()
    }

    pub fn grant_all_rights(&self) {
        self.setup.account.grant(&self.setup.config, None);
    }

    /// The lines of the log that contain `text`.
    pub fn logs(&self, text: &str) -> Vec<Value> {
        let log = self.process.stderr();
        let lines = log.lines().filter(|line| line.contains(text));
        lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The warnings and errors in the log, apart from those about a sentinel Mirror, whose source is deleted on purpose.
    pub fn complaints(&self) -> Vec<Value> {
        let serious = |level: &str| ["warn", "error"].contains(&level.to_lowercase().as_str());
        let is_expected = |line: &Value| {
            line["reason"] == "SourceMissing"
                && line["owner"].as_str().is_some_and(|it| it.starts_with("Mirror/sentinel-"))
        };
        let lines = self.logs("").into_iter();
        lines.filter(|line| line["level"].as_str().is_some_and(serious) && !is_expected(line)).collect()
    }

    /// The first line of the log that contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> Value {
        wait_for(&format!("{text:?} in the log"), || {
            self.process.assert_running();
            self.logs(text).into_iter().next()
        })
    }

    pub fn address(&self) -> SocketAddr {
        *self.address.get_or_init(|| {
            let line = self.wait_for_log(r#""message":"listening""#);
            line["address"].as_str().and_then(|address| address.parse().ok()).expect("an address")
        })
    }

    /// The status and body of a GET.
    #[track_caller]
    pub fn http(&self, path: &str) -> (u16, String) {
        self.try_http(path).expect("a reply from bumper")
    }

    pub fn try_http(&self, path: &str) -> Option<(u16, String)> {
        let mut socket = TcpStream::connect(self.address()).ok()?;
        socket.set_read_timeout(Some(PATIENCE)).ok()?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply).ok()?;
        let (head, body) = reply.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        wait_until("bumper to be ready", || self.http("/readyz").0 == 200);
    }

    /// The sum of the series that a selector matches, such as `bumper_pending{state="held"}`. There must be one.
    #[track_caller]
    pub fn metric(&self, selector: &str) -> u64 {
        let sum = sum(&self.http("/metrics").1, selector);
        sum.unwrap_or_else(|| panic!("no series matches {selector}"))
    }

    #[track_caller]
    pub fn wait_for_metric(&self, selector: &str, value: u64) {
        wait_until(&format!("{selector} to be {value}"), || sum(&self.http("/metrics").1, selector) == Some(value));
    }

    /// Waits until no bump is due and no request is under way. Unlike [`Self::settle`], it is blind to what bumper
    /// has yet to see.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        wait_until("bumper to be idle", || {
            let metrics = self.http("/metrics").1;
            sum(&metrics, "bumper_pending") == sum(&metrics, r#"bumper_pending{state="held"}"#) && self.proxy.is_idle()
        });
    }

    /// Returns once bumper has seen, and acted on, all that happened in its own namespace before this call.
    ///
    /// Watches deliver in order. So when a new dependent, the sentinel, has been adopted and then bumped,
    /// both watches are past everything earlier. Sentinels count in the metrics and the log like any dependent.
    /// Only those of the `workloads` preset also cover the watch of Secrets.
    #[track_caller]
    pub fn settle(&self) {
        for kind in self.served_kinds() {
            let name = format!("sentinel-{}", unique());
            let ns = &self.setup.account.ns;
            let mut sources = vec![ns.configmap(&name)];
            if self.setup.config["secrets"] == true && self.workload_rule(kind).is_some() {
                sources.push(ns.create(workload::secret(&name)));
            }
            let sentinel = self.adopt_sentinel(kind, &name);
            for source in sources {
                let before = sentinel.record();
                source.edit();
                wait_until("the sentinel's bump", || sentinel.record() != before);
            }
            sentinel.delete();
        }
        self.wait_until_idle();
    }

    /// Fails bumper's reads of Deployments and pods, does something, and ends that outage once it has lasted this long.
    #[track_caller]
    pub fn during_outage(&self, length: std::time::Duration, meanwhile: impl FnOnce()) {
        self.proxy.forget();
        for kind in [super::DEPLOYMENT, super::POD] {
            self.proxy.inject(super::Filter::new("list", kind.plural), super::ALWAYS, super::Fault::Status(503));
            self.proxy.cut_watches(kind);
        }
        let refused = || self.proxy.requests(super::Filter::new("list", "deployments"));
        let began = wait_for("the outage", || Some(refused().first()?.at));
        meanwhile();
        wait_until("the outage to last", || refused().last().is_some_and(|last| last.at > began + length));
        self.proxy.heal();
    }

    /// The first half of [`Self::settle`], which bumps nothing and so does not wait for `quiet`.
    #[track_caller]
    pub(super) fn wait_for_adoptions(&self) {
        for kind in self.served_kinds() {
            self.adopt_sentinel(kind, &format!("sentinel-{}", unique())).delete();
        }
    }

    /// `bumper_pending` does not count adoptions, but they are served in order.
    #[track_caller]
    fn adopt_sentinel(&self, kind: Kind, name: &str) -> Object {
        let object = match self.workload_rule(kind) {
            Some(rule) => workload::sentinel(kind, name, rule),
            None => kind.dependent(name, &[name]),
        };
        let sentinel = self.setup.account.ns.create(object);
        sentinel.wait_for_record();
        self.wait_until_idle();
        sentinel
    }

    fn workload_rule(&self, kind: Kind) -> Option<&Value> {
        self.setup.config["rules"].as_array()?.iter().find(|rule| rule["preset"] == "workloads" && kind.is_in(rule))
    }

    fn served_kinds(&self) -> Vec<Kind> {
        let mut kinds = Kind::followed_by(&self.setup.config);
        kinds.retain(|kind| self.setup.account.ns.plane.serves(*kind));
        kinds
    }

    /// Asserts that the counters come to these values, and stay there.
    #[track_caller]
    pub fn expect_counters(&self, expected: &[(&Object, i64)]) {
        for (dependent, count) in expected {
            dependent.wait_for_counter(*count);
        }
        self.settle();
        for (dependent, count) in expected {
            assert_eq!(dependent.counter(), *count, "the counter of {}", dependent.name);
        }
    }
}

impl Drop for Bumper {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("bumper's log:\n{}", self.process.stderr());
            eprintln!("bumper's requests: {:#?}", self.proxy.requests(Filter::ANY));
        }
    }
}

/// Fractions are dropped: tests compare counts.
fn sum(metrics: &str, selector: &str) -> Option<u64> {
    fn parts(series: &str) -> (&str, Vec<&str>) {
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        (name, labels.trim_end_matches('}').split_terminator(',').collect())
    }
    let (wanted_name, wanted_labels) = parts(selector);
    let value = |line: &str| {
        let (series, value) = line.rsplit_once(' ')?;
        let (name, labels) = parts(series);
        let matches = name == wanted_name && wanted_labels.iter().all(|label| labels.contains(label));
        matches.then(|| value.split('.').next()?.parse::<u64>().ok())?
    };
    metrics.lines().filter_map(value).reduce(|a, b| a + b)
}
