//! Injects the faults. None returns before it has proof that it hit, so the count of faults is a count of hits.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use hyper::Method;

use super::history::Cluster;
use super::schedule::{Round, Trouble};
use super::tenant::Tenant;
use super::world::World;
use crate::support::*;

pub struct Faults<'a> {
    world: &'a World,
    rng: Rng,
    /// The leader comes first.
    replicas: Vec<Bumper>,
    tenant: Tenant,
}

impl<'a> Faults<'a> {
    pub fn new(world: &'a World, replicas: Vec<Bumper>, rng: Rng) -> Self {
        Self { world, rng, replicas, tenant: Tenant::new(&world.home) }
    }

    /// Checks that no replica has died by itself, and finds out which one leads.
    pub fn begin_round(&mut self) {
        // The tenant's writes have hung until now, so the last round had to recover beside them.
        self.tenant.relent();
        self.replicas.iter().for_each(|replica| replica.process.assert_running());
        if last_renewal(&self.replicas[1]) > last_renewal(&self.replicas[0]) {
            self.replicas.swap(0, 1);
        }
        // A failing test prints the requests, and those of one round are plenty.
        self.proxies().for_each(Proxy::forget);
    }

    /// Begins the minor faults, which hold until [`Self::strike`].
    pub fn begin(&mut self, troubles: &[Trouble]) {
        // A request meets only the first fault that matches, so these two take a kind each.
        let mut kinds = [MODEL, DEPLOYMENT];
        self.rng.shuffle(&mut kinds);
        for trouble in troubles {
            match trouble {
                Trouble::LostReplies => self.lose_replies(kinds[0]),
                Trouble::RivalStatusWriter => self.write_status_first(kinds[1]),
                Trouble::ExpiredWatch => self.expire_watches(),
                Trouble::Storm429 => self.storm(429, &Fault::Throttle(1)),
                Trouble::Storm500 => self.storm(500, &Fault::Status(500)),
                Trouble::HostileTenant => self.tenant.attack(&self.replicas[0]),
                major => unreachable!("{major:?} is not minor"),
            }
        }
        self.pause(500..2000);
    }

    /// Ends the minor faults, and goes through the major one. Returns the time from which the recovery counts:
    /// the fault's end, or else the start of what bumper has to overcome by itself.
    pub fn strike(&mut self, round: &Round) -> Instant {
        let World { home, edge, remotes, .. } = self.world;
        let (leader, struck) = (self.replicas[0].proxy.clone(), Instant::now());
        match round.major {
            None => {
                sleep(round.length);
                self.heal();
                return Instant::now();
            }
            Some(Trouble::Sigkill) => {
                let setup = self.replicas.remove(0).kill();
                setup.proxy.heal();
                self.heal();
                self.replicas.push(setup.spawn_as_granted());
                self.pause(1000..2000);
            }
            Some(Trouble::FrozenLeader) => {
                self.replicas[0].process.signal(Signal::STOP);
                self.heal();
                wait_until("the standby to take the Lease", || last_renewal(&self.replicas[1]) > Some(struck));
                self.pause(0..1000);
                self.replicas[0].process.signal(Signal::CONT);
            }
            Some(Trouble::SilentWatch) => {
                self.heal();
                let kind = if self.rng.bool() { CONFIGMAP } else { SECRET };
                return until_hit(&leader, Hit::Swallowed, || leader.silence_watches(kind));
            }
            Some(Trouble::ApiServerRestart) => return self.outage(home, &leader, round.length),
            Some(Trouble::RemoteAway) => return self.outage(edge, &remotes[0].proxy, round.length),
            Some(Trouble::EtcdRestart) => {
                self.heal();
                home.stop_etcd();
                let stopped = Instant::now();
                wait_until("bumper to ask while etcd is away", || {
                    leader
                        .requests(Filter::new("*", "leases"))
                        .iter()
                        .any(|it| it.at > stopped && it.status != Some(200))
                });
                sleep(round.length);
                home.start_etcd();
                return Instant::now();
            }
            Some(minor) => unreachable!("{minor:?} is not major"),
        }
        struck
    }

    /// The replicas' warnings and errors, for whoever has to explain a failure.
    pub fn complaints(&self) -> Vec<Vec<Value>> {
        self.replicas.iter().map(Bumper::complaints).collect()
    }

    fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        let remotes = self.world.remotes.iter().map(|remote| &remote.proxy);
        self.replicas.iter().map(|replica| &replica.proxy).chain(remotes)
    }

    fn heal(&self) {
        self.proxies().for_each(Proxy::heal);
    }

    fn pause(&mut self, millis: std::ops::Range<u64>) {
        sleep(Duration::from_millis(self.rng.u64(millis)));
    }

    /// Runs `inject`, and waits until the leader has felt it.
    fn hit_leader(&self, hit: Hit, inject: impl Fn(&Proxy)) {
        let count = || self.replicas[0].proxy.hits(hit);
        let before = count();
        self.proxies().for_each(inject);
        wait_until("the fault to hit the leader", || count() > before);
    }

    fn lose_replies(&self, kind: Kind) {
        self.hit_leader(Hit::LostReply, |proxy| {
            proxy.inject(Filter::new("patch", kind.plural), 30, Fault::LoseReply);
            for verb in ["create", "patch", "delete"] {
                proxy.inject(Filter::new(verb, CONFIGMAP.plural), 5, Fault::LoseReply);
            }
            proxy.inject(Filter::new("patch", CONFIG_ROLLOUT.plural), 2, Fault::LoseReply);
        });
    }

    /// A write to the status gets in between bumper's decision and its patch, twice for each dependent.
    fn write_status_first(&self, kind: Kind) {
        self.hit_leader(Hit::Conflict, |proxy| {
            for id in self.world.dependents().filter(|id| id.kind == kind) {
                let admin = self.world.observer.witness(Cluster::Home).admin.clone();
                let path = format!("{}/status", id.path());
                let rival = Fault::rival(move || {
                    let message = format!("{:?}", Instant::now());
                    let status = json!({"conditions": [{"type": "Rival", "status": "True", "message": message}]});
                    // It fails while etcd is away, and then it is no hit.
                    _ = admin.try_send(Method::PATCH, &path, Some(&json!({"status": status})));
                });
                let ns = Namespace { plane: self.world.home.clone(), name: id.namespace.clone() };
                proxy.inject(ns.object(kind, &id.name).requests("patch"), 2, rival);
            }
        });
    }

    /// Events are held back first and then lost, so only a new list can make up for them.
    fn expire_watches(&mut self) {
        let kind = self.watched_kind();
        self.proxies().for_each(|proxy| proxy.hold_watches(kind));
        self.pause(200..600);
        until_hit(&self.replicas[0].proxy, Hit::Expired, || self.proxies().for_each(|it| it.expire_watches(kind)));
    }

    /// Every request is refused, on both clusters. Open watches would not notice, so at times some are cut.
    fn storm(&mut self, code: u16, fault: &Fault) {
        let cut = (self.rng.usize(..4) == 0).then_some(self.watched_kind());
        self.hit_leader(Hit::Refused(code), |proxy| {
            proxy.inject(Filter::ANY, ALWAYS, fault.clone());
            if let Some(kind) = cut {
                proxy.cut_watches(kind);
            }
        });
    }

    fn watched_kind(&mut self) -> Kind {
        [CONFIGMAP, SECRET, MODEL, DEPLOYMENT, CONFIG_ROLLOUT][self.rng.usize(..5)]
    }

    /// The sources go on changing meanwhile, through the witness.
    fn outage(&self, plane: &Plane, proxy: &Proxy, length: Duration) -> Instant {
        let before = proxy.hits(Hit::Unreachable);
        plane.stop_api_server();
        self.heal();
        wait_until("bumper to miss the API server", || proxy.hits(Hit::Unreachable) > before);
        sleep(length);
        plane.start_api_server();
        Instant::now()
    }
}

/// Repeats `inject` until it hits, as a watch can be between two connections. Returns when it was first tried.
fn until_hit(proxy: &Proxy, hit: Hit, inject: impl Fn()) -> Instant {
    let (before, start) = (proxy.hits(hit), Instant::now());
    wait_until("an open watch", || {
        inject();
        sleep(Duration::from_millis(100));
        proxy.hits(hit) > before
    });
    start
}

fn last_renewal(replica: &Bumper) -> Option<Instant> {
    let requests = replica.proxy.requests(Filter::new("patch", "leases"));
    requests.iter().rfind(|request| request.status == Some(200)).map(|request| request.at)
}
