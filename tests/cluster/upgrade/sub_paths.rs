//! 0.1.0 follows all keys of a projected volume, and today's bumper only those that `subPath` mounts reach.
//! Both work from the same entry in the record.

use super::Version;
use crate::support::workload::{auto, deployment, projected_through};
use crate::support::*;

/// The one entry of the workload's record, and its id.
fn entry(workload: &Object) -> (String, Value) {
    let record: Value = serde_json::from_str(&workload.wait_for_record()).unwrap();
    let (id, entry) = record["refs"].as_object().unwrap().iter().next().unwrap();
    (id.clone(), entry.clone())
}

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn a_projected_volume_with_a_sub_path_loses_no_change_either_way() {
    let (release, today, ns) = (Version::release("0.1.0").binary, Version::today().binary, Namespace::new());
    let app = ns.configmap("app");
    let web = deployment(&ns, "web", auto(), projected_through(json!({}), "value"));
    let patches = |bumper: &Bumper| outline(&bumper.proxy.requests(web.requests("patch")));
    let setup = ns.bumper().preset("workloads").binary(&release).start().stop();
    let (released_id, released_entry) = entry(&web);

    // The upgrade adds one field with one write.
    let bumper = setup.binary(&today).start();
    bumper.expect_counters(&[(&web, 0)]);
    assert_eq!(patches(&bumper), ["patch 200"]);
    let (id, upgraded_entry) = entry(&web);
    assert!(upgraded_entry["mounted"].is_string(), "{upgraded_entry}");
    assert_eq!((id, upgraded_entry.with(json!({"mounted": null}))), (released_id, released_entry));

    // A key that no mount reaches rolls nothing, not even after the way back.
    app.set_key("other", "second");
    bumper.expect_counters(&[(&web, 0)]);
    let bumper = bumper.stop().binary(&release).start();
    bumper.expect_counters(&[(&web, 0)]);
    assert_eq!(patches(&bumper), [""; 0]);

    // Each version delivers a change from the other's record.
    let mut setup = bumper.stop();
    for (count, binary) in [(1, &release), (2, &today), (3, &release)] {
        app.edit();
        let bumper = setup.binary(binary).start();
        bumper.expect_counters(&[(&web, count)]);
        setup = bumper.stop();
    }
}
