//! A notification in the format of its destination.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::wording::{quote, sentences};
use crate::{
    base::{
        digest::Digest,
        news::{Mention, News, Receipt, Topic},
        object::Name,
    },
    config::notify::Format,
};

/// A CloudEvent lists at most this many dependents.
const MAX_LISTED: usize = 100;

pub struct Message {
    /// It stays the same on a retry, so that a receiver can tell a duplicate.
    pub(super) id: String,
    pub(super) content_type: &'static str,
    pub(super) body: String,
    /// A test message has none.
    pub(super) topic: Option<Topic>,
    pub(super) incident: Option<Digest>,
    /// This is set for a halt.
    pub(super) receipt: Option<Receipt>,
    /// The namespace whose share of the queue it takes.
    pub(super) namespace: Name,
}

impl Message {
    pub fn new(news: &News, format: Format, cluster: Option<&str>) -> Self {
        // Two clusters with the same objects make the same ids, and a receiver must not take one for the other.
        let in_cluster = |id: Digest| cluster.map_or(id, |name| Digest::of([id.as_ref(), name.as_bytes()]));
        let (id, incident) = (in_cluster(news.id).to_string(), news.incident.map(in_cluster));
        let text = sentences(news, |name| quote(format, name));
        let message = Self::wrap(format, cluster, id, news.topic.name(), news.time, &text, details(news, incident));
        let namespace =
            news.source.as_ref().map(|it| &it.namespace).or(news.dependents.first().map(|it| &it.dependent.namespace));
        let receipt =
            news.incident.filter(|_| news.topic == Topic::Halted).map(|incident| Receipt { incident, id: news.id });
        Self {
            topic: Some(news.topic),
            incident,
            receipt,
            namespace: namespace.cloned().unwrap_or_default(),
            ..message
        }
    }

    /// Returns the message that `bumper check --notify` sends.
    pub fn test(format: Format, cluster: Option<&str>) -> Self {
        let (id, text) = (format!("test-{:016x}", fastrand::u64(..)), "This is a test message from bumper check.");
        Self::wrap(format, cluster, id, "test", Timestamp::now(), text, json!({}))
    }

    pub(super) fn is(&self, topic: Topic) -> bool {
        self.topic == Some(topic)
    }

    pub(super) fn shares_incident_with(&self, other: &Self) -> bool {
        self.incident.is_some() && self.incident == other.incident
    }

    fn wrap(
        format: Format,
        cluster: Option<&str>,
        id: String,
        topic: &str,
        time: Timestamp,
        text: &str,
        mut details: Value,
    ) -> Self {
        let (text, source) = match cluster {
            Some(name) => (format!("Cluster {}: {text}", quote(format, name)), format!("/bumper/{name}")),
            None => (text.into(), "/bumper".into()),
        };
        let (content_type, body) = match format {
            Format::Slack => ("application/json", json!({"text": text})),
            Format::Teams => ("application/json", adaptive_card(&text)),
            Format::CloudEvents => {
                details["text"] = text.into();
                let event = json!({
                    "specversion": "1.0",
                    "id": id,
                    "source": source,
                    "type": format!("dev.bumper.{topic}"),
                    "time": time,
                    "datacontenttype": "application/json",
                    "data": details,
                });
                ("application/cloudevents+json", event)
            }
        };
        Self {
            id,
            content_type,
            body: body.to_string(),
            topic: None,
            incident: None,
            receipt: None,
            namespace: Name::default(),
        }
    }
}

/// Unlike a `TextBlock`, a `TextRun` is not read as Markdown.
fn adaptive_card(text: &str) -> Value {
    let card = json!({
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}],
    });
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}

/// The fields of a CloudEvent's `data`. Programs read them, so they must not change.
fn details(news: &News, incident: Option<Digest>) -> Value {
    let listed = news.dependents.iter().take(MAX_LISTED);
    let dependents = listed.map(|Mention { dependent, failure }| {
        let mut fields = json!({"kind": dependent.kind.name, "namespace": dependent.namespace, "name": dependent.name});
        if let Some(failure) = failure {
            fields["failure"] = json!(failure);
        }
        fields
    });
    json!({
        "source": news.source.as_ref().map(|it| json!({"kind": it.kind, "namespace": it.namespace, "name": it.name})),
        "edit": news.edit.as_ref().map(|it| json!({"keys": it.keys, "keyCount": it.key_count, "managers": it.managers})),
        "dependents": dependents.collect::<Value>(),
        "dependentCount": news.dependents.len(),
        "waiting": news.waiting,
        "incident": incident.map(|id| id.to_string()),
    })
}
