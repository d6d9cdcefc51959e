//! Of the copies that 0.1.0 made, those that the changelog lists as corrected are patched once, and no others are written.

use super::Version;
use crate::support::*;

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn an_upgrade_corrects_only_the_listed_copies() {
    let (release, today, plane) = (Version::release("0.1.0"), Version::today(), Plane::start());
    release.apply_crds(&plane);
    let [home, from, to] = ["bumper", "platform", "team"].map(|name| plane.namespace_named(name));
    let some_keys = json!({"keys": ["value"]});
    // Each case has an annotation on its source, and says whether its copy has that before and after the upgrade.
    let cases = [
        ("argo", "argocd.argoproj.io/secret-type", json!({}), [false, true]),
        ("ignored", "bumper.dev/ignore", json!({}), [false, true]),
        ("leaking", "example.com/whole-object", some_keys.clone(), [true, false]),
        ("ordinary", "example.com/note", json!({}), [true, true]),
        ("partial", "meta.helm.sh/release-name", some_keys, [false, false]),
        ("reflected", "reflector.v1.k8s.emberstack.com/reflection-allowed", json!({}), [true, false]),
        ("synced", "argocd.argoproj.io/sync-wave", json!({}), [false, false]),
    ];
    let bumper = copying::setup(&home).binary(&release.binary).start();
    for (name, key, options, [before, _]) in &cases {
        from.create(workload::secret(name)).annotate(key, "true");
        let spec = copying::spec(SECRET, &from, &to).with(json!({"from": {"names": [name]}}));
        plane.mirror(name, spec.with(options.clone())).wait_for_copies(1);
        assert_eq!(to.object(SECRET, name).annotation(key).is_some(), *before, "{name}");
    }

    let setup = bumper.stop().binary(&today.binary);
    today.apply_crds(&plane);
    let bumper = setup.spawn_as_granted();
    bumper.wait_until_ready();
    for (name, key, _, [_, after]) in &cases {
        let is_corrected = |copy: &Value| copy["metadata"]["annotations"][key].is_string() == *after;
        to.object(SECRET, name).wait_until("corrected", is_corrected);
    }
    bumper.settle_copies();
    assert_eq!(bumper.copy_writes(), ["argo", "ignored", "leaking", "reflected"].map(|it| format!("patch team/{it}")));
}
