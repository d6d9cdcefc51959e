//! Builds kube's client on sockets that have TCP keepalive, for which kube's own builder has no setting.
//!
//! An idle watch carries nothing for minutes. The keepalive probes cost the API server no request, keep a NAT from
//! forgetting the connection, and break it if its peer is gone.

use std::time::Duration;

use hyper::{
    Uri,
    rt::{Read, Write},
};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::{
        legacy::{
            Client,
            connect::{
                Connection, HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Config, client::ConfigExt};
use tower::{BoxError, Service, ServiceBuilder};

/// A connection is probed once it has been idle for this long. With the next two, a dead one breaks after 35 s.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_PROBES: u32 = 4;
/// A connection keeps the largest read buffer that it has needed, so this bounds what large objects leave behind in the pool.
const MAX_BUFFER_BYTES: usize = 64 * 1024;

/// Returns a client that never repeats a request, as a write must not be retried without a fresh GET.
pub fn client(config: &Config) -> kube::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE_IDLE));
    tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
    tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));

    let Some(proxy) = &config.proxy_url else { return client_on(tcp, config) };
    match proxy.scheme_str() {
        Some("http") => client_on(tunnel(proxy, tcp, config), config),
        Some("https") => client_on(tunnel(proxy, config.rustls_https_connector_with_connector(tcp)?, config), config),
        // `proxy::choose` admits no other scheme than that of SOCKS.
        _ => client_on(SocksV5::new(proxy.clone(), tcp), config),
    }
}

/// Connects through an HTTP proxy, and logs in there if its URL has a user.
fn tunnel<C>(proxy: &Uri, connector: C, config: &Config) -> Tunnel<C> {
    let tunnel = Tunnel::new(proxy.clone(), connector);
    let parsed = Matcher::builder().all(proxy.to_string()).build().intercept(&config.cluster_url);
    match parsed.as_ref().and_then(|proxy| proxy.basic_auth()) {
        Some(login) => tunnel.with_auth(login.clone()),
        None => tunnel,
    }
}

fn client_on<C>(connector: C, config: &Config) -> kube::Result<kube::Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin,
    C::Future: Send,
    C::Error: std::error::Error + Send + Sync,
{
    let authentication = config.auth_layer()?;
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(connector)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(authentication)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .http1_max_buf_size(MAX_BUFFER_BYTES)
                .build(connector),
        );
    Ok(kube::Client::new(service, &config.default_namespace))
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    #[tokio::test]
    async fn an_http_proxy_is_asked_for_a_tunnel_with_the_login_of_its_url() {
        let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config = Config::new("http://cluster.test:6443".parse().unwrap());
        config.root_cert = Some(Vec::new());
        config.proxy_url = Some(format!("http://me:p%40ss@{}", proxy.local_addr().unwrap()).parse().unwrap());
        let client = client(&config).unwrap();
        tokio::spawn(async move { client.apiserver_version().await });

        let mut lines = BufReader::new(proxy.accept().await.unwrap().0).lines();
        let mut head = Vec::new();
        while let Some(line) = lines.next_line().await.unwrap().filter(|line| !line.is_empty()) {
            head.push(line);
        }

        assert_eq!(head[0], "CONNECT cluster.test:6443 HTTP/1.1");
        assert!(head.contains(&"Proxy-Authorization: Basic bWU6cEBzcw==".into()), "{head:?}");
    }
}
