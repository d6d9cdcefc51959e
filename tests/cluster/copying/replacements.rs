//! A copy that cannot be patched is deleted and created again, which must not lose it.

use hyper::Method;

use crate::support::copying::{ready, spec};
use crate::support::*;

const OWN_TYPE: &str = "example.com/own";

/// The cases share one plane and one bumper, as those take longer to start than the cases to run.
#[test]
fn a_copy_stays_if_its_replacement_is_refused() {
    let plane = copying::plane();
    let bumper = copying::setup(&plane.namespace()).start();

    a_malformed_value_deletes_no_copy(&plane);
    a_replacement_keeps_the_labels_that_others_added(&plane);
    a_policy_against_the_new_type_deletes_no_copy(&plane);
    a_quota_keeps_a_copy_back_unless_its_deletion_makes_room(&plane);
    a_deletion_whose_reply_is_lost_is_followed_by_the_creation(&plane, &bumper);
}

/// A Mirror that is Ready, with its three copies of a Secret.
struct Mirrored {
    mirror: Object,
    copies: [Object; 3],
}

impl Mirrored {
    fn new(plane: &Plane, name: &str) -> Self {
        let (from, to) = (plane.namespace(), [(); 3].map(|()| plane.namespace()));
        let content = json!({"type": OWN_TYPE, "stringData": {".dockerconfigjson": "malformed"}});
        from.create(workload::secret(name).with(content));
        let places = json!({"to": {"namespaces": to.each_ref().map(|ns| &ns.name)}});
        let mirror = plane.mirror(name, spec(SECRET, &from, &to[0]).with(places));
        mirror.wait_for_copies(3);
        Self { mirror, copies: to.map(|ns| ns.object(SECRET, name)) }
    }

    fn stored(&self) -> Vec<Value> {
        self.copies.iter().filter_map(Object::try_get).collect()
    }

    /// Waits until the status lists this many problems, and returns it.
    fn wait_for_problems(&self, count: usize) -> Value {
        let has_them = |status: &Value| status["problems"].as_array().is_some_and(|all| all.len() == count);
        self.mirror.wait_for_status(&format!("left with {count} problems"), has_them)
    }

    fn assert_kept_after(&self, edit: Value, cause: &str) {
        let before = self.stored();
        self.mirror.patch_spec(edit);
        let ready = ready(&self.wait_for_problems(3));
        assert_eq!(self.stored(), before);
        assert_eq!(ready["reason"], "WriteFailed");
        assert_mentions(&ready["message"].to_string(), &[cause, "the copy is kept"]);
    }
}

fn a_replacement_keeps_the_labels_that_others_added(plane: &Plane) {
    let Mirrored { mirror, copies: [copy, ..] } = Mirrored::new(plane, "labelled");
    mirror.patch_spec(json!({"labels": {"from-mirror": "true"}}));
    mirror.wait_for_copies(3);
    copy.label("reload", "true");

    mirror.patch_spec(json!({"type": "Opaque", "labels": null}));
    mirror.wait_for_copies(3);

    let replaced = copy.get();
    let labels = &replaced["metadata"]["labels"];
    assert_eq!((&replaced["type"], &labels["reload"]), (&json!("Opaque"), &json!("true")));
    assert_eq!(labels["from-mirror"], Value::Null);
}

/// Refuses the creation of an Opaque Secret of this name, unless the CEL expression holds. Returns the binding's path.
fn refuse_opaque(plane: &Plane, name: &str, unless: &str) -> String {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]});
    let expression = format!("object.metadata.name != '{name}' || object.type != 'Opaque' || {unless}");
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let (policies, bindings) = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"]
        .map(|plural| format!("/apis/admissionregistration.k8s.io/v1/{plural}"))
        .into();
    let named = |spec| json!({"metadata": {"name": name}, "spec": spec});
    plane.admin.post(&policies, &named(policy));
    plane.admin.post(&bindings, &named(json!({"policyName": name, "validationActions": ["Deny"]})));
    let (path, probe) = (SECRET.path(&plane.namespace().name), workload::secret(name));
    wait_until("the policy to apply", || {
        plane.admin.try_send(Method::POST, &path, Some(&probe)).is_err_and(|why| why.contains("denied"))
    });
    format!("{bindings}/{name}")
}

fn a_malformed_value_deletes_no_copy(plane: &Plane) {
    let edit = json!({"type": "kubernetes.io/dockerconfigjson"});
    Mirrored::new(plane, "malformed").assert_kept_after(edit, ".dockerconfigjson");
}

fn a_policy_against_the_new_type_deletes_no_copy(plane: &Plane) {
    let mirrored = Mirrored::new(plane, "forbidden");
    refuse_opaque(plane, "forbidden", "false");
    mirrored.assert_kept_after(json!({"keys": ["value"]}), "ValidatingAdmissionPolicy");
}

/// The test writes the quota's status, as the quota controller would.
fn a_quota_keeps_a_copy_back_unless_its_deletion_makes_room(plane: &Plane) {
    let mirrored = Mirrored::new(plane, "counted");
    let (copy, before) = (&mirrored.copies[0], mirrored.copies[0].get());
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", copy.ns.name);
    plane.admin.post(&quotas, &json!({"metadata": {"name": "few"}, "spec": {"hard": {"secrets": "1"}}}));
    let count = |used: &str| {
        let status = json!({"status": {"hard": {"secrets": "1"}, "used": {"secrets": used}}});
        plane.admin.send(Method::PATCH, &format!("{quotas}/few/status"), Some(&status));
    };
    count("2");
    let (path, probe) = (SECRET.path(&copy.ns.name) + "?dryRun=All", workload::secret("probe"));
    wait_until("the quota to apply", || {
        plane.admin.try_send(Method::POST, &path, Some(&probe)).is_err_and(|why| why.contains("exceeded quota"))
    });

    mirrored.mirror.patch_spec(json!({"type": "Opaque"}));
    mirrored.mirror.wait_for_status("left with one old copy", |status| status["ready"] == 2);
    assert_mentions(&mirrored.wait_for_problems(1).to_string(), &["WriteFailed", "exceeded quota"]);
    assert_eq!(copy.get(), before);

    count("1");
    copy.wait_until_gone();
    count("0");
    mirrored.mirror.wait_for_copies(3);
}

fn a_deletion_whose_reply_is_lost_is_followed_by_the_creation(plane: &Plane, bumper: &Bumper) {
    let mirrored = Mirrored::new(plane, "unanswered");
    let copy = &mirrored.copies[0];
    bumper.proxy.forget();
    bumper.proxy.inject(copy.requests("delete"), 1, Fault::LoseReply);
    mirrored.mirror.patch_spec(json!({"type": "Opaque"}));
    mirrored.mirror.wait_for_copies(3);
    assert_eq!(outline(&bumper.proxy.requests(copy.requests("*"))), ["create 409", "delete unanswered", "create 201"]);
}

#[test]
fn after_a_failure_that_the_dry_run_did_not_show_no_further_copy_is_deleted() {
    let plane = copying::plane();
    let bumper = copying::setup(&plane.namespace()).start();
    let (mirrored, deletions) = (Mirrored::new(&plane, "app"), Filter::new("delete", SECRET.plural));
    let binding = refuse_opaque(&plane, "app", "request.dryRun");

    mirrored.mirror.patch_spec(json!({"type": "Opaque"}));
    let status = mirrored.wait_for_problems(3);
    assert_eq!(mirrored.stored().len(), 2);
    assert_mentions(&status.to_string(), &["CopyLost", "ValidatingAdmissionPolicy", "WriteFailed", "the copy is kept"]);

    // Neither a new leader nor an edit of the spec costs another copy.
    let bumper = bumper.stop().start();
    mirrored.mirror.patch_spec(json!({"labels": {"edited": "yes"}}));
    mirrored.wait_for_problems(3);
    bumper.settle_copies();
    assert_eq!((mirrored.stored().len(), bumper.proxy.requests(deletions).len()), (2, 0));

    plane.admin.send(Method::DELETE, &binding, None);
    mirrored.mirror.wait_for_copies(3);
    assert!(mirrored.stored().iter().all(|copy| copy["type"] == "Opaque"));
}
