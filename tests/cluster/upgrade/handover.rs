//! An upgrade and a rollback: each version carries on from what the other has stored.

use super::Version;
use super::world::World;
use crate::support::*;

/// A resource in the core API group, and some verbs.
type Right = (&'static str, &'static [&'static str]);

/// The RBAC of 0.1.0 allows Events only in `events.k8s.io`.
const CORE_EVENTS: Right = ("events", &["create"]);
const PODS: Right = ("pods", &["list", "watch"]);

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn an_upgrade_from_0_1_0_and_a_rollback_rewrite_nothing_and_miss_nothing() {
    upgrade_and_roll_back(&Version::release("0.1.0"), &[CORE_EVENTS, PODS]);
}

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn an_upgrade_from_0_2_0_and_a_rollback_rewrite_nothing_and_miss_nothing() {
    upgrade_and_roll_back(&Version::release("0.2.0"), &[PODS]);
}

/// Takes one of the changelog's steps for those who keep their own RBAC.
fn allow(home: &Namespace, (resource, verbs): Right) {
    let (accounts, role) = (format!("system:serviceaccounts:{}", home.name), format!("upgrade-{resource}"));
    home.kubectl(&["create", "clusterrole", &role, "--verb", &verbs.join(","), "--resource", resource]);
    home.kubectl(&["create", "clusterrolebinding", &role, "--clusterrole", &role, "--group", &accounts]);
    let review =
        json!({"spec": {"groups": [accounts], "resourceAttributes": {"verb": verbs[0], "resource": resource}}});
    wait_until("the new right", || {
        home.plane.admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
            == true
    });
}

fn upgrade_and_roll_back(release: &Version, new_rights: &[Right]) {
    let (world, old) = World::left_by(release);
    for right in new_rights {
        allow(&world.home, *right);
    }
    let digest_key = world.home.object(SECRET, "bumper-digest-key");
    let first_key = digest_key.get();

    let today = hand_over(&world, old, &Version::today());
    world.hold_a_bump(&today);
    let _old = hand_over(&world, today, release);

    assert_eq!(digest_key.get(), first_key);
}

/// Replaces a bumper that holds one bump. When this returns, `successor` has written every record and copy anew.
fn hand_over(world: &World, predecessor: Bumper, successor: &Version) -> Bumper {
    eprintln!("handing over to {}", successor.binary.display());
    let held = &world.held.target;
    let (count, held_count) = (world.references[0].target.counter(), held.counter());
    let setup = predecessor.stop().binary(&successor.binary);
    successor.apply_crds(&world.home.plane);

    // It finds nothing to do.
    let bumper = start(setup);
    bumper.settle();
    bumper.settle_copies();
    assert_eq!(writes(&bumper), [""; 0], "the writes after the handover");

    // The held change arrives once.
    world.end_the_hold(&bumper);
    bumper.expect_counters(&[(held, held_count + 1)]);
    assert_eq!(writes(&bumper), ["patch models apps/held"], "the writes after the hold");
    assert_eq!(bumper.complaints(), [Value::Null; 0]);

    // Changes are made while no bumper runs. Only the predecessor's records and marks can tell that they are news.
    let setup = bumper.stop();
    let value = format!("change {count}");
    world.set_sources(&value);
    let bumper = start(setup);
    world.expect_delivered(&bumper, count + 1, &value);
    assert_eq!(held.counter(), held_count + 1);
    assert_eq!(bumper.complaints(), [Value::Null; 0]);
    bumper
}

/// Grants nothing, so that every version runs with the rights that the release and the upgrade steps ask for.
pub fn start(setup: Setup) -> Bumper {
    let bumper = setup.spawn_as_granted();
    bumper.wait_until_ready();
    bumper
}

/// Every write, apart from those to the Lease and Events.
pub fn writes(bumper: &Bumper) -> Vec<String> {
    let writes = bumper.proxy.writes();
    let stored = writes.iter().filter(|write| !["leases", "events"].contains(&write.resource.as_str()));
    stored.map(|write| format!("{} {} {}/{}", write.verb, write.resource, write.namespace, write.name)).collect()
}
