//! Finds out from the Lease whether a controller is running. One without `--leader-elect` has no Lease, and cannot be seen.

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};

use crate::{
    admin::{
        install::ConfigSource,
        session::Session,
        tree::{Node, State, cannot},
    },
    k8s::{Error, lease},
};

pub async fn explain(session: &Session) -> Node {
    let node = Node::new("controller");
    let Some(controller_namespace) = &session.controller_namespace else {
        if session.is_assumed() {
            return node.unknown("you may not read its config, which shows its namespace");
        }
        return node.unknown("its namespace is not known").remedy("pass --controller-namespace");
    };
    let stopped = |node: Node, why: &str| {
        node.is(State::NotRunning)
            .detail(format!(
                "no controller is running with --leader-elect, as the Lease {controller_namespace}/{} {why}",
                lease::NAME
            ))
            .remedy(format!(
                "look at the pods in the namespace {controller_namespace}; changes are delivered once it is back"
            ))
    };
    match live_leader(session, controller_namespace).await {
        Ok(Some(holder)) => node.is(State::Running).detail(format!("{holder} leads")),
        Ok(None) => stopped(node, "is released or has expired"),
        // The chart always passes `--leader-elect`.
        Err(error) if error.is_not_found() && matches!(session.config_source, ConfigSource::Installed(_)) => {
            stopped(node, "does not exist")
        }
        Err(error) if error.is_not_found() => node
            .is(State::NotFound)
            .detail(format!(
                "the namespace {controller_namespace} has no Lease, but a controller may be running without --leader-elect"
            ))
            .remedy("if it runs in another namespace, pass --controller-namespace"),
        Err(error) => node.unknown(cannot(&format!("read the Lease {controller_namespace}/{}", lease::NAME), &error)),
    }
}

/// Returns the name of the pod that holds the Lease, if that pod is still renewing it.
async fn live_leader(session: &Session, controller_namespace: &str) -> Result<Option<String>, Error> {
    let first = lease::get(&session.client, controller_namespace).await?;
    if holder_pod(&first).is_none() || was_just_renewed(&first) {
        return Ok(holder_pod(&first));
    }
    // The renewal may only look old because our clock differs from the leader's. A live leader renews while we wait.
    tokio::time::sleep(lease::RENEW_INTERVAL * 3 / 2).await;
    let second = lease::get(&session.client, controller_namespace).await?;
    let was_renewed = second.spec != first.spec;
    Ok(if was_renewed { holder_pod(&second) } else { None })
}

/// Returns the holder's pod name, which is its identity without the random suffix.
fn holder_pod(lease: &Lease) -> Option<String> {
    let identity = lease::holder(lease)?;
    Some(identity.rsplit_once('_').map_or(identity, |(pod, _)| pod).into())
}

fn was_just_renewed(lease: &Lease) -> bool {
    let Some(renewed) = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref()) else { return false };
    Timestamp::now().duration_since(renewed.0).unsigned_abs() < lease::RENEW_INTERVAL * 2
}
