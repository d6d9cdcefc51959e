//! Says how to end a pause.

use serde_json::json;

use crate::{
    admin::{session::Session, tree::Remedy},
    base::{
        copy_link::SourceKey,
        object::{Kind, Object},
        well_known,
    },
    k8s::Query,
};

pub fn how_to_end(session: &Session, kind: &Kind, object: &Object) -> Remedy {
    session.commands.annotate(kind, object, well_known::PAUSE, None)
}

/// Gives one command that ends the pauses of all these sources. If that of one is in its manifest, it says so instead.
pub async fn how_to_end_on_sources(session: &Session, sources: impl IntoIterator<Item = &SourceKey>) -> Option<Remedy> {
    let mut commands = Vec::new();
    for source in sources {
        match how_to_end(session, &source.kind.kind(), &read_metadata(session, source).await) {
            Remedy::Fix(command) => commands.push(command),
            hint @ Remedy::Hint(_) => return Some(hint),
        }
    }
    (!commands.is_empty()).then(|| Remedy::Fix(commands.join(" && ")))
}

/// The origin of a copy may be in a namespace that the user cannot read. Only its name is known then.
async fn read_metadata(session: &Session, SourceKey { kind, namespace, name }: &SourceKey) -> Object {
    let query = Query::sources(*kind, Some(namespace.clone())).named(name).metadata();
    let found = session.client.collect(&query).await.ok().and_then(|mut found| found.pop());
    found.unwrap_or_else(|| Object(json!({"metadata": {"namespace": &**namespace, "name": &**name}})))
}
