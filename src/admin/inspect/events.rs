//! Reads the Events that the controller has published. They tell of the past, and anyone who may create Events can forge
//! one, so they are only quoted and decide nothing.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::age;
use crate::{
    admin::{
        session::Session,
        tree::{Node, State, cannot},
    },
    base::object::{Name, Object},
    bump::model::{
        event_reasons,
        problem::{Problem, Reason},
    },
    k8s::{Query, events},
};

pub struct Event {
    pub reason: String,
    pub note: String,
    is_warning: bool,
    at: Timestamp,
}

/// The latest Event of each reason, by the uid of the object that it is about.
#[derive(Default)]
pub struct Events(BTreeMap<Name, BTreeMap<String, Event>>);

/// What the object shows of itself, and so which of its Warnings are out of date or say nothing new.
#[derive(Default)]
pub struct Known {
    pub problems: Vec<Problem>,
    pub last_bump: Option<Timestamp>,
    /// Whether the controller has a write to make, which may be failing.
    pub awaits_write: bool,
    /// Whether a record or a ConfigRollout says all that still holds of a failed change.
    pub has_outcome: bool,
    /// Whether a source's ConfigRollout could be read, which says if it is halted now.
    pub has_rollout: bool,
}

impl Events {
    /// Reads the Warnings in a namespace, or with `None` in all. The error is a message for the user.
    pub async fn warnings_in(session: &Session, namespace: Option<&str>) -> Result<Self, String> {
        Self::read(session, query(namespace).with_field("type", "Warning")).await
    }

    pub async fn about(session: &Session, object: &Object) -> Result<Self, String> {
        // Kubernetes keeps the Events of cluster-scoped objects in the namespace `default`.
        let namespace = if object.namespace().is_empty() { "default" } else { object.namespace() };
        Self::read(session, query(Some(namespace)).with_field("involvedObject.uid", object.uid())).await
    }

    async fn read(session: &Session, query: Query) -> Result<Self, String> {
        let mut events = Self::default();
        let listed = session.client.list(&query, |object| _ = events.add(&object)).await;
        listed.map(|_| events).map_err(|error| cannot(&format!("list {query}"), &error))
    }

    fn add(&mut self, Object(fields): &Object) -> Option<()> {
        let at = fields["series"]["lastObservedTime"].as_str().or(fields["eventTime"].as_str())?.parse().ok()?;
        let (reason, note) = (fields["reason"].as_str()?.to_owned(), fields["message"].as_str()?.to_owned());
        let by_reason = self.0.entry(fields["involvedObject"]["uid"].as_str()?.into()).or_default();
        if by_reason.get(&reason).is_none_or(|other| other.at <= at) {
            by_reason.insert(reason.clone(), Event { reason, note, is_warning: fields["type"] == "Warning", at });
        }
        Some(())
    }

    /// Returns the object's Warnings that may still hold, and that add to what is `known`.
    pub fn warnings(&self, session: &Session, uid: &str, known: &Known) -> Vec<&Event> {
        let is_news = |event: &&Event| {
            if known.problems.iter().any(|problem| event.note.ends_with(&problem.note)) {
                false
            } else if event.reason == Reason::InvalidAnnotation.name() {
                // With the real config, the object shows whether an annotation is still wrong.
                session.is_assumed()
            } else if known.has_outcome
                && [Reason::RolloutFailed.name(), event_reasons::ROLLED_BACK].contains(&&*event.reason)
            {
                false
            } else if event.reason == event_reasons::HALTED {
                !known.has_rollout
            } else {
                (event.reason != event_reasons::BUMP_FAILING || known.awaits_write) && Some(event.at) >= known.last_bump
            }
        };
        self.0.get(uid).into_iter().flat_map(BTreeMap::values).filter(|it| it.is_warning).filter(is_news).collect()
    }
}

impl Event {
    /// Gives the note with its age, as in `2m ago: Rule web cannot write`.
    pub fn text(&self) -> String {
        format!("{} ago: {}", age(self.at, Timestamp::now()), self.note)
    }
}

/// Returns a node for the object's last `Bumped` Event, and one for each Warning.
pub async fn explain(session: &Session, object: &Object, known: &Known) -> Vec<Node> {
    let events = match Events::about(session, object).await {
        Ok(events) => events,
        Err(why) => return vec![Node::new("Events").unknown(why)],
    };
    let bumped = events.0.get(object.uid()).and_then(|by_reason| by_reason.get(event_reasons::BUMPED));
    let warnings = events.warnings(session, object.uid(), known).into_iter().map(|event| {
        let subject = if event.reason == event_reasons::BUMP_FAILING { "last failure" } else { &event.reason };
        Node::new(subject).is(State::Warning).detail(event.text())
    });
    bumped.map(|event| Node::new("last bump").detail(event.text())).into_iter().chain(warnings).collect()
}

fn query(namespace: Option<&str>) -> Query {
    Query::new(events::kind(), namespace.map(Into::into)).with_field("reportingComponent", events::COMPONENT)
}
