//! Child processes and folders that cannot outlive the tests, even when those are killed.
//!
//! Destructors do not run on SIGKILL, nor for statics. The kernel closes pipes regardless, so small shells
//! wait on pipes and clean up when they close.

use std::fs::{self, File};
use std::io::{PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::{unique, wait_for};

/// Becomes the program, so that its pid, signals and exit code are the real ones, and leaves a watchdog behind.
/// A line on stdin dismisses the watchdog; the end of stdin makes it kill. `$0` is the file for stdout.
/// Descriptor 4 keeps the janitor waiting for as long as the program can still write files.
const WATCHDOG: &str = r#"exec 3<&0
(read -r _ <&3 || kill -9 $$) >/dev/null 2>&1 &
exec "$@" 3<&- 4>&1 </dev/null >"$0""#;

/// The folder that holds all others, and the pipe whose closing makes the janitor remove it.
static SCRATCH: LazyLock<(PathBuf, PipeWriter)> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("bumper-tests-").tempdir();
    let root = root.expect("a temporary folder").keep();
    let (reader, writer) = std::io::pipe().expect("a pipe");
    #[expect(clippy::zombie_processes, reason = "it ends after this process")]
    Command::new("/bin/sh")
        .args(["-c", r#"read -r _; rm -rf "$0""#])
        .arg(&root)
        .stdin(reader)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // Out of reach of a Ctrl-C or a kill that is aimed at the tests' group.
        .process_group(0)
        .spawn()
        .expect("a shell");
    (root, writer)
});

/// A new, empty folder, which is removed when the tests end.
pub fn scratch_dir() -> PathBuf {
    let dir = SCRATCH.0.join(unique().to_string());
    fs::create_dir(&dir).expect("a scratch folder");
    dir
}

/// A running program, which is killed when this is dropped.
pub struct Process {
    child: Mutex<Child>,
    output: PathBuf,
}

impl Process {
    /// Runs `program` in `dir`, which is also its home. Its environment is otherwise only `env`, so it finds
    /// neither the user's kubeconfig nor a cluster that the tests themselves run in.
    pub fn spawn(program: &Path, args: &[&str], env: &[(&str, &str)], dir: &Path) -> Self {
        let output = scratch_dir();
        let child = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .arg(output.join("stdout"))
            .arg(program)
            .args(args)
            .current_dir(dir)
            .env_clear()
            .env("HOME", dir)
            .envs(env.iter().copied())
            .stdin(Stdio::piped())
            .stdout(SCRATCH.1.try_clone().expect("the janitor's pipe"))
            .stderr(File::create(output.join("stderr")).expect("a log file"))
            .spawn()
            .expect("a shell");
        let child = Mutex::new(child);
        Self { child, output }
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.join(file)).unwrap_or_default()).into_owned()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child.lock())
    }

    pub fn signal(&self, signal: Signal) {
        self.assert_running();
        kill_process(self.pid(), signal).expect("a signal");
    }

    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(status) = self.status() {
            panic!("the process ended with {status}:\n{}", self.stderr());
        }
    }

    /// Waits for the end. There is no code if a signal caused it.
    #[track_caller]
    pub fn exit_code(&self) -> Option<i32> {
        wait_for("the process to exit", || self.status()).code()
    }

    fn status(&self) -> Option<ExitStatus> {
        let mut child = self.child.lock();
        let status = child.try_wait().expect("the child's status")?;
        dismiss_watchdog(&mut child);
        Some(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        dismiss_watchdog(child);
        let _ = child.wait();
    }
}

/// The pid of a finished child may be given to a stranger, whom the watchdog must not kill.
fn dismiss_watchdog(child: &mut Child) {
    if let Some(mut stdin) = child.stdin.take() {
        let _ = stdin.write_all(b"\n");
    }
}
