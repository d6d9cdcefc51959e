//! Asking the API server which of the rights that a config needs are missing.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{
    Session, install,
    install::ConfigSource,
    tree::{Node, State, cannot},
};
use crate::{
    admin::rbac::{Resource, Rights},
    base::object::Kind,
    bump::model::watch_plan::WatchPlan,
    k8s::{ApiClient, Error},
};

/// Checks those of `account`, or else of the installed bumper's, or else the user's own.
pub async fn check(session: &Session, account: Option<String>) -> Node {
    let (client, controller_namespace) =
        (&session.client, session.controller_namespace.as_deref().unwrap_or(session.client.namespace()));
    let account = match account {
        Some(account) => Some(account),
        None => match install::account(client, controller_namespace).await {
            Err(error) if matches!(session.config_source, ConfigSource::Installed(_)) => {
                let why = cannot("find the controller's ServiceAccount", &error);
                return Node::new("rights").unknown(why).remedy("pass --service-account");
            }
            found => found.ok().flatten(),
        },
    };
    let node = Node::new(match &account {
        Some(account) => format!("rights of the ServiceAccount {controller_namespace}/{account}"),
        None => "your own rights".into(),
    });

    // The chart always elects a leader; a user at a terminal seldom does.
    let rights = Rights::of(&WatchPlan::new(session.config.clone()), controller_namespace, account.is_some());
    let reviewer = AccessReviewer { client, controller_namespace, account: account.as_deref() };
    let reviews = stream::iter(rights.iter()).map(|(resource, verbs)| reviewer.missing(resource, verbs));
    match reviews.buffered(8).try_collect::<Vec<_>>().await {
        Err(error) => node.unknown(cannot("review them", &error)),
        Ok(missing) if missing.iter().all(Option::is_none) => node.is(State::Ok),
        Ok(missing) => {
            node.is(State::Failed).remedy("apply what `bumper rbac` prints").with(missing.into_iter().flatten())
        }
    }
}

struct AccessReviewer<'a> {
    client: &'a ApiClient,
    controller_namespace: &'a str,
    account: Option<&'a str>,
}

impl AccessReviewer<'_> {
    async fn missing(&self, resource: &Resource, verbs: Vec<&str>) -> Result<Option<Node>, Error> {
        let mut denied = Vec::new();
        for verb in verbs {
            if !self.allows(resource, verb).await? {
                denied.push(verb);
            }
        }
        Ok((!denied.is_empty()).then(|| Node::new(resource.to_string()).is(State::Missing).detail(denied.join(", "))))
    }

    /// A review is a POST, but nothing is stored.
    async fn allows(&self, resource: &Resource, verb: &str) -> Result<bool, Error> {
        let (plural, subresource) = resource.plural.split_once('/').unwrap_or((&resource.plural, ""));
        let mut spec = json!({"resourceAttributes": {
            "verb": verb,
            "group": resource.group,
            "resource": plural,
            "subresource": subresource,
            "namespace": resource.namespace,
            "name": resource.name,
        }});
        let mut kind = "SelfSubjectAccessReview";
        if let Some(account) = self.account {
            kind = "SubjectAccessReview";
            spec["user"] = format!("system:serviceaccount:{}:{account}", self.controller_namespace).into();
            spec["groups"] = json!([
                "system:authenticated",
                "system:serviceaccounts",
                format!("system:serviceaccounts:{}", self.controller_namespace)
            ]);
        }
        let kind = Kind::guess("authorization.k8s.io/v1", kind);
        Ok(self.client.create(&kind, "", &json!({"spec": spec})).await?.0["status"]["allowed"] == true)
    }
}
