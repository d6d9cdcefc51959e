//! The names that narrow `bumper status` to some dependents.

use crate::{
    admin::{inspect::owner, session::Session, view::dependent::DependentView},
    base::object::ObjectRef,
    cli::{Failure, object},
};

pub enum Named {
    /// A name without a kind stands for the dependents of any kind that have it.
    AnyKind(String),
    /// A dependent, or a source.
    Object(ObjectRef),
}

impl Named {
    /// Returns one item for each argument. `namespace` is `None` for all namespaces.
    pub async fn find_all(
        session: &Session,
        namespace: Option<&str>,
        arguments: &[String],
    ) -> Result<Vec<Self>, Failure> {
        let mut named = Vec::new();
        for argument in arguments {
            if !argument.contains('/') {
                named.push(Self::AnyKind(argument.clone()));
                continue;
            }
            let (kind, name) = object::split_kind_and_name(argument)?;
            let namespace = namespace.ok_or_else(|| Failure::usage("with -A, give a name without its kind"))?;
            let (kind, object) = object::get(session, namespace, kind, name).await?;
            let (kind, object) = owner::workload_of(session, kind, object).await.map_err(Failure::new)?;
            named.push(Self::Object(ObjectRef::of(kind, &object)));
        }
        Ok(named)
    }

    pub fn stands_for(&self, dependent: DependentView<'_>) -> bool {
        match self {
            Self::AnyKind(name) => **name == *dependent.status.key.name,
            Self::Object(object) if object.uid == dependent.status.dependent().uid => true,
            Self::Object(source) => dependent.references().any(|reference| {
                reference.kind.kind() == source.kind
                    && reference.namespace == source.namespace
                    && reference.covers(&source.name)
            }),
        }
    }
}
