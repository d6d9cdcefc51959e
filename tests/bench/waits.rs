//! The waits that bumper keeps on purpose end on time. The tests only check that they do not end early.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::Options;
use crate::bed::APPS;
use crate::fixtures::{SHARED, deployment, fresh_value};
use crate::floor::MODELS;
use crate::observer::Observer;
use crate::report::{Row, Target, Unit};
use crate::support::{DEPLOYMENT, MODEL, Namespace, With, rule};
use crate::world::World;

/// The time between two of the changes that keep an object from being quiet.
const GAP: Duration = Duration::from_millis(200);

pub fn run(options: &Options) -> [Row; 3] {
    let models = rule().with(json!({"quiet": "1h"}));
    let workloads = json!({"preset": "workloads", "annotations": ["reloader"], "quiet": "0s"});
    let mut world = World::new(options, &json!({"rules": [models, workloads]}), 1);
    let deployments = DEPLOYMENT.path(APPS);
    let period = json!({"metadata": {"annotations": {"deployment.reloader.stakater.com/pause-period": "2s"}}});
    world.bed.plane.install(MODEL);
    world.bed.create(&deployments, [deployment("web", &[SHARED]).with(period)]);
    world.install(&deployments, "/metadata/annotations/seen.bumper.dev~1workloads");
    let (bed, _bumper) = (&world.bed, world.start());

    let row = |name: &str, observer: &Observer, start: Instant, meanwhile: &dyn Fn()| {
        let end = loop {
            meanwhile();
            if let Some(end) = observer.take_now().last() {
                break end;
            }
            assert!(start.elapsed() < options.limit(), "the wait does not end");
            std::thread::sleep(GAP);
        };
        Row::new(name, Unit::Seconds, Target::AtMost(3.0), (end - start).as_secs_f64())
    };
    let records = Observer::start(bed, MODELS, "/metadata/annotations/seen.bumper.dev~1models");
    let create = |name| {
        let start = Instant::now();
        bed.create(&MODEL.path(APPS), [MODEL.dependent(name, &[SHARED])]);
        start
    };
    let restless = Namespace { plane: bed.plane.clone(), name: APPS.into() }.object(MODEL, "restless");
    let templates = Observer::start(bed, &deployments, "/spec/template");
    let edit = || bed.edit(SHARED, &fresh_value());
    [
        row("Bump under a pause period of 2 s, while the edits go on", &templates, Instant::now(), &edit),
        row("Adoption under a quiet of an hour", &records, create("still"), &|| ()),
        row("Adoption of a dependent that keeps changing", &records, create("restless"), &|| restless.touch()),
    ]
}
