//! Explains the state of each source that a dependent refers to, and why the controller cannot see a missing one.

use std::collections::BTreeSet;

use super::{abbreviate, copies, left_out, mute::muted, recorded, rule_view::RuleView};
use crate::{
    admin::{
        session::Session,
        tree::{Node, State, cannot},
        view::state::DependentState,
    },
    base::{object::Object, pins::Pin, selector::Selector},
    base::{
        object::Strings,
        well_known::{CONFIGMAPS, SECRETS},
    },
    bump::{
        engine::decide::{self, Finding},
        model::{
            dependent::Dependent,
            reference::{Narrowing, Reference},
            source::Source,
            workload::template::{Usage, usages},
        },
    },
    copy::model::cached::NamespacedName,
    k8s::Query,
};

/// At most this many missing sources are searched for, because each search costs several requests.
const MAX_SEARCHES: usize = 20;

/// Returns a node for each source that the dependent refers to, and for each that its pods use but bumper does not
/// follow.
pub async fn explain(context: &RuleView<'_>, state: &DependentState<'_>) -> Vec<Node> {
    let dependent = state.dependent.status.dependent();
    let pod_template = context.rule.workload.as_ref().map(|workload| workload.template.get(&context.object.0));
    let used = pod_template.map(usages).unwrap_or_default();
    let mut nodes = Vec::new();
    let mut searches = 0;
    for reference in &dependent.references {
        let node = |name: &str| Node::new(reference.label(name, &context.key.namespace));
        if let Some(compared) = state.by_version.get(&reference.id) {
            nodes.extend(recorded::explain(compared));
            continue;
        }
        if !state.dependent.can_compare(reference) {
            // If the record has its sources under other settings, that entry is compared by its versions, below.
            if !state.dependent.has_reference(reference) {
                nodes.push(node(&reference.name_text()).is(State::NotFollowed).detail("the record does not list it"));
            }
            continue;
        }
        let mut findings = state.findings.iter().filter(|finding| finding.reference.id == reference.id).peekable();
        if reference.narrowing == Some(Narrowing::Kinds) {
            nodes.push(left_out::kind(node(&reference.name_text()), context.rule, reference.kind));
        } else if reference.watch.is_none() {
            nodes.push(secrets_off(node(&reference.name_text())));
        } else if findings.peek().is_none() {
            nodes.push(node(&reference.name_text()).is(State::UpToDate).detail("it matches nothing"));
        }
        for finding in findings {
            let node = node(&finding.name);
            nodes.push(match (finding.state, finding.current) {
                (decide::SourceState::Unknown | decide::SourceState::Unverified, _) => {
                    let why = context.view.why_unreadable(reference);
                    node.unknown(why.as_deref().unwrap_or("it was changing while it was read"))
                }
                (state, None) if state.is_owed() => node.is(State::Changed).detail("it no longer exists"),
                (_, None) if reference.name().is_none() => continue,
                (_, None) if searches < MAX_SEARCHES => {
                    searches += 1;
                    search_for_missing(context, node, finding).await
                }
                (_, None) if reference.narrowing == Some(Narrowing::Selector) => node
                    .is(State::NotFollowed)
                    .detail("it does not exist, or the rule's `sourceSelector` leaves it out"),
                (_, None) => node.is(State::Missing),
                (_, Some(_)) => {
                    let node = explain_present(context, node, dependent, finding);
                    let candidates = named_keys(reference, &used).chain(listed_keys(context));
                    with_followed_keys(with_pin(node, finding), reference, candidates)
                        .with(absent_keys(context, finding))
                }
            });
        }
    }
    let without_reference = state.by_version.iter().filter(|(id, _)| dependent.reference(id).is_none());
    nodes.extend(recorded::explain(without_reference.flat_map(|(_, compared)| compared)));

    let is_covered = |usage: &Usage<'_>| {
        dependent.references.iter().any(|reference| reference.kind == usage.kind && reference.covers(usage.name))
    };
    let left_out: BTreeSet<_> =
        used.iter().filter(|usage| !is_covered(usage)).map(|usage| (usage.kind, usage.name)).collect();
    nodes.extend(left_out.into_iter().map(|(kind, name)| {
        Node::new(format!("{}/{name}", kind.lowercase()))
            .is(State::NotFollowed)
            .detail("the pods use it, but the annotations leave it out")
    }));
    nodes
}

pub fn secrets_off(node: Node) -> Node {
    node.is(State::NotFollowed)
        .detail("the config does not follow Secrets")
        .remedy("set `secrets: true` in bumper's config")
}

fn explain_present(context: &RuleView<'_>, node: Node, dependent: &Dependent, finding: &Finding<'_>) -> Node {
    let reference = finding.reference;
    let mute_annotations = context.view.index().source(reference, &finding.name).map(|source| source.mute_annotations);
    if let Some(mute_annotations) = mute_annotations.filter(|mute_annotations| reference.mutes(*mute_annotations)) {
        return muted(node, reference, mute_annotations);
    }
    let Some(record) = dependent.record.record() else { return node.is(State::NotAdopted) };
    if finding.state == decide::SourceState::Withheld {
        return node.is(State::Changed).detail("this change was rolled back");
    }
    if finding.is_undone() {
        return node.is(State::Changed).detail("this change was undone");
    }
    // A change also shows against the entry that the reference had before its settings changed.
    if finding.state.is_owed() && reference.entry_in(record).is_some() {
        let node = node.is(State::Changed);
        let is_in_release = finding.state == decide::SourceState::InRelease;
        return if is_in_release { node.detail("the release carries it") } else { node };
    }
    node.is(if record.refs.contains_key(&reference.id) { State::UpToDate } else { State::NotAdopted })
}

fn with_pin(node: Node, finding: &Finding<'_>) -> Node {
    match finding.pinned_to() {
        Some(suffix) => {
            node.detail(format!("pinned to {}", Pin { source: finding.name.clone(), suffix }.revision_name()))
        }
        None if finding.lacks_pin() => node.detail("it is pinned at the next bump or release"),
        None => node,
    }
}

/// If only some of the source's keys cause a bump, names them. A reference stores only digests of their names, so they
/// are looked for among `candidates`.
pub fn with_followed_keys<'a>(node: Node, reference: &Reference, candidates: impl Iterator<Item = &'a str>) -> Node {
    let Some(keys) = reference.mounted_keys.as_ref().or(reference.keys.as_ref()) else { return node };
    let names: BTreeSet<_> = candidates.filter(|name| keys.contains(&Source::key(name))).collect();
    if keys.is_empty() {
        node.detail("no mount reaches any of its keys")
    } else if names.len() == keys.len() {
        node.detail(format!("only these keys count: {}", abbreviate(names)))
    } else {
        node.detail("only the keys that it uses count")
    }
}

/// The keys that the rule or the dependent's annotations list, for any source.
fn listed_keys<'a>(context: &RuleView<'a>) -> impl Iterator<Item = &'a str> {
    let in_template =
        context.rule.workload.as_ref().map(|it| Strings(it.template.annotations().get(&context.object.0)));
    let maps = in_template.into_iter().chain([context.object.annotations()]);
    let lists = maps.flat_map(|map| [CONFIGMAPS, SECRETS].map(|key| map.get(key))).flatten();
    let in_lists = lists.flat_map(|list| list.split(',')).filter_map(|item| Some(item.trim().split_once(':')?.1));
    in_lists.chain(context.rule.sources.iter().flat_map(|source| source.keys.iter().flatten()).map(String::as_str))
}

/// Warns of the listed keys that a source lacks, as one that is misspelt never causes a bump.
fn absent_keys(context: &RuleView<'_>, Finding { reference, name, .. }: &Finding<'_>) -> Option<Node> {
    let (source, keys) = (context.view.index().source(reference, name)?, reference.keys.as_ref()?);
    let is_absent =
        |key: &&str| keys.contains(&Source::key(key)) && source.keys.contents_of(&[Source::key(key)]).next().is_none();
    let absent: BTreeSet<_> = listed_keys(context).filter(is_absent).collect();
    (!absent.is_empty())
        .then(|| Node::new("keys").is(State::Warning).detail(format!("it lacks {}", abbreviate(absent))))
}

/// The keys of the reference's sources that the pod template names.
fn named_keys<'a>(reference: &Reference, used: &[Usage<'a>]) -> impl Iterator<Item = &'a str> {
    let own = used.iter().filter(|usage| usage.kind == reference.kind && reference.covers(usage.name));
    own.flat_map(|usage| usage.keys.iter().chain(&usage.mounted_keys).flatten().copied())
}

/// Finds out why the controller does not see a source. It looks for the source without the rule's selector, and
/// then in other namespaces.
async fn search_for_missing(context: &RuleView<'_>, node: Node, Finding { reference, name, .. }: &Finding<'_>) -> Node {
    let client = &context.session.client;
    let namespace = &reference.namespace;
    let node = node.is(State::Missing);
    let query = |namespace| Query::new(reference.kind.kind(), namespace).named(name).metadata();
    let selector = reference.watch.map(|watch| &context.view.watch_plan.sources[watch].selector);
    match (client.collect(&query(Some(namespace.clone()))).await.as_deref(), selector) {
        (Ok([found, ..]), Some(selector)) if !selector.matches(|key| found.labels().get(key)) => {
            return unlabelled(node, context.session, reference, found, selector);
        }
        (Ok([_, ..]), _) => return node.detail("it has only just been created, or is one of Helm's release Secrets"),
        (Ok([]), _) => {}
        (Err(error), _) => return node.detail(cannot("look for it without the rule's selector", error)),
    }

    let node = node.detail(format!("it does not exist in the namespace {namespace}"));
    if copies::may_be_on(context.session) {
        let id = NamespacedName::new(namespace, name);
        let owners = copies::absent::concerned_owners(context.session, reference.kind, &id).await;
        if !owners.is_empty() {
            return node.remedy("if it should be a copy, the reason is below; or else create it").with(owners);
        }
    }
    match client.collect(&query(None)).await {
        Ok(others) if !others.is_empty() => node
            .detail(format!("it is in another namespace: {}", abbreviate(others.iter().map(Object::namespace))))
            .remedy(format!(
                "the reference is to the namespace {namespace}, so create the source there, or have a Mirror copy it"
            )),
        Ok(_) => node.remedy("create it, or correct the name"),
        Err(_) => node.detail("other namespaces could not be searched").remedy("create it, or correct the name"),
    }
}

/// Says that the source does not match the rule's selector, and gives the command that labels it.
pub fn unlabelled(node: Node, session: &Session, reference: &Reference, source: &Object, selector: &Selector) -> Node {
    let node = match reference.narrowing {
        Some(Narrowing::Selector) => node.is(State::NotFollowed).detail("the rule's `sourceSelector` leaves it out"),
        _ => node,
    };
    let node = node.detail(format!("the {} exists, but lacks the label `{selector}`", reference.kind.name()));
    match session.commands.label(&reference.kind.kind(), source, selector) {
        Some(remedy) => node.advise(remedy),
        None => node.remedy("no labels can match that selector, so correct it in the config"),
    }
}
