//! A projected volume that is mounted only through `subPath` follows only the keys that the mounts reach.

use crate::support::workload::{ALL, Survey, USED_KEYS, auto, items, projected, projected_through};
use crate::support::*;

#[test]
fn a_key_that_no_mount_reaches_rolls_nothing() {
    let mut survey = Survey::new();
    survey.add("whole", auto(), projected(json!({})), ALL);
    survey.add("key", auto(), projected_through(json!({}), "value"), USED_KEYS);
    survey.add("item", auto(), projected_through(items(), "file"), [true, false, false, false]);
    let bumper = workload::setup(&survey.ns, &["bumper"]).start();

    survey.check(&bumper);

    let cli = bumper.cli();
    for target in ["deploy/key", "cm/app"] {
        assert_mentions(&cli.run(&format!("explain {target}")).expect(0).stdout, &["only these keys count: value"]);
    }
    assert_mentions(&cli.run("explain deploy/item").expect(0).stdout, &["no mount reaches any of its keys"]);
}
