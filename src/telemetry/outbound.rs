//! The HTTP client for notifications and for checks.
//!
//! A URL or a header can be a secret, and the libraries' errors may quote them. So every cause here is made of fixed words.

use std::{error::Error, io};

use hyper::Uri;

use crate::k8s::{connect::proxy, roots};

/// kube's client serves as a plain HTTP client here. It speaks TLS and knows proxies, and it follows no redirect.
/// `authorities` are certificates in DER, which take the place of the usual ones.
pub fn client(url: &Uri, authorities: Option<Vec<Vec<u8>>>) -> Result<kube::Client, String> {
    let invalid = || "its URL has no valid host".to_owned();
    let (scheme, host) = url.scheme().zip(url.authority()).ok_or_else(invalid)?;
    let mut config = kube::Config::new(format!("{scheme}://{host}").parse().map_err(|_| invalid())?);
    config.default_retry = false;
    config.root_cert = Some(authorities.unwrap_or_else(roots::trusted));
    if scheme.as_str() == "https" {
        config.proxy_url = proxy::choose(url, None).map_err(|error| error.to_string())?;
    }
    kube::Client::try_from(config)
        .map_err(|_| "cannot make a client for it; check HTTPS_PROXY and its authority".to_owned())
}

/// Says why no reply came, from the kind of the innermost I/O error alone. `ca_setting` is where the user names an authority.
pub fn why_unreachable(error: &kube::Error, ca_setting: &str) -> String {
    let mut causes =
        std::iter::successors(Some(error as &(dyn Error + 'static)), |cause| match cause.downcast_ref::<io::Error>() {
            // An I/O error does not give the error that it wraps as its source.
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
            None => (*cause).source(),
        });
    if causes.clone().any(<dyn Error>::is::<rustls::Error>) {
        return format!(
            "the TLS handshake failed; if its certificate is from a private authority, name that in {ca_setting}"
        );
    }
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>().filter(|error| error.raw_os_error().is_some())) {
        Some(error) => format!("cannot reach it: {}", error.kind()),
        None => "cannot reach it: its host was not found, or it closed the connection".into(),
    }
}
