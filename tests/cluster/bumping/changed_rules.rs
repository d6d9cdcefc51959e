//! A change that is still owed outlives a change of the rule.

use crate::support::cli::states;
use crate::support::*;

const HELD: &str = r#"bumper_pending{state="held"}"#;

#[test]
fn a_held_change_arrives_once_after_a_change_of_content() {
    for (before, after) in [("data", "all"), ("all", "data")] {
        let ns = Namespace::new();
        let (app, _db) = (ns.configmap("app"), ns.configmap("db"));
        let (web, steady) = (ns.model("web", &["app"]), ns.model("steady", &["db"]));
        web.annotate("bumper.dev/pause", "true");
        let bumper = ns.bumper().rule(json!({"content": before})).start();
        let version = web.version();
        app.edit();
        bumper.wait_for_metric(HELD, 1);
        let cli = bumper.cli().rule(json!({"content": after}));
        let setup = bumper.stop();
        assert_eq!(web.version(), version, "holding a bump writes nothing");
        assert!(states(&cli.json("status")).contains(&"web: held".into()));
        assert_mentions(&cli.run("explain model/web").expect(0).stdout, &["configmap/app: changed"]);

        let bumper = setup.rule(json!({"content": after})).start();
        bumper.expect_counters(&[(&web, 0), (&steady, 0)]);
        web.annotate("bumper.dev/pause", Value::Null);

        bumper.expect_counters(&[(&web, 1), (&steady, 0)]);
    }
}
