//! Secrets cause bumps as ConfigMaps do. Their digests are sealed with a key, and their content never leaks.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use base64::{Engine, engine::general_purpose::STANDARD};
use hyper::Method;

use crate::support::*;

const KEY: &str = "bumper-digest-key";
const MARKER: &str = "marker-7f3a9c1e5b2d8046";

fn secret(name: &str) -> Value {
    SECRET.reference().with(json!({"metadata": {"name": name}, "stringData": {"value": "first"}}))
}

fn set(secret: &Object, value: &str) {
    secret.patch(json!({"stringData": {"value": value}}));
}

fn key_of(ns: &Namespace) -> Object {
    Object { ns: ns.clone(), kind: SECRET, name: KEY.into() }
}

fn model(ns: &Namespace, name: &str, secrets: &[&str]) -> Object {
    ns.create(MODEL.dependent(name, &[]).with(json!({"spec": {"secrets": secrets}})))
}

/// A config whose rule also follows `spec.secrets`.
fn config() -> Value {
    let sources = json!([rule()["sources"][0], {"kind": "Secret", "names": "$.spec.secrets[*]"}]);
    json!({"secrets": true, "rules": [rule().with(json!({"sources": sources}))]})
}

/// The digest that the record holds for a Secret.
fn digest(dependent: &Object, secret: &str) -> String {
    let record: Value = serde_json::from_str(&dependent.wait_for_record()).unwrap();
    let mut entries = record["refs"].as_object().unwrap().iter();
    let (_, entry) = entries.find(|(name, _)| name.starts_with(&format!("secret/{secret}#"))).unwrap();
    entry["seen"].as_str().unwrap().split('@').next().unwrap().to_owned()
}

#[test]
fn a_secret_bumps_for_its_content_alone_and_a_helm_release_never() {
    let ns = Namespace::new();
    let (db, twin, namesake) = (ns.create(secret("db")), ns.create(secret("twin")), ns.configmap("db"));
    let release = ns.create(secret("release").with(json!({"type": "helm.sh/release.v1"})));
    let (web, other) = (model(&ns, "web", &["db"]), model(&ns, "other", &["twin", "release"]));
    let bumper = ns.bumper().config(config()).start();
    assert_ne!(digest(&web, "db"), digest(&other, "twin"), "equal content must not show");

    twin.touch();
    set(&release, "second");
    namesake.edit();
    bumper.expect_counters(&[(&web, 0)]);
    set(&db, "second");

    bumper.expect_counters(&[(&web, 1), (&other, 0)]);
    for verb in ["list", "watch"] {
        for request in bumper.proxy.wait_for_requests(Filter::new(verb, "secrets"), 1) {
            assert_mentions(&request.query.replace("%21", "!"), &["fieldSelector=", "type!=helm.sh/release.v1"]);
        }
    }
}

#[test]
fn the_digest_key_outlives_a_restart_and_a_new_one_bumps_nothing() {
    let ns = Namespace::new();
    let (db, web, key) = (ns.create(secret("db")), model(&ns, "web", &["db"]), key_of(&ns));
    let bumper = ns.bumper().config(config()).start();
    assert_eq!(outline(&bumper.proxy.requests(Filter::new("create", "secrets"))), ["create 201"]);
    let (made, sealed) = (key.get(), digest(&web, "db"));
    assert!(STANDARD.decode(made["data"]["key"].as_str().unwrap()).unwrap().len() >= 32);

    let bumper = bumper.stop().start();
    assert_eq!(outline(&bumper.proxy.writes()), [""; 0]);
    assert_eq!(key.get(), made);

    let setup = bumper.stop();
    key.delete();
    ns.create(secret(KEY).with(json!({"stringData": {"value": null, "key": "k".repeat(32)}})));
    let bumper = setup.start();
    assert_eq!(web.wait_for_event("DigestKeyChanged")["type"], "Warning");
    wait_until("a digest under the new key", || digest(&web, "db") != sealed);
    bumper.expect_counters(&[(&web, 0)]);

    let setup = bumper.stop();
    set(&db, "changed while bumper was down");
    setup.start().expect_counters(&[(&web, 1)]);
}

#[test]
fn only_the_leader_makes_the_digest_key() {
    let ns = Namespace::new();
    let (db, web) = (ns.create(secret("db")), model(&ns, "web", &["db"]));
    let setup = ns.bumper().config(config()).flags(&["--leader-elect"]);
    let (second, creation) = (setup.replica(), Filter::new("create", "secrets"));
    setup.proxy.inject(creation.clone(), ALWAYS, Fault::Hang);
    let leader = setup.spawn();
    leader.proxy.wait_for_requests(creation.clone(), 1);
    let standby = second.spawn();
    standby.proxy.wait_for_requests(key_of(&ns).requests("get"), 2);

    leader.proxy.heal();
    standby.wait_until_ready();
    web.wait_for_record();
    assert_eq!(outline(&standby.proxy.requests(creation)), [""; 0]);

    leader.stop();
    set(&db, "second");
    standby.expect_counters(&[(&web, 1)]);
    assert!(web.events("DigestKeyChanged").is_empty());
}

#[test]
fn the_kubedirector_preset_follows_labelled_secrets() {
    let ns = Namespace::new();
    let (labelled, plain) = (ns.create(secret("labelled")), ns.create(secret("plain")));
    labelled.label("kubedirector.hpe.com/secretType", "database");
    let [spark, other] = ["labelled", "plain"].map(|name| {
        ns.create(KD_CLUSTER.dependent(name, &[]).with(json!({"spec": {"connections": {"secrets": [name]}}})))
    });
    let bumper = ns.bumper().preset("kubedirector").config(json!({"secrets": true})).start();

    set(&plain, "second");
    set(&labelled, "second");
    bumper.expect_counters(&[(&spark, 1), (&other, 0)]);
    labelled.label("team", "a");
    bumper.expect_counters(&[(&spark, 2), (&other, 0)]);
}

/// Looks for the marker as it is, as a list of bytes, and in base64 at each of the three alignments.
#[track_caller]
fn assert_no_marker(place: &str, text: &str) {
    let encoded = (0..3).map(|skip| STANDARD.encode(&MARKER.as_bytes()[skip..skip + 18]));
    let bytes = format!("{:?}", MARKER.as_bytes());
    for form in encoded.chain([MARKER.into(), bytes.trim_matches(['[', ']']).into()]) {
        assert!(!text.contains(&form), "{form} is in {place}:\n{text}");
    }
}

#[test]
fn no_payload_reaches_a_log_an_event_a_metric_or_an_annotation() {
    let ns = Namespace::new();
    // The annotation is where `kubectl apply` leaves a copy of the content.
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": MARKER});
    let db = ns.create(secret("db").with(json!({"metadata": {"annotations": applied}, "stringData": {"pw": MARKER}})));
    let short_key = ns.create(secret(KEY).with(json!({"stringData": {"key": MARKER}})));
    let (web, gadget) = (model(&ns, "web", &["db"]), ns.create(GADGET.dependent("gadget", &["db"])));
    gadget.label("password", MARKER);

    // The schema refuses this patch, with a message that quotes the object.
    let unknown = json!({"spec": {"unknown": true}});
    let path = format!("/apis/example.com/v1/namespaces/{}/gadgets/gadget?fieldValidation=Strict", ns.name);
    assert_mentions(&ns.plane.admin.try_send(Method::PATCH, &path, Some(&unknown)).unwrap_err(), &["422", MARKER]);
    let refused = rule().with(json!({
        "name": "gadgets",
        "kinds": [GADGET.reference()],
        "sources": [{"kind": "Secret", "names": "$.spec.configMaps[*]"}],
        "patch": unknown,
    }));
    let rules = json!({"rules": [config()["rules"][0], refused]});
    let setup = ns.bumper().config(config()).config(rules).flags(&["--log-level", "trace"]).env("RUST_LOG", "trace");
    setup.proxy.inject(Filter::new("list", "secrets"), 1, Fault::Status(500));
    let bumper = setup.spawn();

    bumper.wait_for_log("needs a `key`");
    let unready = bumper.http("/readyz").1;
    short_key.delete();
    bumper.wait_until_ready();
    web.wait_for_record();
    gadget.wait_for_record();
    bumper.proxy.inject(web.requests("patch"), 1, Fault::LoseReply);
    set(&db, MARKER);
    web.wait_for_counter(1);
    gadget.wait_for_event("BumpFailing");
    assert!(outline(&bumper.proxy.requests(gadget.requests("patch"))).contains(&"patch 422".into()));
    bumper.proxy.expire_watches(SECRET);
    set(&db, &format!("x{MARKER}"));
    web.wait_for_counter(2);
    db.wait_for_event("Changed");

    let events = ns.plane.admin.get(&format!("/apis/events.k8s.io/v1/namespaces/{}/events", ns.name));
    let writes: Vec<_> = bumper.proxy.writes().into_iter().map(|request| request.body).collect();
    let log = bumper.process.stderr() + &bumper.process.stdout();
    assert_no_marker("the log", &log);
    assert_no_marker("the Events", &events.to_string());
    assert_no_marker("the metrics", &bumper.http("/metrics").1);
    assert_no_marker("the readiness", &unready);
    assert_no_marker("the writes", &json!(writes).to_string());
    for dependent in [web, gadget] {
        assert_no_marker("the annotations", &dependent.get()["metadata"]["annotations"].to_string());
    }
    assert!(!log.contains(key_of(&ns).get()["data"]["key"].as_str().unwrap()), "the digest key is in the log");
}

#[test]
fn a_reply_that_cannot_be_decoded_is_not_quoted() {
    // A stand-in plays the API server, because the real one never sends a reply of the wrong shape.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let replies = [
        json!({"metadata": MARKER, "items": MARKER, "resources": MARKER, "data": MARKER}).to_string(),
        format!(r#"{{"items": [{{"data": {{"password": "{MARKER}""#),
        json!(MARKER).to_string(),
    ];
    let (answered, lists) = mpsc::channel();
    std::thread::spawn(move || {
        let mut count = 0;
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let body = &replies[count % replies.len()];
            _ = write!(socket, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            if head.contains("/secrets?") {
                count += 1;
                if answered.send(()).is_err() {
                    break;
                }
            }
        }
    });
    let dir = scratch_dir();
    let kubeconfig = json!({
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
    });
    std::fs::write(dir.join("kubeconfig"), kubeconfig.to_string()).unwrap();
    std::fs::write(dir.join("config.yaml"), config().to_string()).unwrap();
    let args = ["run", "--kubeconfig", "kubeconfig", "--config", "config.yaml", "--log-level", "trace"];
    let bumper = command(&args, &[("RUST_LOG", "trace")], &dir);

    // The fourth list shows that bumper is done with the third reply.
    for _ in 0..4 {
        assert!(lists.recv_timeout(PATIENCE).is_ok(), "no list of Secrets came:\n{}", bumper.stderr());
    }

    bumper.assert_running();
    assert_mentions(&bumper.stderr(), &["secrets"]);
    assert_no_marker("the log", &bumper.stderr());
}
