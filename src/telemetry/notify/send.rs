//! Makes one attempt to deliver a message.
//!
//! A destination's URL is a secret, and even its host can be. The libraries' errors may quote either, and so may a
//! reply. So every cause here is made of fixed words.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use hyper::{
    Request, Response, Uri,
    header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT},
};
use k8s_openapi::jiff::Timestamp;
use kube::client::Body;
use sha2::Sha256;

use super::message::Message;
use crate::{config::notify::Destination, telemetry::outbound};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A longer `Retry-After` is cut to this.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

pub struct Failure {
    pub cause: String,
    pub(super) kind: FailureKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FailureKind {
    /// The destination cannot be reached, or has an error that may pass.
    Error,
    /// No answer came in time, so the message may have arrived.
    Timeout,
    /// The destination asks for a pause in all requests.
    Throttled { retry_after: Duration },
    /// Another attempt would be refused too, unless someone mends the destination.
    Refused,
    /// The destination says that it is gone for good.
    Gone,
}

impl FailureKind {
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Refused | Self::Gone)
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, kind: FailureKind::Error }
    }
}

/// What a destination's files hold. They are read for each attempt, so a rotated Secret needs no restart.
pub struct Secrets {
    url: Uri,
    signer: Option<Hmac<Sha256>>,
}

impl Secrets {
    pub fn read(destination: &Destination) -> Result<Self, String> {
        let read = |file: &Path| {
            std::fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))
        };
        let file = destination.url_file.display();
        let url = read(&destination.url_file)?.trim().parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("https" | "http")));
        let url = url.ok_or_else(|| format!("{file} must hold one URL that starts with https:// or http://"))?;
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(format!("the URL in {file} has a user and a password, which bumper does not send"));
        }
        let signer =
            |file: &Path| signer(&read(file)?).ok_or_else(|| format!("{} must hold a key in base64", file.display()));
        Ok(Self { url, signer: destination.signing_key_file.as_deref().map(signer).transpose()? })
    }
}

pub async fn send(destination: &Destination, message: &Message) -> Result<(), Failure> {
    let Secrets { url, signer } = Secrets::read(destination)?;
    let mut request = Request::post(url.path_and_query().map_or("/", |path| path.as_str()))
        .header(CONTENT_TYPE, message.content_type)
        .header(USER_AGENT, concat!("bumper/", env!("CARGO_PKG_VERSION")));
    if let Some(signer) = signer {
        let now = Timestamp::now().as_second();
        request = request
            .header("webhook-id", &message.id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", signature(signer, &message.id, now, &message.body));
    }
    let request = request.body(Body::from(message.body.clone().into_bytes()));
    let request = request.map_err(|_| "its URL has no valid path".to_owned())?;

    match tokio::time::timeout(TIMEOUT, outbound::client(&url, None)?.send(request)).await {
        Ok(Ok(response)) => judge(&response, SystemTime::now()),
        Ok(Err(error)) => Err(outbound::why_unreachable(&error, "SSL_CERT_FILE").into()),
        Err(_) => Err(Failure { cause: format!("it did not answer within {TIMEOUT:?}"), kind: FailureKind::Timeout }),
    }
}

fn judge<T>(response: &Response<T>, now: SystemTime) -> Result<(), Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()).and_then(|text| {
        let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(now).ok();
        text.parse().map(Duration::from_secs).ok().or_else(until_date)
    });
    let kind = match (status.as_u16(), retry_after) {
        (429, _) | (408 | 500..600, Some(_)) => {
            FailureKind::Throttled { retry_after: retry_after.unwrap_or_default().min(MAX_RETRY_AFTER) }
        }
        (408 | 500..600, None) => FailureKind::Error,
        (410, _) => FailureKind::Gone,
        _ => FailureKind::Refused,
    };
    let advice = if status.is_redirection() { ", and bumper follows no redirect" } else { "" };
    Err(Failure { cause: format!("it answered {status}{advice}"), kind })
}

/// Reads a key as Standard Webhooks writes it: in base64, usually after `whsec_`.
fn signer(text: &str) -> Option<Hmac<Sha256>> {
    let key = STANDARD.decode(text.trim().trim_start_matches("whsec_")).ok().filter(|key| !key.is_empty())?;
    Hmac::new_from_slice(&key).ok()
}

fn signature(mut signer: Hmac<Sha256>, id: &str, timestamp: i64, body: &str) -> String {
    signer.update(format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", STANDARD.encode(signer.finalize().into_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value comes from `openssl dgst -sha256 -hmac`.
    #[test]
    fn the_signature_covers_the_id_the_time_and_the_body() {
        assert_eq!(
            signature(signer("whsec_c2VjcmV0\n").unwrap(), "id", 7, "{}"),
            "v1,n+ezSqrogxffCdZ9pbL6XhzvbyzCkH0jgJLHItwcxlI="
        );
        assert!(signer("not base64").is_none() && signer("whsec_").is_none());
    }

    #[test]
    fn only_a_failure_that_may_pass_is_tried_again_and_not_before_retry_after() {
        let throttled = |seconds| FailureKind::Throttled { retry_after: Duration::from_secs(seconds) };
        for (status, header, kind) in [
            (429, "30", throttled(30)),
            (429, "", throttled(0)),
            (503, "Thu, 01 Jan 1970 00:02:00 GMT", throttled(120)),
            (429, "99999999999", throttled(3600)),
            (500, "soon", FailureKind::Error),
            (408, "", FailureKind::Error),
            (404, "30", FailureKind::Refused),
            (307, "", FailureKind::Refused),
            (410, "", FailureKind::Gone),
        ] {
            let response = Response::builder().status(status).header(RETRY_AFTER, header).body(()).unwrap();
            let failure = judge(&response, SystemTime::UNIX_EPOCH).unwrap_err();
            assert_eq!(failure.kind, kind, "{status} {header}");
        }
    }
}
