//! What people do to the cluster, and how they have configured bumper.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::forger;
use crate::{
    base::object::Update,
    bump::engine::tests::bed::{DEPENDENTS, RECORD, SOURCES, Server, counter_of, rule},
    bump::model::watch_plan::WatchPlan,
    config::Config,
};

pub const SOURCE_NAMES: [&str; 3] = ["a", "b", "c"];
const APP_NAMES: [&str; 2] = ["x", "y"];

#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent coin toss")]
pub struct Setting {
    pub style: Style,
    pub bump_on_delete: bool,
    pub ordered: bool,
    /// Whether one source gets all the attention, and comes and goes a lot.
    pub churn: bool,
    /// Whether a tenant keeps editing the record of an app of its own.
    pub has_forger: bool,
    /// Whether the sources are in an etcd of their own. Their versions then say nothing about order, whatever the config says.
    pub is_split: bool,
    /// Whether the rule's `content` changes between the rounds.
    pub changes_content: bool,
}

/// How a dependent refers to its sources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Names,
    Everything,
    Workload { optional: bool },
}

impl Setting {
    pub fn random(rng: &mut Rng) -> Self {
        let styles =
            [Style::Names, Style::Everything, Style::Workload { optional: true }, Style::Workload { optional: false }];
        let ordered = rng.u8(..5) > 0;
        Self {
            style: styles[rng.usize(..4)],
            bump_on_delete: rng.u8(..3) == 0,
            ordered,
            is_split: !ordered && rng.bool(),
            changes_content: rng.u8(..4) == 0,
            churn: rng.u8(..3) == 0,
            has_forger: rng.u8(..3) == 0,
        }
    }

    /// The timing is random too, as it must make no difference to the oracle.
    pub fn watch_plan(self, rng: &mut Rng) -> Arc<WatchPlan> {
        let sources = match self.style {
            Style::Names => "",
            Style::Everything => "sources: [{kind: ConfigMap, selector: '!other'}],",
            Style::Workload { .. } => "sources: [], podTemplate: $.spec.template,",
        };
        let on_delete = if self.bump_on_delete { "bump" } else { "ignore" };
        let (quiet, pace) = ([0, 0, 2][rng.usize(..3)], [0, 0, 30][rng.usize(..3)]);
        let content = if self.changes_content && rng.bool() { "all" } else { "data" };
        let rule =
            rule(&format!("{sources} content: {content}, onDelete: {on_delete}, quiet: {quiet}s, perMinute: {pace}"));
        let config = format!("orderedVersions: {}\n{rule}", self.ordered || self.is_split);
        Arc::new(WatchPlan::new(Config::parse(config.as_bytes()).unwrap()))
    }
}

pub struct Users {
    pub setting: Setting,
    /// The last value given out. Most edits take a new one.
    fresh: u32,
    /// What each source has held.
    past: [Vec<u32>; SOURCE_NAMES.len()],
}

impl Users {
    pub fn new(setting: Setting) -> Self {
        Self { setting, fresh: 0, past: Default::default() }
    }

    pub fn populate(&mut self, server: &mut Server, rng: &mut Rng) {
        (0..2).for_each(|source| self.edit(source, server));
        self.refer(APP_NAMES[0], server, rng);
        if self.setting.has_forger {
            self.refer(forger::APP, server, rng);
        }
    }

    pub fn act(&mut self, server: &mut Server, rng: &mut Rng) {
        let (at, app) = (rng.usize(..SOURCE_NAMES.len()), APP_NAMES[rng.usize(..APP_NAMES.len())]);
        let at = if self.setting.churn { SOURCE_NAMES.len() - 1 } else { at };
        let source = SOURCE_NAMES[at];
        self.fresh += 1;
        match rng.u8(..24) {
            0..4 if self.setting.churn => server.delete(SOURCES, source),
            0..8 => self.edit(at, server),
            // Undoes an edit, or brings a deleted source back.
            8..11 => {
                if let Some(value) = self.past[at].iter().rev().take(2).nth(rng.usize(..2)) {
                    server.set(source, &value.to_string());
                }
            }
            // The oracle does not know when an annotation counts as content.
            11 if self.setting.changes_content => {}
            11 if server.get(SOURCES, source).is_some() => {
                server.annotate(SOURCES, source, "n", self.fresh.to_string());
            }
            11..14 => server.delete(SOURCES, source),
            _ if server.get(DEPENDENTS, app).is_none() => self.refer(app, server, rng),
            14..16 => self.refer(app, server, rng),
            16 => server.delete(DEPENDENTS, app),
            17 => server.annotate(DEPENDENTS, app, RECORD, Value::Null),
            18..20 => server.annotate(DEPENDENTS, app, "bumper.dev/pause", (rng.u8(..3) == 0).to_string()),
            20..22 if matches!(self.setting.style, Style::Workload { .. }) => {
                server.apply(DEPENDENTS, app, json!({"spec": {"template": {"spec": {"hostname": self.fresh}}}}));
            }
            _ => _ = server.apply(DEPENDENTS, app, json!({"status": {"observedGeneration": self.fresh}})),
        }
    }

    pub fn edit(&mut self, at: usize, server: &mut Server) {
        self.fresh += 1;
        self.past[at].push(self.fresh);
        server.set(SOURCE_NAMES[at], &self.fresh.to_string());
    }

    /// Creates a dependent, or gives it other sources.
    fn refer(&self, app: &str, server: &mut Server, rng: &mut Rng) {
        let count = if self.setting.style == Style::Everything { SOURCE_NAMES.len() } else { rng.usize(1..=2) };
        let mut uses = rng.choose_multiple(SOURCE_NAMES, count);
        uses.sort_unstable();
        let mut object = json!({"spec": {"uses": uses}});
        if let Style::Workload { optional } = self.setting.style {
            let from: Vec<_> =
                uses.iter().map(|it| json!({"configMapRef": {"name": it, "optional": optional}})).collect();
            object["metadata"] = json!({"annotations": {"bumper.dev/auto": "true"}});
            object["spec"]["template"] = json!({"spec": {"containers": [{"envFrom": from}]}});
        }
        server.apply(DEPENDENTS, app, object);
    }
}

/// One line of a failing history.
pub fn describe(update: &Update) -> String {
    match update {
        Update::Applied(it) if it.0["spec"].is_null() => format!("{} {} = {}", it.version().0, it.name(), it.0["data"]),
        Update::Applied(it) if !it.0["spec"]["source"].is_null() => {
            let [phase, step, failed] = ["phase", "step", "failedDependents"].map(|field| &it.0["status"][field]);
            format!("{} {} is {phase} in step {step}, failed {failed}", it.version().0, it.name())
        }
        Update::Applied(it) => {
            let (spec, annotations) = (&it.0["spec"], it.annotations());
            let (rollout, counter) = (&spec["template"]["spec"], counter_of(it));
            let counts =
                ["replicas", "updatedReplicas", "availableReplicas"].map(|count| it.0["status"][count].to_string());
            let (hostname, image) = (&rollout["hostname"], &rollout["containers"][0]["image"]);
            let rollout = format!(
                "{hostname} {image}, {} of {} pods, frozen {}",
                counts.join("/"),
                spec["replicas"],
                spec["paused"]
            );
            let (paused, record) =
                (annotations.is_true("bumper.dev/pause"), annotations.get(RECORD).unwrap_or("no record"));
            format!(
                "{} {} uses {}, rollout {rollout}, paused {paused}, counter {counter}, {record}",
                it.version().0,
                it.name(),
                spec["uses"]
            )
        }
        Update::Deleted(it) => format!("{} {} deleted", it.version().0, it.name()),
        _ => String::new(),
    }
}
