//! Checks that each API server answers, and that their versions work together.

use std::{error::Error, time::Duration};

use kube::Client;
use patch_rules::{Side, Version};
use pod_syncer::TESTED_VERSIONS;

use crate::report::Finding;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Server {
    pub client: Client,
    pub version: Version,
}

/// Returns the response, or the innermost cause of the failure as text.
pub async fn with_timeout<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(kube::Error::Api(status))) => {
            Err(format!("{} (HTTP {})", status.message, status.code))
        }
        Ok(Err(error)) => {
            let causes =
                std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
            Err(causes.last().unwrap_or(&error).to_string())
        }
        Err(_) => Err(format!("no answer in {REQUEST_TIMEOUT:?}")),
    }
}

pub async fn connect(side: Side, client: Client) -> (Finding, Option<Server>) {
    let check = side.as_str();
    let reply = with_timeout(client.apiserver_version()).await;
    match reply.and_then(|reply| {
        reply
            .git_version
            .parse::<Version>()
            .map_err(|why| why.to_string())
    }) {
        Ok(version) => (
            Finding::ok(check, format!("Kubernetes {version}")),
            Some(Server { client, version }),
        ),
        Err(why) => {
            let fix = format!(
                "Give --{side}-kubeconfig a file with the address, CA and credentials of a server that is up."
            );
            (Finding::fail(check, why, fix), None)
        }
    }
}

pub fn versions(host: Version, tenant: Version) -> Finding {
    let both = format!("host {host}, virtual {tenant}");
    let next_minor = |version| (0..).find(|minor| version < Version::new(1, *minor, 0));
    if host.min(tenant) < TESTED_VERSIONS.oldest() {
        Finding::fail(
            "versions",
            format!("{both}: older than {TESTED_VERSIONS}"),
            "Upgrade the older cluster.",
        )
    } else if !TESTED_VERSIONS.contains(host.max(tenant)) {
        let fix =
            "Watch pod_syncer_refused_fields_total, and answer a refused field with a `keep` rule.";
        Finding::warn(
            "versions",
            format!("{both}: newer than the tested {TESTED_VERSIONS}"),
            fix,
        )
    } else if next_minor(tenant) > next_minor(host) {
        let detail = format!(
            "{both}: the host drops or refuses pod fields that only the virtual server knows"
        );
        Finding::warn(
            "versions",
            detail,
            "Run the virtual cluster at the host's version or older, or keep tenants off newer fields.",
        )
    } else {
        Finding::ok("versions", both)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Status;

    #[test]
    fn skew_matters_when_the_tenant_can_write_what_the_host_cannot_read() {
        for (host, tenant, status) in [
            ("1.34.3", "1.29.0", Status::Ok),
            ("v1.32.1-eks-1", "v1.32.9+k3s1", Status::Ok),
            ("1.31.4", "1.32.0", Status::Warn),
            ("1.35.0", "1.34.3", Status::Warn),
            ("1.28.9", "1.35.0", Status::Fail),
            ("1.30.0", "1.28.9", Status::Fail),
        ] {
            let finding = versions(host.parse().unwrap(), tenant.parse().unwrap());
            assert_eq!(finding.status, status, "{finding:?}");
        }
    }
}
