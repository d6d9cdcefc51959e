//! Asks Prometheus one query. No cause here quotes the token, or anything that the server has said.

use std::{path::Path, time::Duration};

use http_body_util::{BodyExt, Limited};
use hyper::{
    Request, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, USER_AGENT},
};
use k8s_openapi::jiff::Timestamp;
use kube::client::Body;
use serde_json::Value;

use super::outbound;
use crate::{base::object::elements, config::prometheus::Prometheus};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// Returns the value of each series at this time, or with `None` at present. The error is a clause.
pub async fn query(prometheus: &Prometheus, query: &str, time: Option<Timestamp>) -> Result<Vec<f64>, String> {
    let reply = tokio::time::timeout(TIMEOUT, send(prometheus, query, time)).await;
    let reply = reply.unwrap_or_else(|_| Err(format!("it did not answer within {TIMEOUT:?}")));
    reply.and_then(|reply| values(&reply)).map_err(|why| format!("the query of Prometheus has failed: {why}"))
}

/// The files are read for each query, so a rotated token needs no restart.
async fn send(prometheus: &Prometheus, query: &str, time: Option<Timestamp>) -> Result<Value, String> {
    let read = |file: &Path, field: &str| {
        std::fs::read(file).map_err(|error| format!("cannot read its {field}: {}", error.kind()))
    };
    let url = format!("{}/api/v1/query", prometheus.url.trim_end_matches('/'));
    let url: Uri = url.parse().map_err(|_| "its URL is not valid")?;
    let mut request = Request::post(url.path())
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .header(USER_AGENT, concat!("bumper/", env!("CARGO_PKG_VERSION")));
    for (name, value) in &prometheus.headers {
        request = request.header(name, value);
    }
    if let Some(file) = &prometheus.token_file {
        let token = HeaderValue::from_bytes(&[b"Bearer ", read(file, "tokenFile")?.trim_ascii()].concat());
        let mut token = token.map_err(|_| "its tokenFile must hold one line")?;
        token.set_sensitive(true);
        request = request.header(AUTHORIZATION, token);
    }
    let authorities = |file: &Path| {
        let found = pem::parse_many(read(file, "caFile")?).ok().filter(|all| !all.is_empty());
        found
            .map(|all| all.into_iter().map(pem::Pem::into_contents).collect())
            .ok_or("its caFile must hold certificates in PEM".to_owned())
    };
    let client = outbound::client(&url, prometheus.ca_file.as_deref().map(authorities).transpose()?)?;

    let fields = [("query", query.to_owned())].into_iter().chain(time.map(|time| ("time", time.to_string())));
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = request.body(Body::from(form.into_bytes())).map_err(|_| "its headers are not valid")?;
    let response = client.send(request).await.map_err(|error| outbound::why_unreachable(&error, "caFile"))?;
    match response.status() {
        status if status.is_success() => {}
        status if status == 400 => {
            return Err(format!("it answered {status}, so the query is probably not valid PromQL"));
        }
        status => return Err(format!("it answered {status}")),
    }
    let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
    let body = body.map_err(|_| "its reply was cut off, or is larger than the limit of 1 MiB")?;
    serde_json::from_slice(&body.to_bytes()).map_err(|_| "its reply is not JSON".into())
}

fn values(reply: &Value) -> Result<Vec<f64>, String> {
    let (data, number) = (&reply["data"], |sample: &Value| sample[1].as_str()?.parse().ok());
    // Thanos and Mimir answer with a warning if they have reached only a part of their data.
    if elements(&reply["warnings"]).filter_map(Value::as_str).any(|warning| !warning.starts_with("PromQL")) {
        return Err("its reply has a warning, and may be incomplete".into());
    }
    let values = match data["resultType"].as_str().filter(|_| reply["status"] == "success") {
        Some("vector") => elements(&data["result"]).map(|series| number(&series["value"])).collect(),
        Some("scalar") => number(&data["result"]).map(|value| vec![value]),
        _ => None,
    };
    values.ok_or_else(|| "its result is not one number for each series".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_whole_vector_or_a_scalar_gives_values() {
        let reply = |kind, result| json!({"status": "success", "data": {"resultType": kind, "result": result}});
        let vector = reply("vector", json!([{"value": [1, "0.5"]}, {"value": [1, "+Inf"]}]));
        assert_eq!(values(&vector), Ok(vec![0.5, f64::INFINITY]));
        assert_eq!(values(&reply("scalar", json!([1, "2"]))), Ok(vec![2.0]));
        let mut partial = vector;
        partial["warnings"] = json!(["a store is down"]);
        for unusable in [partial, reply("matrix", json!([])), reply("vector", json!([{"histogram": []}])), json!({})] {
            assert!(values(&unusable).is_err(), "{unusable}");
        }
    }
}
