//! Elects a leader through a Lease.
//!
//! The election only avoids duplicate work. Correctness does not depend on it: two replicas that both believe that
//! they lead still produce one bump per change. A replica judges expiry by its own monotonic clock, and never by
//! the timestamps in the Lease, so clock skew does not matter.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{ApiClient, Error, Reply, decode};
use crate::base::object::Kind;

pub const NAME: &str = "bumper";

/// A standby takes the Lease once it has seen it unchanged for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// The leader may write for this long after a renewal. It is shorter than `LEASE_DURATION`, so that writes in
/// flight can finish before a standby takes over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
pub const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// A standby, or a leader whose renewal failed, tries again after this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Limits one attempt to acquire or renew the Lease, so that several attempts fit within `RENEW_DEADLINE`.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

pub fn kind() -> Kind {
    Kind::new("coordination.k8s.io/v1", "Lease", "leases")
}

/// Reads bumper's Lease from the API server.
pub async fn get(client: &ApiClient, namespace: &str) -> Result<Lease, Error> {
    decode(&client.get(&kind(), namespace, NAME).await?)
}

/// Returns the identity of the replica that holds the Lease, or `None` if it is free.
pub fn holder(lease: &Lease) -> Option<&str> {
    let identity = lease.spec.as_ref()?.holder_identity.as_deref()?;
    (!identity.is_empty()).then_some(identity)
}

/// For how long this replica is permitted to write.
#[derive(Clone, Copy, PartialEq)]
enum Permission {
    None,
    Until(Instant),
    Always,
}

/// Tells the controller's loops whether this replica is the leader, and so may write.
#[derive(Clone)]
pub struct Leadership {
    permission: watch::Receiver<Permission>,
    predecessor: watch::Receiver<Predecessor>,
}

/// What the Lease said of earlier leaders, when this replica first read it.
#[derive(Clone, Copy, PartialEq)]
enum Predecessor {
    NotRead,
    None,
    RenewedAt(Timestamp),
}

impl Leadership {
    /// Returns a leadership that is always held, for a replica that runs without an election.
    pub fn uncontested() -> Self {
        Self { permission: watch::channel(Permission::Always).1, predecessor: watch::channel(Predecessor::None).1 }
    }

    /// Returns whether this replica may write now. It compares the deadline with the clock, so the answer is right
    /// even if the process was suspended and the elector has not run since.
    pub fn is_held(&self) -> bool {
        match *self.permission.borrow() {
            Permission::None => false,
            Permission::Until(end) => Instant::now() < end,
            Permission::Always => true,
        }
    }

    /// Waits until the Lease has been read. Returns a time until which an earlier leader was surely at work, or `None` if
    /// there was none. It is a Lease's duration before the last renewal, which leaves time for that leader's last writes.
    pub async fn predecessor_worked_until(&mut self) -> Option<Timestamp> {
        let predecessor = *self.predecessor.wait_for(|predecessor| *predecessor != Predecessor::NotRead).await.ok()?;
        match predecessor {
            Predecessor::RenewedAt(renewal) => renewal.checked_sub(LEASE_DURATION).ok(),
            Predecessor::NotRead | Predecessor::None => None,
        }
    }

    /// Waits until this replica is the leader.
    pub async fn held(&mut self) {
        while !self.is_held() {
            if self.permission.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}

/// Acquires and renews the Lease, and keeps the [`Leadership`] up to date.
pub struct Elector {
    client: ApiClient,
    namespace: String,
    identity: String,
    permission: watch::Sender<Permission>,
    predecessor: watch::Sender<Predecessor>,
    /// The Lease as it was last read or written, and the time at which its present spec was first seen.
    observed: Option<(Lease, Instant)>,
}

impl Elector {
    pub fn new(client: ApiClient, namespace: String, identity: String) -> (Self, Leadership) {
        let (permission, predecessor) =
            (watch::Sender::new(Permission::None), watch::Sender::new(Predecessor::NotRead));
        let elector = Self { client, namespace, identity, permission, predecessor, observed: None };
        let leadership = elector.leadership();
        (elector, leadership)
    }

    fn leadership(&self) -> Leadership {
        Leadership { permission: self.permission.subscribe(), predecessor: self.predecessor.subscribe() }
    }

    /// Takes part in the election until the future is dropped.
    pub async fn run(&mut self) {
        let leadership = self.leadership();
        let mut is_leader = false;
        let mut last_error = None;
        loop {
            let started = Instant::now();
            let cache_is_current = is_leader && last_error.is_none();
            let result = with_timeout(self.acquire_or_renew(cache_is_current)).await;
            match &result {
                Ok(true) => _ = self.permission.send_replace(Permission::Until(started + RENEW_DEADLINE)),
                Ok(false) => _ = self.permission.send_replace(Permission::None),
                // A conflict is a normal part of an election, and a repeated error was logged before.
                Err(error) if error.is_conflict() || last_error.as_ref() == Some(error) => {}
                Err(error) => {
                    let cause = format!("{error}{}", error.advice());
                    tracing::warn!(cause, "cannot use the Lease; will keep trying");
                }
            }
            last_error = result.err();

            let was_leader = is_leader;
            is_leader = leadership.is_held();
            match (was_leader, is_leader) {
                (false, true) => tracing::info!(identity = self.identity, "leading"),
                (true, false) => tracing::warn!("lost the lead; standing by"),
                _ => {}
            }
            sleep(if is_leader && last_error.is_none() { RENEW_INTERVAL } else { RETRY_INTERVAL }).await;
        }
    }

    /// Releases the Lease, so that a standby need not wait for it to expire.
    pub async fn resign(self) {
        if self.permission.send_replace(Permission::None) == Permission::None {
            return;
        }
        if let Err(error) = with_timeout(self.release()).await {
            tracing::warn!(cause = %error, "cannot release the Lease; it will expire");
        }
    }

    async fn release(&self) -> Result<(), Error> {
        // The shutdown may have interrupted a renewal, so the cached resourceVersion may be out of date.
        let lease = get(&self.client, &self.namespace).await?;
        if !self.is_holder(&lease) {
            return Ok(());
        }
        // A merge patch removes a field with `null`, but k8s-openapi's types leave out a field that is `None`.
        let mut patch = serde_json::to_value(spec_patch(&lease, LeaseSpec::default()))
            .map_err(|error| Error::Unexpected(error.to_string()))?;
        patch["spec"]["holderIdentity"] = Value::Null;
        self.client.patch(&kind(), &self.namespace, NAME, &patch, Reply::Whole).await.map(drop)
    }

    /// Renews the Lease, or acquires it if it is free or has expired. Returns whether this replica now holds it.
    ///
    /// `cache_is_current` says that the cached Lease is this replica's own last write, which saves a GET.
    async fn acquire_or_renew(&mut self, cache_is_current: bool) -> Result<bool, Error> {
        if !cache_is_current {
            let lease = self.get_or_create().await;
            self.note_predecessor(&lease);
            let lease = lease?;
            self.observe(lease);
        }
        let Some((lease, unchanged_since)) = &self.observed else { return Ok(false) };

        let spec = lease.spec.clone().unwrap_or_default();
        let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        let has_expired = unchanged_since.elapsed() >= seconds.map_or(LEASE_DURATION, Duration::from_secs);
        let now = MicroTime(Timestamp::now());
        let change = if self.is_holder(lease) {
            LeaseSpec { renew_time: Some(now), ..LeaseSpec::default() }
        } else if holder(lease).is_none() || has_expired {
            // The count starts again at 0 instead of overflowing.
            let transitions = spec.lease_transitions.map_or(0, |count| (count % i32::MAX + 1) % i32::MAX);
            LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                lease_duration_seconds: LEASE_DURATION.as_secs().try_into().ok(),
                acquire_time: Some(now.clone()),
                renew_time: Some(now),
                lease_transitions: Some(transitions),
                ..LeaseSpec::default()
            }
        } else {
            return Ok(false);
        };
        let patch = spec_patch(lease, change);
        let written = self.client.patch(&kind(), &self.namespace, NAME, &patch, Reply::Whole).await?;
        self.observe(decode(&written)?);
        Ok(true)
    }

    async fn get_or_create(&self) -> Result<Lease, Error> {
        match get(&self.client, &self.namespace).await {
            Err(error) if error.is_not_found() => {
                let metadata = ObjectMeta { name: Some(NAME.into()), ..ObjectMeta::default() };
                decode(&self.client.create(&kind(), &self.namespace, &Lease { metadata, spec: None }).await?)
            }
            result => result,
        }
    }

    /// Keeps what the first answer about the Lease says. An outage is no answer, but a refusal is.
    fn note_predecessor(&self, answer: &Result<Lease, Error>) {
        let renewal = match answer {
            Ok(lease) => lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref()),
            Err(error) if error.is_forbidden() || error.code() == Some(404) => None,
            Err(_) => return,
        };
        if *self.predecessor.borrow() == Predecessor::NotRead {
            self.predecessor.send_replace(renewal.map_or(Predecessor::None, |time| Predecessor::RenewedAt(time.0)));
        }
    }

    fn is_holder(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity)
    }

    /// Caches the Lease. If its spec has changed, the time until it expires starts again.
    fn observe(&mut self, lease: Lease) {
        let unchanged_since = match &self.observed {
            Some((previous, since)) if previous.spec == lease.spec => *since,
            _ => Instant::now(),
        };
        self.observed = Some((lease, unchanged_since));
    }
}

/// Builds a merge patch that sets the given fields, and fails with a conflict if the Lease has changed since it was read.
fn spec_patch(lease: &Lease, change: LeaseSpec) -> Lease {
    let resource_version = lease.metadata.resource_version.clone();
    Lease { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, spec: Some(change) }
}

async fn with_timeout<T>(attempt: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(ATTEMPT_TIMEOUT, attempt).await.unwrap_or(Err(Error::Timeout(ATTEMPT_TIMEOUT)))
}
