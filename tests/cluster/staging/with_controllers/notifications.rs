//! A halt is announced whatever the destination does with other messages, and so is its end.

use std::collections::BTreeSet;

use super::{fail, namespace, restore_deadline, wait_until_adopted};
use crate::staging::staged_rule;
use crate::support::receiver::{Answer, Receiver};
use crate::support::workload::*;
use crate::support::*;

/// A ConfigMap, and the one Deployment that uses it.
struct App {
    source: Object,
    web: Object,
}

impl App {
    fn new(ns: &Namespace, name: &str) -> Self {
        Self { source: ns.configmap(name), web: deployment(ns, name, auto(), pod_using(name)) }
    }

    fn halt(&self) {
        self.source.set("bad");
        fail(&self.web);
        self.source.wait_for_event("Halted");
    }
}

/// Starts a bumper that stages the changes of these apps.
fn start(apps: &[&App], notify: &[Value]) -> Bumper {
    let namespaces: BTreeSet<_> = apps.iter().map(|app| &app.web.ns.name).collect();
    let config = json!({"namespaces": namespaces, "rules": [staged_rule()], "notify": notify});
    let bumper = apps[0].web.ns.bumper().config(config).start();
    wait_until_adopted(&bumper, &apps.iter().map(|app| app.web.clone()).collect::<Vec<_>>());
    bumper
}

fn destination(receiver: &Receiver, events: Value) -> Value {
    json!({"urlFile": receiver.url_file, "format": "cloudevents"}).with(json!({"events": events}))
}

/// Gives the event and the source's name of each message, as in `halted app`.
fn outline(messages: &[Value]) -> Vec<String> {
    let words = |it: &Value| format!("{} {}", it["type"], it["data"]["source"]["name"]);
    messages.iter().map(|it| words(it).replace("dev.bumper.", "").replace('"', "")).collect()
}

#[test]
fn halts_that_are_refused_or_fail_or_hang_hold_up_no_halt_of_another_namespace() {
    let (home, tenant) = (namespace(), namespace());
    let (app, noisy) = (App::new(&home, "app"), ["noisy-1", "noisy-2", "noisy-3"].map(|name| App::new(&tenant, name)));
    let answers = [Answer::Status(400, ("server", "picky")), Answer::Status(500, ("server", "broken")), Answer::Hang];
    let receivers = answers.map(|answer| {
        Receiver::answering(move |post| if post.text.contains("noisy") { answer } else { Answer::Accept })
    });
    let notify = receivers.each_ref().map(|receiver| destination(receiver, json!(["halted"])));
    let _bumper = start(&[&app, &noisy[0], &noisy[1], &noisy[2]], &notify);
    noisy.iter().for_each(App::halt);

    app.halt();

    for receiver in &receivers {
        assert_eq!(outline(&receiver.wait_for_accepted(1)), ["halted app"]);
    }
}

#[test]
fn behind_a_flood_a_halt_goes_first_and_then_the_namespaces_take_turns() {
    let (home, tenant) = (namespace(), namespace());
    let app = App::new(&home, "app");
    let noisy: Vec<_> = (0..10).map(|n| App::new(&tenant, &format!("noisy-{n}"))).collect();
    let (throttling, witness) =
        (Receiver::answering(|_| Answer::Status(429, ("retry-after", "1"))), Receiver::start(&[]));
    let notify = [&throttling, &witness].map(|it| destination(it, json!(["bumped", "failed", "halted"])));
    let _bumper = start(&[&app].into_iter().chain(&noisy).collect::<Vec<_>>(), &notify);
    for app in &noisy {
        app.source.edit();
    }
    let has_heard = |message: &str| outline(&witness.wait_for_accepted(1)).iter().any(|it| it == message);
    wait_until("the flood", || noisy.iter().all(|app| has_heard(&format!("bumped {}", app.source.name))));
    app.halt();
    wait_until("the failure", || has_heard("failed app"));

    throttling.mend();

    let accepted = outline(&throttling.wait_for_accepted(witness.posts().len()));
    assert_eq!(accepted[0], "halted app");
    let noisy_ones_ahead = accepted.iter().take_while(|it| *it != "failed app").filter(|it| it.contains("noisy"));
    assert!(noisy_ones_ahead.count() < 6, "{accepted:?}");
}

#[test]
fn the_end_of_a_halt_and_of_a_failure_goes_to_those_who_heard_of_them_and_want_it() {
    let ns = namespace();
    let (app, later) = (App::new(&ns, "app"), App::new(&ns, "later"));
    let (chat, pager) = (Receiver::start(&[]), Receiver::start(&[]));
    let broken = Receiver::answering(|_| Answer::Status(500, ("server", "broken")));
    let notify = [
        destination(&chat, Value::Null),
        destination(&pager, json!(["halted"])),
        destination(&broken, json!(["halted", "recovered"])),
    ];
    let _bumper = start(&[&app, &later], &notify);
    app.halt();
    chat.wait_for_accepted(2);
    broken.wait_for_posts(1);

    restore_deadline(&app.web);
    app.source.set("first");

    let messages = chat.wait_for_accepted(4);
    let incident_of = |event: &str| &messages.iter().find(|it| it["type"] == event).unwrap()["data"]["incident"];
    assert_eq!(outline(&messages[2..]), ["recovered app"; 2]);
    for (recovery, event, words) in [
        (&messages[2], "dev.bumper.halted", "no longer halted"),
        (&messages[3], "dev.bumper.failed", "is healthy again"),
    ] {
        assert_eq!(&recovery["data"]["incident"], incident_of(event));
        assert_mentions(&recovery["data"]["text"].to_string(), &[words]);
    }
    assert_ne!(incident_of("dev.bumper.halted"), incident_of("dev.bumper.failed"));

    broken.mend();
    later.halt();
    assert_eq!(outline(&pager.wait_for_accepted(2)), ["halted app", "halted later"]);
    assert_eq!(outline(&broken.wait_for_accepted(1)), ["halted later"]);
}
