//! Decides whether an owner may make an existing object its copy: one that it released, one that its predecessor made,
//! or a foreign one that `takeOver` allows.
//!
//! Anyone who can write an object can forge a mark on it. So only an object with the name of a desired copy is ever
//! taken, and a predecessor's mark, which is easy to guess, never leads to a deletion.

use serde_json::{Value, json};

use super::{desired::DesiredCopy, observed::Observed};
use crate::{
    base::digest::Digest,
    copy::model::{
        cached::{CachedObject, Mark, OWNER_LABEL, RELEASED, Release},
        crds::mirror::TakeOver,
        policy::Policy,
        tool_marks::REFLECTOR,
    },
};

/// Says why the policy may not take the object that has the name of its copy, or returns `None` if it may.
pub fn objection(
    policy: &Policy,
    observed: &Observed<'_>,
    desired: &DesiredCopy,
    object: &CachedObject,
) -> Option<&'static str> {
    let inherited = predecessors_mark(policy, object).filter(|mark| may_inherit(policy, desired, mark));
    let is_released = is_released_by(policy, object);
    let is_foreign = inherited.is_none() && !is_released;
    let is_refused = if is_foreign { policy.take_over == TakeOver::Never } else { policy.is_detached(object) };
    if is_refused {
        return Some("an object of that name exists, and is not this one's copy");
    }
    let is_marked = object.mark.is_some() || object.label(OWNER_LABEL).is_some();
    let is_in_source_cluster = policy.from.cluster == policy.to.cluster;
    let is_own_source = is_in_source_cluster && policy.selects(object, observed.controller_namespace);
    let objections = [
        (object.is_abridged, "an object of that name exists, and its namespace has no room in the cache to compare it"),
        (object.deleting, "an object of that name exists, and is being deleted"),
        (is_marked && inherited.is_none(), "an object of that name exists, and is marked as another owner's copy"),
        (has_other_controller(policy, object), "an object of that name exists, and a controller owns it"),
        (
            is_foreign && (is_own_source || object.finalizing_mirrors().next().is_some()),
            "an object of that name exists, and is itself the source of a Mirror",
        ),
        (
            is_foreign && policy.take_over == TakeOver::Identical && !has_same_data(policy, desired, object),
            "an object of that name exists with other data, and takeOver is Identical",
        ),
        (
            !is_released && desired.must_replace(object),
            "an object of that name exists, and cannot be changed in place, as it is immutable or has another type",
        ),
    ];
    objections.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

/// Returns the object's mark if an owner of the same kind and name, but with another uid, wrote it.
pub fn predecessors_mark<'a>(policy: &Policy, object: &'a CachedObject) -> Option<&'a Mark> {
    let owner = &policy.owner;
    object.mark.as_deref().filter(|mark| {
        mark.provenance.uid != owner.uid
            && mark.provenance.owner.split_once('/') == Some((&owner.kind.name, &owner.name))
    })
}

/// Whether an object that the policy selects as a source is really a copy that it released or that its predecessor made.
pub fn is_former_copy(policy: &Policy, observed: &Observed<'_>, object: &CachedObject) -> bool {
    let has_selected_origin = |mark: &Mark| {
        let id = &mark.provenance.source;
        let origin = observed.sources.store(&id.namespace).and_then(|store| store.get(id));
        *id != object.id && origin.is_some_and(|origin| policy.selects(origin, observed.controller_namespace))
    };
    is_released_by(policy, object) || predecessors_mark(policy, object).is_some_and(has_selected_origin)
}

/// Several installations can write to one remote cluster, each with a Mirror of this name. So there the mark must show
/// that this installation wrote it.
fn may_inherit(policy: &Policy, desired: &DesiredCopy, mark: &Mark) -> bool {
    // A trail ends with the fingerprints of the source's location, which names the installation, and of its uid.
    let [theirs, ours] = [&mark.provenance, &desired.content.provenance].map(|it| it.visited.iter().nth_back(1));
    mark.provenance.source == desired.content.source.id && (policy.to.cluster.is_none() || theirs == ours)
}

/// A propagation is the controller of its copies, so the reference to its predecessor does not count.
fn has_other_controller(policy: &Policy, object: &CachedObject) -> bool {
    let owner = &policy.owner;
    let predecessor = predecessors_mark(policy, object).and_then(|mark| mark.owner_ref_uid.as_deref());
    let is_predecessor = |reference: &Value| {
        reference["kind"] == *owner.kind.name
            && reference["name"] == *owner.name
            && reference["uid"].as_str() == predecessor
    };
    object.owner_references.iter().any(|reference| reference["controller"] == true && !is_predecessor(reference))
}

fn has_same_data(policy: &Policy, desired: &DesiredCopy, object: &CachedObject) -> bool {
    let keys = policy.projection.keys.as_ref();
    let source = desired.content.source.data.iter();
    source.filter(|entry| keys.is_none_or(|keys| keys.contains(&*entry.key))).eq(&object.data)
}

fn is_released_by(policy: &Policy, object: &CachedObject) -> bool {
    object.mark.is_none() && object.release.as_ref().is_some_and(|it| it.seal == seal(&policy.owner.uid, object))
}

/// Binds an object's place and content to its owner. A released copy does not show the owner's uid, so its seal alone
/// lets nobody check a guess at a Secret's value.
fn seal(owner_uid: &str, object: &CachedObject) -> Digest {
    let head = [owner_uid, &object.id.namespace, &object.id.name, object.r#type.as_deref().unwrap_or_default()];
    let data =
        object.data.iter().flat_map(|entry| [entry.field.as_bytes(), entry.key.as_bytes(), entry.value.as_ref()]);
    Digest::of(head.map(str::as_bytes).into_iter().chain(data))
}

/// Adds to the patch that releases a copy the annotation by which its owner can take it back.
pub fn note_release(patch: &mut Value, copy: &CachedObject) {
    let Some(Mark { provenance, .. }) = copy.mark.as_deref() else { return };
    let release = Release {
        seal: seal(&provenance.uid, copy),
        labels: provenance.labels.iter().filter(|key| *key != OWNER_LABEL).cloned().collect(),
        annotations: provenance.annotations.clone(),
    };
    patch["metadata"]["annotations"][RELEASED] = json!(release).to_string().into();
}

/// Adds to the patch that takes an object the removal of Reflector's marks, and of what a release left behind. A key
/// that the patch sets stays.
pub fn clear_former_marks(patch: &mut Value, owner_uid: &str, object: &CachedObject) {
    let mut remove = |field: &str, key: &str| {
        if let Some(entries) = patch["metadata"][field].as_object_mut() {
            entries.entry(key).or_insert(Value::Null);
        }
    };
    for (key, _) in object.annotations.iter().filter(|(key, _)| key.starts_with(REFLECTOR) || &**key == RELEASED) {
        remove("annotations", key);
    }
    if let Some(release) = object.release.as_ref().filter(|it| it.seal == seal(owner_uid, object)) {
        for (field, keys) in [("labels", &release.labels), ("annotations", &release.annotations)] {
            for key in keys {
                remove(field, key);
            }
        }
    }
}
