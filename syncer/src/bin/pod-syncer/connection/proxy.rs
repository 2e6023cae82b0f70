//! Chooses the proxy for a server by kubectl's rules. hyper-util matches `NO_PROXY` and opens the tunnel.
//!
//! kube's proxy support cannot replace this. It sends a sidecar's loopback requests to `HTTPS_PROXY`, ignores
//! `HTTP_PROXY`, lets `NO_PROXY` overrule a `proxy-url`, and sends no password to a SOCKS5 proxy.

use std::{error::Error, net::IpAddr};

use http::Uri;
use hyper::rt::{Read, Write};
use hyper_util::client::{
    legacy::connect::proxy::{SocksV5, Tunnel},
    proxy::matcher::{Intercept, Matcher},
};
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

const SOCKS_PORT: u16 = 1080;

#[derive(Clone)]
pub struct Proxy(Intercept);

impl Proxy {
    /// `proxy_url` comes from the kubeconfig, and `variable` reads an environment variable.
    pub fn choose(
        server: &Uri,
        proxy_url: Option<String>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, String> {
        let variable = |name: &str| {
            let values = [variable(name), variable(&name.to_lowercase())];
            values.into_iter().flatten().find(|value| !value.is_empty())
        };
        let name = match server.scheme_str() {
            Some("http") => "HTTP_PROXY",
            _ => "HTTPS_PROXY",
        };
        let (setting, url, exempt) = match (proxy_url, variable(name)) {
            (Some(url), _) if !url.is_empty() => ("its proxy-url", url, String::new()),
            (_, Some(url)) if !is_loopback(server) => {
                (name, url, variable("NO_PROXY").unwrap_or_default())
            }
            _ => return Ok(None),
        };
        let matcher = |url: &str| Matcher::builder().all(url);
        let others = matcher("localhost").no(exemptions(&exempt, server)).build();
        if others.intercept(server).is_none() {
            return Ok(None);
        }
        // The URL may hold a password, so the message leaves it out.
        let proxy = matcher(&url).build().intercept(server);
        match proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()) {
            Some("http" | "https" | "socks5" | "socks5h") => Ok(proxy.map(Self)),
            _ => Err(format!("{setting} is not an http, https or socks5 URL")),
        }
    }

    /// Returns a connector that tunnels through the proxy. It connects to the proxy itself with `direct`.
    pub fn connector<C>(
        &self,
        direct: C,
    ) -> Result<BoxCloneSyncService<Uri, C::Response, BoxError>, BoxError>
    where
        C: Service<Uri, Error = BoxError, Future: Send> + Clone + Send + Sync + 'static,
        C::Response: Read + Write + Unpin + Send,
    {
        let url = self.0.uri().clone();
        if matches!(url.scheme_str(), Some("http" | "https")) {
            let mut tunnel = Tunnel::new(url.clone(), direct);
            if let Some(credentials) = self.0.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            return Ok(BoxCloneSyncService::new(
                tunnel.map_err(move |error| failure(&url, &error)),
            ));
        }
        // `direct` rejects the scheme `socks5`. With `http` it opens the plain TCP connection that SOCKS needs.
        let (host, port) = (url.host().unwrap_or_default(), url.port_u16());
        let address = format!("http://{host}:{}", port.unwrap_or(SOCKS_PORT));
        let mut socks = SocksV5::new(address.parse()?, direct);
        if let Some((user, password)) = self.0.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        Ok(BoxCloneSyncService::new(
            socks.map_err(move |error| failure(&url, &error)),
        ))
    }
}

/// Names the proxy in the error, because `/readyz` shows only the innermost cause.
fn failure(proxy: &Uri, error: &dyn Error) -> BoxError {
    let cause = std::iter::successors(Some(error), |error| (*error).source()).last();
    format!("through the proxy {proxy}: {}", cause.unwrap_or(error)).into()
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Rewrites the forms `HOST:PORT`, `*.DOMAIN` and `*`, which kubectl accepts in `NO_PROXY`, into those
/// that hyper-util's matcher accepts.
fn exemptions(no_proxy: &str, server: &Uri) -> String {
    let usual_port = if server.scheme_str() == Some("http") {
        80
    } else {
        443
    };
    let port = format!(":{}", server.port_u16().unwrap_or(usual_port));
    let entries = no_proxy.split(',').map(|entry| match entry.trim() {
        "*" => "*,0.0.0.0/0,::/0",
        address if address.parse::<IpAddr>().is_ok() => address,
        entry => {
            let host = entry.strip_suffix(&port).unwrap_or(entry);
            host.trim_matches(['*', '[', ']'])
        }
    });
    entries.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, proxy_url: &str, environment: &str) -> Result<String, String> {
        let variable = |name: &str| {
            let mut variables = environment
                .split(' ')
                .filter_map(|each| each.split_once('='));
            variables.find_map(|(each, value)| (each == name).then(|| value.into()))
        };
        let proxy = Proxy::choose(&server.parse().unwrap(), Some(proxy_url.into()), variable)?;
        Ok(proxy.map_or("direct".into(), |proxy| proxy.0.uri().to_string()))
    }

    #[test]
    fn the_kubeconfig_comes_before_the_environment_which_spares_loopback() {
        for (server, proxy_url, environment, way) in [
            ("https://a.test", "", "", "direct"),
            ("https://a.test", "", "HTTPS_PROXY=p:3128", "http://p:3128/"),
            (
                "https://a.test",
                "",
                "HTTPS_PROXY= https_proxy=https://u:pw@p",
                "https://p/",
            ),
            ("https://a.test", "", "HTTP_PROXY=p ALL_PROXY=p", "direct"),
            (
                "http://a.test",
                "",
                "HTTP_PROXY=p HTTPS_PROXY=q",
                "http://p/",
            ),
            ("https://localhost:6443", "", "HTTPS_PROXY=p", "direct"),
            ("https://127.0.0.1:6443", "", "HTTPS_PROXY=p", "direct"),
            ("https://[::1]:6443", "", "HTTPS_PROXY=p", "direct"),
            (
                "https://localhost",
                "socks5://q",
                "HTTPS_PROXY=p NO_PROXY=*",
                "socks5://q/",
            ),
        ] {
            assert_eq!(
                chosen(server, proxy_url, environment).unwrap(),
                way,
                "{server} {environment}"
            );
        }
        let refusal = chosen("https://a.test", "ftp://u:hunter2@p", "").unwrap_err();
        assert_eq!(refusal, "its proxy-url is not an http, https or socks5 URL");
    }

    #[test]
    fn no_proxy_takes_gos_forms() {
        for (host, no_proxy, is_exempt) in [
            ("api.a.test", "a.test", true),
            ("api.a.test", ",b.test,.a.test,", true),
            ("api.a.test", "*.a.test", true),
            ("api.aa.test", "a.test", false),
            ("a.test", "a.test:443", true),
            ("a.test:6443", "a.test:443", false),
            ("10.1.2.3:6443", "10.0.0.0/8", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3", "*", true),
            ("10.1.2.3", "10.2.0.0/16", false),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
        ] {
            let environment = format!("HTTPS_PROXY=p NO_PROXY={no_proxy}");
            let way = chosen(&format!("https://{host}"), "", &environment).unwrap();
            assert_eq!(way == "direct", is_exempt, "{host} {no_proxy}");
        }
    }
}
