//! Checks the settings of the TLS port.

use std::net::SocketAddr;

use super::{Error, Options};

impl Options {
    /// Returns where the virtual API server reaches the TLS port, if there is one.
    pub(crate) fn kubelet_endpoint(&self) -> Option<SocketAddr> {
        let listen = self.tls_listen?;
        Some(SocketAddr::new(
            self.advertise_address.unwrap_or(listen.ip()),
            listen.port(),
        ))
    }

    pub(super) fn check_tls(&self, has_server: bool) -> Result<(), Error> {
        let invalid = |setting, problem: &str| {
            Err(Error::Invalid {
                setting,
                problem: problem.into(),
            })
        };
        let Some(endpoint) = self.kubelet_endpoint() else {
            let dependants = [
                ("advertise-address", self.advertise_address.is_some()),
                ("tls-cert-file", self.tls_cert_file.is_some()),
                ("tls-private-key-file", self.tls_private_key_file.is_some()),
                ("keep-node-ip", self.keep_node_ip),
                ("stats-from-node-proxy", self.stats_from_node_proxy),
            ];
            let given = dependants.into_iter().find(|(_, is_given)| *is_given);
            return given.map_or(Ok(()), |(setting, _)| {
                invalid(setting, "it needs --tls-listen")
            });
        };
        if !has_server {
            return invalid(
                "tls-listen",
                "it needs the feature `server`, which this program was built without",
            );
        }
        if endpoint.port() == 0 {
            return invalid(
                "tls-listen",
                "nodes give this port as their kubelet's, so it cannot be 0",
            );
        }
        if endpoint.ip().is_unspecified() {
            return invalid(
                "advertise-address",
                "give the IP at which the virtual API server reaches --tls-listen",
            );
        }
        if self.tls_cert_file.is_some() != self.tls_private_key_file.is_some() {
            return invalid(
                "tls-cert-file",
                "it and --tls-private-key-file must be given together",
            );
        }
        if self.kubelet_proxy_by_hostname || self.kubelet_proxy_by_ip {
            return invalid(
                "tls-listen",
                "nodes lead either to this port or to vcluster's kubelet proxy, so leave out the --kubelet-proxy flags",
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_cannot_work_is_refused_by_its_setting() {
        type Edit = fn(&mut Options);
        let cases: [(&str, Edit, bool, &str); 9] = [
            ("", |_| {}, false, ""),
            ("10.0.0.1:10250", |_| {}, true, ""),
            (
                "[::]:10250",
                |it| it.advertise_address = "10.0.0.1".parse().ok(),
                true,
                "",
            ),
            (
                "10.0.0.1:10250",
                |_| {},
                false,
                "invalid tls-listen: it needs the feature `server`",
            ),
            ("10.0.0.1:0", |_| {}, true, "invalid tls-listen"),
            ("0.0.0.0:10250", |_| {}, true, "invalid advertise-address"),
            (
                "",
                |it| it.keep_node_ip = true,
                true,
                "invalid keep-node-ip: it needs --tls-listen",
            ),
            (
                "10.0.0.1:1",
                |it| it.tls_private_key_file = Some("k".into()),
                true,
                "invalid tls-cert-file",
            ),
            (
                "10.0.0.1:1",
                |it| it.kubelet_proxy_by_ip = true,
                true,
                "invalid tls-listen",
            ),
        ];
        for (listen, edit, has_server, expected) in cases {
            let mut options = Options {
                tls_listen: listen.parse().ok(),
                ..Options::default()
            };
            edit(&mut options);
            let said = options
                .check_tls(has_server)
                .map_or_else(|error| error.to_string(), |()| String::new());
            assert!(
                said.starts_with(expected) && said.is_empty() == expected.is_empty(),
                "{listen}: {said}"
            );
        }
    }
}
