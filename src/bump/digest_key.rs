//! The digest key: made once, and kept in a Secret of bumper's own namespace.

use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use tokio::time::{sleep, timeout};

use super::Bumper;
use crate::{
    base::{
        digest::DigestKey,
        object::{Object, SourceKind},
    },
    k8s::{
        ApiClient, Error,
        backoff::{Backoff, fit},
        health::WatchHealth,
    },
};

pub const SECRET: &str = "bumper-digest-key";

/// `None` where it has yet to be made.
pub async fn read(client: &ApiClient, namespace: &str) -> Result<Option<DigestKey>, Error> {
    match client.get(&SourceKind::Secret.kind(), namespace, SECRET).await {
        Err(error) if error.is_not_found() => Ok(None),
        secret => decode(&secret?).map(Some),
    }
}

fn decode(secret: &Object) -> Result<DigestKey, Error> {
    key_in(&crate::k8s::decode(secret)?)
}

fn key_in(secret: &Secret) -> Result<DigestKey, Error> {
    let bytes = secret.data.as_ref().and_then(|data| data.get("key"));
    bytes.and_then(|bytes| DigestKey::new(&bytes.0)).ok_or_else(|| {
        Error::Unexpected(format!(
            "the Secret {SECRET} needs a `key` of {} bytes or more; delete it to have one made",
            DigestKey::BYTES
        ))
    })
}

fn random() -> Result<Secret, Error> {
    let mut bytes = [0; DigestKey::BYTES];
    getrandom::fill(&mut bytes).map_err(|error| Error::Unexpected(format!("cannot get random bytes: {error}")))?;
    Ok(secret(bytes))
}

fn secret(key: [u8; DigestKey::BYTES]) -> Secret {
    Secret {
        metadata: ObjectMeta { name: Some(SECRET.into()), ..ObjectMeta::default() },
        immutable: Some(true),
        data: Some([("key".into(), ByteString(key.into()))].into()),
        ..Secret::default()
    }
}

impl Bumper {
    /// Ends once the index has a key.
    pub(super) async fn load_key(&self, watch_health: &WatchHealth) {
        let mut leadership = self.context.leadership.clone();
        for delay in Backoff::WATCH.delays() {
            match self.read_key().await {
                Ok(true) => break,
                Ok(false) => {
                    // Ready all the same: in the rollout that turns Secrets on, the old leader makes no key.
                    watch_health.up();
                    watch_health.synced();
                    _ = timeout(delay, leadership.held()).await;
                }
                Err(error) => {
                    watch_health.failing(&format!("{error}{}", error.advice()));
                    self.change(|index, now| {
                        let began = index.begin_read();
                        index.keyed(None, began, now);
                    });
                    sleep(fit(delay, &error)).await;
                }
            }
        }
        watch_health.up();
        watch_health.synced();
    }

    /// Reads the key, or makes it. False on a standby that must wait for the leader to make it.
    pub(super) async fn read_key(&self) -> Result<bool, Error> {
        let (client, namespace) = (&self.context.client, &self.context.namespace);
        let began = self.index.lock().begin_read();
        let key = match read(client, namespace).await? {
            Some(key) => key,
            None if self.context.dry_run => {
                tracing::info!(namespace, name = SECRET, "would create the digest key");
                // Nothing that it seals is stored.
                key_in(&secret([0; DigestKey::BYTES]))?
            }
            None if !self.context.leadership.is_held() => return Ok(false),
            None => match client.create(&SourceKind::Secret.kind(), namespace, &random()?).await {
                Err(error) if error.is_conflict() => read(client, namespace).await?.ok_or(error)?,
                secret => decode(&secret?)?,
            },
        };
        self.change(|index, now| index.keyed(Some(key), began, now));
        Ok(true)
    }
}
