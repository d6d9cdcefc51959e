//! Reads the digest key, which seals the digests of Secrets. The first leader creates it, as a Secret in bumper's
//! own namespace.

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

/// Returns `None` if the key has not been created yet.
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
    /// Keeps trying until the index has the key.
    pub(super) async fn load_key(&self, watch_health: &WatchHealth) {
        let mut leadership = self.context.leadership.clone();
        for delay in Backoff::WATCH.delays() {
            let sent_tick = self.engine.lock().begin_request();
            match self.read_or_create_key().await {
                Ok(Some(key)) => {
                    self.update_index(|index, now| index.update_digest_key(Some(key), sent_tick, now));
                    break;
                }
                Ok(None) => {
                    // A standby is ready without the key. During the rollout that turns Secrets on, the old leader
                    // creates none, and it stays the leader until a new replica is ready.
                    watch_health.up();
                    watch_health.synced();
                    _ = timeout(delay, leadership.held()).await;
                }
                Err(error) => {
                    watch_health.failing(&format!("{error}{}", error.advice()));
                    self.update_index(|index, now| index.update_digest_key(None, sent_tick, now));
                    sleep(fit(delay, &error)).await;
                }
            }
        }
        watch_health.up();
        watch_health.synced();
    }

    /// Returns `None` on a standby, which must wait for the leader to create the key.
    pub(super) async fn read_or_create_key(&self) -> Result<Option<DigestKey>, Error> {
        let (client, namespace) = (&self.context.client, &self.context.namespace);
        let key = match read(client, namespace).await? {
            Some(key) => key,
            None if self.context.dry_run => {
                tracing::info!(namespace, name = SECRET, "would create the digest key");
                // Any key will do, because a dry run stores no digest.
                key_in(&secret([0; DigestKey::BYTES]))?
            }
            None if !self.context.leadership.is_held() => return Ok(None),
            None => match client.create(&SourceKind::Secret.kind(), namespace, &random()?).await {
                Err(error) if error.is_conflict() => read(client, namespace).await?.ok_or(error)?,
                secret => decode(&secret?)?,
            },
        };
        Ok(Some(key))
    }
}
