//! The process that is measured, as the kernel sees it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::bed::Bed;
use crate::support::{PATIENCE, Process, Signal, scratch_dir, wait_for};

/// It is killed when this is dropped.
pub struct Controller {
    pub process: Process,
    proc: PathBuf,
    started: Instant,
}

/// The shell command that runs bumper. A config file cannot come from a variable, so it is saved.
pub fn bumper_command(bumper: &Path, config: &Value) -> String {
    let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    format!("{} run --listen 127.0.0.1:0 --config {}", quoted(bumper), quoted(&save(config)))
}

/// What one of bumper's other commands prints.
pub fn output(bumper: &Path, args: &[&str], config: Option<&Value>) -> Value {
    let file = config.map(|config| format!("--config={}", save(config).display()));
    let args: Vec<_> = args.iter().copied().chain(file.as_deref()).collect();
    let process = Process::spawn(bumper, &args, &[], &scratch_dir());
    assert_eq!(process.exit_code(), Some(0), "{}", process.stderr());
    serde_json::from_str(&process.stdout()).expect("JSON")
}

/// Runs one of bumper's other commands against the cluster, and returns its exit code.
pub fn run_as_admin(bed: &Bed, bumper: &Path, args: &[&str], config: &Value) -> i32 {
    let (file, kubeconfig) = (format!("--config={}", save(config).display()), save(&bed.as_admin));
    let env = [("KUBECONFIG", kubeconfig.to_str().expect("a UTF-8 path"))];
    let process = Process::spawn(bumper, &[args, &[&file]].concat(), &env, &scratch_dir());
    let code = process.exit_code().expect("an exit code");
    let said = process.stdout() + &process.stderr();
    crate::progress(format!("  {} exits {code}: {}", args[0], said.lines().last().unwrap_or_default()));
    code
}

fn save(value: &Value) -> PathBuf {
    let file = scratch_dir().join("config");
    std::fs::write(&file, value.to_string()).expect("a writable scratch folder");
    file
}

impl Controller {
    /// `command` may begin with variables. The shell becomes the program, so the pid is the program's.
    pub fn spawn(bed: &Bed, command: &str) -> Self {
        let (dir, kubeconfig) = (scratch_dir(), save(&bed.as_controller));
        let path = std::env::var("PATH").unwrap_or_default();
        let env = [("KUBECONFIG", kubeconfig.to_str().expect("a UTF-8 path")), ("PATH", &path)];
        let script = format!("echo $$ >pid; exec env {command}");
        let started = Instant::now();
        let process = Process::spawn(Path::new("/bin/sh"), &["-c", &script], &env, &dir);
        let pid: u32 = wait_for("the pid", || std::fs::read_to_string(dir.join("pid")).ok()?.trim().parse().ok());
        Self { process, proc: format!("/proc/{pid}").into(), started }
    }

    /// For bumper only: the address on which it listens.
    pub fn address(&self) -> String {
        wait_for("bumper to listen", || {
            self.process.assert_running();
            let log = self.process.stderr();
            let line = log.split_inclusive('\n').find(|line| line.contains("listening") && line.ends_with('\n'))?;
            let port: String = line.split_once("127.0.0.1:")?.1.chars().take_while(char::is_ascii_digit).collect();
            Some(format!("127.0.0.1:{port}"))
        })
    }

    /// For bumper only: waits for `/readyz`, and returns the time since the start.
    pub fn wait_until_ready(&self, limit: Duration) -> Duration {
        let address = self.address();
        while !answers_ok(&address, "/readyz").unwrap_or_default() {
            self.process.assert_running();
            assert!(self.started.elapsed() < limit, "bumper did not become ready:\n{}", self.process.stderr());
            std::thread::sleep(Duration::from_millis(10));
        }
        self.started.elapsed()
    }

    /// The most memory that has been resident at once, in MiB.
    pub fn peak(&self) -> f64 {
        let status = self.read("status");
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        kib.and_then(|kib| kib.parse::<f64>().ok()).expect("VmHWM") / 1024.0
    }

    /// User and system time, in hundredths of a second.
    pub fn cpu_ticks(&self) -> u64 {
        let stat = self.read("stat");
        let fields = stat.rsplit_once(')').expect("a process name").1.split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().expect("a number")).sum()
    }

    /// The time that its living threads have run. The scheduler counts it in nanoseconds, where ticks are too coarse.
    pub fn cpu_time(&self) -> Duration {
        let run_time = |thread: PathBuf| {
            let schedstat = std::fs::read_to_string(thread.join("schedstat")).ok()?;
            Some(Duration::from_nanos(schedstat.split(' ').next()?.parse().ok()?))
        };
        let total: Duration = self.entries("task").filter_map(run_time).sum();
        assert!(!total.is_zero(), "this kernel does not report run times in /proc/PID/task/TID/schedstat");
        total
    }

    pub fn sockets(&self) -> usize {
        let targets = self.entries("fd").filter_map(|descriptor| descriptor.read_link().ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    }

    /// Stops it as the kubelet would, and returns its peak memory.
    pub fn stop(self) -> f64 {
        let peak = self.peak();
        self.process.signal(Signal::TERM);
        let deadline = Instant::now() + Duration::from_secs(30);
        let is_running = || std::fs::read_to_string(self.proc.join("status")).is_ok_and(|it| it.contains("VmHWM"));
        while is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        peak
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = PathBuf> {
        self.process.assert_running();
        std::fs::read_dir(self.proc.join(folder)).expect("a folder in /proc").flatten().map(|entry| entry.path())
    }

    fn read(&self, file: &str) -> String {
        self.process.assert_running();
        std::fs::read_to_string(self.proc.join(file)).expect("a file in /proc")
    }
}

/// Whether a GET of `route` is answered with 200.
pub fn answers_ok(address: &str, route: &str) -> std::io::Result<bool> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(format!("GET {route} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply)?;
    Ok(reply.split(' ').nth(1) == Some("200"))
}
