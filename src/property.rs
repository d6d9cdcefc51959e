//! Tools for the property tests of the parsers.

use std::{panic::AssertUnwindSafe, process::Command};

use fastrand::Rng;

/// Checks a property on a fixed series of random cases.
pub fn check(property: impl Fn(&mut Rng)) {
    for seed in 0..1000 {
        let held = std::panic::catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(seed))));
        assert!(held.is_ok(), "the property fails for seed {seed}");
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Valid text with a few slips, which reach deeper into a parser than noise does.
pub fn mangle(rng: &mut Rng, text: &str) -> String {
    let junk = ["", "é", "💥", "\0", "\n", "-1", "18446744073709551615", "99999999999999999999", "null", "..", " in "];
    let mut chars: Vec<_> = text.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let from = rng.usize(..=chars.len());
        let to = chars.len().min(from + rng.usize(..3));
        let slip = match rng.u8(..3) {
            0 => pick(rng, &junk).chars().collect(),
            1 => vec![pick(rng, br#" ,.=!()[]{}'"\/*?@$:#-"#).into()],
            _ => chars[rng.usize(..=from)..from].to_vec(),
        };
        chars.splice(from..to, slip);
    }
    chars.into_iter().collect()
}

/// Runs the calling test again in a process with 64 MiB of heap and 10 s of CPU, and `test` in there.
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
