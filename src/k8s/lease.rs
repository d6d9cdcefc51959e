//! Leader election on a Lease.
//!
//! It saves work and is not what keeps bumps exact: two replicas that both believe that they
//! lead still give one bump per change. Expiry is judged by the local monotonic clock alone.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{ApiClient, Error, Reply};
use crate::base::object::{Kind, Object};

pub const NAME: &str = "bumper";

/// How long a standby must see the Lease unchanged before it takes it.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long a renewal lets the leader write. The margin to `DURATION` covers writes in flight.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
pub const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Short enough for several tries within a term.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

pub fn kind() -> Kind {
    Kind::new("coordination.k8s.io/v1", "Lease", "leases")
}

#[derive(Clone, Copy, PartialEq)]
enum Permission {
    None,
    Until(Instant),
    Always,
}

/// Whether this replica may write.
#[derive(Clone)]
pub struct Leadership(watch::Receiver<Permission>);

impl Leadership {
    /// For a replica that runs without an election.
    pub fn uncontested() -> Self {
        Self(watch::channel(Permission::Always).1)
    }

    /// It asks the clock, so it is right even in a process that has just been thawed.
    pub fn is_held(&self) -> bool {
        match *self.0.borrow() {
            Permission::None => false,
            Permission::Until(end) => Instant::now() < end,
            Permission::Always => true,
        }
    }

    pub async fn held(&mut self) {
        while !self.is_held() {
            if self.0.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}

pub struct Elector {
    client: ApiClient,
    namespace: String,
    identity: String,
    permission: watch::Sender<Permission>,
    /// The Lease as last seen, and since when its spec has been that.
    observed: Option<(Object, Instant)>,
}

impl Elector {
    pub fn new(client: ApiClient, namespace: String, identity: String) -> (Self, Leadership) {
        let (permission, leadership) = watch::channel(Permission::None);
        (Self { client, namespace, identity, permission, observed: None }, Leadership(leadership))
    }

    /// Runs until it is dropped.
    pub async fn run(&mut self) {
        let leadership = Leadership(self.permission.subscribe());
        let (mut led, mut failure) = (false, None);
        loop {
            let began = Instant::now();
            let result = timeout(ATTEMPT_TIMEOUT, self.acquire_or_renew(led && failure.is_none()))
                .await
                .unwrap_or(Err(Error::Timeout(ATTEMPT_TIMEOUT)));
            match &result {
                Ok(holds) => {
                    _ = self.permission.send_replace(if *holds {
                        Permission::Until(began + RENEW_DEADLINE)
                    } else {
                        Permission::None
                    });
                }
                Err(error) if error.is_conflict() || failure.as_ref() == Some(error) => {}
                Err(error) => tracing::warn!(
                    cause = format!("{error}{}", error.advice()),
                    "cannot use the Lease; will keep trying"
                ),
            }
            failure = result.err();
            match (std::mem::replace(&mut led, leadership.is_held()), led) {
                (false, true) => tracing::info!(identity = self.identity, "leading"),
                (true, false) => tracing::warn!("lost the lead; standing by"),
                _ => {}
            }
            sleep(if led && failure.is_none() { RENEW_INTERVAL } else { RETRY_INTERVAL }).await;
        }
    }

    /// Gives the Lease up, so that a standby need not wait for it to expire.
    pub async fn resign(self) {
        if self.permission.send_replace(Permission::None) == Permission::None {
            return;
        }
        let release = async {
            // A renewal may have been cut off in flight, so the cached version cannot be trusted.
            let lease = self.client.get(&kind(), &self.namespace, NAME).await?;
            if self.is_holder(&lease) {
                self.write(&lease, json!({"holderIdentity": null})).await?;
            }
            Ok(())
        };
        if let Err(error) = timeout(ATTEMPT_TIMEOUT, release).await.unwrap_or(Err(Error::Timeout(ATTEMPT_TIMEOUT))) {
            tracing::warn!(cause = %error, "cannot release the Lease; it will expire");
        }
    }

    /// Renews or takes the Lease if it may. `current` is whether the cached one is our last write.
    async fn acquire_or_renew(&mut self, current: bool) -> Result<bool, Error> {
        if !current {
            let lease = match self.client.get(&kind(), &self.namespace, NAME).await {
                Err(error) if error.is_not_found() => {
                    self.client.create(&kind(), &self.namespace, &json!({"metadata": {"name": NAME}})).await?
                }
                lease => lease?,
            };
            self.observe(lease);
        }
        let Some((lease, since)) = &self.observed else { return Ok(false) };

        let (spec, now) = (&lease.0["spec"], format!("{:.6}", Timestamp::now()));
        let duration = spec["leaseDurationSeconds"].as_u64().map_or(LEASE_DURATION, Duration::from_secs);
        let change = if self.is_holder(lease) {
            json!({"renewTime": now})
        } else if spec["holderIdentity"].as_str().is_none_or(str::is_empty) || since.elapsed() >= duration {
            json!({
                "holderIdentity": self.identity,
                "leaseDurationSeconds": LEASE_DURATION.as_secs(),
                "acquireTime": now,
                "renewTime": now,
                "leaseTransitions": spec["leaseTransitions"].as_i64().map_or(0, |count| (count + 1) % i64::from(i32::MAX)),
            })
        } else {
            return Ok(false);
        };
        let lease = self.write(lease, change).await?;
        self.observe(lease);
        Ok(true)
    }

    fn is_holder(&self, lease: &Object) -> bool {
        lease.0["spec"]["holderIdentity"] == *self.identity
    }

    fn observe(&mut self, lease: Object) {
        let unchanged = self.observed.take().filter(|(observed, _)| observed.0["spec"] == lease.0["spec"]);
        self.observed = Some((lease, unchanged.map_or_else(Instant::now, |(_, since)| since)));
    }

    async fn write(&self, lease: &Object, spec: Value) -> Result<Object, Error> {
        let patch = json!({"metadata": {"resourceVersion": lease.resource_version()}, "spec": spec});
        self.client.patch(&kind(), &self.namespace, NAME, &patch, Reply::Whole).await
    }
}
