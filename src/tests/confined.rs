//! Shows that hostile input is cheap to handle, by running a test under limits on memory and CPU.

use std::process::Command;

/// Runs the calling test again in a process with 64 MiB of heap and 10 s of CPU, and calls `test` there.
/// Unlike a stopwatch, neither limit depends on what else the machine is doing.
pub fn confined(test: impl FnOnce()) {
    const INSIDE: &str = "CONFINED";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -c 0 && ulimit -d 65536 && ulimit -t 10 && exec "$0" --exact "$1""#])
        .arg(std::env::current_exe().unwrap())
        .args(std::thread::current().name())
        .envs([(INSIDE, "1"), ("RUST_BACKTRACE", "0")])
        .output()
        .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{}\n{stdout}{stderr}", output.status);
}
