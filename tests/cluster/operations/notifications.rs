//! Who changed what, and the notifications that say so.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};

use crate::support::receiver::{Answer, Post, Receiver, SECRET_PATH};
use crate::support::workload::{auto, deployment, env_from, pod, secret};
use crate::support::*;

fn destination(receiver: &Receiver, format: &str) -> Value {
    json!({"urlFile": receiver.url_file, "format": format, "events": ["bumped"]})
}

fn edit_as(manager: &str, source: &Object, patch: Value) {
    let manager = format!("--field-manager={manager}");
    source.ns.kubectl(&["patch", source.kind.plural, &source.name, "--type=merge", &manager, "-p", &patch.to_string()]);
}

#[track_caller]
fn assert_signed(post: &Post, key: &[u8]) {
    let header = |name: &str| post.headers[name].to_str().unwrap();
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(key).unwrap();
    mac.update(format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), post.text).as_bytes());
    assert_eq!(header("webhook-signature"), format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes())));
}

#[track_caller]
fn assert_hides(text: &str, receivers: &[&Receiver]) {
    for secret in receivers.iter().map(|it| format!("127.0.0.1:{}", it.port)).chain(["hunter2".into()]) {
        assert!(!text.contains(&secret), "{secret} is in:\n{text}");
    }
}

#[test]
fn each_format_gets_one_message_for_a_change_whatever_the_other_destinations_do() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let webs: Vec<_> = (0..12).map(|n| ns.model(&format!("web-{n:02}"), &["app"])).collect();
    let [slack, teams, events, elsewhere] = [(); 4].map(|()| Receiver::start(&[]));
    let slow = Receiver::start(&[Answer::Hang]);
    let failing = Receiver::start(&[Answer::Status(500, ("server", "broken")); 2]);
    let limiting = Receiver::start(&[Answer::Status(429, ("retry-after", "2"))]);
    let redirecting = Receiver::start(&[Answer::Status(307, ("location", "/elsewhere"))]);
    let key_file = scratch_dir().join("key");
    std::fs::write(&key_file, format!("whsec_{}", STANDARD.encode("the key"))).unwrap();
    let notify = json!([
        destination(&slow, "slack"),
        destination(&failing, "slack").with(json!({"signingKeyFile": key_file})),
        destination(&limiting, "slack"),
        destination(&redirecting, "slack"),
        destination(&slack, "slack"),
        destination(&teams, "teams"),
        destination(&events, "cloudevents").with(json!({"namespaces": ["test-*"]})),
        destination(&elsewhere, "slack").with(json!({"namespaces": ["team-a*"]})),
    ]);
    let bumper = ns.bumper().config(json!({"notify": notify})).flags(&["--log-level", "trace"]).start();

    edit_as("<!channel>", &app, json!({"data": {"value": "confidential", "added": "confidential"}}));

    bumper.wait_for_metric(r#"bumper_notifications_total{result="sent"}"#, 5);
    assert!(webs.iter().all(|web| web.counter() == 1));
    let all = [&slow, &failing, &limiting, &redirecting, &slack, &teams, &events, &elsewhere];
    assert_eq!(all.map(|receiver| receiver.posts().len())[1..], [3, 2, 1, 1, 1, 1, 0]);
    assert_eq!(bumper.metric(r#"bumper_notifications_total{result="failed"}"#), 1);
    assert!(!slow.posts().is_empty());
    assert!(limiting.posts()[1].at - limiting.posts()[0].at >= Duration::from_secs(2));
    for post in failing.posts() {
        assert_signed(&post, b"the key");
        assert_eq!(post.headers["webhook-id"], failing.posts()[0].headers["webhook-id"]);
    }

    let post = &slack.posts()[0];
    assert_eq!((&*post.path, post.body().as_object().unwrap().len()), (SECRET_PATH, 1));
    let text = post.body()["text"].as_str().unwrap().to_owned();
    assert_mentions(&text, &["keys `added`, `value` changed by `&lt;!channel&gt;`", "12 dependents", "and 2 more"]);
    assert!(!text.contains('<'), "{text}");

    let card = teams.posts()[0].body()["attachments"][0]["content"].take();
    let run = &card["body"][0]["inlines"][0];
    assert_eq!([&card["type"], &run["type"]], ["AdaptiveCard", "TextRun"]);
    assert_mentions(run["text"].as_str().unwrap(), &["changed by <!channel>", "12 dependents"]);

    let (post, event) = (&events.posts()[0], events.posts()[0].body());
    assert_eq!(post.headers["content-type"], "application/cloudevents+json");
    assert_eq!([&event["specversion"], &event["type"], &event["source"]], ["1.0", "dev.bumper.bumped", "/bumper"]);
    assert!(event["id"].is_string());
    assert_eq!(event["data"]["source"], json!({"kind": "ConfigMap", "namespace": ns.name, "name": "app"}));
    assert_eq!(event["data"]["edit"], json!({"keys": ["added", "value"], "keyCount": 2, "managers": ["<!channel>"]}));
    assert_eq!([&event["data"]["dependentCount"], &event["data"]["waiting"]], [12, 0]);

    let log = bumper.process.stderr();
    assert_mentions(&log, &["it answered 307 Temporary Redirect", "it answered 500"]);
    assert_hides(&log, &all);
    assert!(!log.contains("confidential") && !post.text.contains("confidential"));
}

#[test]
fn a_bump_names_the_keys_and_their_writer_but_only_counts_the_keys_of_a_secret() {
    let ns = Namespace::new();
    let (app, token) = (ns.create(configmap("app").with(json!({"data": {"old": "1"}}))), ns.create(secret("app")));
    let [web, api] = ["web", "api"].map(|name| deployment(&ns, name, auto(), pod(env_from("app"))));
    api.annotate("bumper.dev/exclude", "configmap/app");
    web.annotate("bumper.dev/exclude", "secret/app");
    let bumper = workload::setup(&ns, &["bumper"]).start();

    edit_as("helm", &app, json!({"data": {"value": "confidential", "old": null}}));
    edit_as("vault", &token, json!({"stringData": {"password": "confidential", "user": "confidential"}}));

    for (dependent, change) in
        [(&web, "configmap/app (keys old, value changed by helm)"), (&api, "secret/app (2 keys changed by vault)")]
    {
        assert_mentions(&dependent.wait_for_event("Bumped")["note"].to_string(), &[change]);
        assert_eq!(bumper.wait_for_log(change)["message"], "bumped");
        let explained = bumper.cli().run(&format!("explain deployment/{}", dependent.name)).expect(0).stdout;
        assert_mentions(&explained, &[change]);
    }
    assert_mentions(&token.wait_for_event("Changed")["note"].to_string(), &["2 keys changed by vault"]);
    assert!(!bumper.process.stderr().contains("confidential") && !bumper.process.stderr().contains("password"));
}

#[test]
fn a_dependent_that_two_rules_cover_counts_once_among_those_that_wait() {
    let (ns, receiver) = (Namespace::new(), Receiver::start(&[]));
    let (app, _free, held) = (ns.configmap("app"), ns.model("free", &["app"]), ns.model("held", &["app"]));
    held.annotate("bumper.dev/pause", "true");
    let rules = [rule(), rule().with(json!({"name": "second", "counter": {"key": "example.com/second"}}))];
    let _bumper =
        ns.bumper().config(json!({"rules": rules, "notify": [destination(&receiver, "cloudevents")]})).start();

    app.edit();

    let data = &receiver.wait_for_accepted(1)[0]["data"];
    assert_eq!([&data["dependentCount"], &data["waiting"]], [1, 1]);
}

#[test]
fn a_failure_names_the_edit_of_its_configmap_while_a_secret_of_the_same_name_is_owed() {
    let (ns, receiver) = (Namespace::new(), Receiver::start(&[]));
    let (app, token) = (ns.configmap("app"), ns.create(secret("app")));
    let web = deployment(&ns, "web", auto(), pod(env_from("app")));
    let notify = json!([destination(&receiver, "cloudevents").with(json!({"events": ["failed"]}))]);
    let bumper = workload::setup(&ns, &["bumper"]).config(json!({"notify": notify})).start();
    edit_as("helm", &app, json!({"data": {"value": "bad"}}));
    web.wait_for_counter(1);
    web.annotate("bumper.dev/pause", "true");
    bumper.settle();
    token.edit();
    bumper.wait_for_metric(r#"bumper_pending{rule="workloads",state="held"}"#, 1);

    crate::cli::wait::stall(&web);

    let data = &receiver.wait_for_accepted(1)[0]["data"];
    assert_eq!([&data["source"]["kind"], &data["edit"]["managers"][0]], ["ConfigMap", "helm"]);
}

#[test]
fn check_sends_a_test_message_and_says_what_is_wrong_without_the_url() {
    let ns = Namespace::new();
    let (tls, authority) = Receiver::with_tls(&ns.plane);
    let check = |environment: &str, notify: Value| {
        ns.cli().config(json!({"notify": notify})).shell(&format!("{environment} bumper check --offline --notify"))
    };

    check(&format!("SSL_CERT_FILE={}", authority.display()), json!([destination(&tls, "slack")])).expect(0);
    assert_mentions(&tls.wait_for_posts(1)[0].text, &["test message"]);

    let [refusing, garbled] = [(); 2].map(|()| Receiver::start(&[Answer::Status(404, ("server", "gone"))]));
    std::fs::write(&garbled.url_file, "htps://hunter2").unwrap();
    let absent = json!({"urlFile": "absent", "format": "teams"});
    let notify = [&tls, &refusing, &garbled].map(|it| destination(it, "slack")).into_iter().chain([absent]);
    let report = check("", notify.collect()).expect(1).both();
    assert_mentions(&report, &["TLS handshake failed", "answered 404", "must hold one URL", "cannot read absent"]);
    assert_hides(&report, &[&tls, &refusing]);

    for field in ["urlFile", "url"] {
        let report = check("", json!([{field: "https://chat.example/hunter2", "format": "slack"}])).expect(2).both();
        assert_mentions(&report, &["urlFile"]);
        assert_hides(&report, &[]);
    }
}

#[test]
fn each_format_and_the_test_message_name_the_cluster() {
    let ns = Namespace::new();
    let (app, _web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let [slack, teams, events] = [(); 3].map(|()| Receiver::start(&[]));
    let notify = [destination(&slack, "slack"), destination(&teams, "teams"), destination(&events, "cloudevents")];
    let config = json!({"clusterName": "prod-eu", "notify": notify});
    ns.cli().config(config.clone()).shell("bumper check --offline --notify").expect(0);
    let _bumper = ns.bumper().config(config).start();

    app.edit();

    for (receiver, name) in [(&slack, "`prod-eu`"), (&teams, "prod-eu"), (&events, "prod-eu")] {
        let posts = receiver.wait_for_posts(2);
        assert_mentions(&posts[0].text, &[&format!("Cluster {name}: This is a test message")]);
        assert_mentions(&posts[1].text, &[&format!("Cluster {name}: For the change of")]);
    }
    assert!(events.posts().iter().all(|post| post.body()["source"] == "/bumper/prod-eu"));
}
