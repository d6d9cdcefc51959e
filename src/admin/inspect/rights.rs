//! Asking the API server which of the rights that a config needs are missing.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{
    Session, install,
    install::Origin,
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
    let (client, home) = (&session.client, session.home.as_deref().unwrap_or(session.client.namespace()));
    let account = match account {
        Some(account) => Some(account),
        None => match install::account(client, home).await {
            Err(error) if matches!(session.origin, Origin::Installed(_)) => {
                let why = cannot("find the controller's ServiceAccount", &error);
                return Node::new("rights").unknown(why).remedy("pass --service-account");
            }
            found => found.ok().flatten(),
        },
    };
    let node = Node::new(match &account {
        Some(account) => format!("rights of the ServiceAccount {home}/{account}"),
        None => "your own rights".into(),
    });

    // The chart always elects a leader; a user at a terminal seldom does.
    let rights = Rights::of(&WatchPlan::new(session.config.clone()), home, account.is_some());
    let reviewer = Reviewer { client, home, account: account.as_deref() };
    let reviews = stream::iter(rights.iter()).map(|(resource, verbs)| reviewer.lacking(resource, verbs));
    match reviews.buffered(8).try_collect::<Vec<_>>().await {
        Err(error) => node.unknown(cannot("review them", &error)),
        Ok(lacking) if lacking.iter().all(Option::is_none) => node.is(State::Ok),
        Ok(lacking) => {
            node.is(State::Failed).remedy("apply what `bumper rbac` prints").with(lacking.into_iter().flatten())
        }
    }
}

struct Reviewer<'a> {
    client: &'a ApiClient,
    home: &'a str,
    account: Option<&'a str>,
}

impl Reviewer<'_> {
    async fn lacking(&self, resource: &Resource, verbs: Vec<&str>) -> Result<Option<Node>, Error> {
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
            spec["user"] = format!("system:serviceaccount:{}:{account}", self.home).into();
            spec["groups"] = json!([
                "system:authenticated",
                "system:serviceaccounts",
                format!("system:serviceaccounts:{}", self.home)
            ]);
        }
        let kind = Kind::guess("authorization.k8s.io/v1", kind);
        Ok(self.client.create(&kind, "", &json!({"spec": spec})).await?.0["status"]["allowed"] == true)
    }
}
