//! An admission webhook hangs for one namespace, and a bump, a copy and an Event in another must not wait for it.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::bed::APPS;
use crate::fixtures::{Batch, SHARED, configmap, fresh_value, mirror, original, propagations};
use crate::floor::BUMPS;
use crate::observer::Observer;
use crate::report::{Row, Target, Unit, median, time};
use crate::support::{CONFIGMAP, MIRROR, MODEL, Namespace, PROPAGATION, rule};
use crate::world::World;
use crate::{Options, progress};

/// The namespace whose writes hang.
const STUCK: &str = "stuck";

/// Samples without the webhook.
const ALONE: usize = 3;

/// Samples with the webhook, and the time between them. They go on past the 10 s after which the API server fails
/// the hanging writes, and so they also meet bumper's retries.
const BESIDE: usize = 24;
const GAP: Duration = Duration::from_millis(500);

/// A sample that takes this long has missed its target by far, and ends its case.
const GIVE_UP: Duration = Duration::from_secs(15);

struct Case {
    name: String,
    /// The resource whose writes hang.
    resource: &'static str,
    /// The namespace and name of the ConfigMap whose edit causes those writes.
    trigger: (&'static str, &'static str),
    /// The ConfigMap in [`APPS`] that is edited for the sample with this number.
    source: fn(usize) -> String,
    /// The objects, and the part of each, that show the edit's effect.
    path: &'static str,
    pointer: &'static str,
}

pub fn hanging_webhook(options: &Options) -> Vec<Row> {
    // Even a trial needs more writes than bumper has permits.
    let writes = options.size(100).max(20);
    progress(format!("setting up a namespace with {writes} dependents and {writes} propagations"));
    let (world, stuck) = two_tenants(options, writes);
    let cases = [
        Case {
            name: format!("Delay of a bump, while {writes} hang in another namespace"),
            resource: MODEL.plural,
            trigger: (STUCK, SHARED),
            source: own_source,
            path: "/apis/example.com/v1/namespaces/apps/models",
            pointer: BUMPS.pointer,
        },
        Case {
            name: format!("Delay of a Mirror's copy, while those of {writes} propagations hang"),
            resource: CONFIGMAP.plural,
            trigger: (APPS, "original"),
            source: |_| SHARED.to_owned(),
            path: "/api/v1/namespaces/mirrored/configmaps",
            pointer: "/data/value",
        },
        Case {
            name: format!("Delay of an Event, while {writes} hang in another namespace"),
            resource: "events",
            trigger: (STUCK, SHARED),
            source: own_source,
            path: "/apis/events.k8s.io/v1/namespaces/apps/events?fieldSelector=regarding.kind%3DModel",
            pointer: "/metadata/resourceVersion",
        },
    ];
    cases.into_iter().map(|case| case.measure(&world, &stuck)).collect()
}

/// Each sample has a source and a dependent of its own, so that its Event is no repeat of an earlier one.
fn own_source(sample: usize) -> String {
    Batch::small(ALONE + BESIDE).name(sample)
}

fn two_tenants(options: &Options, writes: usize) -> (World<'_>, Namespace) {
    let world = World::that_copies(options, &json!([rule()]), 0);
    let bed = &world.bed;
    bed.plane.install(MODEL);
    let model = |index: usize, source: &str| MODEL.dependent(&format!("model-{index}"), &[source]);

    bed.plane.namespace_named("mirrored");
    bed.create(&CONFIGMAP.path(APPS), Batch::small(ALONE + BESIDE).objects().chain([original("original")]));
    bed.create(&MODEL.path(APPS), (0..ALONE + BESIDE).map(|sample| model(sample, &own_source(sample))));
    bed.create(&MIRROR.path(""), [mirror(SHARED, &json!({"namespaces": ["mirrored"]}))]);

    let stuck = bed.plane.namespace_named(STUCK);
    bed.create(&CONFIGMAP.path(STUCK), [configmap(SHARED, 1000)]);
    bed.create(&MODEL.path(STUCK), (0..writes).map(|index| model(index, SHARED)));
    bed.create(&PROPAGATION.path(STUCK), propagations(0..writes));
    (world, stuck)
}

impl Case {
    /// Each case has a new bumper, which has yet to learn that the namespace is slow.
    fn measure(self, world: &World<'_>, stuck: &Namespace) -> Row {
        let bed = &world.bed;
        let (bumper, _) = world.start();
        let observer = Observer::start(bed, self.path, self.pointer);
        let sample = |number| {
            let start = Instant::now();
            bed.edit(&(self.source)(number), &fresh_value());
            let arrival = observer.take(1, GIVE_UP).last();
            std::thread::sleep(GAP);
            arrival.map(|arrival| (arrival - start).as_secs_f64())
        };
        let alone: Vec<_> = (0..ALONE).map(|number| sample(number).expect("an effect without the webhook")).collect();
        let alone = median(&alone);

        let webhook = stuck.hanging_webhook(&[self.resource]);
        let (namespace, trigger) = self.trigger;
        bed.admin.send_all([bed.edit_call(namespace, trigger, &fresh_value())]);
        webhook.wait_for_calls(1);
        let samples = world.options.runs(BESIDE);
        let beside: Option<Vec<_>> = (ALONE..ALONE + samples).map(sample).collect();
        let calls = webhook.calls();
        drop(bumper);
        webhook.heal();

        let (worst, detail) = match beside.and_then(|times| times.into_iter().reduce(f64::max)) {
            Some(worst) => (worst, format!("{} at worst in {samples} edits", time(worst))),
            None => (GIVE_UP.as_secs_f64(), format!("given up after {GIVE_UP:?}")),
        };
        Row::new(self.name, Unit::Seconds, Target::AtMost(1.0), (worst - alone).max(0.0))
            .detail(format!("{detail}, against {} alone; {calls} writes hung", time(alone)))
    }
}
