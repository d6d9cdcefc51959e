//! What 0.2.0 added to the stored formats: a ConfigRollout with a halt, the places in the records, and a Mirror's later
//! fields.

use hyper::Method;

use super::Version;
use super::handover::{start, writes};
use crate::support::workload::{auto, deployment, finish_rollout, pod_using};
use crate::support::*;

/// Three Deployments on the copies of one ConfigMap. Its last edit has broken the first, and is halted.
struct Halt {
    source: Object,
    rollout: Object,
    webs: [Object; 3],
}

impl Halt {
    /// Returns today's bumper, which has taken over from 0.2.0 and has only noted the failure's cause and who waits.
    fn inherited() -> (Self, Bumper) {
        let (release, today, plane) = (Version::release("0.2.0"), Version::today(), Plane::start());
        release.apply_crds(&plane);
        let [home, platform] = ["bumper", "platform"].map(|name| plane.namespace_named(name));
        let teams = ["team-a", "team-b", "team-c"].map(|name| plane.namespace_named(name));
        let source = platform.configmap("shared");
        let rule =
            json!({"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s", "rollout": {"soak": "1s"}});
        let old = copying::setup_with_rules(&home, json!([rule])).binary(&release.binary).start();
        let spec = json!({
            "kind": "ConfigMap",
            "from": {"namespaces": ["platform"], "names": ["shared"]},
            "to": {"namespaces": ["team-*"], "name": "app"},
            "annotations": {"example.com/note": "copied"},
        });
        plane.mirror("shared", spec).wait_for_copies(3);
        let webs = teams.map(|team| deployment(&team, "web", auto(), pod_using("app")));
        for web in &webs {
            web.wait_for_record();
            finish_rollout(web);
        }
        old.settle();

        source.set("bad");
        webs[0].wait_for_counter(1);
        fail_rollout(&webs[0]);
        let name = wait_for("a ConfigRollout", || platform.names(CONFIG_ROLLOUT).pop());
        let halt = Self { source, rollout: platform.object(CONFIG_ROLLOUT, &name), webs };
        halt.wait_for_phase("Halted");
        old.settle_copies();
        halt.expect_counters(&old, [1, 0, 0]);

        let setup = old.stop().binary(&today.binary);
        let stored = halt.rollout.get()["status"].take();
        today.apply_crds(&plane);
        let bumper = start(setup);
        bumper.settle_copies();
        halt.expect_counters(&bumper, [1, 0, 0]);
        // The sentinels that show that bumper has settled have rollouts of their own, in its namespace.
        let is_expected = |write: &String| {
            write.contains(" bumper/")
                || write.starts_with("patch deployments team-")
                || write.starts_with("patch configrollouts")
        };
        assert_eq!(writes(&bumper).into_iter().find(|write| !is_expected(write)), None, "a write after the upgrade");
        let status = halt.rollout.get()["status"].take();
        for field in ["phase", "change", "sourceVersion", "startedAt", "step", "bumped", "waiting", "failed"] {
            assert_eq!(status[field], stored[field], "{field}");
        }
        assert_eq!(bumper.metric("bumper_halted"), 1);
        (halt, bumper)
    }

    #[track_caller]
    fn wait_for_phase(&self, phase: &str) {
        self.rollout.wait_until(&format!("be {phase}"), |rollout| rollout["status"]["phase"] == phase);
    }

    #[track_caller]
    fn expect_counters(&self, bumper: &Bumper, counters: [i64; 3]) {
        bumper.expect_counters(&self.webs.iter().zip(counters).collect::<Vec<_>>());
    }
}

/// Reports that the rollout has passed its deadline, while the old pod still serves.
fn fail_rollout(web: &Object) {
    let path = format!("{}/{}/status", web.kind.path(&web.ns.name), web.name);
    let status = json!({
        "observedGeneration": web.get()["metadata"]["generation"],
        "replicas": 2,
        "conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}],
    });
    web.ns.plane.admin.send(Method::PATCH, &path, Some(&json!({"status": status})));
}

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn a_halt_of_0_2_0_stays_and_its_revert_bumps_only_the_app_that_it_broke() {
    let (halt, bumper) = Halt::inherited();

    halt.source.set("first");

    halt.webs[0].wait_for_counter(2);
    bumper.settle_copies();
    halt.expect_counters(&bumper, [2, 0, 0]);
}

#[test]
#[ignore = "needs the releases: make test-upgrade"]
fn a_halt_of_0_2_0_can_be_resumed() {
    let (halt, bumper) = Halt::inherited();

    bumper.cli().run("resume configmap/shared -n platform --all").expect(0);

    halt.webs.iter().for_each(|web| web.wait_for_counter(1));
    halt.expect_counters(&bumper, [1, 1, 1]);
}
