//! A remote's kubeconfig may hold only safe fields, and the content of a copied Secret never leaks.

use std::fs;

use hyper::Method;
use k8s_openapi::ByteString;

use crate::support::*;

const MARKER: &str = "marker-4f1c9be07a55d3e8";

fn base64(text: &str) -> String {
    json!(ByteString(text.into())).as_str().unwrap().to_owned()
}

/// Asserts that neither the log, nor an Event, a metric or the Mirror, holds `secret`.
#[track_caller]
fn assert_untold(bumper: &Bumper, mirror: &Object, secret: &str) {
    let events = mirror.ns.plane.admin.get("/apis/events.k8s.io/v1/events");
    let sent: Vec<_> = bumper.proxy.writes().into_iter().map(|write| write.body).collect();
    for (place, text) in [
        ("the log", bumper.process.stderr() + &bumper.process.stdout()),
        ("an Event", events.to_string()),
        ("a metric", bumper.http("/metrics").1),
        ("the Mirror", mirror.get().to_string()),
        ("an earlier status or Event", json!(sent).to_string()),
    ] {
        assert!(!text.contains(secret) && !text.contains(&base64(secret)), "{place} holds {secret}");
    }
}

#[test]
fn a_kubeconfig_may_take_any_harmless_form_but_cannot_run_a_program_or_read_a_file() {
    let hub = copying::plane();
    let (home, from, to) = (hub.namespace(), hub.namespace(), Namespace::new());
    let remote = Remote::destination(&home, &[&to]);
    from.configmap("app");
    let dir = scratch_dir();
    let (file, trace) = (dir.join("token"), dir.join("ran"));
    fs::write(&file, MARKER).unwrap();
    let script = format!(": >{}", trace.display());
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script]});
    let provider = json!({"name": "gcp", "config": {"cmd-path": "/usr/bin/touch", "cmd-args": trace}});
    let user = |field: &'static str, value: Value| (field, remote.proxied(json!({}), json!({field: value})));
    let refused = [
        user("exec", exec.clone()),
        user("auth-provider", provider),
        user("tokenFile", json!(file)),
        user("client-certificate", json!(file)),
        user("client-key", json!(file)),
        // These are harmless, but the client library would panic on them, or not say which field is wrong.
        user("token", json!(format!("{MARKER}\n"))),
        (
            "client-key-data",
            remote.proxied(
                json!({}),
                json!({"client-certificate-data": base64(MARKER), "client-key-data": base64(MARKER)}),
            ),
        ),
        ("tls-server-name", remote.proxied(json!({"tls-server-name": "no name"}), json!({}))),
        (
            "certificate-authority-data",
            remote.proxied(json!({"certificate-authority-data": base64(MARKER)}), json!({})),
        ),
        ("server", remote.proxied(json!({"server": "127.0.0.1:1"}), json!({}))),
        ("certificate-authority", remote.proxied(json!({"certificate-authority": file}), json!({}))),
    ];

    // The first kubeconfig does not parse. That is the risky case, because a parser's message quotes its input.
    remote.secret.set_key("kubeconfig", &format!("users: [{{name: a, user: {{token: {MARKER}"));
    let setup = copying::setup(&home).env("SSL_CERT_FILE", authority(&to).leak());
    let bumper = setup.flags(&["--log-level", "trace"]).start();
    let mirror = hub.mirror("edge", remote.push(&from, &to));
    let mut last = copying::ready(&mirror.wait_for_reason("InvalidKubeconfig"));
    for (field, kubeconfig) in refused {
        remote.save(&kubeconfig);
        last = copying::ready(&mirror.wait_for_status(&format!("refused for {field}"), |status| {
            let ready = copying::ready(status);
            ready["message"] != last["message"] && ready["message"].to_string().contains(field)
        }));
        assert_eq!(last["reason"], "InvalidKubeconfig");
    }
    assert!(!trace.exists(), "a program was run");
    assert_eq!(outline(&remote.proxy.requests(Filter::ANY)), [""; 0]);
    assert_untold(&bumper, &mirror, MARKER);

    remote.connect_directly();
    mirror.wait_for_copies(1);

    // Failures and successes alternate, so that no status can be left over from the kubeconfig before.
    let direct = |cluster: Value| {
        let mut kubeconfig = remote.direct();
        let settings = &mut kubeconfig["clusters"][0]["cluster"];
        *settings = settings.take().with(cluster);
        kubeconfig
    };
    let expect_tls_failure = |cluster: Value, cause: &str| {
        remote.save(&direct(cluster));
        let message = copying::ready(&mirror.wait_for_reason("Unreadable"))["message"].to_string();
        assert_mentions(&message, &["TLS with the API server failed", cause]);
        assert!(!message.contains("token"), "{message}");
    };
    expect_tls_failure(json!({"tls-server-name": "other.test"}), "other.test");
    remote.save(&direct(json!({"tls-server-name": "kubernetes.default.svc"})));
    mirror.wait_for_copies(1);
    // A kubeconfig's own authority replaces those that bumper trusts.
    let foreign = base64(&fs::read_to_string(authority(&home)).unwrap());
    expect_tls_failure(json!({"certificate-authority-data": foreign}), "invalid peer certificate");

    let mut public = direct(json!({"certificate-authority-data": null}));
    public["users"] = json!([{"name": "unused", "user": {"exec": exec}}, public["users"][0]]);
    remote.secret.patch(json!({"data": {"kubeconfig": null, "other": "", "value": base64(&public.to_string())}}));
    mirror.wait_for_copies(1);
    Remote::settle(&from, &to);
    assert!(!trace.exists(), "a program was run");
    assert_untold(&bumper, &mirror, &remote.token);
}

/// Returns the path of the certificate authority of the namespace's cluster.
fn authority(ns: &Namespace) -> String {
    ns.plane.kubeconfig("", "")["clusters"][0]["cluster"]["certificate-authority"].as_str().unwrap().to_owned()
}

/// Has the API server refuse each Secret of `ns` that has the label `refuse`, quoting its value as a webhook might.
fn refuse_and_quote(ns: &Namespace) {
    let validation = |reason: &str| {
        json!({
            "expression": format!("object.metadata.?labels.?refuse.orValue('') != '{reason}'"),
            "messageExpression": "'refused: ' + string(dyn(object).data['value'])",
            "reason": reason,
        })
    };
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE", "UPDATE"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [validation("Invalid"), validation("Forbidden")],
    });
    let binding = json!({"policyName": "quote", "validationActions": ["Deny"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{plural}");
        ns.plane.admin.post(&path, &json!({"metadata": {"name": "quote"}, "spec": spec}));
    }
    let probe = workload::secret("probe").with(json!({"metadata": {"labels": {"refuse": "Invalid"}}}));
    let path = SECRET.path(&ns.name) + "?dryRun=All";
    let refusal = wait_for("the policy to apply", || ns.plane.admin.try_send(Method::POST, &path, Some(&probe)).err());
    assert!(refusal.contains("refused: first") || refusal.contains(&base64("first")), "{refusal}");
}

#[test]
fn a_secret_is_told_nowhere_even_when_the_remote_quotes_it_in_a_refusal() {
    let (hub, edge) = (copying::plane(), Plane::borrow());
    let (home, from, to) = (hub.namespace(), hub.namespace(), edge.namespace());
    let remote = Remote::destination(&home, &[&to]);
    refuse_and_quote(&to);
    let (source, copy) = (from.create(workload::secret("db")), to.object(SECRET, "db"));
    source.set(MARKER);
    source.label("refuse", "Invalid");
    let bumper = copying::setup(&home).flags(&["--log-level", "trace"]).start();
    let mirror = hub.mirror("edge", remote.push(&from, &to).with(json!({"kind": "Secret"})));

    for (verb, reason, code) in [("create", "Invalid", 422), ("patch", "Forbidden", 403), ("patch", "Invalid", 422)] {
        source.label("refuse", reason);
        wait_until(&format!("a {verb} to meet {code}"), || {
            remote.proxy.requests(copy.requests(verb)).iter().any(|request| request.status == Some(code))
        });
        let problems = mirror.wait_for_reason("WriteFailed")["problems"].to_string();
        assert_mentions(&problems, &[&format!("{}/db", to.name)]);
        assert_untold(&bumper, &mirror, MARKER);

        source.label("refuse", Value::Null);
        mirror.wait_for_copies(1);
        let metadata = copy.wait_for_value(MARKER)["metadata"].to_string();
        assert!(!metadata.contains(MARKER) && !metadata.contains(&base64(MARKER)), "{metadata}");
    }
    assert_untold(&bumper, &mirror, MARKER);
}
