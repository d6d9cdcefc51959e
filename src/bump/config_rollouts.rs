//! Sends the requests that keep the ConfigRollouts up to date. The engine says which, and only one at a time for each.

use std::sync::Arc;

use tokio::time::sleep;

use super::{
    Bumper,
    engine::staging::{RolloutRequest, RolloutResponse, storage::Action},
    model::config_rollout,
};
use crate::k8s::{
    Error,
    backoff::{Backoff, fit},
};

impl Bumper {
    pub(super) async fn serve_rollout(self: Arc<Self>, request: RolloutRequest) {
        // The bumps of a whole change wait for this request, so its backoff stays as short as that of a list. It comes
        // before the GET that follows each failure, as a write that waited would be out of date again.
        let delay =
            request.failures.checked_sub(1).and_then(|retry| Backoff::WATCH.delays().nth(retry.min(10) as usize));
        if let Some(delay) = delay.filter(|_| matches!(request.action, Action::Get)) {
            sleep(delay).await;
        }
        let ticket = self.limits.rollout_ticket(&request).await;
        let permit = self.context.bump_permits.acquire(&request.source.namespace).await;
        let sent_tick = self.engine.lock().begin_request();
        let may_write = permit.is_some() && self.context.leadership.is_held();
        let result = if may_write { self.send_rollout_request(&request).await } else { Ok(RolloutResponse::Failed) };
        drop(permit);

        let response = match result {
            Ok(response) => response,
            Err(error) => {
                self.reporter.rollout_not_stored(&request, &error);
                sleep(fit(std::time::Duration::ZERO, &error)).await;
                RolloutResponse::Failed
            }
        };
        let has_failed = self.update_engine(|engine, now| engine.hand_back_rollout(&request, sent_tick, response, now));
        if let Some(ticket) = ticket.filter(|_| has_failed) {
            ticket.forfeit();
        }
    }

    async fn send_rollout_request(&self, request: &RolloutRequest) -> Result<RolloutResponse, Error> {
        if self.context.dry_run {
            return Ok(RolloutResponse::NotSent);
        }
        let (client, kind, namespace, name) =
            (&self.context.client, config_rollout::kind(), &request.source.namespace, &request.name);
        let result = match &request.action {
            Action::Get => client.get(&kind, namespace, name).await.map(RolloutResponse::Object),
            Action::Create(object) => {
                return client.create(&kind, namespace, object).await.map(RolloutResponse::Object);
            }
            Action::PatchStatus(patch) => {
                return client.patch_status(&kind, namespace, name, patch).await.map(RolloutResponse::Object);
            }
            Action::Delete { uid, resource_version } => {
                client.delete(&kind, namespace, name, uid, resource_version).await.map(|_| RolloutResponse::Absent)
            }
        };
        result.or_else(|error| if error.code() == Some(404) { Ok(RolloutResponse::Absent) } else { Err(error) })
    }
}
