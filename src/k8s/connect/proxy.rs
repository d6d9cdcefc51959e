//! Chooses the proxy for an API server, as kubectl does. No error quotes a proxy's URL, which may hold a password.

use std::net::IpAddr;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use super::Error;

/// Returns the kubeconfig's `proxy-url`, which always applies, or else `HTTPS_PROXY` unless the server is exempt.
pub fn choose(server: &Uri, proxy_url: Option<&str>) -> Result<Option<Uri>, Error> {
    let variable =
        |names: [&str; 2]| names.into_iter().filter_map(|name| std::env::var(name).ok()).find(|text| !text.is_empty());
    if let Some(url) = proxy_url {
        return parse(url).map(Some).map_err(|problem| Error::Proxy { setting: "the kubeconfig's proxy-url", problem });
    }
    let no_proxy = variable(["NO_PROXY", "no_proxy"]).unwrap_or_default();
    let url = variable(["HTTPS_PROXY", "https_proxy"]).filter(|_| !is_exempt(server, &no_proxy));
    url.as_deref().map(parse).transpose().map_err(|problem| Error::Proxy { setting: "HTTPS_PROXY", problem })
}

fn parse(url: &str) -> Result<Uri, &'static str> {
    let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
    let url: Uri = url.parse().map_err(|_| "it is not a valid URL; percent-encode any special character")?;
    let has_login = url.authority().is_some_and(|authority| authority.as_str().contains('@'));
    match url.scheme_str() {
        Some("socks5" | "socks5h") if has_login => {
            Err("a socks5 proxy with a user or password is not supported; use one without, or an http proxy")
        }
        Some("http" | "https" | "socks5" | "socks5h") => Ok(url),
        _ => Err("it must start with http://, https:// or socks5://"),
    }
}

/// Returns whether the server is on loopback, or matches an entry of `NO_PROXY`.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default();
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let entries = no_proxy.split(',').map(str::trim);
    if is_loopback || entries.clone().any(|entry| entry == "*") {
        return true;
    }

    // hyper's matcher knows domains, addresses and ranges, but neither a port nor a leading `*`.
    let default_port = if server.scheme_str() == Some("http") { 80 } else { 443 };
    let port = format!(":{}", server.port_u16().unwrap_or(default_port));
    let without_port = entries.map(|entry| match entry.parse::<IpAddr>() {
        Ok(_) => entry,
        Err(_) => entry.strip_suffix(&port).unwrap_or(entry),
    });
    let hosts: Vec<_> = without_port.map(|entry| entry.trim_matches(['*', '[', ']'])).collect();
    let matcher = Matcher::builder().all("http://any-proxy").no(hosts.join(",")).build();
    matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_the_entries_of_no_proxy_are_exempt() {
        for (server, no_proxy, expected) in [
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]:6443", "", true),
            ("api.example", "", false),
            ("api.example", " , other.example,,", false),
            ("api.example", "other.example, api.example,", true),
            ("api.example", "example", true),
            ("api.example", "*.example", true),
            ("api.example", "pi.example", false),
            ("api.example", "api.example:443", true),
            ("api.example:6443", "api.example:443", false),
            ("192.0.2.1:6443", "192.0.2.0/24,", true),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1", "*,", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
        ] {
            let url = format!("https://{server}").parse().unwrap();
            assert_eq!(is_exempt(&url, no_proxy), expected, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn a_proxy_without_a_scheme_speaks_http() {
        assert_eq!(parse("proxy.example:3128").unwrap(), "http://proxy.example:3128/");
    }
}
