//! Says what a request asks for, and which right that takes. No text of the request is passed on unchecked.

use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::reply::Refusal;
use crate::api::{Key, is_dns_label};

/// An API server's node proxy puts the path that its client asked for in this header.
const FORWARDED_URI: &str = "x-forwarded-uri";
/// A space is left for now, since it becomes `+`. That keeps a long command as short as it came.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b' ');

#[derive(Debug, PartialEq)]
pub(super) enum Route {
    Admit {
        token: String,
    },
    Stream(Target),
    /// All nodes share the port, so a request is about one of them only if it names it.
    Report(Report, Option<String>),
}

#[derive(Debug, PartialEq)]
pub(super) struct Target {
    pub kind: Kind,
    pub pod: Key,
    pub uid: Option<String>,
    /// A port-forward has no container.
    pub container: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Logs,
    Exec,
    Attach,
    PortForward,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Report {
    Health,
    Pods,
    Metrics,
    Summary,
}

/// The caller needs this verb on any one of these subresources of the node.
#[derive(Clone, Copy)]
pub(super) struct Right {
    pub verb: &'static str,
    pub subresources: &'static [&'static str],
}

impl Route {
    pub fn of(method: &Method, path: &str, headers: &HeaderMap) -> Result<Self, Refusal> {
        let parts = Vec::from_iter(path.trim_end_matches('/').split('/').skip(1).take(7));
        let route = Self::of_path(&parts, headers).ok_or_else(Refusal::unknown_path)?;
        let is_allowed = match &route {
            Self::Admit { .. } => method == Method::POST,
            Self::Stream(target) if target.kind != Kind::Logs => {
                method == Method::GET || method == Method::POST
            }
            _ => method == Method::GET,
        };
        let why = "this path does not take that method";
        (is_allowed.then_some(route))
            .ok_or_else(|| Refusal::new(StatusCode::METHOD_NOT_ALLOWED, why))
    }

    fn of_path(parts: &[&str], headers: &HeaderMap) -> Option<Self> {
        let (kind, namespace, pod, uid, container) = match *parts {
            ["admit", token] => {
                return Some(Self::Admit {
                    token: token.into(),
                });
            }
            ["containerLogs", namespace, pod, container] => {
                (Kind::Logs, namespace, pod, None, Some(container))
            }
            ["portForward", namespace, pod] => (Kind::PortForward, namespace, pod, None, None),
            ["portForward", namespace, pod, uid] => {
                (Kind::PortForward, namespace, pod, Some(uid), None)
            }
            [
                verb @ ("exec" | "attach"),
                namespace,
                pod,
                ref rest @ ..,
                container,
            ] if rest.len() < 2 => {
                let kind = if verb == "exec" {
                    Kind::Exec
                } else {
                    Kind::Attach
                };
                (kind, namespace, pod, rest.first().copied(), Some(container))
            }
            ["nodes", node, ref rest @ ..] if is_name(node) => {
                return Some(Self::Report(Report::of(rest)?, Some(node.into())));
            }
            _ => return Some(Self::Report(Report::of(parts)?, proxied_node(headers))),
        };
        let is_valid =
            is_dns_label(namespace) && is_name(pod) && container.is_none_or(is_dns_label);
        is_valid.then(|| {
            Self::Stream(Target {
                kind,
                pod: Key::new(namespace, pod),
                uid: uid.map(String::from),
                container: container.map(String::from),
            })
        })
    }
}

fn is_name(text: &str) -> bool {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    text.len() <= 253 && !text.trim_matches('.').is_empty() && text.bytes().all(is_plain)
}

/// Reads the node from `/api/v1/nodes/[SCHEME:]NODE[:PORT]/proxy/...`. The caller's right to it is checked like
/// any other, so the header need not be trusted.
fn proxied_node(headers: &HeaderMap) -> Option<String> {
    let path = headers.get(FORWARDED_URI)?.to_str().ok()?;
    let (id, _) = path.split_once("/api/v1/nodes/")?.1.split_once("/proxy")?;
    let node = match Vec::from_iter(id.splitn(3, ':'))[..] {
        [node] | [node, _] | [_, node, _] => node,
        _ => return None,
    };
    is_name(node).then(|| node.into())
}

impl Report {
    fn of(parts: &[&str]) -> Option<Self> {
        match parts {
            ["healthz"] => Some(Self::Health),
            ["pods"] => Some(Self::Pods),
            ["metrics", "resource"] => Some(Self::Metrics),
            ["stats", "summary"] => Some(Self::Summary),
            _ => None,
        }
    }

    pub fn right(self) -> Right {
        let subresources: &[_] = match self {
            Self::Health => &["healthz", "proxy"],
            Self::Pods => &["pods", "proxy"],
            Self::Metrics => &["metrics"],
            Self::Summary => &["stats"],
        };
        Right {
            verb: "get",
            subresources,
        }
    }
}

impl Kind {
    /// Returns the subresource of a pod by which an API server serves this kind of stream.
    pub fn subresource(self) -> &'static str {
        match self {
            Self::Logs => "log",
            Self::Exec => "exec",
            Self::Attach => "attach",
            Self::PortForward => "portforward",
        }
    }

    /// A WebSocket begins with a GET. It takes `create` even so, or the right to read would run commands.
    pub fn right(self) -> Right {
        let verb = if self == Self::Logs { "get" } else { "create" };
        Right {
            verb,
            subresources: &["proxy"],
        }
    }

    /// Returns an API server's name for a kubelet's parameter, or `None` for one that is not passed on.
    fn parameter(self, name: &str) -> Option<&str> {
        match (self, name) {
            (
                Self::Logs,
                "follow" | "previous" | "timestamps" | "sinceSeconds" | "sinceTime" | "tailLines"
                | "limitBytes" | "stream",
            )
            | (Self::Exec, "command")
            | (Self::Exec | Self::Attach, "tty") => Some(name),
            (Self::Exec | Self::Attach, "input") => Some("stdin"),
            (Self::Exec | Self::Attach, "output") => Some("stdout"),
            (Self::Exec | Self::Attach, "error") => Some("stderr"),
            (Self::PortForward, "port") => Some("ports"),
            _ => None,
        }
    }
}

impl Target {
    /// Turns a kubelet's query into an API server's. Each value is decoded and encoded again, so it stays one value.
    pub fn host_query(&self, query: &str) -> String {
        let container = self
            .container
            .iter()
            .map(|name| format!("container={name}"));
        let passed_on = query.split('&').filter_map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = self.kind.parameter(name)?;
            let bytes = Vec::from_iter(percent_decode_str(&value.replace('+', " ")));
            let value = percent_encode(&bytes, ESCAPED).to_string();
            Some(format!("{name}={}", value.replace(' ', "+")))
        });
        Vec::from_iter(container.chain(passed_on)).join("&")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(request: &str, forwarded: &str) -> Result<Route, u16> {
        let (method, path) = request.split_once(' ').unwrap();
        let headers =
            HeaderMap::from_iter([(FORWARDED_URI.parse().unwrap(), forwarded.parse().unwrap())]);
        Route::of(&method.parse().unwrap(), path, &headers).map_err(|refusal| refusal.code.as_u16())
    }

    fn target(kind: Kind, uid: Option<&str>, container: Option<&str>) -> Target {
        let [uid, container] = [uid, container].map(|text| text.map(String::from));
        Target {
            kind,
            pod: Key::new("shop", "web.1"),
            uid,
            container,
        }
    }

    #[test]
    fn only_the_served_paths_with_plain_names_have_a_route() {
        let stream = |kind, uid, container| Ok(Route::Stream(target(kind, uid, container)));
        let report = |report, node: Option<&str>| Ok(Route::Report(report, node.map(String::from)));
        for (request, expected) in [
            (
                "GET /containerLogs/shop/web.1/app",
                stream(Kind::Logs, None, Some("app")),
            ),
            (
                "POST /exec/shop/web.1/app",
                stream(Kind::Exec, None, Some("app")),
            ),
            (
                "GET /attach/shop/web.1/u-1/app",
                stream(Kind::Attach, Some("u-1"), Some("app")),
            ),
            (
                "POST /portForward/shop/web.1",
                stream(Kind::PortForward, None, None),
            ),
            (
                "GET /portForward/shop/web.1/u-1",
                stream(Kind::PortForward, Some("u-1"), None),
            ),
            ("GET /pods/", report(Report::Pods, None)),
            ("GET /stats/summary", report(Report::Summary, None)),
            (
                "GET /nodes/a.b/metrics/resource",
                report(Report::Metrics, Some("a.b")),
            ),
            ("POST /admit/t", Ok(Route::Admit { token: "t".into() })),
            ("GET /admit/t", Err(405)),
            ("POST /containerLogs/shop/web/app", Err(405)),
            ("DELETE /pods", Err(405)),
            ("GET /containerLogs/shop/../app", Err(404)),
            ("GET /containerLogs/shop/web%2F..%2Fother/app", Err(404)),
            ("GET /containerLogs/shop/web/app&container=proxy", Err(404)),
            ("GET /containerLogs//web/app", Err(404)),
            ("POST /exec/shop/web/a/b/c/d/e/f", Err(404)),
            ("GET /nodes/../stats/summary", Err(404)),
            ("GET /nodes/a/containerLogs/shop/web/app", Err(404)),
            ("GET /", Err(404)),
            ("GET /logs/syslog", Err(404)),
            ("GET /configz", Err(404)),
            ("GET /metrics", Err(404)),
            ("GET /metrics/cadvisor", Err(404)),
            ("GET /debug/pprof/", Err(404)),
            ("POST /run/shop/web/app", Err(404)),
            ("POST /checkpoint/shop/web/app", Err(404)),
        ] {
            assert_eq!(route(request, ""), expected, "{request}");
        }
    }

    #[test]
    fn the_node_proxy_names_its_node_in_a_header() {
        for (id, node) in [
            ("a", Some("a")),
            ("a:10250", Some("a")),
            ("https:a:", Some("a")),
            ("a%2Fb", None),
        ] {
            let forwarded = format!("/api/v1/nodes/{id}/proxy/healthz");
            let expected = Route::Report(Report::Health, node.map(String::from));
            assert_eq!(route("GET /healthz", &forwarded), Ok(expected));
        }
    }

    #[test]
    fn a_query_is_renamed_and_its_text_stays_text() {
        for (kind, query, expected) in [
            (Kind::Logs, "", "container=app"),
            (
                Kind::Logs,
                "follow=true&sinceTime=2026-01-01T00%3A00%3A00%2B01%3A00&container=proxy&insecureSkipTLSVerifyBackend=true",
                "container=app&follow=true&sinceTime=2026-01-01T00%3A00%3A00%2B01%3A00",
            ),
            (
                Kind::Logs,
                "tailLines=1;container=proxy",
                "container=app&tailLines=1%3Bcontainer%3Dproxy",
            ),
            (
                Kind::Exec,
                "command=sh&command=&command=a+%26container%3Dx%23%FF%2B%&input=1&output=1&error=1&tty=1",
                "container=app&command=sh&command=&command=a+%26container%3Dx%23%FF%2B%25&stdin=1&stdout=1&stderr=1&tty=1",
            ),
            (
                Kind::Attach,
                "command=sh&output=1",
                "container=app&stdout=1",
            ),
            (Kind::PortForward, "port=80%2C443&tty=1", "ports=80%2C443"),
        ] {
            let container = (kind != Kind::PortForward).then_some("app");
            assert_eq!(target(kind, None, container).host_query(query), expected);
        }
    }
}
