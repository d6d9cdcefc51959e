//! Asks the API server, through access reviews, which of the rights that a config needs are missing.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};

use crate::{
    admin::{
        install::{self, ConfigSource},
        rbac::{Resource, Rights},
        session::Session,
        tree::{Node, State, cannot},
    },
    base::object::Kind,
    bump::model::watch_plan::WatchPlan,
    k8s::{ApiClient, Error, decode},
};

/// Checks the rights of the ServiceAccount `account`. Without one, it checks those of the installed bumper's
/// ServiceAccount, and if bumper is not installed, the user's own.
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

    // The chart always turns leader election on, but a user who runs bumper from a terminal seldom does.
    let rights = Rights::of(&WatchPlan::new(session.config.clone()), controller_namespace, account.is_some());
    let reviewer = AccessReviewer { client, controller_namespace, account: account.as_deref() };
    let reviews = stream::iter(rights.iter()).map(|(resource, verbs)| reviewer.missing(resource, verbs));
    match reviews.buffered(8).try_collect::<Vec<_>>().await {
        Err(error) => node.unknown(cannot("review these rights", &error)),
        Ok(missing) if missing.iter().all(Option::is_none) => node.is(State::Ok),
        Ok(missing) => {
            let denied = rights.iter().zip(&missing).filter(|(_, missing)| missing.is_some());
            let namespaces = denied.filter_map(|((resource, _), _)| resource.namespace.as_deref()).collect();
            let node = node.is(State::Failed).with(absent_namespaces(client, namespaces).await);
            node.remedy("apply what `bumper rbac` prints").with(missing.into_iter().flatten())
        }
    }
}

/// Returns a node for each of these namespaces that is known not to exist. No Role can be applied there.
async fn absent_namespaces(client: &ApiClient, namespaces: BTreeSet<&str>) -> Vec<Node> {
    let mut nodes = Vec::new();
    for namespace in namespaces {
        if client.get(&Kind::namespace(), "", namespace).await.is_err_and(|error| error.is_not_found()) {
            let node = Node::new(format!("namespace {namespace}")).is(State::Missing).detail("it does not exist");
            nodes.push(node.remedy("create it, or take it out of the config"));
        }
    }
    nodes
}

struct AccessReviewer<'a> {
    client: &'a ApiClient,
    controller_namespace: &'a str,
    account: Option<&'a str>,
}

impl AccessReviewer<'_> {
    /// Returns a node that lists the denied verbs, or `None` if all are allowed.
    async fn missing(&self, resource: &Resource, verbs: Vec<&str>) -> Result<Option<Node>, Error> {
        let mut denied = Vec::new();
        for verb in verbs {
            if !self.allows(resource, verb).await? {
                denied.push(verb);
            }
        }
        Ok((!denied.is_empty()).then(|| Node::new(resource.to_string()).is(State::Missing).detail(denied.join(", "))))
    }

    /// Asks whether one verb is allowed. An access review is a POST, but the server stores nothing.
    async fn allows(&self, resource: &Resource, verb: &str) -> Result<bool, Error> {
        let (plural, subresource) = resource.plural.split_once('/').unwrap_or((&resource.plural, ""));
        let resource_attributes = Some(ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(resource.group.clone()),
            resource: Some(plural.into()),
            subresource: Some(subresource.into()),
            namespace: resource.namespace.as_deref().map(String::from),
            name: resource.name.map(String::from),
            ..ResourceAttributes::default()
        });
        let status = if let Some(account) = self.account {
            let namespace = self.controller_namespace;
            let groups = vec![
                "system:authenticated".into(),
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{namespace}"),
            ];
            let spec = SubjectAccessReviewSpec {
                resource_attributes,
                user: Some(format!("system:serviceaccount:{namespace}:{account}")),
                groups: Some(groups),
                ..SubjectAccessReviewSpec::default()
            };
            self.submit(SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?.status
        } else {
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..SelfSubjectAccessReviewSpec::default() };
            self.submit(SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() }).await?.status
        };
        Ok(status.is_some_and(|status| status.allowed))
    }

    /// Sends a review, and returns it with the status that the server has filled in.
    async fn submit<R>(&self, review: R) -> Result<R, Error>
    where
        R: k8s_openapi::Resource + serde::Serialize + serde::de::DeserializeOwned,
    {
        let kind = Kind::new(R::API_VERSION, R::KIND, R::URL_PATH_SEGMENT);
        decode(&self.client.create(&kind, "", &review).await?)
    }
}
