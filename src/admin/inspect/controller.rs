//! Whether a controller is running, as far as its Lease shows.

use k8s_openapi::jiff::Timestamp;

use super::{
    Session,
    install::ConfigSource,
    tree::{Node, State, cannot},
};
use crate::{
    base::object::Object,
    k8s::{Error, lease},
};

pub async fn explain(session: &Session) -> Node {
    let node = Node::new("controller");
    let Some(controller_namespace) = &session.controller_namespace else {
        return node.unknown("its namespace is not known").remedy("pass --controller-namespace");
    };
    let stopped = |node: Node, why: &str| {
        node.is(State::NotRunning)
            .detail(format!("no controller is running, as the Lease {controller_namespace}/{} {why}", lease::NAME))
            .remedy(format!("kubectl -n {controller_namespace} get pods; changes are delivered once it is back"))
    };
    match holder(session, controller_namespace).await {
        Ok(Some(holder)) => node.is(State::Running).detail(format!("{holder} leads")),
        Ok(None) => stopped(node, "is released or has expired"),
        Err(error) if error.is_not_found() && matches!(session.config_source, ConfigSource::Installed(_)) => {
            stopped(node, "does not exist")
        }
        Err(error) if error.is_not_found() => node
            .is(State::NotFound)
            .detail(format!(
                "no controller is running in the namespace {controller_namespace}, unless without --leader-elect"
            ))
            .remedy("start it, or pass --controller-namespace"),
        Err(error) => node.unknown(cannot(&format!("read the Lease {controller_namespace}/{}", lease::NAME), &error)),
    }
}

async fn holder(session: &Session, controller_namespace: &str) -> Result<Option<String>, Error> {
    let kind = lease::kind();
    let first = session.client.get(&kind, controller_namespace, lease::NAME).await?;
    if held_by(&first).is_none() || is_fresh(&first) {
        return Ok(held_by(&first));
    }
    // Our clock may be ahead of the leader's. If it lives, it renews while we watch.
    tokio::time::sleep(lease::RENEW_INTERVAL * 3 / 2).await;
    let second = session.client.get(&kind, controller_namespace, lease::NAME).await?;
    Ok(held_by(&second).filter(|_| second.0["spec"] != first.0["spec"]))
}

/// The pod, without the suffix that tells its processes apart.
fn held_by(lease: &Object) -> Option<String> {
    let identity = lease.0["spec"]["holderIdentity"].as_str().filter(|identity| !identity.is_empty())?;
    Some(identity.rsplit_once('_').map_or(identity, |(pod, _)| pod).into())
}

fn is_fresh(lease: &Object) -> bool {
    let renewed = lease.0["spec"]["renewTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    renewed.is_some_and(|renewed| Timestamp::now().duration_since(renewed).unsigned_abs() < lease::RENEW_INTERVAL * 2)
}
