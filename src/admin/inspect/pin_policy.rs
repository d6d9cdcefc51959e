//! Looks for the admission policy without which pins have no effect.

use crate::{
    admin::{
        session::Session,
        tree::{Node, State, cannot},
    },
    k8s::{Error, Query, discovery},
    revisions::policy,
};

pub async fn check(session: &Session) -> Node {
    let node = Node::new("admission policy for pins");
    match look_for(session).await {
        Ok(Some((_, true))) => node.is(State::Ok),
        Ok(Some((version, false))) => node
            .is(State::Failed)
            .detail("it or its binding is not installed, so pods read their ConfigMaps themselves")
            .fix(session.commands.install(if version == policy::VERSIONS[0] {
                &["policy"]
            } else {
                &["policy", "--beta"]
            })),
        Ok(None) => node.is(State::Failed).detail("the cluster serves no MutatingAdmissionPolicy").remedy(
            "use Kubernetes 1.36, or on 1.34 and 1.35 start the API server with \
             `--feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true`",
        ),
        Err(error) => node.unknown(cannot("look for it", &error)),
    }
}

/// Returns the version in which the cluster serves such policies, and whether a binding has ours.
async fn look_for(session: &Session) -> Result<Option<(&'static str, bool)>, Error> {
    for version in policy::VERSIONS {
        let [policies, bindings] = policy::kinds(version).map(|kind| Query::new(kind, None).labelled(policy::SELECTOR));
        if discovery::find(&session.client, version, &policies.kind.name).await?.is_some() {
            let (policies, bindings) =
                (session.client.collect(&policies).await?, session.client.collect(&bindings).await?);
            let is_bound =
                policies.iter().any(|policy| bindings.iter().any(|it| it.0["spec"]["policyName"] == policy.name()));
            return Ok(Some((version, is_bound)));
        }
    }
    Ok(None)
}
