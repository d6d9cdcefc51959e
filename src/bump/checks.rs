//! Asks Prometheus the checks of staged rollouts. The engine says when, and has one question open for each member.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{Bumper, engine::staging::CheckRequest, model::place::RolloutId};
use crate::{base::weak_map::WeakMap, telemetry::promql};

const MAX_IN_FLIGHT: usize = 16;
/// So a step with hundreds of members leaves room for the other rollouts.
const MAX_IN_FLIGHT_PER_ROLLOUT: usize = 4;

pub struct QueryPermits {
    shared: Semaphore,
    by_rollout: WeakMap<RolloutId, Semaphore>,
}

impl Default for QueryPermits {
    fn default() -> Self {
        Self { shared: Semaphore::new(MAX_IN_FLIGHT), by_rollout: WeakMap::default() }
    }
}

impl Bumper {
    pub(super) async fn serve_checks(self: Arc<Self>, request: CheckRequest) {
        let Some(prometheus) = &self.watch_plan.config.prometheus else { return };
        let QueryPermits { shared, by_rollout } = &self.query_permits;
        let own = by_rollout.get(&request.rollout, || Semaphore::new(MAX_IN_FLIGHT_PER_ROLLOUT));
        let _permits = (own.acquire().await, shared.acquire().await);

        let mut readings = Vec::new();
        for check in self.watch_plan.rule(request.member.target).checks() {
            if !self.engine.lock().rollouts().awaits(&request) {
                return;
            }
            let (subject, time) = (&request.question.subject, request.question.time);
            let reading = check.read(promql::query(prometheus, &check.query_for(subject), time).await);
            tracing::debug!(
                subject.namespace,
                subject.name,
                is_before_bump = time.is_some(),
                result = reading.text(),
                "checked"
            );
            readings.push(reading);
        }
        if let Some(worst) = readings.into_iter().max() {
            self.update_engine(|engine, _| engine.hand_back_check(&request, worst));
        }
    }
}
