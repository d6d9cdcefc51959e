//! Tools for the property tests of the parsers.

use std::panic::AssertUnwindSafe;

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
