//! kube's client, on connections that go through the user's proxy and are dropped before the API server would close them.

use std::net::IpAddr;
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::{Context, Error, Result};

/// The pool keeps spare connections that have carried no request. The server closes those after
/// 32 s, and a request that is sent at that moment is lost. kube's own limit is 90 s.
const IDLE_LIMIT: Duration = Duration::from_secs(15);

/// A proxy's URL may hold a password, so no message shows it.
const BAD_PROXY: &str = "the kubeconfig's proxy-url, or else HTTPS_PROXY, is not an http, https or socks5 URL";

/// The proxy that kubectl would use for `server`: the kubeconfig's always, and the environment's unless
/// `NO_PROXY` names the server or it is on loopback.
pub(crate) fn choose_proxy(
    server: &Uri,
    configured: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    let is_set = |value: &String| !value.is_empty();
    let variable = |name: &str| variable(name).filter(is_set).or_else(|| variable(&name.to_lowercase())).filter(is_set);
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exemptions = Matcher::builder().all("any").no(variable("NO_PROXY").unwrap_or_default()).build();
    let inherited = || variable("HTTPS_PROXY").filter(|_| !is_loopback && exemptions.intercept(server).is_some());
    let url = configured.filter(is_set).or_else(inherited);
    url.map(|url| url.parse().map_err(|_| Error::Input(BAD_PROXY.to_owned()))).transpose()
}

pub(crate) fn client(config: kube::Config) -> Result<kube::Client> {
    let step = "cannot set up TLS";
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);
    let Some(url) = &config.proxy_url else { return client_over(boxed(direct), config) };
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url).context(BAD_PROXY)?;
    match proxy.uri().scheme_str() {
        Some("http") => client_over(boxed(tunnel(&proxy, direct)), config),
        // As in kubectl, the kubeconfig's certificate authority must vouch for the proxy too.
        Some("https") => {
            let secure = config.rustls_https_connector_with_connector(direct).context(step)?;
            client_over(boxed(tunnel(&proxy, secure)), config)
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.uri().clone(), direct);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            client_over(boxed(socks), config)
        }
        _ => Err(Error::Input(BAD_PROXY.to_owned())),
    }
}

fn tunnel<C>(proxy: &Intercept, connector: C) -> Tunnel<C> {
    proxy.basic_auth().cloned().into_iter().fold(Tunnel::new(proxy.uri().clone(), connector), Tunnel::with_auth)
}

/// Connectors that give the same kind of stream then share one compiled copy of the client.
fn boxed<C>(connector: C) -> BoxCloneSyncService<Uri, C::Response, BoxError>
where
    C: tower::Service<Uri, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    BoxCloneSyncService::new(connector.map_err(Into::into))
}

fn client_over<S>(connector: BoxCloneSyncService<Uri, S, BoxError>, config: kube::Config) -> Result<kube::Client>
where
    S: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
{
    let step = "cannot use the kubeconfig's credentials";
    let pool = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_LIMIT)
        .build(config.rustls_https_connector_with_connector(connector).context(step)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().context(step)?)
        .layer(config.extra_headers_layer().context(step)?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, config.default_namespace))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn chosen(server: &str, configured: &str, variables: &str) -> Result<Option<Uri>> {
        let variable = |name: &str| variables.split(' ').find_map(|pair| pair.strip_prefix(&format!("{name}=")));
        choose_proxy(&server.parse().unwrap(), Some(configured.to_owned()), |name| variable(name).map(str::to_owned))
    }

    #[rstest]
    #[case("https://api.example", "", "", None)]
    #[case("https://api.example", "", "HTTPS_PROXY=http://a:1", Some("a"))]
    #[case("https://api.example", "", "HTTPS_PROXY= https_proxy=a:1", Some("a"))]
    #[case("https://api.example", "", "HTTPS_PROXY=http://a:1 no_proxy=localhost,,.example,", None)]
    #[case("https://10.1.2.3:6443", "", "HTTPS_PROXY=http://a:1 NO_PROXY=10.0.0.0/8", None)]
    #[case("https://10.1.2.3:6443", "", "HTTPS_PROXY=http://a:1 NO_PROXY=.example", Some("a"))]
    #[case("https://127.0.0.1:6443", "", "HTTPS_PROXY=http://[", None)]
    #[case("https://[::1]:6443", "", "HTTPS_PROXY=http://a:1", None)]
    #[case("https://localhost:6443", "socks5://b:1", "HTTPS_PROXY=http://a:1 NO_PROXY=*", Some("b"))]
    fn the_proxy_is_the_one_that_kubectl_uses(
        #[case] server: &str,
        #[case] configured: &str,
        #[case] variables: &str,
        #[case] host: Option<&str>,
    ) {
        assert_eq!(chosen(server, configured, variables).unwrap().as_ref().and_then(Uri::host), host);
    }

    #[rstest]
    fn a_bad_proxy_is_refused_and_not_quoted(#[values("ftp://me:hunter2@a:1", "http://me:hunter2@[")] url: &str
    ) {
        let error = chosen("https://api.example", url, "").and_then(|proxy_url| {
            let mut config = kube::Config::new("https://api.example".parse().unwrap());
            config.proxy_url = proxy_url;
            client(config)
        });
        assert_eq!(error.err().unwrap().to_string(), BAD_PROXY);
    }
}
