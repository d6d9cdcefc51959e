//! The same faults on an untidy cluster: each app has several sources, pods are pending and drained, apps scale and have
//! releases, and people pause, undo and restart them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{APPS, Bug, DEPENDENTS, Deployments, ROLLOUTS, SOURCES, Server, Violation, World, seeds};
use crate::{
    base::pins::Pins,
    bump::{engine::tests::deployments::Pod, model::outcome::Outcome},
};

const BAD: &str = "crash";

/// Counts the apps that bumper has given a bad change. It looks only at their counters and their pods.
#[derive(Default)]
pub struct Oracle {
    /// The counter of each app that served when the bad edit was made, until that app is bumped or gets the edit otherwise.
    untouched: BTreeMap<String, u32>,
    bumped: BTreeSet<String>,
    /// The apps that someone has paused, undone or scaled to zero. Another may take the place of each.
    withdrawn: BTreeSet<String>,
    /// The apps all of whose pods were pinned when the bad edit was made.
    pinned: BTreeSet<String>,
}

impl Oracle {
    pub fn watch_over(&mut self, server: &Server, deployments: &Deployments) -> Result<(), Violation> {
        let has_bad_pod = |name: &String| deployments.apps[name].pods.iter().any(|pod| pod.has(BAD));
        let bumped = self.untouched.extract_if(.., |name, before| server.counter(name) > *before);
        self.bumped.extend(bumped.map(|(name, _)| name));
        if self.untouched.keys().any(|name| self.pinned.contains(name) && has_bad_pod(name)) {
            return Err(Violation::BeforeItsTurn);
        }
        let mut pins = deployments.apps.values().flat_map(|app| &app.pods).map(Pod::pins);
        if pins.any(|pins| pins.missing_from(&Pins::default()).any(|pin| !server.revisions.contains_key(&pin))) {
            return Err(Violation::MissingRevision);
        }
        self.untouched.retain(|name, _| !has_bad_pod(name));
        let harmed = self.bumped.difference(&self.withdrawn).filter(|name| has_bad_pod(name));
        if harmed.count() > 1 { Err(Violation::TooMany) } else { Ok(()) }
    }
}

/// All share `cm`, half of them also `half`, and two have a source of their own.
fn sources_of(app: &str) -> Vec<&str> {
    match app {
        "u" | "x" => vec!["cm", app],
        "v" | "w" | "z" => vec!["cm", "half"],
        _ => vec!["cm"],
    }
}

impl World {
    fn play_with_pins(&mut self) -> Result<(), Violation> {
        self.settle()?;
        for name in APPS {
            Deployments::set_image(&mut self.server, name, "pinned");
        }
        self.play_untidily()?;

        // Unless someone has undone it, each app must end with what its sources hold.
        for status in
            self.nodes[0].engine.index().statuses().filter(|it| !matches!(it.outcome(), Some(Outcome::Undone(_))))
        {
            let present = |source: &String| self.server.get(SOURCES, source).and_then(|it| it.0["data"]["k"].as_str());
            let mut content = self.deployments.apps[&*status.key.name].live().flat_map(|pod| &pod.content);
            if content.any(|(source, value)| present(source) != Some(value)) {
                return Err(Violation::WrongContent(format!("{}, with {}", status.key.name, status.record().encode())));
            }
        }
        Ok(())
    }

    fn play_untidily(&mut self) -> Result<(), Violation> {
        self.untidy = Some(Oracle::default());
        self.settle()?;
        for round in 0..2 {
            for _ in 0..self.rng.usize(..6) {
                self.disturb();
            }
            self.settle()?;
            if self.rng.bool() {
                let serving = self.deployments.apps.iter().filter(|(_, app)| app.serving().is_some());
                let untouched = serving.map(|(name, _)| (name.clone(), self.server.counter(name))).collect();
                let pinned =
                    self.deployments.apps.iter().filter(|(_, app)| app.pods.iter().all(|pod| !pod.pins().is_empty()));
                let pinned = pinned.map(|(name, _)| name.clone()).collect();
                self.untidy = Some(Oracle { untouched, pinned, withdrawn: self.paused_apps(), ..Oracle::default() });
                self.edit_sources(&format!("{BAD} {round}"));
                self.run_with_faults()?;
            }

            self.untidy = Some(Oracle::default());
            self.edit_sources(&format!("good {round}"));
            self.run_with_faults()?;
            self.tidy_up()?;
        }
        Ok(())
    }

    /// Gives the shared source this value, and some of the others a harmless one, in any order.
    fn edit_sources(&mut self, value: &str) {
        let mut sources = vec!["cm"];
        sources.extend(["half", "u", "x"].into_iter().filter(|_| self.rng.bool()));
        self.rng.shuffle(&mut sources);
        // A bump for another source could start a pod before bumper has heard of the shared one.
        sources.sort_by_key(|source| *source != "cm" && value.contains(BAD));
        for source in sources {
            let harmless = format!("fine {}", self.server.version);
            self.server.set(source, if source == "cm" { value } else { &harmless });
        }
    }

    pub(super) fn disturb(&mut self) {
        let Self { rng, server, deployments, untidy: Some(oracle), .. } = self else { return };
        let (name, stamp) = (APPS[rng.usize(..APPS.len())], server.version.to_string());
        let kind = rng.u8(..9);
        match kind {
            0 => deployments.app(name).lacks_room = rng.bool(),
            1 => Deployments::set_spec(server, name, &json!({"replicas": rng.u8(1..4)})),
            2 => deployments.drain(server, name),
            3 => server.annotate(DEPENDENTS, name, "bumper.dev/pause", rng.bool().to_string()),
            4 => Deployments::set_image(server, name, &format!("v{stamp}")),
            5 => Deployments::set_spec(
                server,
                name,
                &json!({"template": {"metadata": {"annotations": {"restartedAt": stamp}}}}),
            ),
            6 => Deployments::set_spec(server, name, &json!({"paused": rng.bool()})),
            7 => Deployments::set_spec(server, name, &json!({"replicas": 0})),
            _ => deployments.undo(server, name, 1),
        }
        if kind >= 4 {
            oracle.untouched.remove(name);
        }
        if kind >= 6 {
            oracle.withdrawn.insert(name.into());
        }
    }

    fn paused_apps(&self) -> BTreeSet<String> {
        let is_paused =
            |name: &&str| self.server.get(DEPENDENTS, name).is_some_and(|it| it.0["spec"]["paused"] == true);
        APPS.into_iter().filter(is_paused).map(String::from).collect()
    }

    /// Ends every disturbance. Each rollout must then complete, and needs a `resume` only if someone took a member away.
    fn tidy_up(&mut self) -> Result<(), Violation> {
        for name in APPS {
            self.deployments.app(name).lacks_room = false;
            Deployments::set_spec(&mut self.server, name, &json!({"paused": false, "replicas": 1}));
            self.server.annotate(DEPENDENTS, name, "bumper.dev/pause", "false");
        }
        let may_resume = self.untidy.as_ref().is_some_and(|oracle| !oracle.withdrawn.is_empty());
        for _ in 0..=APPS.len() {
            self.settle()?;
            let rollouts =
                self.server.objects.iter().filter(|((of, _), _)| *of == ROLLOUTS).map(|(_, it)| &it.0["status"]);
            let unfinished: Vec<_> = rollouts.filter(|status| status["phase"] != "Complete").cloned().collect();
            let halted = unfinished.iter().find(|status| may_resume && status["phase"] == "Halted");
            match halted.and_then(|status| status["source"]["name"].as_str()) {
                Some(source) => self.server.resume(source, false),
                None if unfinished.is_empty() => return Ok(()),
                None => break,
            }
        }
        Err(Violation::NotComplete)
    }
}

#[test]
fn bumper_gives_a_bad_change_to_one_app_and_every_good_change_completes() {
    for seed in seeds(30) {
        World::with_sources(seed, None, false, sources_of).expect(seed, World::play_untidily);
    }
}

#[test]
fn with_pins_no_pod_gets_a_change_before_its_turn_or_names_a_missing_revision() {
    for seed in seeds(20) {
        World::with_sources(seed, None, true, sources_of).expect(seed, World::play_with_pins);
    }
}

#[test]
fn it_catches_a_pin_that_is_written_before_its_revision() {
    let play = |seed| World::with_sources(seed, Some(Bug::MakesNoRevision), true, sources_of).play_with_pins();
    assert!((0..20).any(|seed| play(seed) == Err(Violation::MissingRevision)));
}
