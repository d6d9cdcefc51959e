//! Gates under the real Deployment controller, with simulated pods.

mod by_hand;
mod checks;
mod with_prometheus;

use crate::pins::with_controllers::plane;
use crate::staging::wait_for_rollout;
use crate::support::receiver::{Answer, Receiver};
use crate::support::workload::*;
use crate::support::*;

/// Deployments that run with the ConfigMap `app`, and a bumper that has adopted them. They rank in their order here.
struct Scene {
    app: Object,
    webs: Vec<Object>,
    bumper: Bumper,
}

impl Scene {
    /// `rule` is merged into the staged rule, and `config` into the config.
    fn new(count: usize, rule: Value, config: Value) -> Self {
        let ns = plane().namespace();
        let app = ns.configmap("app");
        let webs: Vec<_> = (0..count).map(|n| deployment(&ns, &format!("web-{n}"), auto(), pod_using("app"))).collect();
        for web in &webs {
            web.wait_for_pods(&["first"]);
        }
        let staged =
            json!({"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s", "rollout": {"soak": "1s"}});
        let bumper = ns.bumper().config(json!({"rules": [staged.with(rule)]})).config(config).start();
        for web in &webs {
            web.wait_for_record();
        }
        Self { app, webs, bumper }
    }

    fn counters(&self) -> Vec<i64> {
        self.webs.iter().map(Object::counter).collect()
    }

    fn restart(self) -> Self {
        Self { bumper: self.bumper.kill().start(), ..self }
    }

    #[track_caller]
    fn wait_for(&self, fields: Value) -> Value {
        wait_for_rollout(&self.app, fields)
    }
}

fn notify(chat: &Receiver) -> Value {
    json!({"notify": [{"urlFile": chat.url_file, "format": "cloudevents"}]})
}
