//! Describes why a request failed, in words that are safe to log.
//!
//! The API server quotes whole objects in some error messages, and an admission webhook may quote anything. Only
//! this module reads that text, and it removes whatever could hold a Secret's data.

use std::time::Duration;

use kube::core::Status;
use rustix::io::Errno;

use crate::base::names::clip;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{code}: {message}")]
    Refused {
        code: u16,
        message: String,
        /// Whether the error names one object, as opposed to a whole kind or an unknown URL.
        named: bool,
        retry_after: Option<Duration>,
    },
    #[error("the API server did not answer within {0:?}")]
    Timeout(Duration),
    #[error("cannot reach the API server: {0}; check its address and the network")]
    Network(String),
    #[error(
        "TLS with the API server failed: {0}; check the kubeconfig's server, certificate authority, tls-server-name \
         and client certificate"
    )]
    Tls(String),
    #[error("cannot open a connection, because too many files are open; raise the limit on open files (`ulimit -n`)")]
    OutOfFiles,
    /// The request was not sent, because there are no credentials for it.
    #[error("{0}")]
    Credentials(String),
    #[error("{0}")]
    Unexpected(String),
}

impl Error {
    /// Lists every value that [`Self::reason`] can return for the metric label `reason`.
    pub const REASONS: [&str; 7] = ["forbidden", "throttled", "server", "timeout", "network", "rejected", "other"];

    /// Builds the error for a response that is not a success. `sent_payload` says whether the request carried the
    /// data of a ConfigMap or Secret, which the response might quote.
    pub(super) fn refused(code: u16, body: &[u8], retry_after: Option<u64>, sent_payload: bool) -> Self {
        let status = serde_json::from_slice(body).unwrap_or_else(|_| Status::default());
        Self::from_status(&Status { code, ..status }, retry_after, sent_payload)
    }

    pub(super) fn from_status(status: &Status, retry_after: Option<u64>, sent_payload: bool) -> Self {
        let details = status.details.as_ref();
        let wait_seconds = details.map(|details| u64::from(details.retry_after_seconds)).max(retry_after);
        Self::Refused {
            code: status.code,
            message: clip(&safe_message(status, sent_payload), 400),
            named: details.is_some_and(|details| !details.name.is_empty()),
            retry_after: wait_seconds
                .filter(|seconds| *seconds > 0)
                .map(|seconds| Duration::from_secs(seconds.min(600))),
        }
    }

    /// Keeps only the root cause of a network error, because the errors that wrap it add nothing useful.
    pub(super) fn network(error: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        // An I/O error does not give the error that it wraps as its source.
        let mut wrapped = std::iter::successors(Some(root), |error| {
            Some(error.downcast_ref::<std::io::Error>()?.get_ref()? as &(dyn std::error::Error + 'static))
        });
        if let Some(cause) = wrapped.find_map(<dyn std::error::Error>::downcast_ref::<rustls::Error>) {
            return Self::Tls(clip(&cause.to_string(), 200));
        }
        match root.downcast_ref().and_then(Errno::from_io_error) {
            Some(Errno::MFILE | Errno::NFILE) => Self::OutOfFiles,
            _ => Self::Network(clip(&root.to_string(), 200)),
        }
    }

    pub(super) fn undecodable() -> Self {
        Self::Unexpected("the API server's reply is not the JSON that was expected".into())
    }

    /// Explains the failure of a request for a page. There, 410 Gone means that the continue token has expired.
    pub(super) fn of_page(self) -> Self {
        if self.code() != Some(410) {
            return self;
        }
        Self::Unexpected(
            "the list's continue token expired before its last page; list fewer objects, or have etcd compacted less \
             often (the API server's --etcd-compaction-interval)"
                .into(),
        )
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Returns whether RBAC refused the request. Admission can answer with 403 too.
    pub fn is_missing_right(&self) -> bool {
        matches!(self, Self::Refused { code: 403, message, .. } if message.contains(RBAC_DENIAL))
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Returns whether a creation failed only because the name is taken. The API server finds that out last, after
    /// validation and admission.
    pub fn is_already_exists(&self) -> bool {
        matches!(self, Self::Refused { code: 409, message, .. } if message.ends_with(" already exists"))
    }

    /// Returns whether a creation failed at a ResourceQuota that is full but not overdrawn, so that one deletion makes
    /// room. Quotas are the last step of admission.
    pub fn is_quota_just_full(&self) -> bool {
        let Self::Refused { code: 403, message, .. } = self else { return false };
        let amounts = message.split_once(" exceeded quota: ").and_then(|(_, rest)| rest.split_once(", used: "));
        amounts.and_then(|(_, rest)| rest.split_once(", limited: ")).is_some_and(|(used, limited)| used == limited)
    }

    /// Returns whether the object is known not to exist. A 404 from a proxy, or for the whole kind, does not prove
    /// that.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { code: 404, named: true, .. })
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Refused { code: 401 | 403, .. } | Self::Credentials(_) => "forbidden",
            Self::Refused { code: 429, .. } => "throttled",
            Self::Refused { code: 500.., .. } => "server",
            Self::Refused { .. } => "rejected",
            Self::Timeout(_) => "timeout",
            Self::Network(_) | Self::Tls(_) => "network",
            Self::OutOfFiles | Self::Unexpected(_) => "other",
        }
    }

    /// Returns advice to append to the error's message, or an empty string if there is none.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Refused { code: 401, .. } => "; the credentials were not accepted, so renew them",
            _ if self.is_missing_right() => "; grant the rights that `bumper rbac` prints",
            _ => "",
        }
    }
}

const RBAC_DENIAL: &str = " is forbidden: User ";

/// Returns as much of the server's message as can be logged without revealing an object's data.
fn safe_message(status: &Status, sent_payload: bool) -> String {
    let message = status.message.as_str();
    let is_admission_denial =
        message.starts_with("admission webhook ") || message.contains("ValidatingAdmissionPolicy '");
    let summary =
        hyper::StatusCode::from_u16(status.code).ok().and_then(|code| code.canonical_reason()).unwrap_or("error");
    if is_admission_denial {
        // The message begins by naming the webhook or policy. Its author wrote the rest, which may quote the
        // object.
        let who = message.split_once(" denied ").map_or(summary, |(who, _)| who);
        return if sent_payload { format!("{who} denied the request") } else { message.into() };
    }
    match status.code {
        400 | 422 => {
            if let Some((_, unknown)) = message.rsplit_once("strict decoding error: ").filter(|_| !sent_payload) {
                return format!("the kind's schema has no place for what was written: {unknown}");
            }
            let causes = status.details.iter().flat_map(|details| &details.causes);
            let fields = causes
                .filter(|cause| !cause.field.is_empty())
                .map(|cause| format!("; {}: {}", cause.field, cause.reason));
            std::iter::once(summary.to_owned()).chain(fields).collect()
        }
        500.. if sent_payload => summary.into(),
        _ if message.is_empty() => summary.into(),
        _ => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn text(code: u16, message: &str, sent_payload: bool) -> String {
        let causes = json!([{"field": "data", "reason": "FieldValueInvalid", "message": message}]);
        let body = json!({"message": message, "details": {"causes": causes}}).to_string();
        Error::refused(code, body.as_bytes(), None, sent_payload).to_string()
    }

    #[test]
    fn a_refusal_that_quotes_the_object_is_reduced_to_its_cause() {
        assert_eq!(
            text(422, "Invalid value: \"hunter2\"", false),
            "422: Unprocessable Entity; data: FieldValueInvalid"
        );
        let strict = text(422, "Invalid value: \"hunter2\": strict decoding error: unknown field \"spec.x\"", false);
        assert!(strict.ends_with("unknown field \"spec.x\"") && !strict.contains("hunter2"), "{strict}");
    }

    #[test]
    fn a_webhooks_words_are_kept_unless_it_was_shown_a_payload() {
        let denial = "admission webhook \"w\" denied the request: hunter2";
        assert_eq!(text(403, denial, false), format!("403: {denial}"));
        assert_eq!(text(403, denial, true), "403: admission webhook \"w\" denied the request");
    }

    #[test]
    fn a_quota_is_just_full_only_if_no_resource_is_overdrawn() {
        let is_just_full = |start: &str, used: &str| {
            let message = format!("{start} exceeded quota: q, requested: a=1,b=1, used: {used}, limited: a=1,b=2");
            Error::refused(403, json!({"message": message}).to_string().as_bytes(), None, true).is_quota_just_full()
        };
        assert!(is_just_full("secrets \"s\" is forbidden:", "a=1,b=2"));
        assert!(!is_just_full("secrets \"s\" is forbidden:", "a=1,b=3"));
        assert!(!is_just_full("admission webhook \"w\" denied the request:", "a=1,b=2"));
    }

    #[test]
    fn a_404_without_a_name_does_not_mean_that_the_object_is_gone() {
        assert!(!Error::refused(404, b"404 page not found", None, false).is_not_found());
        assert!(Error::refused(404, br#"{"details":{"name":"a"}}"#, None, false).is_not_found());
    }
}
