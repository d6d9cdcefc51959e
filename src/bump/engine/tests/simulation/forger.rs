//! A tenant who edits the record of its own app.

use fastrand::Rng;
use serde_json::{Value, json};

use super::users::{SOURCE_NAMES, Setting, Style};
use crate::bump::engine::tests::bed::{DEPENDENTS, RECORD, Server};

pub const APP: &str = "tenant";
/// This is in every name that the app's references do not cover.
pub const MARK: &str = "forged";

pub fn act(setting: Setting, server: &mut Server, rng: &mut Rng) {
    let stored = server.get(DEPENDENTS, APP).and_then(|app| app.annotations().get(RECORD));
    let Some(mut record) = stored.and_then(|text| serde_json::from_str::<Value>(text).ok()) else { return };
    let versions = [0, server.version, server.version + 5, 1 << 40, u64::MAX - 1, u64::MAX];
    let version = |rng: &mut Rng| versions[rng.usize(..versions.len())];
    let digest = |rng: &mut Rng| format!("AAAAAAAAAAAAAAAA@{}", version(rng));
    // A selector covers every valid name.
    let uncovered = if setting.style == Style::Everything { format!("a,metadata.name!={MARK}") } else { MARK.into() };
    let ids: Vec<_> = record["refs"].as_object().unwrap().keys().cloned().collect();

    record["basis"] = version(rng).into();
    for _ in 0..rng.usize(1..4) {
        let id = &ids[rng.usize(..ids.len())];
        match rng.u8(..7) {
            0 => record["refs"][id]["since"] = version(rng).into(),
            1 => record["refs"][id]["seen"] = digest(rng).into(),
            2 => record["refs"][id]["members"][SOURCE_NAMES[rng.usize(..SOURCE_NAMES.len())]] = digest(rng).into(),
            3 => record["refs"][id]["members"][&uncovered] = digest(rng).into(),
            4 => record["refs"][format!("configmap/{MARK}#SqnZWC0n")] = json!({"since": 0, "seen": digest(rng)}),
            5 => record["count"] = [i64::MIN, 0, 1000][rng.usize(..3)].into(),
            _ => record["last"] = json!({"at": "2026-01-02T03:04:05Z", "by": [MARK.repeat(100)]}),
        }
    }
    server.annotate(DEPENDENTS, APP, RECORD, record.to_string());
}
