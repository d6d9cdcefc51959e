//! Two teams share a Secret with a SecretPropagation, and a third learns nothing of it.

use crate::support::cli::Account;
use crate::support::copying::{CONSENT, ready};
use crate::support::*;

const ALLOWED: &str = "bumper.dev/allowed-namespaces";

/// A bumper that copies for SecretPropagations only, and restarts Deployments.
fn start(home: &Namespace) -> Bumper {
    let rule = json!({"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s"});
    let config = json!({"namespaces": null, "secrets": true, "rules": [rule], "copies": {"secretPropagations": true}});
    home.bumper().config(config).start()
}

fn shared(name: &str, with: &str) -> Value {
    let metadata = json!({"labels": {CONSENT: "original"}, "annotations": {ALLOWED: with}});
    workload::secret(name).with(json!({"metadata": metadata}))
}

fn pull(into: &Namespace, name: &str, from: &Object) -> Object {
    let spec = json!({"from": {"namespace": from.ns.name, "name": from.name}});
    into.create(SECRET_PROPAGATION.object(name).with(json!({"spec": spec})))
}

#[test]
fn the_example_follows_a_rotation_restarts_the_app_and_ends_with_either_consent() {
    let plane = copying::plane();
    let [platform, team] = ["platform", "team-a"].map(|name| plane.namespace_named(name));
    let bumper = start(&plane.namespace());

    team.apply_example("copying/shared-secret.yaml");

    let (source, copy) = (platform.object(SECRET, "database"), team.object(SECRET, "shop-database"));
    let propagation = team.object(SECRET_PROPAGATION, "shop-database");
    propagation.wait_for_copies(1);
    assert_eq!(copy.get()["data"], source.get()["data"]);
    assert_eq!(copy.get()["metadata"]["ownerReferences"][0]["uid"], propagation.get()["metadata"]["uid"]);
    assert_eq!((copy.annotation(ALLOWED), &copy.get()["metadata"]["labels"][CONSENT]), (None, &json!("copy")));

    let uses = workload::pod(json!({"envFrom": [{"secretRef": {"name": copy.name}}]}));
    let app = workload::deployment(&team, "shop", workload::auto(), uses);
    app.wait_for_record();
    source.patch(json!({"stringData": {"password": "rotated"}}));
    bumper.expect_counters(&[(&app, 1)]);
    assert_eq!(copy.get()["data"], source.get()["data"]);

    propagation.patch_spec(json!({"keys": ["url"]}));
    copy.wait_until("have one key", |copy| copy["data"] == json!({"url": source.get()["data"]["url"]}));

    source.annotate(ALLOWED, "team-b");
    copy.wait_until_gone();
    propagation.wait_for_reason("NotShared");
    source.annotate(ALLOWED, "team-b, team-a");
    propagation.wait_for_copies(1);
    source.label(CONSENT, Value::Null);
    copy.wait_until_gone();
}

#[test]
fn a_secret_that_is_missing_unshared_or_never_copied_looks_the_same() {
    let plane = copying::plane();
    let [home, platform, friend, third] = [(); 4].map(|()| plane.namespace());
    let _bumper = start(&home);
    let for_third = |name| shared(name, &third.name);
    let sources = [
        platform.object(SECRET, "missing"),
        platform.create(workload::secret("private")),
        platform.create(shared("for-others", &friend.name)),
        platform.create(shared("empty-list", "")),
        platform.create(workload::secret("no-list").with(json!({"metadata": {"labels": {CONSENT: "original"}}}))),
        platform.create(workload::secret("no-label").with(json!({"metadata": {"annotations": {ALLOWED: "*"}}}))),
        platform.create(for_third("release").with(json!({"type": "helm.sh/release.v1"}))),
        platform
            .create(for_third("no-copy").with(json!({"metadata": {"annotations": {"bumper.dev/no-copy": "true"}}}))),
        home.create(for_third("of-bumper")),
    ];
    for (n, source) in sources.iter().enumerate() {
        let propagation = pull(&third, &format!("probe-{n}"), source);
        let status = propagation.wait_for_reason("NotShared");
        let id = format!("{}/{}", source.ns.name, source.name);
        let why = format!("the Secret does not exist, or is not shared with {}", third.name);
        assert_eq!(ready(&status)["message"], format!("{id}: {why}"));
        assert_eq!(status["problems"], json!([{"copy": id, "reason": "NotShared", "message": why}]));
        assert_eq!((&status["copies"], &status["ready"]), (&json!(0), &json!(0)));
    }
    // The offer alone pushes nothing into the namespace that it names.
    assert_eq!((third.names(SECRET), friend.names(SECRET)), (vec![], vec![]));
    pull(&friend, "wanted", &sources[2]).wait_for_copies(1);
    pull(&home, "wanted", &platform.create(shared("for-all", "*"))).wait_for_reason("SourceRefused");
}

#[test]
fn explain_tells_each_team_what_is_missing_on_its_own_side() {
    let plane = copying::plane();
    let (platform, team) = (plane.namespace(), plane.namespace());
    let _bumper = start(&plane.namespace());
    let [giver, taker] = [&platform, &team].map(|ns| {
        let account = Account::with_role(ns, "edit");
        // The chart adds this to the role.
        account.allow(&["secretpropagations"], &["*"]);
        ns.cli().without_config().as_user(&account)
    });
    platform.create(workload::secret("db"));
    let manifest = json!({"spec": {"from": {"namespace": platform.name, "name": "db"}}});
    taker.shell(&format!("echo '{}' | kubectl create -f -", SECRET_PROPAGATION.object("db").with(manifest))).expect(0);
    let propagation = team.object(SECRET_PROPAGATION, "db");
    propagation.wait_for_reason("NotShared");

    let told = taker.run("explain secretpropagation/db").expect(0).both();
    assert_mentions(&told, &["does not exist, or is not shared", "ask the Secret's team"]);
    assert_mentions(&giver.run("explain secret/db").both(), &["it is not shared", CONSENT, ALLOWED]);
    giver.shell(&format!("kubectl label secret db {CONSENT}=original")).expect(0);
    assert_mentions(&giver.run("explain secret/db").both(), &["shared with nobody", ALLOWED]);
    giver.shell(&format!("kubectl annotate secret db {ALLOWED}='a b'")).expect(0);
    assert_mentions(&giver.run("explain secret/db").both(), &["shared with nobody", "put commas between them"]);
    giver.shell(&format!("kubectl annotate --overwrite secret db {ALLOWED}={}", team.name)).expect(0);
    propagation.wait_for_copies(1);
    assert_mentions(&giver.run("explain secret/db").both(), &[&format!("it is shared with {}", team.name)]);
    assert_mentions(&taker.run("explain secretpropagation/db").both(), &["up to date", &format!("{}/db", team.name)]);
}

#[test]
fn migrate_prints_a_propagation_that_takes_a_hand_made_copy_over_in_place() {
    let plane = copying::plane();
    let [home, platform, team] = ["bumper", "platform", "team"].map(|name| plane.namespace_named(name));
    let annotated = |name, key: &str, value| {
        let annotations = json!({format!("reflector.v1.k8s.emberstack.com/{key}"): value});
        workload::secret(name).with(json!({"metadata": {"annotations": annotations}}))
    };
    let source = platform.create(annotated("db", "reflection-allowed", "true"));
    let copy = team.create(annotated("our-db", "reflects", "platform/db"));
    let own = team.create(workload::secret("own"));
    let uid = copy.get()["metadata"]["uid"].take();
    let _bumper = start(&home);

    let migrate = "bumper migrate reflector --secret-propagations --controller-namespace bumper";
    let printed = home.cli().without_config().shell(&format!("{migrate} | tee out.yaml; kubectl apply -f out.yaml"));
    let printed = printed.expect(0).both();
    assert_mentions(&printed, &["Mirrors: 0. SecretPropagations: 1.", "put team into its annotation"]);
    let propagation = team.object(SECRET_PROPAGATION, "our-db");
    propagation.wait_for_reason("NotShared");
    assert!(copy.exists());

    source.patch(json!({"metadata": {"labels": {CONSENT: "original"}, "annotations": {ALLOWED: "team"}}}));
    propagation.wait_for_copies(1);
    source.edit();
    let followed = copy.wait_until("follow", |copy| copy["data"] == source.get()["data"]);
    assert_eq!(followed["metadata"]["uid"], uid);

    // Without `takeOver`, a Secret that has the name is left alone.
    let before = own.get();
    pull(&team, "own", &source).wait_for_reason("Collision");
    assert_eq!(own.get(), before);
}
