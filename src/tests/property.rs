//! How the property tests run proptest, and a strategy for text that is almost valid.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

/// Every run tries the same cases, so a failure repeats without a file to remember it.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() }
}

/// A few typing errors. Valid text with typos reaches deeper into a parser than random text does.
///
/// They are generated apart from the text, so that each shrinks without the other.
#[derive(Clone, Debug)]
pub struct Typos(Vec<Typo>);

/// Replaces `removed` characters at `position`.
#[derive(Clone, Debug)]
struct Typo {
    position: Index,
    removed: usize,
    inserted: Insertion,
}

#[derive(Clone, Debug)]
enum Insertion {
    Text(String),
    /// Repeats the text from this index up to the typo.
    Repeat(Index),
}

pub fn typos() -> impl Strategy<Value = Typos> {
    const AWKWARD: &[&str] =
        &["", "é", "💥", "\0", "\n", "-1", "18446744073709551615", "99999999999999999999", "null", "..", " in "];
    const PUNCTUATION: &[u8] = br#" ,.=!()[]{}'"\/*?@$:#-"#;

    let insertion = prop_oneof![
        select(AWKWARD).prop_map(|text| Insertion::Text(text.into())),
        select(PUNCTUATION).prop_map(|byte| Insertion::Text(char::from(byte).into())),
        any::<Index>().prop_map(Insertion::Repeat),
    ];
    let typo = (any::<Index>(), 0..3_usize, insertion).prop_map(|(position, removed, inserted)| Typo {
        position,
        removed,
        inserted,
    });
    vec(typo, 1..4).prop_map(Typos)
}

/// Variations of `text` with a few typos each.
pub fn mangled(text: &'static str) -> impl Strategy<Value = String> {
    typos().prop_map(|typos| typos.mangle(text))
}

impl Typos {
    pub fn mangle(&self, text: &str) -> String {
        let mut chars: Vec<char> = text.chars().collect();
        for typo in &self.0 {
            let start = typo.position.index(chars.len() + 1);
            let end = chars.len().min(start + typo.removed);
            let inserted = match &typo.inserted {
                Insertion::Text(text) => text.chars().collect(),
                Insertion::Repeat(from) => chars[from.index(start + 1)..start].to_vec(),
            };
            chars.splice(start..end, inserted);
        }
        chars.into_iter().collect()
    }
}
