//! Tells the team that has a Secret whom it is shared with, or what it lacks for that.

use super::is_turned_off;
use crate::{
    admin::{
        inspect::abbreviate,
        session::Session,
        tree::{Node, State},
    },
    base::{
        names::clip,
        namespace_pattern::NamespacePattern,
        object::{Object, SourceKind},
        selector::Selector,
        well_known::ALLOWED_NAMESPACES,
    },
    copy::model::{
        cached::{CachedObject, PROPAGATION_LABEL},
        owner::OwnerKind,
        policy::refusal,
    },
};

/// Returns `None` where nobody shares Secrets, or seems to want to share this one.
pub fn explain(session: &Session, object: &Object) -> Option<Node> {
    let (secret, node) = (CachedObject::new(object), Node::new("sharing"));
    let items = secret.allowed_namespaces.iter().flat_map(|list| list.split(',')).map(str::trim);
    let (valid, invalid): (Vec<_>, Vec<_>) =
        items.filter(|item| !item.is_empty()).partition(|item| item.parse::<NamespacePattern>().is_ok());
    let namespaces = (!valid.is_empty()).then(|| abbreviate(valid));
    let node = node.with(invalid.first().map(|item| {
        let why = format!("`{}` is neither a namespace nor a pattern; put commas between them", clip(item, 80));
        Node::new(ALLOWED_NAMESPACES).is(State::Warning).detail(why)
    }));
    let is_meant = secret.is_original() || namespaces.is_some();
    if is_turned_off(session, OwnerKind::SecretPropagation) {
        let node = node.is(State::NotFollowed).detail("the config does not turn SecretPropagations on");
        return is_meant.then(|| node.remedy("set `copies.secretPropagations` in bumper's config"));
    }
    let controller_namespace = session.controller_namespace.as_deref().unwrap_or_default();
    if let Some(why) = refusal(SourceKind::Secret, &secret, controller_namespace) {
        return is_meant.then(|| node.is(State::NotFollowed).detail(why));
    }
    let (label, list) = (format!("{PROPAGATION_LABEL}=original"), format!("{ALLOWED_NAMESPACES}=NAMESPACE,..."));
    Some(match (secret.is_original(), namespaces) {
        (true, Some(namespaces)) => node.is(State::Ok).detail(format!("it is shared with {namespaces}")),
        (true, None) => node
            .is(State::NotFollowed)
            .detail("it is shared with nobody, as it lists no namespace")
            .remedy(format!("annotate it with {list}")),
        (false, Some(_)) => {
            let node = node.is(State::NotFollowed).detail(format!("it is not shared, as it lacks the label {label}"));
            let selector: Selector = label.parse().ok()?;
            session.commands.label(&SourceKind::Secret.kind(), object, &selector).into_iter().fold(node, Node::advise)
        }
        (false, None) if secret.mark.is_some() => return None,
        (false, None) => {
            node.detail(format!("it is not shared; that takes the label {label} and the annotation {list}"))
        }
    })
}
